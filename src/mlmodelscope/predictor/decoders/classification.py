"""Classes, best first."""

from collections.abc import Sequence
from math import prod
from typing import Any, NotRequired, TypedDict

import numpy as np

from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.predictor.decoders.base import Decoder, Item, Result
from mlmodelscope.predictor.signature import Array, broken_output, find_layer, format_shape, is_finite

DEFAULT_TOP_K = 5
_SUM_TOLERANCE = 0.01


class Classification(TypedDict):
    index: int
    label: str
    probability: NotRequired[float]
    score: NotRequired[float]
    """In place of `probability`, where the values are not probabilities."""


class ClassificationDecoder(Decoder):
    def check_against_graph(self) -> None:
        position = self._position()
        shape = self._signature.outputs[position].shape if self._signature.outputs else None
        if shape and all(isinstance(axis, int) for axis in shape[1:] or shape):
            self._check_label_count(prod(axis for axis in shape[1:] or shape if isinstance(axis, int)))

    def decode(self, outputs: Sequence[Array], items: Sequence[Item]) -> list[Result]:
        if items[0].feed.rows > 1 and len(items) == 1 and outputs[self._position()].ndim > 1:
            raise InputError(f"the tensor holds {items[0].feed.rows} inputs; pass each on its own")
        scores = self._rows(outputs[self._position()], len(items))
        transform = self._parameters.probabilities_transform
        if transform == "softmax":
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            scores /= scores.sum(axis=1, keepdims=True)
        elif transform == "sigmoid":
            scores = np.exp(-np.logaddexp(0, -scores))
        return self._rank(scores, items, known_probabilities=transform != "none")

    def adopt(self, returned: Any, items: Sequence[Item]) -> list[Result]:
        try:
            scores = np.asarray(returned)
        except ValueError:
            raise broken_output("postprocess returned rows of scores that differ in length") from None
        if scores.ndim < 2:
            raise broken_output("postprocess must return a row of scores for each input")
        return self._rank(self._rows(scores, len(items)), items, known_probabilities=False)

    def _position(self) -> int:
        layer = self._parameters.probabilities_layer or self._parameters.output_layer or "0"
        return find_layer(layer, self._signature.outputs, "probabilities_layer")

    def _rows(self, scores: Array, count: int) -> Array:
        if scores.dtype.kind not in "iuf" or not is_finite(scores):
            raise broken_output("class scores must be finite numbers")
        if scores.ndim == 1 and count == 1:
            scores = scores[None]
        if (
            scores.ndim < 2
            or len(scores) != count
            or not scores.size
            or scores[0].size != max(scores.shape[1:])
        ):
            raise broken_output(f"the scores are {format_shape(scores.shape)}, not [{count}, classes]")
        self._check_label_count(scores[0].size)
        return scores.reshape(count, -1).astype(np.float64)

    def _check_label_count(self, classes: int) -> None:
        offset = self._parameters.label_offset
        if self._labels is not None and len(self._labels) != classes + offset:
            raise ModelError(
                f"the model has {classes} classes, but the label file has {len(self._labels)} labels"
                + (f" and label_offset is {offset}" if offset else ""),
                code="LABEL_COUNT_MISMATCH",
                hint="Use this model's label file. If one side starts with a background class, "
                "set the output's label_offset to 1 (the file does) or -1 (the model does).",
            )

    def _rank(self, scores: Array, items: Sequence[Item], known_probabilities: bool) -> list[Result]:
        results: list[Result] = []
        for row, item in zip(scores, items, strict=True):
            sums_to_one = known_probabilities or (row.min() >= 0 and abs(row.sum() - 1) <= _SUM_TOLERANCE)
            key = "probability" if sums_to_one else "score"
            best = np.argsort(-row, kind="stable")[: item.options.top_k or DEFAULT_TOP_K]
            results.append(
                [
                    {"index": index, "label": self._label(index), key: value}
                    for index, value in zip(best.tolist(), row[best].tolist(), strict=True)
                ]
            )
        return results

    def _label(self, index: int) -> str:
        line = index + self._parameters.label_offset
        if self._labels is None:
            return str(index)
        return self._labels[line] if line >= 0 else "background"
