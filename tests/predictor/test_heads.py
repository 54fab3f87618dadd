"""YOLO's and DETR's heads, against decoders in plain loops."""

import json

import numpy as np
import pytest
from support import yolo
from support.heads import ScriptedModel, floats, scene
from support.models import write_model

from mlmodelscope import InputError, ModelError, raster_to_array
from mlmodelscope.manifests.goldens import GoldenCase
from mlmodelscope.predictor.decoders.suppression import best_first, suppress
from mlmodelscope.predictor.drift import Answer, find_drift

LETTERBOX = {"dimensions": [3, 64, 64], "resize": "letterbox", "layout": "CHW"}
LABELS = ["cat", "dog", "bird"]
IMAGE = scene((160, 100), (0, 0, 1, 1))
WINDOWS = [(0, 0, 160, 100), (30, 10, 70, 90), (100, 20, 148, 56)]
both_heads = pytest.mark.parametrize("head", ["yolov5", "yolov8"])


@pytest.fixture
def scripted(tmp_path):
    def make(kind, tensors, labels=LABELS, stated=False, **parameters):
        return ScriptedModel(
            tmp_path,
            tensors,
            image=LETTERBOX,
            labels=labels,
            output={"type": kind, "parameters": parameters},
            outputs=[(f"out{at}", "float32", each.shape) for at, each in enumerate(tensors)]
            if stated
            else None,
        )

    return make


def in_each_window(model):
    """The result for the whole image and for each region, with the way back for it."""
    results = [model.predict(IMAGE), *(each["result"] for each in model.predict(IMAGE, regions=WINDOWS[1:]))]
    return zip(results, map(yolo.Letterbox, WINDOWS), strict=True)


def assert_same(result, expected, frame):
    assert [each["label"] for each in result] == [LABELS[index] for _, index, _, _ in expected] != []
    for found, (score, _, box, _) in zip(result, expected, strict=True):
        assert found["probability"] == pytest.approx(score)
        assert found["box"] == pytest.approx(frame.box(box), abs=1e-3)


@both_heads
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "settings",
    [{}, {"score_threshold": 0.7}, {"nms_iou_threshold": 0.8, "score_threshold": 0}, {"top_k": 4}],
    ids=str,
)
def test_boxes_agree_with_plain_loops(scripted, head, seed, settings):
    rows = yolo.random_head(head, seed)
    tensors, expected = [yolo.as_output(head, rows)], yolo.decode(head, rows, **settings)
    for result, frame in in_each_window(scripted("boundingbox", tensors, head=head, **settings)):
        assert_same(result, expected, frame)
    asked = scripted("boundingbox", tensors, head=head).predict(IMAGE, **settings)
    assert_same(asked, expected, yolo.Letterbox(WINDOWS[0]))


@both_heads
def test_a_head_may_give_fractions_and_logits(scripted, head):
    rows = yolo.random_head(head, 0)
    given = np.hstack([rows[:, :4] / 64, np.log(rows[:, 4:] / (1 - rows[:, 4:]))])
    keys = {"head": head, "box_units": "fractions", "probabilities_transform": "sigmoid"}
    result = scripted("boundingbox", [yolo.as_output(head, given)], **keys).predict(IMAGE)
    assert_same(result, yolo.decode(head, rows), yolo.Letterbox(WINDOWS[0]))


@both_heads
@pytest.mark.parametrize("values", [2, 3])
def test_keypoints_agree_with_plain_loops(scripted, head, values):
    rows = yolo.random_head(head, 1, extras=5 * values)
    points = np.random.default_rng(2).uniform(0, [64, 64, 1][:values], (len(rows), 5, values))
    rows[:, -5 * values :] = points.reshape(len(rows), -1)
    expected = yolo.decode(head, rows)
    model = scripted("pose", [yolo.as_output(head, rows)], head=head, keypoints=5, keypoint_values=values)
    for result, frame in in_each_window(model):
        assert_same(result, expected, frame)
        for found, (*_, extras) in zip(result, expected, strict=True):
            given = [extras[at : at + values] for at in range(0, len(extras), values)]
            wanted = [[*frame.point(x, y), *(score or [1])] for x, y, *score in given]
            np.testing.assert_allclose(found["keypoints"], wanted, atol=1e-3)
    keypoints = model.predict(IMAGE, packed=True)["keypoints"]
    assert (keypoints.dtype, keypoints.shape) == ("float32", (len(expected), 5, 3))


@both_heads
@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_masks_agree_with_plain_loops(scripted, head, layout):
    rows = yolo.random_head(head, 3, extras=4)
    prototypes = np.random.default_rng(4).normal(size=(4, 16, 16)).astype(np.float32)
    given = prototypes if layout == "CHW" else prototypes.transpose(1, 2, 0)
    tensors = [yolo.as_output(head, rows), given[None]]
    expected = yolo.decode(head, rows, top_k=5)
    model = scripted("instancesegment", tensors, stated=True, head=head, layout=layout, top_k=5)
    for result, frame in in_each_window(model):
        assert_same(result, expected, frame)
        for found, (_, _, box, weights) in zip(result, expected, strict=True):
            logits = sum(weight * each for weight, each in zip(weights, prototypes, strict=True))
            pixels = np.argwhere(raster_to_array(found["mask"]))[:, ::-1] + found["mask"]["box"][:2]
            assert set(map(tuple, pixels.tolist())) == frame.mask(box, logits.tolist())


@both_heads
@pytest.mark.parametrize(("kind", "extras"), [("boundingbox", 0), ("pose", 3), ("instancesegment", 3)])
def test_an_empty_scene_gives_nothing(scripted, head, kind, extras):
    rows = yolo.random_head(head, 0, extras=extras)
    rows[:, 4:] = 0
    tensors = [yolo.as_output(head, rows), *floats(np.ones((1, 3, 16, 16)))]
    model = scripted(kind, tensors, head=head, **({"keypoints": 1} if kind == "pose" else {}))
    assert model.predict(IMAGE) == []
    assert model.predict(IMAGE, packed=True)["boxes"].shape == (0, 6)


def test_a_pytorch_head_is_its_first_output(tmp_path):
    output = {"type": "boundingbox", "parameters": {"head": "yolov8"}}
    keys = {"image": LETTERBOX, "labels": LABELS, "framework": {"name": "PyTorch", "version": "2"}}
    rows = yolo.random_head("yolov8", 0)
    result = ScriptedModel(tmp_path, [yolo.as_output("yolov8", rows)], output=output, **keys).predict(IMAGE)
    assert_same(result, yolo.decode("yolov8", rows), yolo.Letterbox(WINDOWS[0]))


def test_packed_boxes_are_float32_rows_of_six(scripted):
    rows, frame = yolo.random_head("yolov8", 0), yolo.Letterbox(WINDOWS[0])
    model = scripted("boundingbox", [yolo.as_output("yolov8", rows)], head="yolov8")
    boxes = model.predict(IMAGE, packed=True)["boxes"]
    expected = [[*frame.box(box), score, index] for score, index, box, _ in yolo.decode("yolov8", rows)]
    assert boxes.dtype == "float32"
    np.testing.assert_allclose(boxes, expected, atol=1e-3)


def test_finished_boxes_can_be_filtered_and_suppressed_too(scripted):
    boxes = [[0.3, 0.1, 0.6, 0.5], [0.3, 0.1, 0.6, 0.52], [0.3, 0.1, 0.6, 0.52], [0.4, 0.7, 0.5, 0.9]]
    tensors = floats([boxes], [[0.8, 0.9, 0.7, 0.1]], [[0, 0, 1, 0]])
    model = scripted("boundingbox", tensors, boxes_layer=0, probabilities_layer=1, classes_layer=2)
    assert len(model.predict(IMAGE)) == 4
    kept = model.predict(IMAGE, score_threshold=0.5, nms_iou_threshold=0.5)
    assert [each["probability"] for each in kept] == pytest.approx([0.9, 0.7])


def test_detr_never_reports_no_object(scripted):
    tensors = floats([np.log([[1, 6, 1, 2], [3, 1, 1, 5]])], [[[0.5, 0.5, 0.25, 0.125]] * 2])
    model = scripted("boundingbox", tensors, head="detr")
    assert model.predict(IMAGE) == [
        {"index": 1, "label": "dog", "probability": pytest.approx(0.6), "box": [60, 40, 100, 60]}
    ]
    assert [each["label"] for each in model.predict(IMAGE, score_threshold=0.2)] == ["dog", "cat"]
    with pytest.raises(ModelError, match="for 2 classes"):
        scripted("boundingbox", tensors, labels=LABELS[:2], stated=True, head="detr")


def made(head, scale=1, **keys):
    rows = yolo.random_head(head, 0, **keys)
    rows[:, :4] *= scale
    return [yolo.as_output(head, rows)]


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("labels", [LABELS, None], ids=["labels", "no labels"])
@pytest.mark.parametrize(
    ("kind", "tensors", "keys"),
    [
        ("boundingbox", made("yolov8"), {"head": "yolov5"}),
        ("boundingbox", made("yolov5"), {"head": "yolov8"}),
        ("boundingbox", made("yolov8", 1 / 64, count=84), {"head": "yolov5", "box_units": "fractions"}),
        ("boundingbox", made("yolov5", 1 / 64, count=252), {"head": "yolov8", "box_units": "fractions"}),
        ("boundingbox", made("yolov8", 1 / 64), {"head": "yolov8"}),
        ("boundingbox", made("yolov8"), {"head": "yolov8", "box_units": "fractions"}),
        ("boundingbox", made("yolov8", extras=32), {"head": "yolov8"}),
        ("boundingbox", made("yolov8"), {"head": "detr"}),
        ("boundingbox", made("yolov8"), {}),
        ("pose", made("yolov8", classes=80), {"head": "yolov8", "keypoints": 17}),
        ("instancesegment", made("yolov8"), {"head": "yolov8"}),
        ("instancesegment", [*made("yolov8"), *floats(np.ones((1, 32, 16, 16)))], {"head": "yolov8"}),
    ],
)
def test_decoding_with_the_wrong_contract_is_an_error(scripted, kind, tensors, keys, labels, stated):
    with pytest.raises(ModelError) as raised:
        scripted(kind, tensors, labels=labels, stated=stated, **keys).predict(IMAGE)
    assert raised.value.code in ("SCHEMA_MISMATCH", "MODEL_OUTPUT_CONTRACT_FAILED", "MODEL_EMPTY_OUTPUT")


def test_box_options_are_checked(scripted):
    with pytest.raises(InputError, match="are for boxes"):
        scripted("classification", floats([[1, 2, 3]])).predict(IMAGE, packed=True)
    for value in 50, -0.1, float("nan"):
        with pytest.raises(InputError, match="must be 0 to 1"):
            scripted("boundingbox", made("yolov8"), head="yolov8").predict(IMAGE, score_threshold=value)


@pytest.mark.parametrize(
    ("kind", "parameters", "code"),
    [
        ("classification", {"head": "yolov8"}, "UNUSED_KEY"),
        ("boundingbox", {"head": "yolov8", "scale_width": 640}, "UNUSED_KEY"),
        ("boundingbox", {"head": "yolov8", "keypoints": 17}, "UNUSED_KEY"),
        ("boundingbox", {"head": "yolov8", "probabilities_transform": "softmax"}, "BAD_VALUE"),
        ("boundingbox", {"head": "yolov8", "score_threshold": 25}, "BAD_VALUE"),
        ("pose", {"head": "yolov8"}, "MISSING_KEY"),
        ("instancesegment", {"head": "detr"}, "BAD_VALUE"),
    ],
)
def test_validation_finds_a_misdescribed_head(cli, tmp_path, kind, parameters, code):
    manifest = write_model(tmp_path, image=LETTERBOX, output={"type": kind, "parameters": parameters})
    (report,) = json.loads(cli("validate", manifest, "--json", expect=1).stdout)
    assert [each["code"] for each in report["findings"] if each["level"] == "error"] == [code]


def test_a_keypoint_may_drift_as_far_as_a_box():
    def drift(point):
        old, new = (Answer({}, [{"keypoints": [each]}]) for each in ([10.0, 10.0, 0.5], point))
        return [each.tensor for each in find_drift(old, new, GoldenCase())]

    assert drift([10.3, 10.0, 0.5]) == []
    assert drift([11.0, 10.0, 0.5]) == ["result.keypoints.position"]
    assert drift([10.0, 10.0, 0.6]) == ["result.keypoints.score"]


@pytest.mark.parametrize("threshold", [0, 0.1, 0.45, 0.9, 1])
@pytest.mark.parametrize(("classes", "limit"), [(1, 900), (5, 900), (5, 250)])
def test_a_crowd_is_suppressed_as_plain_loops_do(monkeypatch, threshold, classes, limit):
    monkeypatch.setattr("mlmodelscope.predictor.decoders.suppression._LOOK_AHEAD", 350)
    random = np.random.default_rng(classes)
    starts = random.uniform(-1.5, 2.5, (150, 2))
    objects = np.hstack([starts, starts + np.exp(random.uniform(-4, 0.5, (150, 2)))])
    boxes = (objects[random.integers(150, size=800)] + random.uniform(0, 0.01, (800, 4))).tolist()
    indexes, expected = random.integers(-1, classes - 1, 800).tolist(), []
    for at, box in enumerate(boxes):
        rivals = (boxes[other] for other in expected if indexes[other] == indexes[at])
        if all(yolo.overlap(rival, box) <= threshold for rival in rivals):
            expected.append(at)
    assert suppress(np.array(boxes), np.array(indexes), threshold, limit).tolist() == expected[:limit]


@pytest.mark.parametrize("count", [0, 100, 5000])
def test_equal_scores_keep_their_order(count):
    scores = np.random.default_rng(0).integers(-20, 20, count) / np.float32(7)
    assert best_first(scores).tolist() == sorted(range(count), key=lambda at: -scores[at])
