"""Runs a server from its first model to its last drained request."""

import asyncio
import gc
import logging
import secrets
import signal
import socket
import sys
import tempfile
from collections.abc import Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, cast

import uvicorn
import uvloop

from mlmodelscope.access import Access, url_of
from mlmodelscope.predictor.serving.app import App
from mlmodelscope.predictor.serving.config import ServerConfig
from mlmodelscope.predictor.serving.events import EventHandler, log_event
from mlmodelscope.predictor.serving.gate import Gate
from mlmodelscope.predictor.serving.one_port import Doorway
from mlmodelscope.predictor.serving.roster import Roster
from mlmodelscope.predictor.serving.slots import Offer

if TYPE_CHECKING:
    import grpc


def run_server(
    offers: Sequence[Offer], listener: socket.socket, access: Access, config: ServerConfig
) -> None:
    """Serves until SIGTERM or Ctrl-C. Raises if none of the models starts."""
    logger = logging.getLogger("uvicorn.error")
    logger.handlers, logger.propagate = [EventHandler(logging.WARNING)], False
    uvloop.run(_Server(Roster(offers, config), Gate(access), config).run_on(listener))


class _Server(uvicorn.Server):
    def __init__(self, roster: Roster, gate: Gate, config: ServerConfig) -> None:
        self._roster = roster
        self._gate = gate
        self._settings = config
        self._grpc: asyncio.Task[grpc.aio.Server] | None = None
        self._sockets_folder = tempfile.TemporaryDirectory(prefix="mlmodelscope-")
        self._socket_name = secrets.token_hex(8)
        self._patience = int(config.queue_seconds + config.timeout) + 1
        super().__init__(
            uvicorn.Config(
                App(roster, gate, config),
                http=cast(Any, Doorway(self._grpc_path)),
                ws="none",
                lifespan="off",
                interface="asgi3",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                date_header=False,
                timeout_lame_duck=config.drain_seconds,
                timeout_graceful_shutdown=self._patience,
            )
        )

    async def run_on(self, listener: socket.socket) -> None:
        loading = asyncio.create_task(self._load())
        unloading = asyncio.create_task(self._roster.unload_idle())
        try:
            if self._settings.grpc_port is not None:
                await self._grpc_path()
            log_event("listening", url=url_of(listener))
            await self.serve([listener])
        finally:
            unloading.cancel()
            loading.cancel()
            await self._roster.close()
            self._sockets_folder.cleanup()
        if not loading.cancelled():
            loading.result()
        log_event("stopped")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """SIGTERM is a balancer's, and drains first. A second Ctrl-C drops what is in flight."""
        if sig == signal.SIGINT:
            self.config.timeout_lame_duck = 0
            self.force_exit = self.should_exit
        self._roster.draining = self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log_event("draining")
        await asyncio.gather(super().shutdown(sockets), self._stop_grpc())

    async def _load(self) -> None:
        try:
            await self._roster.load_named()
        except Exception:
            self.config.timeout_lame_duck = 0
            self.should_exit = True
            raise
        # What has been imported by now lives for ever, and need not be searched for cycles again.
        gc.freeze()

    async def _grpc_path(self) -> str:
        """gRPC costs time and memory to start, so it waits for its first client."""
        # A hook under our own user could replace a socket's file, and read tokens. An abstract one has none.
        is_abstract = sys.platform == "linux"
        path = f"{self._sockets_folder.name}/{self._socket_name}"
        if self._grpc is None:
            from mlmodelscope.predictor.serving.v2_grpc import start_grpc

            config = self._settings
            host = f"[{config.host}]" if ":" in config.host else config.host
            addresses = [f"unix-abstract:{path}" if is_abstract else f"unix:{path}"]
            if config.grpc_port is not None:
                addresses.append(f"{host}:{config.grpc_port}")
            self._grpc = asyncio.create_task(start_grpc(self._roster, self._gate, addresses, config))
        await asyncio.shield(self._grpc)
        return f"\0{path}" if is_abstract else path

    async def _stop_grpc(self) -> None:
        await asyncio.sleep(self.config.timeout_lame_duck)
        if self._grpc:
            await (await self._grpc).stop(0 if self.force_exit else self._patience)
