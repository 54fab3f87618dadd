import pytest
from support.shelves import write_framework, write_model

from mlmodelscope.api.registry import add

MARKUP = '<img src=x onerror=alert(1)>"><script>alert(2)</script>{{ 7 * 7 }}'


@pytest.fixture
def url(tmp_path, registry_server):
    for version in ("1.0.0", "1.1.0-rc.1", "2.0.0"):
        write_framework(tmp_path, version)
    image = {
        "type": "image",
        "description": "A bird.",
        "parameters": {"dimensions": [3, 96, 96], "layout": "CHW"},
    }
    for version in ("1.2", "1.10"):
        write_model(
            tmp_path,
            "Garden Birds",
            version,
            description=f"Tells sparrows apart, edition {version}.",
            references=["https://papers.invalid/birds"],
            inputs=[image],
            output={"type": "classification"},
            model={"graph_path": "https://models.invalid/birds.onnx"},
        )
    write_model(tmp_path, "draft", description="Also about sparrows.", hidden=True)
    add(tmp_path)
    return registry_server.url


def test_a_search_leads_to_a_model_and_its_explained_resolution(page, url):
    page.goto(url)
    page.get_by_role("searchbox").fill("SPARROWS")
    page.get_by_role("button", name="Search").click()
    page.wait_for_url("**q=SPARROWS*")
    assert page.get_by_role("status").inner_text() == "1 model found"
    page.get_by_role("link", name="Garden Birds").click()
    page.wait_for_url("**/model?*")
    assert page.inner_text("#description") == "Tells sparrows apart, edition 1.10."
    assert "https://papers.invalid/birds" in page.inner_text("#references")
    assert "[3, 96, 96]" in page.inner_text("#inputs")
    assert "checksum" in page.inner_text("#findings")
    rows = [row.split()[:2] for row in page.locator("#resolution tbody tr").all_inner_texts()]
    assert rows == [["2.0.0", "range"], ["1.1.0-rc.1", "prerelease"], ["1.0.0", "chosen"]]

    page.get_by_role("link", name="1.2", exact=True).click()
    page.wait_for_url("**sha256=*")
    page.get_by_label("Platform").select_option("linux/amd64/gpu")
    page.get_by_role("button", name="Resolve").click()
    assert "no container or recipe for linux/amd64/gpu" in page.inner_text(".failure")
    assert "edition 1.2." in page.inner_text("#description")


def test_results_are_paged_and_keep_their_filter(page, url, tmp_path):
    add([write_model(tmp_path, f"m{number:02}", framework="Other") for number in range(53)])
    page.goto(f"{url}/?framework=Other")
    assert page.locator("tbody tr").count() == 50
    page.get_by_role("link", name="Next").click()
    page.wait_for_url("**page=2*")
    assert page.locator("tbody a").all_inner_texts() == ["m50", "m51", "m52"]
    page.get_by_role("link", name="m52").click()
    assert "no version of Other" in page.inner_text(".failure")
    assert page.goto(f"{url}/model?name=absent").status == 404


def test_manifest_text_stays_text(page, url, tmp_path):
    name = "<b onclick=alert(3)>&amp;?#%"
    references = ["javascript:alert(4)", "https://papers.invalid/", MARKUP]
    keys = {
        "description": MARKUP,
        "license": MARKUP,
        "attributes": {MARKUP: MARKUP},
        "references": references,
    }
    add(
        write_model(
            tmp_path, name, file="markup.yml", inputs=[{"type": "raw", "description": MARKUP}], **keys
        )
    )
    page.goto(url)
    page.get_by_role("searchbox").fill(MARKUP)
    page.keyboard.press("Enter")
    page.wait_for_url("**q=*")
    assert page.get_by_role("searchbox").input_value() == MARKUP
    assert page.locator("img, script, b").count() == 0
    page.get_by_role("link", name=name).click()
    assert page.inner_text("#description") == MARKUP
    assert page.locator("#references li").all_inner_texts() == references
    assert page.locator("img, script, b, #references a").count() == 0


def test_the_pages_fit_a_phone(page, url):
    page.set_viewport_size({"width": 380, "height": 700})
    for path in ("/", "/model?name=resnet-50"):
        page.goto(url + path)
        assert page.locator("html").evaluate("element => element.scrollWidth") <= 380
