"""DETR's head: for each query, class logits that end in "no object", and a box by centre and size."""

import numpy as np

from mlmodelscope.predictor.decoders.base import Step, numbers, wrong_shape
from mlmodelscope.predictor.decoders.detection import (
    Candidates,
    DetectionDecoder,
    as_boxes,
    corners,
)
from mlmodelscope.predictor.signature import Array, broken_output, schema_mismatch

_LARGEST_FRACTION = 1.05


class DetrDecoder(DetectionDecoder):
    _usual_score_threshold = 0.5

    def check_against_graph(self) -> None:
        super().check_against_graph()
        self._expect("probabilities_layer", (2, 3), "[batch, queries, classes + 1]")
        if self._signature.outputs:
            shape = self._signature.outputs[self._position("probabilities_layer")].shape
            if shape and isinstance(shape[-1], int):
                self._check_class_count(shape[-1] - 1, at_load=True)

    def _position(self, key: str, usual: str | None = None) -> int:
        return super()._position(key, "1" if key == "boxes_layer" else usual)

    def _check_class_count(self, count: int, *, at_load: bool) -> None:
        if self._expected_classes() not in (None, count):
            raise (schema_mismatch if at_load else broken_output)(
                f"a detr head for {self._expected_classes()} classes has one logit more, "
                f"but there are {count + 1}",
                "Check the output's head and labels.",
            )

    def _reading_steps(self) -> list[Step]:
        return [{"step": "read_head", "head": "detr"}, {"step": "softmax"}]

    def _read(self, row: dict[str, Array]) -> Candidates:
        centred = as_boxes(row["boxes_layer"])
        logits = numbers(row["probabilities_layer"], "the logits").astype(np.float64)
        if logits.ndim != 2 or len(logits) != len(centred) or logits.shape[1] < 2:
            raise wrong_shape("the logits", logits, f"[{len(centred)}, classes + 1]")
        self._check_class_count(logits.shape[1] - 1, at_load=False)
        if centred.size and not 0 <= centred.min() <= centred.max() <= _LARGEST_FRACTION:
            raise broken_output(
                f"a detr head's boxes are fractions, not {centred.min():.4g} to {centred.max():.4g}"
            )
        if centred.size and logits.min() >= 0 and np.allclose(logits.sum(axis=1), 1, atol=1e-2):
            raise broken_output("the logits are probabilities already", "Export the graph without softmax.")
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        objects = (odds / odds.sum(axis=1, keepdims=True))[:, :-1]
        return Candidates(objects.max(axis=1), objects.argmax(axis=1), corners(centred))
