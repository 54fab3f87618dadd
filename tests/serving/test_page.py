import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from support.models import CAT, COLORS, write_model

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


def constant(name, values):
    shape, numbers = ", ".join(map(str, np.shape(values))), ", ".join(map(str, np.ravel(values)))
    return f"float[{shape}] {name}", f"{name} = Constant<value = float[{shape}] {{{numbers}}}>()"


def fixed_model(folder, name, kind, outputs, **parameters):
    forms, nodes = zip(*(constant(f"y{at}", values) for at, values in enumerate(outputs)), strict=True)
    graph = f"(float[1, 3, 64, 64] x) => ({', '.join(forms)}) {{ {' '.join(nodes)} }}"
    output = {"type": kind, "parameters": parameters}
    image = {"dimensions": [3, 64, 64], "layout": "CHW"}
    return write_model(folder / name, graph, name=name, image=image, output=output)


def test_boxes_masks_and_keypoints_are_drawn_where_they_are(serve, page, tmp_path):
    found = [32, 32, 40, 40, 0.9]
    keypoints = np.tile([40, 45, 0.1], (17, 1))
    keypoints[5:7] = [20, 30, 0.9], [44, 30, 0.9]
    left_half = np.tile([1, 1, -1, -1], (1, 1, 4, 1))
    server = serve(
        fixed_model(
            tmp_path, "masks", "instancesegment", [np.c_[[*found, 1]][None], left_half], head="yolov8"
        ),
        fixed_model(
            tmp_path,
            "poses",
            "pose",
            [np.r_[found, keypoints.ravel()][None, :, None]],
            head="yolov8",
            keypoints=17,
        ),
        fixed_model(tmp_path, "classes", "semanticsegment", [[[[0, 1], [1, 0]]]]),
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (320, 640)).save(tmp_path / "black.jpg", exif=exif)

    def colors(model, *points):
        page.goto(server.url)
        page.get_by_label("Model").select_option(label=f"{model} 1.0.0")
        page.set_input_files("#file", tmp_path / "black.jpg")
        expect(page.get_by_role("status")).to_contain_text("black.jpg")
        read = "(canvas, [x, y]) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data.slice(0, 3)]"
        return [page.locator("canvas").evaluate(read, list(point)) for point in points]

    edge, inside, beside, outside = colors("masks", (520, 160), (200, 160), (400, 160), (60, 160))
    assert max(edge) > max(inside) > max(beside) == max(outside) == 0
    point, limb, unseen = colors("poses", (200, 152), (320, 150), (400, 225))
    assert point == limb == edge and max(unseen) == 0
    first, second, third = colors("classes", (100, 100), (500, 100), (500, 300))
    assert first == third != second

    def ask(query):
        path = f"{server.url}/v1/models/poses/predict?{query}"
        return page.request.post(path, data=(tmp_path / "black.jpg").read_bytes()).json()

    assert ask("packed=true")["result"]["boxes"] == [pytest.approx([120, 60, 520, 260, 0.9, 0])]
    assert ask("score_threshold=0.95")["result"] == []
    assert ask("score_threshold=2")["error"]["code"] == "INVALID_ARGUMENT"
