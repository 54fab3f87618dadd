"""A class for each source pixel."""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from mlmodelscope.predictor.decoders.base import (
    Decoder,
    Item,
    Result,
    Step,
    numbers,
    per_input,
    whole_numbers,
    wrong_shape,
)
from mlmodelscope.predictor.decoders.rasters import Raster, to_raster
from mlmodelscope.predictor.geometry import Geometry, Window
from mlmodelscope.predictor.signature import Array, broken_output

_MAX_CLASS = 0xFFFF


class Segment(TypedDict):
    index: int
    label: str
    pixels: int


class Segmentation(TypedDict):
    classes: list[Segment]
    """Those in the mask, largest first."""
    mask: Raster


class SegmentationDecoder(Decoder):
    result_type = "semantic_segmentation"
    result_form = "{classes: [{index, label, pixels}], mask}"
    is_slow = True

    def check_against_graph(self) -> None:
        self._expect("masks_layer", (2, 3, 4), "[batch, height, width] or [batch, classes, height, width]")

    def steps(self, *, after_hook: bool) -> list[Step]:
        return [*([] if after_hook else [{"step": "class_per_pixel"}]), {"step": "map_to_source"}]

    def decode(self, outputs: Sequence[Array], items: Sequence[Item]) -> list[Result]:
        masks = numbers(self._output(outputs, "masks_layer"), "the masks", "biuf")
        feed = items[0].feed
        unbatched = len(items) == 1 and not feed.added_batch_axis and feed.tensors[0].ndim == 3
        if unbatched and masks.ndim < 4:
            masks = masks[None]
        results = []
        for mask, item in zip(per_input(masks, items, "the masks"), items, strict=True):
            geometry = item.geometry(after_hook=False)
            indexes = self._from_scores(mask, geometry) if mask.ndim == 3 and mask.size else mask
            results.append(self._report(index_mask(indexes), geometry))
        return results

    def adopt(self, returned: Any, items: Sequence[Item]) -> list[Result]:
        results = []
        for given, item in zip(per_input(returned, items, "the masks"), items, strict=True):
            mask, geometry = index_mask(given), item.geometry(after_hook=True)
            results.append(self._report(mask, already_mapped(mask, geometry) or geometry))
        return results

    def _from_scores(self, scores: Array, geometry: Geometry | None) -> Array:
        if not self._has_classes_first(scores, geometry):
            scores = np.moveaxis(scores, -1, 0)
        if len(scores) > 1:
            return np.asarray(scores.argmax(axis=0))
        only: Array = scores[0]
        if self._parameters.probabilities_transform == "sigmoid":
            return self._transformed(only) > self._parameters.mask_threshold
        if only.dtype.kind == "f" and only.min() >= 0 and only.max() <= 1:
            return only > self._parameters.mask_threshold
        return only

    def _has_classes_first(self, scores: Array, geometry: Geometry | None) -> bool:
        if self._parameters.layout:
            return self._parameters.layout == "CHW"
        if geometry:
            first, last = (_has_aspect(shape, geometry) for shape in (scores.shape[1:], scores.shape[:2]))
            if first != last:
                return first
        return self._manifest.inputs[0].parameters.layout != "HWC"

    def _report(self, mask: Array, geometry: Geometry | None) -> Segmentation:
        pixels, window = mask_in_source(mask, geometry)
        counts = np.zeros(int(mask.max()) + 1, np.int64)
        # In bands, since counting widens each pixel to eight bytes.
        for top in range(0, len(pixels), 256):
            counts += np.bincount(pixels[top : top + 256].ravel(), minlength=len(counts))
        present = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
        return {
            "classes": [{"index": at, "label": self._label(at), "pixels": int(counts[at])} for at in present],
            "mask": to_raster(pixels, window),
        }


def index_mask(value: Any) -> Array:
    """One input's mask of indexes, in the smallest type that holds them."""
    mask = numbers(value, "the masks", "biuf")
    if mask.ndim != 2 or not mask.size:
        raise wrong_shape("the masks", mask, "[height, width]")
    mask = whole_numbers(mask, "a mask's classes")
    if mask.min() < 0 or mask.max() > _MAX_CLASS:
        raise broken_output(f"a mask's classes must be 0 to {_MAX_CLASS}, not {mask.min()} to {mask.max()}")
    return mask.astype(np.uint8 if mask.max() <= 0xFF else np.uint16)


def mask_in_source(mask: Array, geometry: Geometry | None) -> tuple[Array, Window]:
    if geometry is None:
        return mask, (0, 0, mask.shape[1], mask.shape[0])
    return geometry.mask_to_source(mask), geometry.seen_window


def already_mapped(pixels: Array, geometry: Geometry | None) -> Geometry | None:
    """For what a hook has itself brought back to the source's size, and so cannot span the tensor."""
    if geometry is None or _has_aspect(pixels.shape[:2], geometry):
        return None
    left, top, right, bottom = map(round, geometry.region)
    if pixels.shape[:2] != (bottom - top, right - left):
        return None
    return Geometry.unscaled(geometry.source_size, (left, top, right, bottom))


def _has_aspect(shape: Sequence[int], geometry: Geometry) -> bool:
    """Whether `shape` is the tensor's height and width at some stride, give or take rounding."""
    (height, width), (network_width, network_height) = shape, geometry.network_size
    return abs(height * network_width - width * network_height) < max(network_width, network_height)
