"""Starts a worker process, calls it, and notices when it dies."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any, Self, cast

from mlmodelscope import worker as worker_package
from mlmodelscope.errors import InputError, ModelError, SetupError
from mlmodelscope.predictor.bundle import Interpreter
from mlmodelscope.predictor.signature import broken_output
from mlmodelscope.worker import wire

_ENTRY = Path(worker_package.__file__).with_name("__main__.py")
_SOCKET_BUFFER_BYTES = 4 << 20
# Its input ends when this process does, however that happens. A worker stuck in a hook could not notice.
_GUARDIAN = 'read -r _; kill -9 "-$1"; rm -rf "$2"'


class WorkerDiedError(ModelError):
    code = "WORKER_DIED"


class Lane(asyncio.Protocol):
    """One connection to a worker, for one call at a time."""

    def __init__(self, worker: "Worker") -> None:
        self.worker = worker
        self.busy = False
        self.seconds: defaultdict[str, float] = defaultdict(float)
        """Spent in each operation."""
        self._encoder, self._decoder = wire.Encoder(), wire.Decoder()
        self._loop = asyncio.get_running_loop()
        self._reply: asyncio.Future[Any] | None = None

    async def call(self, operation: str, **arguments: Any) -> Any:
        started = monotonic()
        try:
            frame = self._encoder.encode({"operation": operation, **arguments})
        except (TypeError, RecursionError) as error:
            raise InputError(str(error)) from None
        try:
            if self._transport.is_closing():
                raise EOFError
            self._reply = self._loop.create_future()
            self._transport.writelines(frame)
            reply = await self._reply
        except EOFError:
            self.worker.kill()
            raise WorkerDiedError(
                f"the worker {_describe_exit(await asyncio.shield(self.worker.exited))}"
            ) from None
        finally:
            self._reply = None
        self.seconds[operation] += monotonic() - started
        self.worker.last_call_seconds = reply["seconds"]
        self.worker.peak_memory = reply["peak_memory"]
        if "code" not in reply:
            return reply["value"]
        if reply["code"] == WorkerDiedError.code:
            self.worker.kill()
            raise WorkerDiedError(reply["message"])
        raise ModelError(reply["message"], code=reply["code"])

    def disconnect(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            for reply in self._decoder.feed(data):
                if self._reply and not self._reply.done():
                    self._reply.set_result(reply)
        except ValueError as error:
            self.worker.kill()
            self._fail(broken_output(f"the worker's reply is damaged: {error}"))

    def connection_lost(self, error: Exception | None) -> None:
        self._fail(EOFError())

    def _fail(self, error: Exception) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(error)


class Worker:
    def __init__(self, process: subprocess.Popen[bytes], scratch: Path) -> None:
        self.scratch = scratch
        self.lanes: list[Lane] = []
        self.peak_memory = 0
        self.last_call_seconds = 0.0
        """By the worker's own clock, without the time that the call and its reply spent waiting."""
        self.killed = False
        self.exited: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self.pid = process.pid
        self._guardian = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDIAN, "guardian", str(self.pid), scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        # The sockets alone would miss a death while a hook's forked child holds them open.
        threading.Thread(target=self._watch, args=(process,), daemon=True).start()

    @classmethod
    async def start(cls, interpreter: Interpreter, lanes: int) -> Self:
        pairs = [socket.socketpair() for _ in range(lanes)]
        for end in (end for pair in pairs for end in pair):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
        their_lanes = [theirs.detach() for _, theirs in pairs]
        setup = {"lanes": their_lanes, "packages": interpreter.packages}
        scratch = Path(tempfile.mkdtemp(prefix="mlmodelscope-"))
        try:
            process = subprocess.Popen(
                [*interpreter.command, "-u", _ENTRY, json.dumps(setup)],
                stdin=subprocess.DEVNULL,
                stdout=sys.__stderr__,
                pass_fds=their_lanes,
                cwd=scratch,
                env=_environment(scratch),
                start_new_session=True,
            )
        except OSError as error:
            scratch.rmdir()
            raise SetupError(f"the framework's Python did not start: {error}") from None
        finally:
            for descriptor in their_lanes:
                os.close(descriptor)
        worker = cls(process, scratch)
        try:
            for ours, _ in pairs:
                _, lane = await asyncio.get_running_loop().create_connection(lambda: Lane(worker), sock=ours)
                worker.lanes.append(lane)
        except BaseException:
            await worker.end()
            raise
        return worker

    def kill(self) -> None:
        """Kills the worker and every process that its hooks started."""
        if not self.killed:
            self.killed = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    async def end(self) -> None:
        self.kill()
        await asyncio.shield(self.exited)

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        self.exited.get_loop().call_soon_threadsafe(self._clean_up, process.wait())

    def _clean_up(self, status: int) -> None:
        self.kill()
        self._guardian.kill()
        self._guardian.communicate()
        for lane in self.lanes:
            lane.disconnect()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.exited.set_result(status)


def _environment(scratch: Path) -> dict[str, str]:
    # Our own settings include tokens, which workers never see.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MLMODELSCOPE_")}
    return inherited | {"TMPDIR": str(scratch)}


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"
