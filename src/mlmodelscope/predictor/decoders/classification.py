"""Classes, best first."""

from collections.abc import Sequence
from math import prod
from typing import Any, NotRequired, TypedDict

import numpy as np

from mlmodelscope.errors import ModelError
from mlmodelscope.predictor.decoders.base import Decoder, Item, Result, Step, numbers, per_input, wrong_shape
from mlmodelscope.predictor.decoders.suppression import best_first
from mlmodelscope.predictor.signature import Array, schema_mismatch

DEFAULT_TOP_K = 5
_SUM_TOLERANCE = 0.01


class Classification(TypedDict):
    index: int
    label: str
    probability: NotRequired[float]
    score: NotRequired[float]
    """In place of `probability`, where the values are not probabilities."""


class ClassificationDecoder(Decoder):
    result_type = "classification"
    result_form = "[{index, label, probability or score}], best first"

    def check_against_graph(self) -> None:
        self._expect("probabilities_layer", range(1, 6), "[batch, classes]")
        if not self._signature.outputs:
            return
        info = self._signature.outputs[self._position("probabilities_layer")]
        axes = (info.shape[1:] or info.shape) if info.shape else (None,)
        sizes = [axis for axis in axes if isinstance(axis, int)]
        if sum(size > 1 for size in sizes) > 1:
            raise schema_mismatch(f"probabilities_layer must be [batch, classes], but the graph has {info}")
        if len(sizes) == len(axes):
            self._check_classes(prod(sizes))

    def steps(self, *, after_hook: bool) -> list[Step]:
        transform = "none" if after_hook else self._parameters.probabilities_transform
        rank = {"step": "rank", "top_k": DEFAULT_TOP_K, "labels": self._labels and len(self._labels)}
        return [rank] if transform == "none" else [{"step": transform}, rank]

    def decode(self, outputs: Sequence[Array], items: Sequence[Item]) -> list[Result]:
        scores = numbers(self._output(outputs, "probabilities_layer"), "the class scores")
        rows = self._rows(scores[None] if scores.ndim == 1 and len(items) == 1 else scores, items)
        self._check_classes(rows.shape[1])
        return self._rank(self._transformed(rows), items, self._parameters.probabilities_transform != "none")

    def adopt(self, returned: Any, items: Sequence[Item]) -> list[Result]:
        # Unless the modality says that they are scores, whole numbers are as likely to be class indexes.
        scores = numbers(returned, "the class scores", "iuf" if self._manifest.modality else "f")
        rows = self._rows(scores, items)
        self._check_label_count(rows.shape[1])
        return self._rank(rows.astype(np.float64), items, known_probabilities=False)

    def _rows(self, scores: Array, items: Sequence[Item]) -> Array:
        first = np.asarray(per_input(scores, items, "the rows of class scores")[0])
        if not first.ndim or not first.size or first.size != max(first.shape):
            raise wrong_shape("the class scores", first, "[classes]")
        return scores.reshape(len(items), -1)

    def _check_classes(self, classes: int) -> None:
        if classes == 1 and self._parameters.probabilities_transform == "softmax":
            raise schema_mismatch(
                "the model gives one score, which softmax would always turn into 1",
                "Use probabilities_transform: sigmoid.",
            )
        self._check_label_count(classes)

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
            best = best_first(row)[: item.options.top_k or DEFAULT_TOP_K]
            results.append(
                [
                    {"index": index, "label": self._label(index), key: value}
                    for index, value in zip(best.tolist(), row[best].tolist(), strict=True)
                ]
            )
        return results
