import pytest
from playwright.sync_api import expect
from support.models import CAT, COLORS

pytestmark = pytest.mark.slow


def test_a_dropped_picture_shows_its_labels_as_text(zoo, page):
    page.goto(zoo.url)
    page.get_by_label("Model").select_option(label="Main Channel 1.0.0")
    dropped = page.evaluate_handle(
        """(bytes) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "cat.jpg", { type: "image/jpeg" }));
            return transfer;
        }""",
        list(CAT.read_bytes()),
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
    expect(page.locator("td").first).to_have_text("<b>red</b>")
    expect(page.locator("canvas")).to_have_attribute("width", "451")

    page.set_input_files("#file", COLORS / "labels.txt")
    expect(page.get_by_role("status")).to_contain_text("not an image")
    expect(page.locator("td")).to_have_count(0)


def test_the_page_asks_for_the_token(serve, page):
    server = serve(COLORS / "automatic.yml", environment={"MLMODELSCOPE_TOKEN": "s3cret"})
    page.goto(server.url)
    page.get_by_label("Token").fill("s3cret")
    page.get_by_role("button", name="Use").click()
    expect(page.locator("option")).to_have_text("colors 1.0.0")
    page.set_input_files("#file", CAT)
    expect(page.locator("td").first).to_have_text("brown")
