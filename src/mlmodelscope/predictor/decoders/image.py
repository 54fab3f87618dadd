"""An image, as a model that restores, restyles or enlarges gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from mlmodelscope.predictor.decoders.base import Decoder, Item, Result, Step, numbers, per_input, wrong_shape
from mlmodelscope.predictor.decoders.rasters import to_raster
from mlmodelscope.predictor.decoders.segmentation import already_mapped
from mlmodelscope.predictor.geometry import Geometry
from mlmodelscope.predictor.image_feeds import normalization
from mlmodelscope.predictor.signature import Array

_CHANNELS = (1, 3)


class ImageDecoder(Decoder):
    result_type = "image"
    result_form = "{image}"
    is_slow = True

    def check_against_graph(self) -> None:
        self._expect(
            "output_layer", (3, 4), "[batch, height, width, channels] or [batch, channels, height, width]"
        )

    def steps(self, *, after_hook: bool) -> list[Step]:
        return [*([] if after_hook else [{"step": "denormalize"}]), {"step": "map_to_source"}]

    def decode(self, outputs: Sequence[Array], items: Sequence[Item]) -> list[Result]:
        images = numbers(self._output(outputs, "output_layer"), "the pixels")
        if images.ndim == 3 and len(items) == 1 and not items[0].feed.added_batch_axis:
            images = images[None]
        results = []
        for image, item in zip(per_input(images, items, "the images"), items, strict=True):
            pixels = _checked(np.moveaxis(image, 0, -1) if self._has_channels_first(image) else image)
            used = normalization(self._manifest.inputs[0].parameters, pixels.shape[2])
            if used["color_mode"] == "BGR":
                pixels = pixels[..., ::-1]
            levels = pixels * np.array(used["scale"], np.float32) + np.array(used["mean"], np.float32)
            results.append(_report(levels, item.geometry(after_hook=False)))
        return results

    def adopt(self, returned: Any, items: Sequence[Item]) -> list[Result]:
        results = []
        for given, item in zip(per_input(returned, items, "the images"), items, strict=True):
            pixels, geometry = _checked(numbers(given, "the pixels")), item.geometry(after_hook=True)
            if geometry and item.feed.unplaced_by:
                results.append({"image": to_raster(_as_bytes(pixels), geometry.seen_window)})
            else:
                results.append(_report(pixels, already_mapped(pixels, geometry) or geometry))
        return results

    def _has_channels_first(self, image: Array) -> bool:
        if image.ndim != 3:
            return False
        if self._parameters.layout:
            return self._parameters.layout == "CHW"
        first, last = image.shape[0] in _CHANNELS, image.shape[2] in _CHANNELS
        return first if first != last else self._manifest.inputs[0].parameters.layout == "CHW"


def _checked(pixels: Array) -> Array:
    if pixels.ndim != 3 or pixels.shape[2] not in _CHANNELS or not pixels.size:
        raise wrong_shape("the pixels", pixels, "a height, a width and 1 or 3 channels")
    return pixels


def _as_bytes(levels: Array) -> Array:
    pixels: Array = np.rint(levels.astype(np.float32, copy=False)).clip(0, 255).astype(np.uint8)
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def _report(levels: Array, geometry: Geometry | None) -> Result:
    pixels = _as_bytes(levels)
    height, width = pixels.shape[:2]
    if geometry is None:
        return {"image": to_raster(pixels, (0, 0, width, height))}
    window = geometry.seen_window
    gain = np.array((width, height)) / geometry.network_size
    part = np.array(geometry.covered_box) * np.tile(gain, 2)
    source = np.maximum(np.subtract(window[2:], window[:2]), 1)
    # An enlargement is kept as far as the model's own pixels bear it out.
    factor = max(1.0, min(gain.min(), ((part[2:] - part[:2]) / source).max()))
    new_width, new_height = np.rint(source * factor).astype(int).tolist()
    (left, top), (right, bottom) = np.floor(part[:2]).astype(int), np.ceil(part[2:]).astype(int)
    picture = Image.fromarray(pixels[top:bottom, left:right])
    resized = picture.resize((new_width, new_height), Image.Resampling.BILINEAR)
    return {"image": to_raster(np.asarray(resized), window)}
