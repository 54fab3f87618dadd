"""A predictor in a container, driven over the attach stream. What comes back is data, never code."""

import io
import itertools
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mlmodelscope import errors
from mlmodelscope.containers.docker_engine import Engine, Sandbox
from mlmodelscope.containers.images import PredictorImage
from mlmodelscope.errors import InputError, ModelError, ModelscopeError
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.decoders.base import Options, Result
from mlmodelscope.predictor.handle import Handle
from mlmodelscope.predictor.scheduler import Limits
from mlmodelscope.worker import wire

MODEL_FOLDER = Path("/model")
_ERROR_TYPES = {kind.__name__: kind for kind in (errors.InputError, errors.SetupError)}


class ContainerHandle(Handle):
    def __init__(
        self, engine: Engine, image: PredictorImage, bundle: Bundle, folder: Path, limits: Limits
    ) -> None:
        self._ids = itertools.count()
        self._waiting: dict[int, Future[Any]] = {}
        self._ended: ModelscopeError | None = None
        self._writing = threading.Lock()
        command = image.command("mlmodelscope.predictor.stdio")
        self._sandbox = Sandbox(engine, image.image, command, {str(bundle.folder): folder}, bundle.device)
        try:
            threading.Thread(target=self._read_replies, daemon=True).start()
            self.description = self._call(bundle=bundle.model_dump_json(), limits=asdict(limits)).result()
        except BaseException:
            self._sandbox.remove()
            raise

    def submit(self, data: object, options: Options) -> Future[Result]:
        return self._call(data=data, options=asdict(options))

    def close(self, run_stop_hooks: bool = True) -> None:
        try:
            if run_stop_hooks and not self._ended:
                self._call().result()
        finally:
            self._ended = ModelError("the model has been closed", code="MODEL_CLOSED")
            self._sandbox.remove()

    def _call(self, **message: Any) -> Future[Any]:
        call_id = next(self._ids)
        try:
            frame = wire.encode({"id": call_id, **message})
        except TypeError as error:
            raise InputError(str(error)) from None
        reply: Future[Any] = Future()
        reply.set_running_or_notify_cancel()
        self._waiting[call_id] = reply
        if self._ended:
            raise self._ended
        # A container that has gone is reported by the reader.
        with self._writing, suppress(OSError):
            for piece in frame:
                self._sandbox.write(piece)
        return reply

    def _read_replies(self) -> None:
        replies = io.BufferedReader(_Stdout(self._sandbox))
        try:
            while True:
                reply = wire.receive(replies)
                outcome = _rebuild_error(reply["error"]) if "error" in reply else reply["value"]
                waiting = self._waiting.pop(reply["id"])
                (waiting.set_exception if "error" in reply else waiting.set_result)(outcome)
        except Exception:
            self._ended = self._ended or ModelError(
                "the predictor's container stopped",
                code="CONTAINER_STOPPED",
                hint="Its own output, if any, is above. It may have run out of memory.",
            )
        while self._waiting:
            self._waiting.popitem()[1].set_exception(self._ended)


class _Stdout(io.RawIOBase):
    """The container's stdout as a stream. Reading it also passes the container's stderr on to ours."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._pieces = sandbox.output()
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._unread:
            from_stdout, piece = next(self._pieces, (True, None))
            if piece is None:
                return 0
            if from_stdout:
                self._unread = memoryview(piece)
            else:
                print(piece.decode(errors="replace"), end="", file=sys.stderr, flush=True)
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count


def _rebuild_error(described: dict[str, str]) -> ModelscopeError:
    kind = _ERROR_TYPES.get(described["type"], ModelError)
    return kind(described["cause"], code=described["code"], place=described["place"], hint=described["hint"])
