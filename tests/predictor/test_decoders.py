import json

import numpy as np
import pytest
from PIL import Image
from support.heads import BOX_LAYERS, FIND_RED, PAINTS, ScriptedModel, encoded, floats, scene
from support.models import write_model

from mlmodelscope import InputError, ModelError
from mlmodelscope.predictor.decoders.rasters import raster_to_array
from mlmodelscope.predictor.serializing import dump_json

IMAGE = scene((200, 100), (40, 20, 120, 60))
LABELS = ["background", "cat", "dog"]
X_FIRST = {"xmin_index": 0, "ymin_index": 1, "xmax_index": 2, "ymax_index": 3}
BY_POSITION = {"boxes_layer": 0, "probabilities_layer": 1, "classes_layer": 2}
RESIZES = {
    "stretch": {"dimensions": [3, 64, 64]},
    "letterbox": {"dimensions": [3, 64, 64], "resize": "letterbox"},
    "center_crop": {"dimensions": [3, 64, 64], "resize": "center_crop", "shorter_side": 72},
}
SCENES = [((200, 100), (70, 20, 120, 60)), ((90, 260), (20, 100, 60, 150)), ((64, 64), (10, 12, 40, 50))]


@pytest.fixture
def head(tmp_path):
    def make(kind, tensors, parameters=None, **keys):
        return ScriptedModel(tmp_path, tensors, output={"type": kind, "parameters": parameters or {}}, **keys)

    return make


@pytest.fixture
def hooked(tmp_path):
    return lambda returned, **keys: ScriptedModel(tmp_path, floats([[0]]), returns=lambda _: returned, **keys)


def detection(index, label, probability, box):
    return {
        "index": index,
        "label": label,
        "probability": pytest.approx(probability),
        "box": pytest.approx(box, abs=1e-3),
    }


def painted(raster, size):
    canvas = np.zeros(size[::-1], int)
    left, top, right, bottom = raster["box"]
    canvas[top:bottom, left:right] = raster_to_array(raster)
    return canvas


def test_softmax_and_sigmoid(head):
    logits = floats([np.log([1, 3, 4])])
    for transform, expected in ("softmax", [4 / 8, 3 / 8, 1 / 8]), ("sigmoid", [4 / 5, 3 / 4, 1 / 2]):
        result = head("classification", logits, {"probabilities_transform": transform}).predict(IMAGE)
        assert [each["probability"] for each in result] == pytest.approx(expected)


def test_label_offset_explains_a_background_line(head):
    stated, scores = [("y", "float32", (1, 2))], floats([[2, 5]])
    with pytest.raises(ModelError, match="2 classes, but the label file has 3"):
        head("classification", scores, labels=LABELS, outputs=stated)
    model = head("classification", scores, {"label_offset": 1}, labels=LABELS, outputs=stated)
    assert model.predict(IMAGE)[0] == {"index": 1, "label": "dog", "score": 5}


def test_tensorflow_boxes_are_fractions_with_y_first(head):
    tensors = floats([[[0, 0, 0.5, 0.5], [0.2, 0.1, 0.6, 1.05]]], [[0.25, 0.75]], [[2, 1]])
    assert head("boundingbox", tensors, BY_POSITION, labels=LABELS).predict(IMAGE) == [
        detection(1, "cat", 0.75, [20, 20, 210, 60]),
        detection(2, "dog", 0.25, [0, 0, 100, 50]),
    ]


def test_mxnet_boxes_are_pixels_and_unused_rows_are_labelled_none(head):
    tensors = floats([[[-1] * 4, [136, 128, 272, 512]]], [[[-1], [0.5]]], [[[-1], [0]]])
    parameters = BY_POSITION | X_FIRST | {"scale_width": 544, "scale_height": 512}
    found, unused = head("boundingbox", tensors, parameters, labels=["cat"]).predict(IMAGE)
    assert found == detection(0, "cat", 0.5, [50, 25, 100, 100])
    assert (unused["label"], unused["score"]) == ("none", -1)


def test_pytorch_boxes_have_a_score_for_each_class(head):
    tensors = floats([[[0.9, 0.05, 0.05], [0.1, 0.2, 0.7]]], [[[0, 0, 1, 1], [0.1, 0.2, 0.3, 0.4]]])
    framework = {"name": "PyTorch", "version": "1.5"}
    model = head(
        "boundingbox", tensors, X_FIRST | {"background_index": 0}, labels=LABELS, framework=framework
    )
    assert model.predict(IMAGE) == [detection(2, "dog", 0.7, [20, 20, 60, 40])]


def test_boxes_may_lack_the_batch_axis_or_be_none_at_all(head):
    model = head("boundingbox", floats([[0, 0, 1, 1]], [0.5], [3]), BY_POSITION)
    assert model.predict(IMAGE) == [detection(3, "3", 0.5, [0, 0, 200, 100])]
    assert head("boundingbox", floats(np.empty((1, 0, 4)), [[]], [[]]), BY_POSITION).predict(IMAGE) == []


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        (floats([[[10, 10, 50, 60]]], [[0.5]], [[1]]), "scale_width"),
        (floats([[[0, 0, 1, 1]]], [[1]], [[0.5]]), "classes must be whole"),
        (floats([[[0, 0, 1, 1]]], [[0.5]], [[3]]), "class 3, but the label file has 3"),
        (floats([[[0, 0, 1, 1]]], [[0.5, 0.4]], [[1]]), "one for each box"),
    ],
)
def test_boxes_that_are_read_wrongly_are_an_error(head, tensors, words):
    with pytest.raises(ModelError, match=words):
        head("boundingbox", tensors, BY_POSITION, labels=LABELS).predict(IMAGE)


@pytest.mark.parametrize("parameters", [{}, {"boxes_layer": 1, "probabilities_layer": 0}])
def test_wrong_layers_are_refused_at_load(head, parameters):
    with pytest.raises(ModelError, match="boxes_layer") as raised:
        head("boundingbox", [], parameters, outputs=[("b", "float32", (1, 9, 4)), ("s", "float32", (1, 9))])
    assert raised.value.code == "SCHEMA_MISMATCH"


@pytest.mark.parametrize("resize", RESIZES)
def test_a_real_graphs_boxes_land_on_the_object_in_a_batch_of_mixed_sizes(start, resize):
    output = {"type": "boundingbox", "parameters": BOX_LAYERS}
    model = start(FIND_RED, image=RESIZES[resize] | {"layout": "CHW"}, output=output)
    predictions = list(model.predict_many([scene(*each) for each in SCENES * 6]))
    for prediction, (size, box) in zip(predictions, SCENES * 6, strict=True):
        assert prediction.result[0]["box"] == pytest.approx(box, abs=max(size) / 64)
    regions = [[50, 0, 150, 100], [60, 10, 130, 70]] * 3
    for each in model.predict(scene(*SCENES[0]), regions=regions):
        assert each["result"][0]["box"] == pytest.approx(SCENES[0][1], abs=1.6)


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("resize", RESIZES)
def test_semantic_masks_land_on_the_object_in_one_batch(head, resize, layout):
    model = head(
        "semanticsegment",
        lambda tensor: [tensor],
        image=RESIZES[resize] | {"layout": layout},
        labels=list(PAINTS),
    )
    for result, (size, (left, top, right, bottom)) in zip(
        model.predict(*(scene(*each) for each in SCENES)), SCENES, strict=True
    ):
        mask, x1, y1 = raster_to_array(result["mask"]), *result["mask"]["box"][:2]
        rows, columns = np.nonzero(mask == 0)
        found = [x1 + columns.min(), y1 + rows.min(), x1 + columns.max() + 1, y1 + rows.max() + 1]
        assert found == pytest.approx([left, top, right, bottom], abs=max(size) / 64)
        assert [each["label"] for each in result["classes"]] == ["blue", "red"]
        assert result["classes"][1]["pixels"] == len(rows)
        assert resize == "center_crop" or mask.shape == size[::-1]


@pytest.mark.parametrize(
    "tensor",
    [
        np.array([[[0, 1], [1, 0]]]),
        np.array([[[0, 1], [1, 0]]], np.float32),
        np.array([[[[0, 1], [1, 0]]]]),
        np.array([[[[0.2, 0.9], [0.6, 0.4]]]], np.float32),
    ],
)
def test_masks_of_indexes_and_of_one_probability(head, tensor):
    mask = raster_to_array(head("semanticsegment", [tensor]).predict(IMAGE)["mask"])
    np.testing.assert_array_equal(mask, np.kron([[0, 1], [1, 0]], np.ones((50, 100))))


def test_a_mask_for_a_12_megapixel_photo_is_small_and_keeps_classes_past_255(head):
    disc = 300 * (np.hypot(*np.mgrid[-256:257, -256:257]) < 200)
    result = head("semanticsegment", [disc[None]]).predict(encoded(Image.new("L", (4000, 3000)), "JPEG"))
    text = dump_json(result)
    mask = raster_to_array(json.loads(text)["mask"])
    assert len(text) < 300_000
    assert (mask.shape, mask[1500, 2000], mask[0, 0]) == ((3000, 4000), 300, 0)


LEFT_HALF = np.tile([1.0, 1, 0, 0], (4, 1))


@pytest.mark.parametrize(
    "masks",
    [[[LEFT_HALF]], [[[0 * LEFT_HALF, LEFT_HALF]]], [[[np.tile(np.arange(8) < 3, (8, 1))]]]],
    ids=["in its box", "for each class", "over the tensor"],
)
def test_instance_masks_are_placed_in_their_boxes(head, masks):
    tensors = floats([[[0.2, 0.125, 0.6, 0.625]]], [[0.5]], [[1]], masks)
    (found,) = head("instancesegment", tensors, BY_POSITION | {"masks_layer": 3}).predict(IMAGE)
    expected = np.zeros((100, 200))
    expected[20:60, 25:75] = 1
    np.testing.assert_array_equal(painted(found["mask"], (200, 100)), expected)


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_an_image_is_brought_back_from_the_inputs_units(head, layout):
    image = {"layout": layout, "color_mode": "BGR", "mean": [120, 110, 100], "scale": [50, 60, 70]}
    source = Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8))
    result = head("image", lambda tensor: [tensor], image=image).predict(encoded(source))
    np.testing.assert_array_equal(raster_to_array(result["image"]), source)


def test_an_image_loses_its_padding_and_keeps_its_enlargement(head):
    blue = encoded(Image.new("RGB", (64, 32), PAINTS["blue"]))
    enlarge = lambda tensor: [tensor.repeat(2, axis=1).repeat(2, axis=2)]  # noqa: E731
    pixels = raster_to_array(head("image", enlarge, image=RESIZES["letterbox"]).predict(blue)["image"])
    np.testing.assert_array_equal(pixels, np.broadcast_to(PAINTS["blue"], (64, 128, 3)))
    same = head("image", lambda tensor: [tensor], image=RESIZES["stretch"]).predict(IMAGE)["image"]
    assert (same["width"], same["height"]) == (200, 100)


DETECTIONS = [[[0.5]], [[1.0]], [[[0.2, 0.1, 0.6, 0.5]]]]


def test_each_modalitys_form_is_decoded(hooked):
    def result(modality, returned):
        return hooked(returned, modality=modality, labels=LABELS).predict(IMAGE)

    assert result("image_object_detection", DETECTIONS) == [detection(1, "cat", 0.5, [20, 20, 100, 60])]
    assert result("image_object_detection", [[[]], [[]], [[]]]) == []
    assert result("image_semantic_segmentation", [[[2, 2, 2, 1]]])["classes"] == [
        {"index": 2, "label": "dog", "pixels": 15000},
        {"index": 1, "label": "cat", "pixels": 5000},
    ]
    numbered = result("image_instance_segmentation", [[[[0, 1], [2, 0]]], [0, 2, 2]])
    assert [(each["label"], each["box"]) for each in numbered] == [
        ("dog", [100, 0, 200, 50]),
        ("dog", [0, 50, 100, 100]),
    ]
    for modality in "image_instance_segmentation", "image_instance_segmentation_raw":
        (found,) = result(modality, [*DETECTIONS, [[LEFT_HALF.tolist()]]])
        assert painted(found["mask"], (200, 100)).sum() == 40 * 40
    enhanced = result("image_enhancement", np.full((1, 8, 8, 3), [300, 99.6, -4]))
    np.testing.assert_array_equal(
        raster_to_array(enhanced["image"]), np.broadcast_to([255, 100, 0], (100, 200, 3))
    )
    assert result("general", ['{"a": 1}']) == '{"a": 1}'


@pytest.mark.parametrize(
    ("kind", "returned", "expected"),
    [
        ("classification", [[0.25, 0.75]], [{"index": 1, "label": "1", "probability": 0.75}]),
        ("classification", [[3, 1]], [3, 1]),
        ("classification", [{"best": "cat"}], {"best": "cat"}),
        ("classification", ["cat"], "cat"),
        ("boundingboxes", DETECTIONS, [detection(1, "1", 0.5, [20, 20, 100, 60])]),
        ("boundingbox", [[{"box": [1, 2, 3, 4]}]], [{"box": [1, 2, 3, 4]}]),
        ("semanticsegment", [{"area": 3}], {"area": 3}),
        ("general", [[0.25, 0.75]], [0.25, 0.75]),
    ],
)
def test_without_a_modality_the_form_decides(hooked, kind, returned, expected):
    assert hooked(returned, output={"type": kind}).predict(IMAGE, top_k=1) == expected


def test_a_ready_tensor_is_its_own_source(head):
    model = head("boundingbox", floats([[[0, 0, 0.5, 1]]], [[1]], [[0]]), BY_POSITION)
    tensor = np.zeros((3, 6, 10), np.float32)
    assert model.predict(tensor)[0]["box"] == [0, 0, 10, 3]
    with pytest.raises(InputError, match="regions need an image"):
        model.predict(tensor, regions=[[0, 0, 1, 1]])


def test_the_command_prints_regions_and_saves_masks(runtime, cli, tmp_path):
    identity = "(float[n, 3, h, w] x) => (float[n, 3, h, w] y) { y = Identity(x) }"
    manifest = write_model(
        tmp_path, identity, image={"layout": "CHW"}, labels=list(PAINTS), output={"type": "semanticsegment"}
    )
    (tmp_path / "scene.png").write_bytes(IMAGE)
    regions = ["--region", "0,0,80,40", "--region", "40,20,50,30"]
    arguments = [manifest, tmp_path / "scene.png", *regions, "--save", tmp_path / "out", "--runtime", runtime]
    printed = cli("predict", *arguments).stdout
    assert "region [0, 0, 80, 40]\n     75.00%  blue\n     25.00%  red" in printed
    assert sorted(Image.open(path).size for path in (tmp_path / "out").iterdir()) == [(10, 10), (80, 40)]
