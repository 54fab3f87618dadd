"""A lane is a socket and a thread that answers its calls, one at a time. Lanes share one loaded model."""

import socket
import threading
import time
from typing import Any, Dict, List

from . import cuda, wire
from .failures import Failure, summarize
from .memory import peak_bytes
from .operations import Operations


def serve_lanes(descriptors: List[int]) -> None:
    operations = Operations()
    for descriptor in descriptors[1:]:
        threading.Thread(target=_serve, args=(descriptor, operations), daemon=True).start()
    # Hooks run on the first lane, and some need the main thread.
    _serve(descriptors[0], operations)


def _serve(descriptor: int, operations: Operations) -> None:
    connection = socket.fromfd(descriptor, socket.AF_UNIX, socket.SOCK_STREAM)
    reader, writer = connection.makefile("rb"), connection.makefile("wb")
    encoder, decoder = wire.Encoder(), wire.Decoder()
    try:
        while True:
            writer.writelines(_answer(operations, decoder.read(reader), encoder))
            writer.flush()
    except (EOFError, ConnectionError):
        return


def _answer(operations: Operations, call: Dict[str, Any], encoder: wire.Encoder) -> List[wire.Buffer]:
    def reply(**fields: Any) -> List[wire.Buffer]:
        fields["seconds"] = time.perf_counter() - started
        fields["peak_memory"] = peak_bytes()
        return encoder.encode(fields)

    started = time.perf_counter()
    try:
        value = getattr(operations, call.pop("operation"))(**call)
    except Exception as error:
        failure = error if isinstance(error, Failure) else Failure("MODEL_FAILED", summarize(error))
        if operations.runs_on_gpu and cuda.is_lost():
            failure = Failure("WORKER_DIED", f"the worker lost its GPU: {failure}")
        return reply(code=failure.code, message=str(failure))
    try:
        return reply(value=value)
    except (TypeError, ValueError, RecursionError) as error:
        message = f"{call.get('name', 'the model')} returned something unusable: {error}"
        return reply(code="MODEL_OUTPUT_CONTRACT_FAILED", message=message)
