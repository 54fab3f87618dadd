"""A lane is a socket and a thread that answers its calls, one at a time. Lanes share one loaded model."""

import resource
import socket
import sys
import threading
import time
from typing import Any, Dict, List

from . import wire
from .failures import Failure, summarize
from .operations import Operations

_RUSAGE_UNIT = 1 if sys.platform == "darwin" else 1024


def serve_lanes(descriptors: List[int]) -> None:
    operations = Operations()
    for descriptor in descriptors[1:]:
        threading.Thread(target=_serve, args=(descriptor, operations), daemon=True).start()
    # Hooks run on the first lane, and some need the main thread.
    _serve(descriptors[0], operations)


def _serve(descriptor: int, operations: Operations) -> None:
    connection = socket.fromfd(descriptor, socket.AF_UNIX, socket.SOCK_STREAM)
    reader, writer = connection.makefile("rb"), connection.makefile("wb")
    try:
        while True:
            wire.send(writer, _answer(operations, wire.receive(reader)))
    except (EOFError, ConnectionError):
        return


def _answer(operations: Operations, call: Dict[str, Any]) -> List[wire.Buffer]:
    started = time.perf_counter()
    try:
        value = getattr(operations, call.pop("operation"))(**call)
    except Failure as failure:
        return _reply(started, code=failure.code, message=str(failure))
    except Exception as error:
        return _reply(started, code="MODEL_FAILED", message=summarize(error))
    try:
        return _reply(started, value=value)
    except (TypeError, ValueError, RecursionError) as error:
        message = f"{call.get('name', 'the model')} returned something unusable: {error}"
        return _reply(started, code="MODEL_OUTPUT_CONTRACT_FAILED", message=message)


def _reply(started: float, **fields: Any) -> List[wire.Buffer]:
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RUSAGE_UNIT
    return wire.encode(dict(fields, peak_memory=peak_memory, seconds=time.perf_counter() - started))
