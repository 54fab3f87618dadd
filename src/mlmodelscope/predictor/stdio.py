"""A predictor that is driven over its standard streams, as in a container with no network.

Each frame is a list of messages. A call has an `id` and a `method`: first `start`, then those of `Runner`.
Its reply has the same `id`, and a `value` or an `error`.
"""

import asyncio
import os
import sys
from typing import Any

import uvloop

from mlmodelscope.errors import ModelError, ModelscopeError
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.decoders.base import DEFAULT_OPTIONS, Options
from mlmodelscope.predictor.engine import Predictor
from mlmodelscope.predictor.limits import Limits
from mlmodelscope.predictor.outbox import Message, Outbox
from mlmodelscope.worker import wire


class _Service(asyncio.Protocol):
    _predictor: Predictor

    def __init__(self, replies: asyncio.WriteTransport) -> None:
        self._outbox = Outbox(replies.writelines, self._send_error)
        self._running: dict[int, asyncio.Task[None]] = {}
        self._decoder = wire.Decoder()

    def data_received(self, data: bytes) -> None:
        for calls in self._decoder.feed(data):
            for call in calls:
                self._accept(call)

    def connection_lost(self, error: Exception | None) -> None:
        # The caller has gone. The container ends with this process, and takes the workers along.
        os._exit(0)

    def _accept(self, call: Message) -> None:
        if call["method"] != "cancel":
            self._running[call["id"]] = asyncio.create_task(self._answer(call))
        elif task := self._running.pop(call["id"], None):
            task.cancel()

    async def _start(self, bundle: str, limits: dict[str, Any]) -> dict[str, Any]:
        self._predictor = await Predictor.start(Bundle.model_validate_json(bundle), Limits(**limits))
        return self._predictor.describe()

    async def _answer(self, call: Message) -> None:
        try:
            if call["method"] == "predict":
                options = Options(**call["options"]) if call["options"] else DEFAULT_OPTIONS
                value = await self._predictor.predict(call["data"], options)
            elif call["method"] == "start":
                value = await self._start(call["bundle"], call["limits"])
            else:
                value = await getattr(self._predictor, call["method"])()
            self._outbox.send({"id": call["id"], "value": value})
        except Exception as error:
            self._send_error(call, error)
        finally:
            self._running.pop(call["id"], None)

    def _send_error(self, call: Message, error: Exception) -> None:
        known = error if isinstance(error, ModelscopeError) else ModelError(repr(error))
        self._outbox.send({"id": call["id"], "error": {"type": type(known).__name__, **vars(known)}})


async def _serve() -> None:
    loop = asyncio.get_running_loop()
    replies, _ = await loop.connect_write_pipe(asyncio.Protocol, sys.stdout.buffer)
    await loop.connect_read_pipe(lambda: _Service(replies), sys.stdin.buffer)
    await loop.create_future()


def main() -> None:
    uvloop.run(_serve())
