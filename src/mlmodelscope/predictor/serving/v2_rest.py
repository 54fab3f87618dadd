"""Protocol v2's inference call over REST, with its extension for binary tensors."""

from typing import Any, NotRequired

from pydantic import StrictInt, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from mlmodelscope.errors import InputError
from mlmodelscope.predictor.serializing import dump_json
from mlmodelscope.predictor.serving import v2
from mlmodelscope.predictor.serving.exchange import Exchange, Reply
from mlmodelscope.predictor.serving.roster import Roster
from mlmodelscope.predictor.serving.slots import Slot
from mlmodelscope.predictor.serving.v2_tensors import (
    datatype_of,
    from_bytes,
    from_values,
    to_bytes,
    to_values,
)
from mlmodelscope.predictor.signature import Array

_JSON_LENGTH = b"inference-header-content-length"


class InputTensor(TypedDict):
    name: str
    datatype: str
    shape: list[StrictInt]
    data: NotRequired[Any]
    parameters: NotRequired[dict[str, Any] | None]


class WantedOutput(TypedDict):
    name: str
    parameters: NotRequired[dict[str, Any] | None]


class InferenceRequest(TypedDict):
    inputs: list[InputTensor]
    outputs: NotRequired[list[WantedOutput] | None]
    id: NotRequired[str | None]
    parameters: NotRequired[dict[str, Any] | None]


REQUEST = TypeAdapter(InferenceRequest)


async def infer(roster: Roster, slot: Slot, exchange: Exchange) -> Reply:
    body = await exchange.body()
    length = exchange.headers.get(_JSON_LENGTH, b"%d" % len(body))
    if not (length.isdigit() and len(length) < 20 and int(length) <= len(body)):
        raise InputError("Inference-Header-Content-Length must be the length of the JSON at the body's start")
    try:
        request = REQUEST.validate_json(body[: int(length)])
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise InputError(f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}") from None
    parameters = request.get("parameters") or {}
    wanted = {output["name"]: output.get("parameters") or {} for output in request.get("outputs") or ()}
    for asked in wanted.values():
        v2.check_output_parameters(asked)
    inputs = _read_inputs(request["inputs"], memoryview(body)[int(length) :])
    outputs = await v2.infer(roster, slot, inputs, list(wanted), parameters)

    described, attached = [], []
    for name, array in outputs.items():
        output: dict[str, Any] = {"name": name, "datatype": datatype_of(array), "shape": array.shape}
        if wanted.get(name, {}).get("binary_data", parameters.get("binary_data_output")):
            attached.append(to_bytes(array))
            output["parameters"] = {"binary_data_size": len(attached[-1])}
        else:
            output["data"] = to_values(array)
        described.append(output)
    identity = {"model_name": slot.name, "model_version": slot.version, "id": request.get("id") or ""}
    text = dump_json(identity | {"outputs": described})
    if not attached:
        return Reply(text)
    headers = (b"content-type", b"application/octet-stream"), (_JSON_LENGTH, b"%d" % len(text))
    return Reply(b"".join([text, *attached]), 200, headers)


def _read_inputs(tensors: list[InputTensor], attached: memoryview) -> list[tuple[str, Array]]:
    inputs = []
    for tensor in tensors:
        name, datatype, shape = tensor["name"], tensor["datatype"], tensor["shape"]
        size = (tensor.get("parameters") or {}).get("binary_data_size")
        if size is None:
            inputs.append((name, from_values(name, datatype, shape, tensor.get("data"))))
        elif isinstance(size, int) and 0 <= size <= len(attached):
            inputs.append((name, from_bytes(name, datatype, shape, attached[:size])))
            attached = attached[size:]
        else:
            raise InputError(f"binary_data_size of {name} is {size!r}, but {len(attached)} bytes are left")
    if attached:
        raise InputError(f"{len(attached)} bytes at the body's end belong to no input")
    return inputs
