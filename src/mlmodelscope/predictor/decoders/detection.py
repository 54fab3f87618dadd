"""Boxes in source pixels, best first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NotRequired

import numpy as np
from numpy.typing import ArrayLike

from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.predictor.decoders.base import (
    Decoder,
    FormError,
    Item,
    Options,
    Result,
    Step,
    numbers,
    per_input,
    whole_numbers,
    wrong_shape,
)
from mlmodelscope.predictor.decoders.classification import Classification
from mlmodelscope.predictor.decoders.rasters import Raster
from mlmodelscope.predictor.decoders.suppression import best_first, suppress
from mlmodelscope.predictor.geometry import Geometry
from mlmodelscope.predictor.signature import Array, broken_output, schema_mismatch

# Boxes may overhang the image, but if most reach this many times its size, they are no fractions.
_FAR_OUTSIDE = 4
_SETTINGS = ("score_threshold", "nms_iou_threshold", "top_k")


class Detection(Classification):
    box: list[float]
    """x1, y1, x2 and y2, in source pixels."""
    mask: NotRequired[Raster]
    keypoints: NotRequired[list[list[float]]]
    """Each is x and y in source pixels, and a score."""


@dataclass(frozen=True)
class Candidates:
    """One input's detections, in the model's order."""

    scores: Array
    classes: Array
    boxes: Array
    """x1, y1, x2 and y2, as fractions of the tensor."""
    masks: Array | None = None
    extras: Array | None = None
    """What else a head holds for each, such as keypoints."""


class DetectionDecoder(Decoder):
    result_type = "detection"
    result_form = "[{index, label, probability or score, box}], best first"
    _hook_form = "scores, classes and boxes"
    _usual_score_threshold: ClassVar[float | None] = None
    _usual_nms_iou_threshold: ClassVar[float | None] = None
    _usual_top_k: ClassVar[int | None] = None
    _clips_boxes = False

    def check_against_graph(self) -> None:
        keys = self._layer_keys()
        if len({self._position(key) for key in keys}) < len(keys):
            found = ", ".join(map(str, self._signature.outputs or ())) or "outputs that go by position"
            raise schema_mismatch(
                f"{', '.join(keys)} must each name an output of their own; the graph has {found}"
            )
        self._expect("boxes_layer", (2, 3), "[batch, boxes, 4]", last_axis=4)
        self._expect("probabilities_layer", (1, 2, 3), "[batch, boxes] or [batch, boxes, classes]")
        if self._parameters.classes_layer:
            self._expect("classes_layer", (1, 2, 3), "[batch, boxes]")

    def check_box_options(self, options: Options) -> None:
        for name in "score_threshold", "nms_iou_threshold":
            if not 0 <= (getattr(options, name) or 0) <= 1:
                raise InputError(f"{name} must be 0 to 1, not {getattr(options, name)}")

    def steps(self, *, after_hook: bool) -> list[Step]:
        score, overlap, top_k = (self._setting(name, Options()) for name in _SETTINGS)
        return [
            *([] if after_hook else self._reading_steps()),
            *([] if score is None else [{"step": "filter", "score_threshold": score}]),
            {"step": "rank"},
            *([] if overlap is None else [{"step": "suppress", "nms_iou_threshold": overlap}]),
            *([] if top_k is None else [{"step": "keep_best", "top_k": top_k}]),
            {"step": "map_to_source"},
        ]

    def _reading_steps(self) -> list[Step]:
        parameters = self._parameters
        edges = dict(zip(self._edge_positions(), ("xmin", "ymin", "xmax", "ymax"), strict=True))
        read = {
            "step": "read_boxes",
            "order": [edges[position] for position in range(4)],
            "units": [parameters.scale_width, parameters.scale_height],
            "background_index": parameters.background_index,
        }
        transform = parameters.probabilities_transform
        return [read, *([] if transform == "none" else [{"step": transform}])]

    def decode(self, outputs: Sequence[Array], items: Sequence[Item]) -> list[Result]:
        columns = {key: self._output(outputs, key) for key in self._layer_keys()}
        if columns["boxes_layer"].ndim == 2 and len(items) == 1:
            columns = {key: column[None] for key, column in columns.items()}
        rows = {key: per_input(column, items, f"the rows of {key}") for key, column in columns.items()}
        return [
            self._report(self._read({key: row[index] for key, row in rows.items()}), item, after_hook=False)
            for index, item in enumerate(items)
        ]

    def adopt(self, returned: Any, items: Sequence[Item]) -> list[Result]:
        subjects = self._hook_form.replace(" and", ",").split(", ")
        if not isinstance(returned, list) or len(returned) != len(subjects):
            raise FormError(f"postprocess must return {self._hook_form}")
        columns = [
            per_input(part, items, f"the lists of {name}")
            for part, name in zip(returned, subjects, strict=True)
        ]
        candidates = []
        for scores, classes, given_boxes, *masks in zip(*columns, strict=True):
            boxes = as_boxes(given_boxes)
            candidates.append(
                Candidates(
                    _column(scores, len(boxes), "the scores"),
                    whole_numbers(_column(classes, len(boxes), "the classes"), "the classes"),
                    boxes[:, [1, 0, 3, 2]],
                    numbers(masks[0], "the masks", "biuf") if masks else None,
                )
            )
        return [
            self._report(found, item, after_hook=True) for found, item in zip(candidates, items, strict=True)
        ]

    def _layer_keys(self) -> list[str]:
        return [
            "boxes_layer",
            "probabilities_layer",
            *["classes_layer"] * bool(self._parameters.classes_layer),
        ]

    def _setting(self, name: str, options: Options) -> Any:
        """The request's, or else the manifest's, or else what is usual for the head."""
        choices = getattr(options, name), getattr(self._parameters, name), getattr(self, f"_usual_{name}")
        return next((choice for choice in choices if choice is not None), None)

    def _expected_classes(self) -> int | None:
        return self._parameters.class_count or (
            len(self._labels) - self._parameters.label_offset if self._labels else None
        )

    def _edge_positions(self) -> list[int]:
        return [getattr(self._parameters, f"{edge}_index") for edge in ("xmin", "ymin", "xmax", "ymax")]

    def _read(self, row: dict[str, Array]) -> Candidates:
        parameters = self._parameters
        boxes = as_boxes(row["boxes_layer"])[:, self._edge_positions()]
        boxes /= [parameters.scale_width, parameters.scale_height] * 2
        scores = numbers(row["probabilities_layer"], "the scores")
        if scores.ndim == 2 and len(scores) == len(boxes) and scores.shape[1] > 1:
            by_class = self._transformed(scores)
        elif parameters.probabilities_transform == "softmax":
            raise wrong_shape("for softmax, the scores", scores, f"[{len(boxes)}, classes]")
        else:
            by_class = self._transformed(_column(scores, len(boxes), "the scores")[:, None])
        if "classes_layer" in row:
            classes = whole_numbers(_column(row["classes_layer"], len(boxes), "the classes"), "the classes")
        elif by_class.shape[1] == 1 and len(self._labels or "1") > 1:
            raise broken_output("each box has one score and no class", "Set the output's classes_layer.")
        else:
            classes = by_class.argmax(axis=1)
        if "classes_layer" in row and by_class.shape[1] > 1:
            if ((classes < 0) | (classes >= by_class.shape[1])).any():
                raise broken_output(f"a class is outside the {by_class.shape[1]} that have scores")
            scores = by_class[np.arange(len(boxes)), classes]
        else:
            scores = by_class.max(axis=1)
        masks = numbers(row["masks_layer"], "the masks", "biuf") if "masks_layer" in row else None
        return Candidates(scores, classes, boxes, masks)

    def _report(self, found: Candidates, item: Item, *, after_hook: bool) -> Result:
        geometry = source_geometry(item, after_hook=after_hook)
        # Some detectors fill their unused rows with -1.
        is_real = found.classes >= 0
        if after_hook or not self._parameters.head:
            _check_fractions(found.boxes[is_real & (found.scores != 0)], after_hook)
        are_probabilities = bool(((found.scores >= 0) & (found.scores <= 1))[is_real].all())
        order = self._select(found, item.options, after_hook)
        boxes = geometry.to_source(found.boxes[order] * (geometry.network_size * 2))
        details = self._details(found, order, boxes, geometry)
        # Padding is no part of the source, so a box that reaches into it is cut.
        if self._clips_boxes or geometry.is_padded:
            left, top, right, bottom = geometry.seen_window
            boxes = boxes.clip([left, top] * 2, [right, bottom] * 2)
        scores, classes = found.scores[order], found.classes[order]
        if item.options.packed:
            return packed(np.column_stack([boxes, scores, classes]), details)
        detections: list[Any] = []
        for score, index, box in zip(scores.tolist(), classes.tolist(), boxes.tolist(), strict=True):
            label = "none" if score < 0 or index < 0 else self._label(index)
            key = "probability" if are_probabilities and index >= 0 else "score"
            detections.append({"index": index, "label": label, key: float(score), "box": box})
        for key, values in details.items():
            for detection, value in zip(
                detections, values if key == "mask" else values.tolist(), strict=True
            ):
                detection[key] = value
        return detections

    def _select(self, found: Candidates, options: Options, after_hook: bool) -> Array:
        """The positions of those to report, best first."""
        score, overlap, top_k = (self._setting(name, options) for name in _SETTINGS)
        order = best_first(found.scores)
        if not after_hook and self._parameters.background_index is not None:
            order = order[found.classes[order] != self._parameters.background_index]
        if score is not None:
            order = order[found.scores[order] > score]
        if overlap is not None:
            boxes = found.boxes.take(order, axis=0)
            order = order[suppress(boxes, found.classes[order], overlap, top_k or len(order))]
        return order[:top_k]

    def _details(
        self, found: Candidates, order: Array, boxes: Array, geometry: Geometry
    ) -> dict[str, Result]:
        """For heads that give more than a box: each further key, with a value for each in `order`."""
        return {}


def packed(rows: ArrayLike, details: dict[str, Result]) -> dict[str, Result]:
    return {
        "boxes": np.array(rows, np.float32).reshape(-1, 6),
        **({"keypoints": details["keypoints"].astype(np.float32)} if "keypoints" in details else {}),
        **({"masks": details["mask"]} if "mask" in details else {}),
    }


def source_geometry(item: Item, *, after_hook: bool) -> Geometry:
    geometry = item.geometry(after_hook=after_hook)
    if geometry is None:
        raise ModelError(
            "boxes cannot be put in source pixels, since the input is no image",
            code="NO_GEOMETRY",
            hint="Call ctx.set_geometry with source_size in a preprocess hook, or ask for raw outputs.",
        )
    return geometry


def corners(centred: Array) -> Array:
    """From each box's centre, width and height."""
    centres, halves = centred.T[:2], centred.T[2:] / 2
    return np.concatenate([centres - halves, centres + halves]).T


def as_boxes(value: Any) -> Array:
    boxes = numbers(value, "the boxes")
    if boxes.shape == (0,):
        return np.empty((0, 4))
    if boxes.shape[1:] != (4,):
        raise wrong_shape("the boxes", boxes, "[boxes, 4]")
    return boxes.astype(np.float64)


def _column(value: Any, count: int, subject: str) -> Array:
    column = numbers(value, subject)
    if column.shape not in ((count,), (count, 1)):
        raise wrong_shape(subject, column, f"[{count}], one for each box")
    return column.reshape(count)


def _check_fractions(boxes: Array, after_hook: bool) -> None:
    if 2 * np.count_nonzero(np.abs(boxes).max(axis=1) > _FAR_OUTSIDE) > len(boxes):
        raise broken_output(
            f"the boxes must be fractions of the image, but they reach {np.abs(boxes).max():.4g}",
            "Divide them by the tensor's width and height."
            if after_hook
            else "If they are pixels, set the output's scale_width and scale_height to the tensor's size.",
        )
