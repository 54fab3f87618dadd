import numpy as np
import pytest
from PIL import Image
from support.heads import BOX_LAYERS, FIND_RED, encoded
from support.models import CAT, write_model

from mlmodelscope.api.drawing import draw_result
from mlmodelscope.predictor.decoders.rasters import to_raster

FOUND = {"index": 1, "label": "cat", "probability": 0.5, "box": [40.0, 60.0, 160.0, 180.0]}


def painted(result):
    return np.asarray(draw_result(Image.new("RGB", (200, 200)), result)).any(axis=2)


def test_a_box_is_an_outline_with_its_label_above():
    marks = painted([FOUND])
    assert marks[120, [40, 160]].all() and marks[[60, 180], 100].all() and marks[50, 41]
    assert not marks[65:175, 45:155].any() and not marks[185:].any()


def test_a_mask_tints_only_its_pixels():
    left_half = np.tile(np.arange(120) < 60, (120, 1))
    marks = painted([FOUND | {"mask": to_raster(left_half, (40, 60, 160, 180))}])
    assert marks[65:175, 45:100].all() and not marks[65:175, 100:155].any()


def test_only_keypoints_that_were_seen_are_drawn_and_joined():
    keypoints = [[130.0, 160.0, 0.1]] * 17
    keypoints[5:7] = [60.0, 100.0, 0.9], [140.0, 100.0, 0.9]
    marks = painted([FOUND | {"keypoints": keypoints}])
    assert marks[100, 60:140].all() and not marks[110:175, 45:155].any()


def test_regions_and_class_masks_are_drawn_in_their_place():
    mask = to_raster(np.eye(2, dtype=np.uint8).repeat(40, 0).repeat(40, 1), (100, 100, 180, 180))
    result = [{"region": [100, 100, 180, 180], "result": {"classes": [], "mask": mask}}]
    pixels = np.asarray(draw_result(Image.new("RGB", (200, 200)), result))
    assert tuple(pixels[120, 120]) == tuple(pixels[160, 160]) != tuple(pixels[120, 160])
    assert not pixels[:100].any()


@pytest.mark.parametrize("result", ["text", {"mask": 1}, [{"box": 1}, 3], [FOUND | {"box": "x"}], []])
def test_a_hooks_own_json_leaves_the_picture_alone(result):
    assert not painted(result).any()


def test_the_command_draws_upright_and_replaces_nothing(warm, cli, tmp_path):
    image = {"dimensions": [3, 64, 64], "layout": "CHW"}
    output = {"type": "boundingbox", "parameters": BOX_LAYERS}
    manifest = write_model(tmp_path / "model", FIND_RED, image=image, output=output)
    upright = Image.new("RGB", (128, 256), "blue")
    upright.paste("red", (32, 100, 96, 200))
    exif = Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "scene.png").write_bytes(encoded(upright.transpose(Image.Transpose.ROTATE_90), exif=exif))
    np.save(tmp_path / "tensor.npy", np.zeros((3, 64, 64), "float32"))
    inputs = ["scene.png", "missing.png", "tensor.npy", "scene.png"]
    finished = cli("predict", manifest, *inputs, "--draw", "out", expect=1, cwd=tmp_path)
    assert "tensor.npy was not drawn" in finished.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "scene-drawn-1.png",
        "scene-drawn.png",
    ]
    drawn = Image.open(tmp_path / "out/scene-drawn.png")
    changed = (np.asarray(drawn) != np.asarray(upright)).any(axis=2)
    assert np.flatnonzero(changed[150]).tolist() == pytest.approx([32, 33, 95, 96], abs=2)
    assert not drawn.getexif()
    assert "Traceback" not in cli("predict", manifest, CAT, "--draw", manifest, expect=1).stderr
    assert "takes images" in cli("predict", write_model(tmp_path), CAT, "--draw", tmp_path, expect=1).stderr
