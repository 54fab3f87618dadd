"""Masks and images in results. They are PNG files, since a list of 12 million numbers is no use."""

import base64
import io
from collections.abc import Mapping
from typing import Any, TypedDict, TypeGuard

import numpy as np
from PIL import Image, PngImagePlugin

from mlmodelscope.predictor.geometry import Window
from mlmodelscope.predictor.signature import Array


class Raster(TypedDict):
    box: list[int]
    """The source pixels that it covers: x1, y1, x2 and y2."""
    width: int
    height: int
    png: str
    """In base64. Empty if there are no pixels."""


def to_raster(pixels: Array, window: Window) -> Raster:
    """`pixels` are bool, uint8 or uint16 by height and width, or uint8 RGB."""
    encoded = io.BytesIO()
    if pixels.size:
        Image.fromarray(pixels).save(encoded, "PNG", compress_level=1 if pixels.ndim == 3 else 3)
    height, width = pixels.shape[:2]
    png = base64.b64encode(encoded.getvalue()).decode()
    return {"box": list(window), "width": width, "height": height, "png": png}


def is_raster(value: object) -> TypeGuard[Raster]:
    return isinstance(value, dict) and value.keys() == Raster.__required_keys__


def raster_to_array(raster: Mapping[str, Any]) -> Array:
    """The pixels of a result's `mask` or `image`: class indexes, booleans for an instance, or RGB."""
    if not raster["png"]:
        return np.zeros((raster["height"], raster["width"]), bool)
    return np.array(PngImagePlugin.PngImageFile(io.BytesIO(base64.b64decode(raster["png"]))))
