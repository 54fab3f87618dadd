"""Every decoder refuses every kind of broken output."""

import numpy as np
import pytest
from support.heads import ScriptedModel, floats, scene

from mlmodelscope import ModelError
from mlmodelscope.predictor.decoders.choice import BY_HEAD, BY_MODALITY, BY_OUTPUT_TYPE

IMAGE = scene((20, 10), (2, 2, 6, 6))
BOXES, SCORES, CLASSES = [[[0.1, 0.2, 0.5, 0.6]] * 2], [[0.9, 0.8]], [[1, 0]]
MASKS = np.ones((1, 2, 4, 4))
LAYERS = {"boxes_layer": 0, "probabilities_layer": 1, "classes_layer": 2}


def yolo(head, extras):
    rows = np.array([[4, 4, 3, 3, *[0.9] * (head == "yolov5"), 0.1, 0.8, *extras]] * 2)
    return [rows if head == "yolov5" else rows.T]


def output(head):
    return {"type": head.split()[0], "parameters": HEADS[head][0]}


# The first output is the one that gets broken.
HEADS = {
    "classification": ({}, floats([[0.1, 0.2, 0.3, 0.4]])),
    "boundingbox": (LAYERS, floats(BOXES, SCORES, CLASSES)),
    "instancesegment": (LAYERS | {"masks_layer": 3}, floats(BOXES, SCORES, CLASSES, MASKS)),
    "semanticsegment": ({}, floats(np.ones((1, 3, 8, 8)))),
    "image": ({}, floats(np.ones((1, 3, 8, 8)))),
    "embedding": ({"pooling": "mean", "normalize": True}, floats(np.ones((1, 3, 4)))),
    "boundingbox detr": ({"head": "detr"}, floats([[[3, -1, 0]] * 2], BOXES)),
    **{
        f"{kind} {head}": ({"head": head, "class_count": 2} | keys, floats(yolo(head, extras), *masks))
        for head in ("yolov5", "yolov8")
        for kind, keys, extras, masks in [
            ("boundingbox", {}, [], []),
            ("pose", {"keypoints": 1}, [4, 4, 0.9], []),
            ("instancesegment", {}, [1, -1], [MASKS]),
        ]
    },
    "raw": ({}, floats([[1, 2, 3, 4]])),
    "general": ({}, floats([[1, 2, 3, 4]])),
}
RETURNS = {
    "image_classification": floats([[0.1, 0.9]]),
    "image_object_detection": floats(SCORES, CLASSES, BOXES),
    "image_semantic_segmentation": floats(np.ones((1, 4, 4))),
    "image_instance_segmentation": floats(np.ones((1, 4, 4)), [0, 1]),
    "image_instance_segmentation_raw": floats(SCORES, CLASSES, BOXES, MASKS),
    "image_enhancement": floats(np.ones((1, 4, 4, 3))),
    "general": floats([[1, 2]]),
    "raw": floats([[1, 2]]),
}


def with_last(tensor, value):
    spoiled = tensor.copy()
    spoiled.flat[-1] = value
    return spoiled


FAULTS = {
    "missing": (lambda tensor: None, "nothing for out0"),
    "dtype": (lambda tensor: tensor.astype(np.int32), "out0 is int32"),
    "rank": (lambda tensor: tensor[..., None], "axes for"),
    "shape": (lambda tensor: tensor[..., :-1], r"out0 .* axis \d is"),
    "short buffer": (lambda tensor: tensor, "buffer"),
    "nan": (lambda tensor: with_last(tensor, np.nan), "out0 holds NaN"),
    "inf": (lambda tensor: with_last(tensor, -np.inf), "out0 holds infinity"),
}


def test_the_matrix_has_every_decoder():
    assert HEADS.keys() == {*BY_OUTPUT_TYPE, *map(" ".join, BY_HEAD)}
    assert RETURNS.keys() == BY_MODALITY.keys()


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("head", HEADS)
def test_broken_outputs_are_refused(tmp_path, head, fault):
    _, tensors = HEADS[head]
    given = list(tensors)
    stated = [(f"out{at}", "float32", tensor.shape) for at, tensor in enumerate(tensors)]
    model = ScriptedModel(tmp_path, given, outputs=stated, output=output(head))
    assert model.predict(IMAGE)
    spoil, words = FAULTS[fault]
    given[0] = spoil(given[0])
    model.lost_bytes = 16 * (fault == "short buffer")
    with pytest.raises(ModelError, match=words) as raised:
        model.predict(IMAGE)
    assert raised.value.code == (
        "MODEL_EMPTY_OUTPUT" if fault == "missing" else "MODEL_OUTPUT_CONTRACT_FAILED"
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda tensor: tensor.astype(str),
        lambda tensor: np.stack([np.stack([tensor, tensor], -1)] * 2, -1),
        lambda tensor: np.concatenate([tensor] * 3),
        lambda tensor: tensor[..., :0],
        lambda tensor: with_last(tensor, np.nan),
    ],
    ids=["text", "rank", "rows", "empty", "nan"],
)
@pytest.mark.parametrize("head", sorted(HEADS.keys() - {"raw", "general"}))
def test_decoders_refuse_on_their_own_where_the_graph_states_nothing(tmp_path, head, spoil):
    _, (first, *rest) = HEADS[head]
    model = ScriptedModel(tmp_path, [spoil(first), *rest], output=output(head))
    with pytest.raises(ModelError) as raised:
        model.predict(IMAGE)
    assert raised.value.code == "MODEL_OUTPUT_CONTRACT_FAILED"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda tensor: with_last(tensor, np.nan),
        lambda tensor: with_last(tensor, np.inf).tolist(),
        lambda tensor: np.concatenate([tensor] * 2),
        lambda tensor: [b"bytes"],
        lambda tensor: 7,
    ],
    ids=["nan", "inf", "rows", "bytes", "scalar"],
)
@pytest.mark.parametrize("modality", RETURNS)
def test_broken_returns_of_a_hook_are_refused(tmp_path, modality, spoil):
    parts = list(RETURNS[modality])
    model = ScriptedModel(
        tmp_path, floats([[0]]), modality=modality, returns=lambda _: parts if len(parts) > 1 else parts[0]
    )
    assert len(model.predict(IMAGE))
    parts[0] = spoil(parts[0])
    with pytest.raises(ModelError) as raised:
        model.predict(IMAGE)
    assert raised.value.code == "MODEL_OUTPUT_CONTRACT_FAILED"
