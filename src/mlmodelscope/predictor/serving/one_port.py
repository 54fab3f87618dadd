"""Lets gRPC share the HTTP port: a connection that opens as HTTP/2 is relayed to the gRPC server."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from typing import Any, cast

from mlmodelscope.access import IDLE_SECONDS
from mlmodelscope.predictor.serving.connection import Connection
from mlmodelscope.predictor.serving.faults import as_known
from mlmodelscope.predictor.serving.gathered_writes import GatheringTransport, Writes

_HTTP2_START = b"PRI "


class Doorway:
    """Makes each connection's first protocol. `grpc_path` starts the gRPC server if need be."""

    def __init__(self, grpc_path: Callable[[], Awaitable[str]]) -> None:
        self.grpc_path = grpc_path
        self.writes = Writes()
        self.relays: set[asyncio.Task[None]] = set()

    def __call__(self, **uvicorn_arguments: Any) -> asyncio.Protocol:
        return _Undecided(self, uvicorn_arguments)


class _Undecided(asyncio.Protocol):
    def __init__(self, doorway: Doorway, uvicorn_arguments: dict[str, Any]) -> None:
        self._doorway = doorway
        self._uvicorn_arguments = uvicorn_arguments
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._patience = asyncio.get_running_loop().call_later(IDLE_SECONDS, transport.close)

    def connection_lost(self, error: Exception | None) -> None:
        self._patience.cancel()

    def data_received(self, data: bytes) -> None:
        self._received += data
        if len(self._received) < len(_HTTP2_START):
            return
        self._patience.cancel()
        if self._received.startswith(_HTTP2_START):
            self._transport.pause_reading()
            relay = asyncio.create_task(self._relay())
            self._doorway.relays.add(relay)
            relay.add_done_callback(self._doorway.relays.discard)
            return
        http = Connection(**self._uvicorn_arguments)
        self._transport.set_protocol(http)
        http.connection_made(
            cast(asyncio.Transport, GatheringTransport(self._transport, self._doorway.writes))
        )
        http.data_received(self._received)

    async def _relay(self) -> None:
        client, connection = self._transport, socket.socket(socket.AF_UNIX)
        try:
            # Connected by hand, since uvloop cannot reach an abstract name.
            connection.connect(await self._doorway.grpc_path())
            server, _ = await asyncio.get_running_loop().create_connection(
                lambda: _Relay(client), sock=connection
            )
        except Exception as error:
            as_known(error)
            connection.close()
            client.close()
            return
        if client.is_closing():
            server.close()
            return
        client.set_protocol(_Relay(server))
        server.write(self._received)
        client.resume_reading()


class _Relay(asyncio.Protocol):
    def __init__(self, other: asyncio.Transport) -> None:
        self._other = other

    def data_received(self, data: bytes) -> None:
        if not self._other.is_closing():
            self._other.write(data)

    def pause_writing(self) -> None:
        self._other.pause_reading()

    def resume_writing(self) -> None:
        if not self._other.is_closing():
            self._other.resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        self._other.close()
