"""A predictor that is driven over its standard streams, as in a container with no network.

The first message holds the bundle and the limits. Each later one is an input with an `id`, or `close`.
Every reply carries the `id` that it answers, and a `value` or an `error`.
"""

import os
import sys
import threading
from concurrent.futures import Future
from functools import partial
from io import BufferedIOBase
from typing import Any

from mlmodelscope.errors import ModelError, ModelscopeError
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.decoders.base import Options
from mlmodelscope.predictor.handle import ThreadHandle
from mlmodelscope.predictor.scheduler import Limits
from mlmodelscope.worker import wire


class _Replies:
    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream
        self._lock = threading.Lock()

    def send(self, call_id: int, **fields: Any) -> None:
        with self._lock:
            wire.send(self._stream, wire.encode({"id": call_id, **fields}))

    def send_error(self, call_id: int, error: BaseException) -> None:
        known = error if isinstance(error, ModelscopeError) else ModelError(repr(error))
        self.send(call_id, error={"type": type(known).__name__, **vars(known)})

    def send_outcome(self, call_id: int, outcome: Future[Any]) -> None:
        if outcome.cancelled():
            return
        if error := outcome.exception():
            self.send_error(call_id, error)
        else:
            self.send(call_id, value=outcome.result())


def main() -> None:
    calls = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    replies = _Replies(os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    call = wire.receive(calls)
    # If the caller is killed while the model loads, nobody is left to read the streams.
    starting: Future[ThreadHandle] = Future()
    threading.Thread(target=_start, args=(call, starting, replies), daemon=True).start()
    try:
        while "data" in (call := wire.receive(calls)):
            outcome = starting.result().submit(call["data"], Options(**call["options"]))
            outcome.add_done_callback(partial(replies.send_outcome, call["id"]))
        starting.result().close()
        replies.send(call["id"], value=None)
    except ModelscopeError as error:
        replies.send_error(call["id"], error)
    except EOFError:
        return


def _start(call: dict[str, Any], starting: Future[ThreadHandle], replies: _Replies) -> None:
    try:
        handle = ThreadHandle(Bundle.model_validate_json(call["bundle"]), Limits(**call["limits"]))
    except Exception as error:
        replies.send_error(call["id"], error)
    else:
        starting.set_result(handle)
        replies.send(call["id"], value=handle.description)
