"""Between natural tensors and the types and memory order that an accelerator's graph has."""

from typing import Any, Dict, Sequence, Tuple

import numpy as np

from .adapters import Array

Quantization = Dict[str, Any]
"""`scale` and `zero_point`, as lists, and the `axis` that they run along."""

# Values that stay in the processor's cache through several passes.
_CHUNK = 1 << 16


def quantize(tensor: Array, quantization: Quantization, dtype: str) -> Array:
    """As ONNX's QuantizeLinear: halves go to the even number, and what is out of range saturates."""
    scale, zero_point = (values.reshape(-1, 1, 1) for values in _parameters(quantization))
    limits, channels = np.iinfo(dtype), max(len(scale), len(zero_point))
    run = int(np.prod(tensor.shape[quantization["axis"] + 1 :])) if channels > 1 else tensor.size
    quantized = np.empty(tensor.shape, dtype)
    if not tensor.size:
        return quantized
    source, target = (each.reshape(-1, channels, run).swapaxes(0, 1) for each in (tensor, quantized))
    for start in range(0, run, _CHUNK):
        with np.errstate(over="ignore"):
            steps = source[..., start : start + _CHUNK] / scale
        np.rint(steps, out=steps)
        steps += zero_point
        target[..., start : start + _CHUNK] = np.clip(steps, float(limits.min), float(limits.max), out=steps)
    return quantized


def dequantize(tensor: Array, quantization: Quantization) -> Array:
    shape = [-1 if axis == quantization["axis"] else 1 for axis in range(tensor.ndim)]
    scale, zero_point = _parameters(quantization)
    real = tensor.astype(np.float32)
    real -= zero_point.reshape(shape)
    real *= scale.reshape(shape)
    return real


def _parameters(quantization: Quantization) -> Tuple[Array, Array]:
    return np.array(quantization["scale"], np.float32), np.array(quantization["zero_point"], np.float32)


def to_bfloat16(tensor: Array) -> Array:
    """The bits of the nearest bfloat16, as uint16. Halves go to the even one."""
    bits = tensor.view(np.uint32)
    rounded = (bits + ((bits >> 16) & 1) + 0x7FFF) >> 16
    return np.where(np.isnan(tensor), 0x7FC0, rounded).astype(np.uint16)


def from_bfloat16(bits: Array) -> Array:
    return np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)


def tile_counts(shape: Sequence[int], tile: Sequence[int]) -> Tuple[int, ...]:
    """Along each axis. Neither `shape` nor `tile` has the batch axis."""
    return tuple(-(-size // step) for size, step in zip(shape, tile))


def tessellate(tensor: Array, tile: Sequence[int]) -> Array:
    """[batch, tiles along each axis..., a tile's axes...]. Tiles at the far edges are filled with 0."""
    counts = tile_counts(tensor.shape[1:], tile)
    filled = tuple(count * step for count, step in zip(counts, tile))
    if filled != tensor.shape[1:]:
        whole = np.zeros((len(tensor), *filled), tensor.dtype)
        whole[tuple(map(slice, tensor.shape))] = tensor
        tensor = whole
    split = tensor.reshape(len(tensor), *(size for pair in zip(counts, tile) for size in pair))
    return np.ascontiguousarray(split.transpose(0, *range(1, split.ndim, 2), *range(2, split.ndim, 2)))


def detessellate(tiles: Array, tile: Sequence[int], shape: Sequence[int]) -> Array:
    counts, rank = tile_counts(shape, tile), len(tile)
    order = (axis for grid_axis in range(1, rank + 1) for axis in (grid_axis, grid_axis + rank))
    joined = tiles.reshape(len(tiles), *counts, *tile).transpose(0, *order)
    whole = joined.reshape(len(tiles), *(count * step for count, step in zip(counts, tile)))
    return np.ascontiguousarray(whole[(slice(None), *map(slice, shape))])
