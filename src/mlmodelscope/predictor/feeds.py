"""The way in, for tensors: from what a caller or a hook passes to what the graph takes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.manifests.inputs import Input
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.predictor.geometry import Geometry
from mlmodelscope.predictor.signature import Array, Signature, TensorInfo, find_layer, schema_mismatch
from mlmodelscope.worker.contract import Contract, Form, format_shape, forms_of

_REMEMBERED_FORMS = 512


class _Plan(NamedTuple):
    """What follows from the dtypes and shapes of an input's tensors."""

    add_axis: bool
    kind: Hashable
    rows: int
    breach: str | None
    """The domain or constraint that they break."""

    def apply(self, tensors: list[Array]) -> "Feed":
        if self.breach:
            raise InputError(self.breach)
        batched = [tensor[None] for tensor in tensors] if self.add_axis else tensors
        return Feed(batched, self.add_axis, self.kind, self.rows)


@dataclass(slots=True)
class Feed:
    """One input, ready to run. Its tensors are in the graph's order and have the graph's rank."""

    tensors: Sequence[Array]
    added_batch_axis: bool
    kind: Hashable
    """Equal for feeds that can be joined along the batch axis."""
    rows: int = 1
    as_pixels: bool = False
    """The one tensor holds 8-bit pixels, which the worker normalises."""
    geometry: Geometry | None = None
    unplaced_by: str | None = None
    """The hook that moved the image without saying how. `geometry` is then only the source, unscaled."""


class TensorFeeder:
    """Takes ready tensors, with or without the batch axis. Arrays are never cast; JSON numbers are."""

    def __init__(self, manifest: Manifest, signature: Signature) -> None:
        self._listed = signature.inputs is not None
        self.inputs = signature.inputs or tuple(
            TensorInfo(declared.parameters.input_layer or str(position), declared.parameters.element_type)
            for position, declared in enumerate(manifest.inputs)
        )
        self._names = [info.name for info in self.inputs]
        self._name_set = set(self._names)
        self._manifest = manifest
        self._signature = signature
        self._contract = Contract(asdict(replace(signature, inputs=self.inputs)))
        plain_inputs = tuple(replace(info, domains=()) for info in self.inputs)
        self._without_domains = Contract(asdict(Signature(plain_inputs, None)))
        self.nan_inputs = {
            position
            for index, declared in enumerate(manifest.inputs)
            if declared.parameters.allow_nan
            for position in self._positions(index, declared)
        }
        self._plan = lru_cache(_REMEMBERED_FORMS)(self._make_plan)

    def check_against_graph(self) -> None:
        """The `element_type` and `dimensions` of inputs that reach the graph as they are."""
        for index, declared in enumerate(self._manifest.inputs):
            parameters = declared.parameters
            if declared.type != "raw" or not (parameters.element_type or parameters.dimensions):
                continue
            info = self.inputs[self._positions(index, declared)[0]]
            if parameters.element_type and info.dtype not in (None, parameters.element_type):
                raise schema_mismatch(
                    f"{info.name} is declared {parameters.element_type}, but the graph has {info.dtype}"
                )
            if parameters.dimensions and info.shape is not None:
                shape = tuple(None if size < 0 else size for size in parameters.dimensions)
                # They may leave out the batch axis.
                shape = (None,) * (len(shape) == len(info.shape) - 1) + shape
                alone = Contract(asdict(Signature((replace(info, dtype=None),), None)))
                if fault := alone.input_fault((("any", shape),)):
                    raise schema_mismatch(f"by the manifest's dimensions, {fault}")

    def feed(self, data: object) -> Feed:
        """`data` is one tensor, or a map from names to tensors."""
        tensors = self._arrays(self._in_order(data) if isinstance(data, dict) else [data])
        return self._plan(forms_of(tensors)).apply(tensors)

    def feed_from_hook(self, returned: object) -> Feed:
        """`returned` is an array, several of them, or a map from names; none has the batch axis.

        A broken domain is still the caller's fault, as with a text that is too long. The rest is the hook's.
        """
        try:
            if isinstance(returned, Mapping):
                values = self._in_order(returned)
            elif isinstance(returned, list) and any(isinstance(item, np.ndarray) for item in returned):
                values = returned
            else:
                values = [returned]
            if not self._listed:
                tensors = [
                    _as_array(each, TensorInfo(f"tensor {at}"))[None] for at, each in enumerate(values)
                ]
                return Feed(tensors, True, forms_of(tensors))
            tensors = self._arrays(values)
            plan = self._plan(forms_of(tensors))
        except InputError as error:
            cause = f"what the hooks made does not fit the graph: {error.cause}"
            raise ModelError(cause, code="HOOK_FAILED") from None
        return plan.apply(tensors)

    def _positions(self, index: int, declared: Input) -> Sequence[int]:
        if not self._listed:
            return [index]
        if declared.parameters.input_layer is None and len(self._manifest.inputs) == 1:
            return range(len(self.inputs))
        return [find_layer(declared.parameters.input_layer or str(index), self.inputs, "input_layer")]

    def _in_order(self, named: Mapping[str, object]) -> list[object]:
        names = self._names
        if named.keys() != self._name_set:
            raise InputError(
                f"the model takes {', '.join(names)}, not {', '.join(map(str, named)) or 'nothing'}"
            )
        return [named[name] for name in names]

    def _arrays(self, values: Sequence[object]) -> list[Array]:
        infos = self.inputs
        if len(values) != len(infos):
            raise InputError(
                f"the model takes {len(infos)} tensors ({', '.join(map(str, infos))}), not {len(values)}"
            )
        return list(map(_as_array, values, infos))

    def _make_plan(self, forms: tuple[Form, ...]) -> _Plan:
        """Raises InputError for a wrong dtype, rank or constant."""
        wanted, given = self.inputs[0].shape, forms[0][1]
        add_axis = wanted is None or len(given) == len(wanted) - 1
        if add_axis:
            forms = tuple((dtype, (None, *shape)) for dtype, shape in forms)
        if fault := self._without_domains.input_fault(forms):
            raise InputError(fault)
        if add_axis:
            size = self._signature.batch_size_for(1)
            forms = tuple((dtype, (size, *shape[1:])) for dtype, shape in forms)
        rows = 1 if add_axis or not given else given[0]
        if not rows:
            raise InputError(f"{self.inputs[0].name} is {format_shape(given)}, which holds no input")
        # As text, whose hash is kept: the queue looks it up for every request.
        kind = str([(dtype, shape[1:]) for dtype, shape in forms])
        return _Plan(add_axis, kind, rows, self._contract.input_fault(forms))


def _as_array(value: object, info: TensorInfo) -> Array:
    if isinstance(value, np.ndarray):
        return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder("="))
    if value is None or isinstance(value, bytes):
        raise InputError(f"{info.name} must be a tensor, not {'nothing' if value is None else 'a file'}")
    try:
        given = np.array(value)
    except ValueError:
        raise InputError(f"the rows of {info.name} differ in length") from None
    if info.dtype == "string" and given.dtype.kind == "U":
        return given.astype(object)
    if given.dtype.kind == "O" and all(item is None or isinstance(item, float | int) for item in given.flat):
        # JSON has no NaN, so null stands for it. An integer too large for 64 bits comes here too.
        given = np.array([np.nan if item is None else _float(item) for item in given.flat]).reshape(
            given.shape
        )
    if given.dtype.kind not in "biuf" or info.dtype == "string":
        raise InputError(f"{info.name} must hold {info.dtype or 'numbers'}")
    dtype = info.dtype or ("float32" if given.dtype.kind == "f" else given.dtype.name)
    try:
        converted = _cast(given, dtype)
    except TypeError:
        raise InputError(f"{info.name} is {dtype}, which NumPy cannot hold") from None
    if converted.dtype.kind != "f" and not np.array_equal(converted, given):
        raise InputError(f"{info.name} holds values that {dtype} cannot")
    return converted


@np.errstate(all="ignore")
def _cast(array: Array, dtype: str) -> Array:
    """Without NumPy's warnings: what does not fit is refused by name afterwards."""
    return array.astype(dtype)


def _float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return np.inf
