"""Detections that each have a mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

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
from mlmodelscope.predictor.decoders.detection import Candidates, Detection, DetectionDecoder
from mlmodelscope.predictor.decoders.rasters import Raster, to_raster
from mlmodelscope.predictor.decoders.segmentation import index_mask, mask_in_source
from mlmodelscope.predictor.geometry import Geometry, pixels_within
from mlmodelscope.predictor.signature import Array, broken_output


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

    def _add_details(
        self, detections: list[Detection], found: Candidates, order: Array, boxes: Array, geometry: Geometry
    ) -> None:
        masks, count = found.masks, len(found.boxes)
        assert masks is not None
        if (count or masks.size) and (masks.ndim not in (3, 4) or len(masks) != count or not masks.size):
            raise wrong_shape(
                "the masks", masks, f"[{count}, height, width] or [{count}, classes, height, width]"
            )
        for detection, position, box in zip(detections, order, boxes, strict=True):
            mask = masks[position]
            if mask.ndim == 3:
                channel = max(detection["index"], 0) if len(mask) > 1 else 0
                if channel >= len(mask):
                    raise broken_output(f"a box has class {channel}, but only {len(mask)} classes have masks")
                mask = mask[channel]
            detection["mask"] = self._placed(mask, box, geometry)

    def _placed(self, mask: Array, box: Array, geometry: Geometry) -> Raster:
        window = pixels_within(box, geometry.seen_window)
        size = (window[2] - window[0], window[3] - window[1])
        if not all(size):
            return to_raster(np.zeros(size[::-1], bool), window)
        spans_tensor = mask.shape[::-1] == geometry.network_size
        if (self._parameters.mask_extent or ("image" if spans_tensor else "box")) == "image":
            box = geometry.to_source((0, 0, *geometry.network_size))
        # The window in the mask's own cells. Its pixels' centres are inside, but its edges may not be.
        cells = np.array(mask.shape[::-1] * 2)
        part = (window - np.tile(box[:2], 2)) / np.tile(box[2:] - box[:2], 2) * cells
        steps = (part[2:] - part[:2]) / size
        picture = Image.fromarray(mask.astype(np.float32)).transform(
            size,
            Image.Transform.AFFINE,
            (steps[0], 0, part[0], 0, steps[1], part[1]),
            Image.Resampling.BILINEAR,
        )
        return to_raster(np.asarray(picture) > self._parameters.mask_threshold, window)

    def _from_numbered_mask(self, mask: Array, classes: Array, item: Item) -> list[Detection]:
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
        return detections[: item.options.top_k]
