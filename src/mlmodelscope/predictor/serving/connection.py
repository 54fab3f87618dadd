"""uvicorn's HTTP/1.1 connection, made to keep every body and to bound what a request's head may hold."""

import asyncio
from time import monotonic

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from mlmodelscope.access import IDLE_SECONDS

MAX_HEAD_BYTES = 256 << 10


class Connection(HttpToolsProtocol):
    _head_bytes: int | None = 0
    """None while a body is being read."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._last_answered = monotonic()
        self._close_if_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_check.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"The request's head is past the limit of {MAX_HEAD_BYTES >> 10} KiB.")
                return
            self._head_bytes += len(data)
        try:
            self.parser.feed_data(data)
        except HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except HttpParserError:
            self.send_400_response("This is not an HTTP request.")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_response_complete(self) -> None:
        """Without uvicorn's timer for each request, which would not cover a head that never ends either."""
        self._last_answered = monotonic()
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            self.flow.resume_reading()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 by default, and the parser skips the body of a request that does."""
        kept = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        if len(kept) == len(self.headers):
            self.send_400_response("This server is not a proxy.")
            return
        line = b"%b %b HTTP/1.1" % (self.parser.get_method(), self.url)
        self.parser = HttpRequestParser(self)
        self.data_received(b"\r\n".join([line, *kept, b"", rest]))

    def _close_if_idle(self) -> None:
        is_busy = self.cycle is not None and not self.cycle.response_complete
        left = IDLE_SECONDS if is_busy else self._last_answered + IDLE_SECONDS - monotonic()
        if left > 0:
            self._idle_check = self.loop.call_later(left, self._close_if_idle)
        else:
            self.transport.close()
