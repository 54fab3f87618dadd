"""The tensors that a graph takes and gives, and the checks that follow from them alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mlmodelscope.errors import ModelError

Array = NDArray[Any]
Axis = int | str | None
"""A size, the name of a free size, or None for a free size with no name."""


def dtype_name(array: Array) -> str:
    return "string" if array.dtype.kind in "OSU" else array.dtype.name


def format_shape(shape: Sequence[Axis] | None) -> str:
    if shape is None:
        return "[...]"
    return "[" + ", ".join("?" if axis is None else str(axis) for axis in shape) + "]"


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str | None = None
    shape: tuple[Axis, ...] | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.dtype or 'any'}{format_shape(self.shape)}"

    def misfit(self, dtype: str, shape: Sequence[Axis]) -> str | None:
        """Why a tensor is not one of these. Free sizes on either side fit anything."""
        if self.dtype not in (None, dtype):
            return f"{self.name} is {dtype}, but the graph has {self.dtype}"
        if self.shape is None:
            return None
        both = f"{self.name} is {format_shape(shape)}, but the graph has {format_shape(self.shape)}"
        if len(shape) != len(self.shape):
            return f"{both}: {len(shape)} axes for {len(self.shape)}"
        for axis, (given, wanted) in enumerate(zip(shape, self.shape, strict=True)):
            if isinstance(given, int) and isinstance(wanted, int) and given != wanted:
                return f"{both}: axis {axis} is {given} for {wanted}"
        return None


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorInfo, ...] | None
    """None where the format does not list them; likewise `outputs`."""
    outputs: tuple[TensorInfo, ...] | None

    @classmethod
    def from_worker(cls, loaded: dict[str, Any]) -> Self:
        return cls(_tensor_infos(loaded["inputs"]), _tensor_infos(loaded["outputs"]))

    @property
    def has_free_batch_axis(self) -> bool:
        if not self.inputs or not self.outputs:
            return False
        return all(info.shape and not isinstance(info.shape[0], int) for info in self.inputs) and not any(
            info.shape and isinstance(info.shape[0], int) for info in self.outputs
        )

    @property
    def fixed_batch_size(self) -> int | None:
        shape = self.inputs[0].shape if self.inputs else None
        return shape[0] if shape and isinstance(shape[0], int) else None

    def check_outputs(self, outputs: Sequence[Array | None]) -> None:
        infos = self.outputs or [TensorInfo(f"output {position}") for position in range(len(outputs))]
        if not outputs or len(outputs) < len(infos):
            raise ModelError(f"the model gave {len(outputs)} outputs", code="MODEL_EMPTY_OUTPUT")
        for info, output in zip(infos, outputs, strict=False):
            if output is None:
                raise ModelError(f"the model gave nothing for {info.name}", code="MODEL_EMPTY_OUTPUT")
            if not isinstance(output, np.ndarray):
                raise broken_output(f"{info.name} is a {type(output).__name__}, not a tensor")
            if misfit := info.misfit(dtype_name(output), output.shape):
                raise broken_output(misfit)
            if not is_finite(output):
                raise broken_output(f"{info.name} holds NaN or infinity")


def is_finite(array: Array) -> bool:
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def broken_output(cause: str) -> ModelError:
    return ModelError(cause, code="MODEL_OUTPUT_CONTRACT_FAILED")


def find_layer(layer: str, infos: Sequence[TensorInfo] | None, key: str) -> int:
    """The position of the tensor that a manifest names under `key`. Digits are a position unless a name."""
    names = [info.name for info in infos or ()]
    if layer in names and not (layer.isdecimal() and int(layer) < len(names)):
        return names.index(layer)
    if layer.isdecimal() and (infos is None or int(layer) < len(names)):
        return int(layer)
    raise ModelError(
        f"{key} is {layer!r}, but the graph has {', '.join(names) or 'no names'}", code="SCHEMA_MISMATCH"
    )


def _tensor_infos(described: list[list[Any]] | None) -> tuple[TensorInfo, ...] | None:
    if described is None:
        return None
    return tuple(
        TensorInfo(name, dtype, None if shape is None else tuple(shape))
        for name, dtype, shape, _ in described
    )
