"""Where a source image lies in the tensor made from it, and the way back. Sizes and points put x first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mlmodelscope.errors import InputError
from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.predictor.signature import Array

Size = tuple[int, int]
Box = tuple[float, float, float, float]
Window = tuple[int, int, int, int]
"""Whole pixels: left, top, right and bottom, the last two just outside."""

MAX_REGIONS = 1024


@dataclass(frozen=True, slots=True)
class Geometry:
    """`region` of the source was scaled to `scaled_size`, and put at `offset` in `network_size`."""

    source_size: Size
    """The upright image."""
    network_size: Size
    scaled_size: Size
    offset: Size
    """Positive for padding, negative for a crop."""
    region: Box

    @classmethod
    def unscaled(cls, source: Size, region: Window | None = None) -> Self:
        left, top, right, bottom = region or (0, 0, *source)
        size = (right - left, bottom - top)
        return cls(source, size, size, (0, 0), (left, top, right, bottom))

    def then(self, step: "Geometry") -> "Geometry":
        """This, followed by a step whose source is what this made."""
        x1, y1, x2, y2 = self.to_source(step.region).tolist()
        return replace(step, source_size=self.source_size, region=(x1, y1, x2, y2))

    @property
    def scale(self) -> tuple[float, float]:
        """Network pixels for each source pixel."""
        left, top, right, bottom = self.region
        return self.scaled_size[0] / (right - left), self.scaled_size[1] / (bottom - top)

    @property
    def covered_box(self) -> Window:
        """The part of the tensor that the image fills."""
        (left, top), (width, height) = self.offset, self.scaled_size
        right, bottom = min(left + width, self.network_size[0]), min(top + height, self.network_size[1])
        return max(left, 0), max(top, 0), right, bottom

    @property
    def is_padded(self) -> bool:
        return self.covered_box != (0, 0, *self.network_size)

    @property
    def seen_window(self) -> Window:
        """The source pixels whose centres reached the tensor."""
        return pixels_within(self.to_source(self.covered_box), (0, 0, *self.source_size))

    def to_source(self, coordinates: ArrayLike) -> Array:
        """Points or boxes: the last axis holds x, y pairs."""
        given = np.asarray(coordinates, np.float64)
        return ((given.reshape(-1, 2) - self.offset) / self.scale + self.region[:2]).reshape(given.shape)

    def mask_to_source(self, mask: Array) -> Array:
        """For each pixel of `seen_window`, the cell of `mask` under its centre. `mask` spans the tensor."""
        window = self.seen_window
        cells = []
        for axis, length in enumerate(mask.shape[::-1]):
            centres = np.arange(window[axis], window[axis + 2]) + 0.5
            placed = (centres - self.region[axis]) * self.scale[axis] + self.offset[axis]
            cells.append((placed * length / self.network_size[axis]).astype(np.intp).clip(0, length - 1))
        placed_mask: Array = mask.take(cells[0], axis=1).take(cells[1], axis=0)
        return placed_mask


def pixels_within(box: Array | Box, bounds: Window) -> Window:
    """The pixels of `bounds` whose centres lie in the box. There may be none."""
    left, top, right, bottom = (
        min(max(math.ceil(edge - 0.5), bounds[index % 2]), bounds[index % 2 + 2])
        for index, edge in enumerate(box)
    )
    return left, top, max(left, right), max(top, bottom)


def region_windows(regions: Sequence[Sequence[float]], source: Size) -> list[Window]:
    """A caller's regions as whole pixels, cut to the image."""
    try:
        boxes = np.array(regions, np.float64)
    except (TypeError, ValueError, OverflowError):
        boxes = np.empty(0)
    if boxes.shape[1:] != (4,) or not 0 < len(boxes) <= MAX_REGIONS or not np.isfinite(boxes).all():
        raise InputError(f"regions must be 1 to {MAX_REGIONS} boxes of [x1, y1, x2, y2], in source pixels")
    windows = [pixels_within(box, (0, 0, *source)) for box in boxes]
    for given, (left, top, right, bottom) in zip(regions, windows, strict=True):
        if left == right or top == bottom:
            raise InputError(f"the region {list(given)} holds no pixel of the {source[0]}x{source[1]} image")
    return windows


def plan_geometry(source: Size, parameters: InputParameters) -> Geometry:
    offset = (0, 0)
    if parameters.max_dimension:
        network = scaled = _scaled(source, parameters.max_dimension / max(source))
    elif parameters.min_dimension and parameters.longest_side:
        network = scaled = _within_sides(source, parameters.min_dimension, parameters.longest_side)
    elif parameters.min_dimension:
        network = scaled = _scaled(source, parameters.min_dimension / min(source))
    elif parameters.dimensions is None:
        network = scaled = source
    else:
        network = scaled = (parameters.dimensions[2], parameters.dimensions[1])
        if parameters.resize == "letterbox":
            scaled = _scaled(source, min(network[0] / source[0], network[1] / source[1]))
            offset = ((network[0] - scaled[0]) // 2, (network[1] - scaled[1]) // 2)
        elif parameters.resize == "center_crop":
            shorter_side = parameters.shorter_side or max(network)
            scaled = (shorter_side * source[0] // min(source), shorter_side * source[1] // min(source))
            left, top = (_crop_start(scaled[at] - network[at], parameters.crop_rounding) for at in (0, 1))
            offset = (-left, -top)
    return Geometry(source, network, scaled, offset, (0, 0, *source))


def _crop_start(excess: int, rounding: str) -> int:
    """Negative where the image is smaller than the crop, and so is padded."""
    if rounding == "down":
        return excess // 2
    return round(excess / 2) if excess >= 0 else -(-excess // 2)


def _within_sides(source: Size, shortest: int, longest: int) -> Size:
    """Rounded as transformers does for DETR."""
    short, long = sorted(source)
    exact = longest * short / long if long / short * shortest > longest else shortest
    if round(exact) != short:
        short, long = max(1, round(exact)), int(exact * long / short)
    return (short, long) if source[0] < source[1] else (long, short)


def _scaled(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))
