"""The heads of YOLOv5 and YOLOv8, for boxes, poses and instance masks.

A candidate is a box by centre and size, YOLOv5's objectness, a score for each class, and then its
keypoints or mask coefficients. YOLOv5 has a row for each candidate, and YOLOv8 a column.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, log

import numpy as np

from mlmodelscope.errors import ModelError
from mlmodelscope.predictor.decoders.base import Item, Result, Step, numbers, per_input, wrong_shape
from mlmodelscope.predictor.decoders.detection import (
    Candidates,
    DetectionDecoder,
    corners,
    source_geometry,
)
from mlmodelscope.predictor.decoders.instances import InstanceDecoder, place_mask
from mlmodelscope.predictor.geometry import Geometry, Size, pixels_within
from mlmodelscope.predictor.signature import Array, Axis, broken_output, schema_mismatch
from mlmodelscope.worker.contract import format_shape

# Dequantised scores may be a step or two outside 0 to 1.
_SCORE_SLACK = 0.05
_LARGEST_FRACTION = 2
_FEW_PASS = 8
_STRIDES = (8, 16, 32)
_CHECK_HEAD = "Check the output's type, head, keypoints and labels."


class YoloDecoder(DetectionDecoder):
    is_slow = True
    _usual_score_threshold = 0.25
    _usual_nms_iou_threshold = 0.45
    _usual_top_k = 300
    _clips_boxes = True
    _extras_name = ""

    def check_against_graph(self) -> None:
        self._expect("boxes_layer", (3,), self._form())
        shape, extras = self._stated_shape("boxes_layer"), self._stated_extras()
        if shape and extras is not None:
            self._class_count(shape[1:], extras, at_load=True)

    def decode(self, outputs: Sequence[Array], items: Sequence[Item]) -> list[Result]:
        heads = per_input(self._output(outputs, "boxes_layer"), items, "the heads")
        return [
            self._report(self._candidates(head, self._stated_extras() or 0, item), item, after_hook=False)
            for head, item in zip(heads, items, strict=True)
        ]

    def _reading_steps(self) -> list[Step]:
        parameters = self._parameters
        read = {"step": "read_head", "head": parameters.head, "units": parameters.box_units}
        return [read, *[{"step": "sigmoid"}] * (parameters.probabilities_transform == "sigmoid")]

    def _stated_extras(self) -> int | None:
        """How many values follow the class scores, where that is known before a run."""
        return 0

    def _stated_shape(self, key: str) -> tuple[Axis, ...] | None:
        return self._signature.outputs[self._position(key)].shape if self._signature.outputs else None

    def _form(self) -> str:
        is_v5 = self._parameters.head == "yolov5"
        values = f"{4 + is_v5} + classes{self._extras_name}"
        return f"[batch, candidates, {values}]" if is_v5 else f"[batch, {values}, candidates]"

    def _class_count(self, shape: Sequence[Axis], extras: int, *, at_load: bool) -> int:
        is_v5 = self._parameters.head == "yolov5"
        width = shape[is_v5]
        if not isinstance(width, int):
            return 0
        count, wanted = width - 4 - is_v5 - extras, self._expected_classes()
        if count < 1 or wanted not in (None, count):
            known = (
                ""
                if wanted is None
                else f", which is {4 + is_v5 + wanted + extras} values for {wanted} classes"
            )
            raise (schema_mismatch if at_load else broken_output)(
                f"a {self._parameters.head} head is {self._form()}{known}, "
                f"but each input has {format_shape(shape)}",
                _CHECK_HEAD,
            )
        return count

    def _candidates(self, head: Array, extras: int, item: Item) -> Candidates:
        """Those past the score threshold."""
        is_v5 = self._parameters.head == "yolov5"
        if np.ndim(head) != 2 or head.dtype.kind != "f" or not head.size:
            raise broken_output(
                f"a {self._parameters.head} head is {self._form()} of floats, "
                f"but each input has {head.dtype}{format_shape(head.shape)}",
                "Check the output's head. Integers need a quantization in the contract.",
            )
        first = 4 + is_v5
        end = first + self._class_count(head.shape, extras, at_load=False)
        size = source_geometry(item, after_hook=False).network_size
        columns = head.T if is_v5 else head
        is_turned = len(columns) in _grid_cells(size) and columns.shape[1] < len(columns)
        if is_turned and self._expected_classes() is None:
            raise broken_output(
                f"the axes of {format_shape(head.shape)} are the other way round", _CHECK_HEAD
            )
        threshold = self._setting("score_threshold", item.options)
        objectness: Array | int = 1
        if is_v5:
            # A score is objectness times a class's, so most rows need no more than their objectness read.
            objectness = self._probabilities(columns[4].copy())
            likely = np.flatnonzero(objectness > threshold)
            columns, objectness = head[likely].T, objectness[likely]
        by_class = columns[first:end]
        if self._parameters.probabilities_transform == "none" and by_class.min(initial=0) < -_SCORE_SLACK:
            raise _no_scores(by_class.min())
        best = by_class.max(axis=0)
        scores = self._probabilities(best) * objectness
        passed = np.flatnonzero(scores > threshold)
        centred = numbers(columns[:4].take(passed, axis=1), "the boxes")
        self._check_units(centred, size)
        unit = np.array(size if self._parameters.box_units == "pixels" else (1, 1), np.float64)
        return Candidates(
            scores[passed],
            _best_classes(by_class, best, passed),
            corners((centred / np.tile(unit, 2)[:, None]).T),
            extras=numbers(columns[end:, passed], "the values after the scores").T,
        )

    def _probabilities(self, scores: Array) -> Array:
        if self._parameters.probabilities_transform == "sigmoid":
            return self._transformed(scores)
        for extreme in scores.min(initial=0), scores.max(initial=0):
            if not -_SCORE_SLACK <= extreme <= 1 + _SCORE_SLACK:
                raise _no_scores(extreme)
        clipped: Array = scores.clip(0, 1)
        return clipped

    def _check_units(self, centred: Array, size: Size) -> None:
        if not centred.size or min(size) <= 4 * _LARGEST_FRACTION:
            return
        units, largest = self._parameters.box_units, np.abs(centred).max(axis=0)
        are_small = np.count_nonzero(largest <= _LARGEST_FRACTION)
        if are_small == len(largest) if units == "pixels" else 2 * are_small < len(largest):
            other = "fractions" if units == "pixels" else "pixels"
            raise broken_output(
                f"the boxes must be in {units}, but their largest value is {largest.max():.4g}",
                f"Set the output's box_units to {other}.",
            )


class PoseDecoder(YoloDecoder):
    result_type = "pose"
    result_form = "[{index, label, probability, box, keypoints}], best first"
    _extras_name = " + keypoint values"

    def steps(self, *, after_hook: bool) -> list[Step]:
        return [*super().steps(after_hook=after_hook), {"step": "place_keypoints", "count": self._shape[0]}]

    @property
    def _shape(self) -> tuple[int, int]:
        return self._parameters.keypoints or 0, self._parameters.keypoint_values

    def _stated_extras(self) -> int:
        return self._shape[0] * self._shape[1]

    def _expected_classes(self) -> int:
        # Any wide enough head could be read as poses of many classes.
        return super()._expected_classes() or 1

    def _details(
        self, found: Candidates, order: Array, boxes: Array, geometry: Geometry
    ) -> dict[str, Result]:
        assert found.extras is not None
        given = found.extras[order].reshape(len(order), *self._shape)
        unit = (1, 1) if self._parameters.box_units == "pixels" else geometry.network_size
        keypoints = np.ones((len(order), self._shape[0], 3))
        keypoints[..., :2] = geometry.to_source(given[..., :2] * unit)
        if self._shape[1] == 3:
            keypoints[..., 2] = self._probabilities(given[..., 2])
        return {"keypoints": keypoints}


class YoloMaskDecoder(YoloDecoder):
    """An instance's mask is its coefficients times the prototypes, which span the tensor."""

    result_type = InstanceDecoder.result_type
    result_form = "[{index, label, probability, box, mask}], best first"
    _extras_name = " + prototypes"

    def check_against_graph(self) -> None:
        self._expect("masks_layer", (4,), "[batch, prototypes, height, width]")
        super().check_against_graph()

    def steps(self, *, after_hook: bool) -> list[Step]:
        place = {"step": "place_masks", "threshold": self._parameters.mask_threshold}
        return [*super().steps(after_hook=after_hook), {"step": "combine_prototypes"}, place]

    def decode(self, outputs: Sequence[Array], items: Sequence[Item]) -> list[Result]:
        heads = per_input(self._output(outputs, "boxes_layer"), items, "the heads")
        masks = per_input(self._output(outputs, "masks_layer"), items, "the prototypes")
        results = []
        for head, given, item in zip(heads, masks, items, strict=True):
            prototypes = numbers(given, "the prototypes", "f")
            if prototypes.ndim != 3 or not prototypes.size:
                raise wrong_shape("the prototypes", prototypes, "[prototypes, height, width]")
            if self._has_channels_last():
                prototypes = np.moveaxis(prototypes, -1, 0)
            found = replace(self._candidates(head, len(prototypes), item), masks=prototypes)
            results.append(self._report(found, item, after_hook=False))
        return results

    def _position(self, key: str, usual: str | None = None) -> int:
        return super()._position(key, "1" if key == "masks_layer" else usual)

    def _has_channels_last(self) -> bool:
        return (self._parameters.layout or self._manifest.inputs[0].parameters.layout) == "HWC"

    def _stated_extras(self) -> int | None:
        shape = self._stated_shape("masks_layer")
        count = shape[-1 if self._has_channels_last() else 1] if shape else None
        return count if isinstance(count, int) else None

    def _details(
        self, found: Candidates, order: Array, boxes: Array, geometry: Geometry
    ) -> dict[str, Result]:
        assert found.extras is not None and found.masks is not None
        seen, whole = geometry.seen_window, geometry.to_source((0, 0, *geometry.network_size))
        # Comparing logits spares a sigmoid for every pixel.
        threshold = log(self._parameters.mask_threshold / (1 - self._parameters.mask_threshold))
        masks = [
            place_mask(found.masks, whole, pixels_within(box, seen), threshold, weights)
            for box, weights in zip(boxes.tolist(), found.extras[order], strict=True)
        ]
        return {"mask": masks}


def _best_classes(by_class: Array, best: Array, passed: Array) -> Array:
    """For each column in `passed`, the first row that holds its `best` score."""
    if _FEW_PASS * len(passed) < len(best) or not by_class.flags.c_contiguous:
        return np.asarray(by_class[:, passed].argmax(axis=0))
    # Gathering columns is slow, as is argmax across rows. This reads the rows as they lie.
    count = len(by_class)
    countdown = np.arange(count, 0, -1, dtype=np.min_scalar_type(count))
    marks = ((by_class == best).view(np.uint8) * countdown[:, None]).max(axis=0)
    return np.asarray(count - marks[passed].astype(np.intp))


def _grid_cells(size: Size) -> tuple[int, int]:
    """How many candidates the usual heads have for a tensor of this size, without and with anchors."""
    cells = sum(ceil(size[0] / stride) * ceil(size[1] / stride) for stride in _STRIDES)
    return cells, 3 * cells


def _no_scores(value: float) -> ModelError:
    return broken_output(
        f"scores must be 0 to 1, but one is {value:.4g}",
        f"{_CHECK_HEAD} For logits, set probabilities_transform to sigmoid.",
    )
