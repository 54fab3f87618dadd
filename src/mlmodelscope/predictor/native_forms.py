"""Matches what a contract says of a tensor's type, quantisation and tiles against its graph."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from mlmodelscope.manifests.contracts import Quantization, TensorSpec
from mlmodelscope.predictor.signature import TensorInfo
from mlmodelscope.worker.conversions import tile_counts

_QUANTIZED_TYPES = ("int8", "uint8", "int16", "uint16")


class MismatchError(Exception):
    """Why a variant does not match."""


def with_declared_form(info: TensorInfo, spec: TensorSpec) -> TensorInfo:
    """A tiled tensor comes back with its natural shape, and the graph's under `tiling`."""
    if (spec.dtype, info.dtype) == ("bfloat16", "uint16"):
        info = replace(info, dtype="bfloat16")
    if spec.tile:
        info = _tiled(info, spec, spec.tile)
    if spec.quantization:
        info = _quantized(info, spec, spec.quantization)
    return info


def _tiled(info: TensorInfo, spec: TensorSpec, tile: tuple[int, ...]) -> TensorInfo:
    if info.tiling:
        if info.tiling["tile"] != list(tile):
            raise MismatchError(f"{info.name} is declared in tiles of {list(tile)} and {info.tiling['tile']}")
        return info
    if info.quantization and len(info.quantization["scale"]) > 1:
        raise MismatchError(f"{info.name} is quantised along an axis of the graph's, so it cannot be tiled")
    natural = [int(size) for size in (spec.shape or ())[1:]]
    counts = tile_counts(natural, tile)
    batch, *held = info.shape or (None, prod(counts), *tile)
    sizes = [size for size in held if isinstance(size, int)]
    if len(sizes) < len(held) or prod(sizes) != prod(counts) * prod(tile):
        raise MismatchError(
            f"{natural} makes {prod(counts)} tiles of {list(tile)}, which is {prod(counts) * prod(tile)} "
            f"values for each input, but the graph has {info}"
        )
    # The same number of values in other tiles would run, and be wrong.
    if len(sizes) in (len(tile) + 1, 2 * len(tile)) and sizes[-len(tile) :] != list(tile):
        raise MismatchError(f"{info.name} is declared in tiles of {list(tile)}, but the graph has {info}")
    domains = (info.domain(0), *[None] * len(natural)) if info.domain(0) else ()
    tiling = {"tile": list(tile), "shape": [batch, *sizes]}
    return replace(info, shape=(batch, *natural), domains=domains, tiling=tiling)


def _quantized(info: TensorInfo, spec: TensorSpec, declared: Quantization) -> TensorInfo:
    dtype = info.dtype or spec.dtype
    if dtype not in _QUANTIZED_TYPES:
        raise MismatchError(f"{info.name} is declared quantised, but it is {dtype or 'of no stated dtype'}")
    limits = np.iinfo(dtype)
    if not all(limits.min <= point <= limits.max for point in declared.zero_point):
        raise MismatchError(f"{info.name} is {dtype}, which cannot hold its zero_point")
    count, axis = max(len(declared.scale), len(declared.zero_point)), declared.axis or 0
    shape = spec.shape if info.shape is None else info.shape
    if count > 1 and (shape is None or axis >= len(shape) or shape[axis] != count):
        raise MismatchError(f"{info.name} is quantised by {count} channels on axis {axis}, but it is {info}")
    found: dict[str, Any] = {
        "scale": list(declared.scale),
        "zero_point": list(declared.zero_point),
        "axis": axis,
    }
    if own := info.quantization:
        agree = count == len(own["scale"]) and (count == 1 or axis == own["axis"])
        if not (agree and all(np.allclose(found[key], own[key], 1e-3, 0) for key in ("scale", "zero_point"))):
            raise MismatchError(
                f"{info.name} is declared with scale {found['scale']} and zero_point {found['zero_point']}, "
                f"but the graph has {own['scale']} and {own['zero_point']}"
            )
    return replace(info, quantization=(own or found) | {"declared": True})
