"""One HTTP request and its reply."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from mlmodelscope.errors import InputError
from mlmodelscope.predictor.serializing import dump_json
from mlmodelscope.predictor.serving.faults import overloaded

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[dict[str, Any]]]
Headers = Sequence[tuple[bytes, bytes]]

JSON_HEADERS = ((b"content-type", b"application/json"),)
_BODIES_HELD = 8
_STALL_SECONDS = 30
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Reply(NamedTuple):
    body: bytes
    status: int = 200
    headers: Headers = JSON_HEADERS


def json_reply(value: object, status: int = 200) -> Reply:
    return Reply(dump_json(value), status)


@dataclass(slots=True)
class BodyBudget:
    each: int
    held: int = 0


class Exchange:
    __slots__ = ("_budget", "_receive", "headers", "held", "scope")

    def __init__(self, scope: Scope, receive: Receive, budget: BodyBudget) -> None:
        self.scope = scope
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.held = 0
        """Bytes that this request has taken from the budget."""
        self._receive = receive
        self._budget = budget

    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.scope["query_string"].decode(errors="replace"), keep_blank_values=True))

    async def body(self) -> bytes:
        if int(self.headers.get(b"content-length", 0)) > self._budget.each:
            raise self._too_large()
        message = await self._receive()
        body: bytes = self._take(message)
        if message.get("more_body"):
            body = await self._rest_after(body)
        encoding = self.headers.get(b"content-encoding")
        return body if encoding in (None, b"identity") else self._inflate(body, encoding)

    async def _rest_after(self, first: bytes) -> bytes:
        pieces, more = [first], True
        while more:
            try:
                async with asyncio.timeout(_STALL_SECONDS):
                    message = await self._receive()
            except TimeoutError:
                raise InputError(f"the body stalled for {_STALL_SECONDS} s", code="REQUEST_TIMEOUT") from None
            pieces.append(self._take(message))
            more = message.get("more_body", False)
        return b"".join(pieces)

    def _take(self, message: dict[str, Any]) -> bytes:
        if "body" not in message:
            raise InputError("the client left before the body had ended")
        piece: bytes = message["body"]
        self._hold(len(piece))
        return piece

    def _hold(self, size: int) -> None:
        budget = self._budget
        self.held += size
        budget.held += size
        if self.held > budget.each:
            raise self._too_large()
        if budget.held > _BODIES_HELD * budget.each:
            raise overloaded("the server holds as many bytes of requests as it may")

    def _inflate(self, body: bytes, encoding: bytes | None) -> bytes:
        if encoding not in (b"gzip", b"deflate"):
            raise InputError("Content-Encoding must be gzip or deflate")
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            inflated = inflater.decompress(body, self._budget.each + 1)
        except zlib.error as error:
            raise InputError(f"the body cannot be decompressed: {error}") from None
        self._hold(max(0, len(inflated) - len(body)))
        if not inflater.eof or inflater.unused_data:
            raise InputError("the compressed body is cut short, or goes on after its end")
        return inflated

    def _too_large(self) -> InputError:
        return InputError(
            f"the body is past the limit of {self._budget.each >> 20} MiB",
            code="INPUT_TOO_LARGE",
            hint="The server's --max-body-mib sets it.",
        )
