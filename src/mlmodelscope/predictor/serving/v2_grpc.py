"""Protocol v2 over gRPC."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import grpc

from mlmodelscope.errors import InputError, SetupError
from mlmodelscope.predictor.serving import v2
from mlmodelscope.predictor.serving.config import ServerConfig
from mlmodelscope.predictor.serving.faults import as_known, log_if_ours, status_of
from mlmodelscope.predictor.serving.gate import Gate
from mlmodelscope.predictor.serving.roster import Roster
from mlmodelscope.predictor.serving.v2_messages import MESSAGES
from mlmodelscope.predictor.serving.v2_tensors import datatype_of, from_bytes, from_values, to_bytes
from mlmodelscope.predictor.signature import Array

_SERVICE = "inference.GRPCInferenceService"
# Calls are read whole before a queue can refuse them, so their number needs a bound of its own.
_CALLS_PER_QUEUE_PLACE = 4
_PROBES = ("ServerLive", "ServerReady", "ModelReady")


async def start_grpc(
    roster: Roster, gate: Gate, addresses: Sequence[str], config: ServerConfig
) -> grpc.aio.Server:
    options = {
        "grpc.max_receive_message_length": config.max_body_bytes,
        "grpc.max_send_message_length": -1,
        "grpc.so_reuseport": 0,
    }
    server = grpc.aio.server(
        handlers=[_Service(roster, gate).handler()],
        options=list(options.items()),
        maximum_concurrent_rpcs=_CALLS_PER_QUEUE_PLACE * config.max_queue,
    )
    for address in addresses:
        try:
            server.add_insecure_port(address)
        except RuntimeError:
            raise SetupError(f"cannot listen on {address}", code="CANNOT_LISTEN") from None
    await server.start()
    return server


class _Service:
    def __init__(self, roster: Roster, gate: Gate) -> None:
        self._roster = roster
        self._gate = gate

    def handler(self) -> grpc.GenericRpcHandler:
        methods = {
            "ServerLive": (self._server_live, "Empty", "Verdict"),
            "ServerReady": (self._server_ready, "Empty", "Verdict"),
            "ModelReady": (self._model_ready, "ModelName", "Verdict"),
            "ServerMetadata": (self._server_metadata, "Empty", "ServerMetadata"),
            "ModelMetadata": (self._model_metadata, "ModelName", "ModelMetadata"),
            "ModelInfer": (self._infer, "InferRequest", "InferResponse"),
        }
        return grpc.method_handlers_generic_handler(
            _SERVICE, {name: self._method(name, *parts) for name, parts in methods.items()}
        )

    def _method(
        self, name: str, answer: Callable[[Any], Awaitable[dict[str, Any]]], takes: str, gives: str
    ) -> Any:
        async def handle(request: Any, context: Any) -> Any:
            try:
                if name not in _PROBES and self._gate.has_token:
                    self._gate.check_token(dict(context.invocation_metadata()).get("authorization", ""))
                return MESSAGES[gives](**await answer(request))
            except Exception as error:
                known = as_known(error)
                log_if_ours(name, known)
                await context.abort(grpc.StatusCode[status_of(known).grpc], f"{known.code}: {known}"[:2000])

        return grpc.unary_unary_rpc_method_handler(
            handle, MESSAGES[takes].FromString, MESSAGES[gives].SerializeToString
        )

    async def _server_live(self, request: Any) -> dict[str, Any]:
        return {"holds": True}

    async def _server_ready(self, request: Any) -> dict[str, Any]:
        return {"holds": self._roster.is_ready}

    async def _model_ready(self, request: Any) -> dict[str, Any]:
        return {"holds": self._roster.has_ready(request.name, request.version)}

    async def _server_metadata(self, request: Any) -> dict[str, Any]:
        return v2.server_metadata()

    async def _model_metadata(self, request: Any) -> dict[str, Any]:
        return await v2.model_metadata(self._roster, self._roster.find(request.name, request.version))

    async def _infer(self, request: Any) -> dict[str, Any]:
        slot = self._roster.find(request.model_name, request.model_version)
        parameters = {
            entry.key: value for entry in request.parameters for _, value in entry.value.ListFields()
        }
        for output in request.outputs:
            v2.check_output_parameters([entry.key for entry in output.parameters])
        wanted = [output.name for output in request.outputs]
        outputs = await v2.infer(self._roster, slot, _read_inputs(request), wanted, parameters)
        return {
            "model_name": slot.name,
            "model_version": slot.version,
            "id": request.id,
            "outputs": [
                {"name": name, "datatype": datatype_of(array), "shape": array.shape}
                for name, array in outputs.items()
            ],
            "raw_contents": [to_bytes(array) for array in outputs.values()],
        }


def _read_inputs(request: Any) -> list[tuple[str, Array]]:
    if not request.raw_contents:
        return [
            (each.name, from_values(each.name, each.datatype, list(each.shape), _values(each)))
            for each in request.inputs
        ]
    if len(request.raw_contents) != len(request.inputs):
        raise InputError("raw_input_contents must have one entry for each input")
    return [
        (each.name, from_bytes(each.name, each.datatype, list(each.shape), content))
        for each, content in zip(request.inputs, request.raw_contents, strict=True)
    ]


def _values(tensor: Any) -> list[Any]:
    return [value for _, values in tensor.contents.ListFields() for value in values]
