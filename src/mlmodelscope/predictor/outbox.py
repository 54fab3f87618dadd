"""Gathers the messages of one turn of the event loop into one frame, as a write costs more than a message."""

import asyncio
from collections.abc import Callable
from typing import Any

from mlmodelscope.worker import wire

Message = dict[str, Any]


class Outbox:
    def __init__(
        self, write: Callable[[list[wire.Buffer]], None], refuse: Callable[[Message, Exception], None]
    ) -> None:
        """`refuse` is told of each message that holds something that cannot cross."""
        self._write = write
        self._refuse = refuse
        self._messages: list[Message] = []
        self._encoder = wire.Encoder()
        self._loop = asyncio.get_running_loop()

    def send(self, message: Message) -> None:
        if not self._messages:
            self._loop.call_soon(self._flush)
        self._messages.append(message)

    def _flush(self) -> None:
        messages, self._messages = self._messages, []
        self._write_together(messages)

    def _write_together(self, messages: list[Message]) -> None:
        try:
            self._write(self._encoder.encode(messages))
        except (TypeError, ValueError, RecursionError) as error:
            if len(messages) == 1:
                self._refuse(messages[0], error)
                return
            for message in messages:
                self._write_together([message])
