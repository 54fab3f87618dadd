"""Detections that each have a mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlmodelscope.predictor.decoders.base import (
    FormError,
    Item,
    Result,
    Step,
    numbers,
    per_input,
    whole_numbers,
    wrong_shape,
)
from mlmodelscope.predictor.decoders.detection import Candidates, Detection, DetectionDecoder, packed
from mlmodelscope.predictor.decoders.rasters import Raster, to_raster
from mlmodelscope.predictor.decoders.segmentation import index_mask, mask_in_source
from mlmodelscope.predictor.geometry import Geometry, Window, pixels_within
from mlmodelscope.predictor.signature import Array, broken_output

_BAND_PIXELS = 1 << 16


class InstanceDecoder(DetectionDecoder):
    result_type = "instance_segmentation"
    result_form = "[{index, label, probability or score, box, mask}], best first"
    is_slow = True
    _hook_form = "scores, classes, boxes and masks"

    def check_against_graph(self) -> None:
        super().check_against_graph()
        self._expect("masks_layer", (3, 4, 5), "[batch, boxes, height, width]")

    def steps(self, *, after_hook: bool) -> list[Step]:
        threshold = self._parameters.mask_threshold
        return [*super().steps(after_hook=after_hook), {"step": "place_masks", "threshold": threshold}]

    def adopt(self, returned: Any, items: Sequence[Item]) -> list[Result]:
        if not isinstance(returned, list) or len(returned) != 2:
            return super().adopt(returned, items)
        masks = [index_mask(mask) for mask in per_input(returned[0], items, "the masks")]
        classes = whole_numbers(numbers(returned[1], "the classes"), "the classes")
        if classes.ndim != 1:
            raise FormError("the classes must be one flat list")
        return [
            self._from_numbered_mask(mask, classes, item) for mask, item in zip(masks, items, strict=True)
        ]

    def _layer_keys(self) -> list[str]:
        return [*super()._layer_keys(), "masks_layer"]

    def _details(
        self, found: Candidates, order: Array, boxes: Array, geometry: Geometry
    ) -> dict[str, Result]:
        masks, count = found.masks, len(found.boxes)
        assert masks is not None
        if (count or masks.size) and (masks.ndim not in (3, 4) or len(masks) != count or not masks.size):
            raise wrong_shape(
                "the masks", masks, f"[{count}, height, width] or [{count}, classes, height, width]"
            )
        placed = []
        seen, whole = geometry.seen_window, geometry.to_source((0, 0, *geometry.network_size))
        for position, box in zip(order, boxes, strict=True):
            mask = masks[position]
            if mask.ndim == 3:
                channel = max(int(found.classes[position]), 0) if len(mask) > 1 else 0
                if channel >= len(mask):
                    raise broken_output(f"a box has class {channel}, but only {len(mask)} classes have masks")
                mask = mask[channel]
            spans_tensor = mask.shape[::-1] == geometry.network_size
            spans_box = (self._parameters.mask_extent or ("image" if spans_tensor else "box")) == "box"
            window = pixels_within(box.tolist(), seen)
            placed.append(
                place_mask(mask, box if spans_box else whole, window, self._parameters.mask_threshold)
            )
        return {"mask": placed}

    def _from_numbered_mask(self, mask: Array, classes: Array, item: Item) -> Result:
        """Each pixel is a position in `classes`, and 0 is the background."""
        if mask.max() >= max(len(classes), 1):
            raise broken_output(
                f"a mask holds {mask.max()}, but there are {len(classes)} classes in the list"
            )
        pixels, (left, top, _, _) = mask_in_source(mask, item.geometry(after_hook=True))
        detections: list[Detection] = []
        for number in np.unique(mask[mask > 0]):
            inside = pixels == number
            columns, rows = np.flatnonzero(inside.any(axis=0)), np.flatnonzero(inside.any(axis=1))
            if not rows.size:
                continue
            x1, y1, x2, y2 = int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
            window, index = (left + x1, top + y1, left + x2, top + y2), int(classes[number])
            detections.append(
                {
                    "index": index,
                    "label": self._label(index),
                    "probability": 1.0,
                    "box": list(map(float, window)),
                    "mask": to_raster(inside[y1:y2, x1:x2], window),
                }
            )
        detections = detections[: self._setting("top_k", item.options)]
        if item.options.packed:
            boxes = [[*each["box"], 1, each["index"]] for each in detections]
            return packed(boxes, {"mask": [each["mask"] for each in detections]})
        return detections


def place_mask(
    mask: Array, extent: Array, window: Window, threshold: float, weights: Array | None = None
) -> Raster:
    """The source pixels of `window` where `mask`, stretched bilinearly over `extent`, is above the threshold.

    With `weights`, `mask` is a stack of prototypes, of which only the part under the window is added up.
    """
    left, top, right, bottom = window
    inside = np.empty((bottom - top, right - left), bool)
    if inside.size:
        columns, across = _cells(left, right, extent[0], extent[2], mask.shape[-1])
        rows, down = _cells(top, bottom, extent[1], extent[3], mask.shape[-2])
        near = mask[..., rows[0] : rows[-1] + 2, columns[0] : columns[-1] + 2].astype(np.float32, copy=False)
        if weights is not None:
            near = np.einsum("p,pyx->yx", weights.astype(np.float32), near)
        rows, columns = rows - rows[0], columns - columns[0]
        starts = near.take(columns, axis=1)
        wide = starts + (near.take(columns + 1, axis=1, mode="clip") - starts) * across
        slopes = np.zeros_like(wide)
        slopes[:-1] = wide[1:] - wide[:-1]
        # In bands that stay in the processor's cache.
        height = 1 + _BAND_PIXELS // len(columns)
        for start in range(0, len(rows), height):
            band = slice(start, start + height)
            values = slopes[rows[band]]
            values *= down[band, None]
            values += wide[rows[band]]
            np.greater(values, threshold, out=inside[band])
    return to_raster(inside, window)


def _cells(first: int, end: int, start: float, stop: float, count: int) -> tuple[Array, Array]:
    """For each pixel: the cell before its centre, and how far it is towards the next."""
    places = (np.arange(first, end) + (0.5 - start)) * (count / (stop - start)) - 0.5
    places = np.minimum(np.maximum(places, 0), count - 1)
    cells = places.astype(np.intp)
    return cells, (places - cells).astype(np.float32)
