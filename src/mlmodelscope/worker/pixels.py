"""From 8-bit pixels to the tensor that a graph takes."""

from typing import Sequence

import numpy as np

from .adapters import Array


def to_tensor(
    pixels: Array, layout: str, color_mode: str, mean: Sequence[float], scale: Sequence[float], dtype: str
) -> Array:
    """`pixels` end in height, width and channel. They, `mean` and `scale` are in R, G, B order."""
    working_type = np.float64 if dtype == "float64" else np.float32
    means, scales = np.array(mean, working_type), np.array(scale, working_type)
    if color_mode == "BGR":
        pixels, means, scales = pixels[..., ::-1], means[::-1], scales[::-1]
    if layout == "CHW":
        pixels, means, scales = np.moveaxis(pixels, -1, -3), means[:, None, None], scales[:, None, None]
    else:
        # NumPy is several times slower over an inner axis of three than over a whole row.
        means, scales = (np.resize(values, pixels.shape[-2:]) for values in (means, scales))
    if not means.any() and (scales == 1).all():
        return np.ascontiguousarray(pixels, dtype)
    tensor = pixels.astype(working_type, order="C")
    tensor -= means
    tensor /= scales
    return tensor.astype(dtype, copy=False)
