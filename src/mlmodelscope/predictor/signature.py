"""The tensors that a graph takes and gives, with the domains of their axes and the constraints among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from numpy.typing import NDArray

from mlmodelscope.errors import InputError, ModelError, ModelscopeError
from mlmodelscope.worker.contract import Domain, format_shape, size_from

Array = NDArray[Any]
Axis = int | str | None
"""A size, the name of a free size, or None for a free size with no name."""
Side = Literal["inputs", "outputs"]
SIDES: tuple[Side, Side] = ("inputs", "outputs")


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str | None = None
    shape: tuple[Axis, ...] | None = None
    domains: tuple[Domain | None, ...] = ()
    """One for each axis, or none at all."""
    quantization: dict[str, Any] | None = None
    tiling: dict[str, Any] | None = None
    """The size of a `tile`, and the `shape` in which the graph holds them."""

    def __str__(self) -> str:
        return f"{self.name} {self.dtype or 'any'}{format_shape(self.shape)}"

    def domain(self, axis: int) -> Domain | None:
        return self.domains[axis] if self.domains else None


class Term(NamedTuple):
    """`factor * size + offset`, for one axis of one tensor."""

    side: Side
    position: int
    axis: int
    factor: int
    offset: int


@dataclass(frozen=True)
class Constraint:
    text: str
    terms: tuple[Term, ...]
    """Equal in every call."""

    @property
    def survives_batching(self) -> bool:
        if all(term.axis for term in self.terms):
            return True
        return len({(term.axis, term.factor, term.offset) for term in self.terms}) == 1


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorInfo, ...] | None
    """None where the format does not list them; likewise `outputs`."""
    outputs: tuple[TensorInfo, ...] | None
    constraints: tuple[Constraint, ...] = ()

    @classmethod
    def from_worker(cls, described: dict[str, Any]) -> Self:
        return cls(_tensor_infos(described["inputs"]), _tensor_infos(described["outputs"]))

    def side(self, side: Side) -> tuple[TensorInfo, ...] | None:
        return self.inputs if side == "inputs" else self.outputs

    @property
    def has_free_batch_axis(self) -> bool:
        if not self.inputs or not self.outputs:
            return False
        return (
            all(info.shape and not isinstance(info.shape[0], int) for info in self.inputs)
            and not any(info.shape and isinstance(info.shape[0], int) for info in self.outputs)
            and all(constraint.survives_batching for constraint in self.constraints)
        )

    def batch_size_for(self, rows: int) -> int | None:
        """The smallest batch that the graph takes and that holds this many rows."""
        if not self.inputs or not (shape := self.inputs[0].shape):
            return rows
        if isinstance(shape[0], int):
            return shape[0] if rows <= shape[0] else None
        domain = self.inputs[0].domain(0)
        return size_from(domain, rows) if domain else rows


def broken_output(cause: str, hint: str = "") -> ModelError:
    return ModelError(cause, code="MODEL_OUTPUT_CONTRACT_FAILED", hint=hint)


def schema_mismatch(cause: str, hint: str = "") -> ModelError:
    return ModelError(cause, code="SCHEMA_MISMATCH", hint=hint)


def blame(code: str, cause: str) -> ModelscopeError:
    """The error for a failed check: either the call is wrong, or the model is."""
    return InputError(cause) if code == InputError.code else ModelError(cause, code=code)


def find_layer(layer: str, infos: Sequence[TensorInfo] | None, key: str) -> int:
    """The position of the tensor that a manifest names under `key`. Digits are a position unless a name."""
    names = [info.name for info in infos or ()]
    if layer in names and not (layer.isdecimal() and int(layer) < len(names)):
        return names.index(layer)
    if layer.isdecimal() and (infos is None or int(layer) < len(names)):
        return int(layer)
    raise schema_mismatch(f"{key} is {layer!r}, but the graph has {', '.join(names) or 'no names'}")


def _tensor_infos(described: list[list[Any]] | None) -> tuple[TensorInfo, ...] | None:
    if described is None:
        return None
    return tuple(
        TensorInfo(name, dtype, None if shape is None else tuple(shape), quantization=quantization)
        for name, dtype, shape, quantization in described
    )
