"""What Open Inference Protocol v2 means for our models, over REST and gRPC alike.

Tensors go in, or for a model that takes files or text, one BYTES tensor of them. Out come the graph's
tensors, or `result`: each input's decoded result, as JSON.
"""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np

from mlmodelscope.errors import InputError
from mlmodelscope.predictor.decoders.base import DEFAULT_OPTIONS, Options, Result
from mlmodelscope.predictor.serializing import dump_json
from mlmodelscope.predictor.serving.bodies import decode_base64
from mlmodelscope.predictor.serving.choices import OPTION_NAMES, read_options
from mlmodelscope.predictor.serving.interface import Interface
from mlmodelscope.predictor.serving.roster import Roster
from mlmodelscope.predictor.serving.slots import Live, Slot
from mlmodelscope.predictor.serving.v2_tensors import datatype_named
from mlmodelscope.predictor.signature import Array, TensorInfo

RESULT = "result"
_RAW_OPTIONS = Options(raw=True)
_ROWS_AT_ONCE = 32


def server_metadata() -> dict[str, Any]:
    try:
        version = metadata.version("mlmodelscope")
    except metadata.PackageNotFoundError:
        version = "unknown"
    return {"name": "mlmodelscope", "version": version, "extensions": ["binary_tensor_data"]}


async def model_metadata(roster: Roster, slot: Slot) -> dict[str, Any]:
    model = (await roster.wake(slot)).interface
    inputs = model.graph_inputs
    if model.takes in ("image", "text"):
        inputs = [TensorInfo(model.takes, "string", (None,))]
    outputs = model.graph_outputs
    if model.decodes or model.has_output_hooks:
        outputs = [TensorInfo(_result_name(model), "string", (None,)), *outputs]
    return {
        "name": slot.name,
        "versions": [other.version for other in roster.versions_of(slot)],
        "platform": model.framework,
        "inputs": [_tensor_metadata(info) for info in inputs],
        "outputs": [_tensor_metadata(info) for info in outputs],
    }


async def infer(
    roster: Roster,
    slot: Slot,
    inputs: Sequence[tuple[str, Array]],
    wanted: Sequence[str],
    parameters: Mapping[str, Any],
) -> dict[str, Array]:
    """The `wanted` outputs. With none named, all that the model's own processing gives."""
    tensors = dict(inputs)
    if not tensors or len(tensors) < len(inputs):
        raise InputError("a request needs inputs, each with a name of its own")
    chosen = {name: parameters[name] for name in parameters.keys() & OPTION_NAMES}
    options = read_options(chosen) if chosen else DEFAULT_OPTIONS
    live = slot.live or await roster.wake(slot)
    model, result_name = live.interface, _result_name(live.interface)
    encoded = _encoded_inputs(tensors, model)
    if not encoded:
        tensors = {
            name: _as_text(name, tensor) if tensor.dtype == object else tensor for name, tensor in inputs
        }
    if not wanted and not options.raw and (model.has_output_hooks or (encoded and model.decodes)):
        wanted = [result_name]
    outputs: dict[str, Array] = {}
    if set(wanted) != {result_name}:
        raw_options = replace(options, raw=True) if chosen else _RAW_OPTIONS
        if encoded or model.has_input_hooks:
            outputs = _stacked(await _each(slot, live, encoded or _rows(tensors, model), raw_options))
        else:
            whole = tensors if model.graph_inputs else _unnamed(tensors)
            outputs = await slot.predict(live, whole, raw_options)
    if result_name in wanted:
        results = await _each(slot, live, encoded or _rows(tensors, model), replace(options, raw=False))
        outputs[result_name] = np.array([dump_json(result) for result in results], object)
    if unknown := [name for name in wanted if name not in outputs]:
        raise InputError(
            f"there is no output {unknown[0]!r}; there are {', '.join({result_name: 0} | outputs)}"
        )
    return {name: outputs[name] for name in wanted} if wanted else outputs


def check_output_parameters(names: Iterable[str]) -> None:
    """Ignoring Triton's `classification` or shared memory would answer in a form that was not asked for."""
    if unknown := set(names) - {"binary_data"}:
        raise InputError(f"the output parameter {min(unknown)} is not supported", hint="Ask for `result`.")


def _result_name(model: Interface) -> str:
    return f"decoded_{RESULT}" if any(info.name == RESULT for info in model.graph_outputs) else RESULT


def _encoded_inputs(tensors: Mapping[str, Array], model: Interface) -> list[object]:
    """The files or texts, if that is what the request holds."""
    (name, tensor), *others = tensors.items()
    if others or tensor.dtype != object or model.takes == "raw":
        return []
    if not tensor.size:
        raise InputError(f"{name} is empty")
    if model.takes == "text":
        return list(_as_text(name, tensor).flat)
    if model.takes == "image":
        return [decode_base64(value) if isinstance(value, str) else value for value in tensor.flat]
    return list(tensor.flat)


def _as_text(name: str, tensor: Array) -> Array:
    try:
        texts = [value if isinstance(value, str) else value.decode() for value in tensor.flat]
    except UnicodeDecodeError:
        raise InputError(f"{name} must hold UTF-8 text") from None
    return np.array(texts, object).reshape(tensor.shape)


def _rows(tensors: Mapping[str, Array], model: Interface) -> list[object]:
    """Hooks and decoders work on one input at a time, and the first axis counts the inputs."""
    counts = {len(tensor) if tensor.ndim else 0 for tensor in tensors.values()}
    if len(counts) != 1 or 0 in counts:
        raise InputError("every input needs a first axis, of one length, that counts the items")
    rows = [{name: tensor[row, ...] for name, tensor in tensors.items()} for row in range(counts.pop())]
    keeps_names = model.graph_inputs and not model.has_input_hooks
    return [row if keeps_names else _unnamed(row) for row in rows]


def _unnamed(tensors: Mapping[str, Array]) -> object:
    return next(iter(tensors.values())) if len(tensors) == 1 else tensors


async def _each(slot: Slot, live: Live, inputs: Sequence[object], options: Options) -> list[Result]:
    if len(inputs) == 1:
        return [await slot.predict(live, inputs[0], options)]
    results: list[Result] = []
    for start in range(0, len(inputs), _ROWS_AT_ONCE):
        calls = (slot.predict(live, data, options) for data in inputs[start : start + _ROWS_AT_ONCE])
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            results.append(outcome)
    return results


def _stacked(results: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    try:
        return {name: np.stack([result[name] for result in results]) for name in results[0]}
    except ValueError:
        raise InputError("the outputs of these inputs differ in shape; send each on its own") from None


def _tensor_metadata(info: TensorInfo) -> dict[str, Any]:
    shape = [
        axis if isinstance(axis, int) else -1 for axis in (info.shape if info.shape is not None else [None])
    ]
    return {"name": info.name, "datatype": datatype_named(info.dtype), "shape": shape}
