"""A predictor in a container, driven over the attach stream. What comes back is data, never code."""

import asyncio
import itertools
import sys
import threading
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Self

from mlmodelscope.containers.docker_engine import Engine
from mlmodelscope.containers.images import PredictorImage
from mlmodelscope.containers.sandbox import Sandbox
from mlmodelscope.errors import InputError, ModelError, ModelscopeError, SetupError
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.decoders.base import DEFAULT_OPTIONS, Options, Result
from mlmodelscope.predictor.limits import Limits
from mlmodelscope.predictor.outbox import Message, Outbox
from mlmodelscope.predictor.runner import closed_error
from mlmodelscope.predictor.serving.image_layout import MODEL_FOLDER
from mlmodelscope.worker import wire

_ERROR_TYPES = {kind.__name__: kind for kind in (InputError, SetupError)}
_Outcome = tuple[int, Any, ModelscopeError | None]
_OPTION_NAMES = [field.name for field in fields(Options)]


class ContainerRunner:
    """A `Runner`. The stream may be TLS or SSH, which the event loop cannot watch, so threads carry it."""

    _description: dict[str, Any]

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._loop = asyncio.get_running_loop()
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._ended: ModelscopeError | None = None
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="attach")
        self._outbox = Outbox(self._write, self._refuse)

    @classmethod
    async def start(cls, engine: Engine, image: PredictorImage, bundle: Bundle, limits: Limits) -> Self:
        """`bundle.folder` is on this machine, and is mounted read-only."""
        runner = cls(Sandbox(engine))
        command = image.command("mlmodelscope.predictor.stdio")
        mounts = {MODEL_FOLDER: bundle.folder}
        inside = bundle.model_copy(update={"folder": Path(MODEL_FOLDER)})
        opening = runner._writer.submit(runner._sandbox.open, image.image, command, mounts, bundle.device)
        try:
            await asyncio.wrap_future(opening)
            threading.Thread(target=runner._read_replies, daemon=True).start()
            runner._description = await runner._call(
                "start", bundle=inside.model_dump_json(), limits=asdict(limits)
            )
        except BaseException:
            wait([opening])
            await runner.close(run_stop_hooks=False)
            raise
        return runner

    def describe(self) -> dict[str, Any]:
        return self._description

    def predict(self, data: object, options: Options) -> Awaitable[Result]:
        chosen = (
            None if options == DEFAULT_OPTIONS else {name: getattr(options, name) for name in _OPTION_NAMES}
        )
        return self._call("predict", data=data, options=chosen)

    async def tallies(self) -> dict[str, Any]:
        return dict(await self._call("tallies"))

    async def close(self, run_stop_hooks: bool = True) -> None:
        try:
            if run_stop_hooks and not self._ended:
                await self._call("close")
        finally:
            self._end(closed_error())
            self._writer.shutdown(wait=False, cancel_futures=True)
            await asyncio.to_thread(self._sandbox.remove)

    async def _call(self, method: str, **arguments: Any) -> Any:
        if self._ended:
            raise self._ended.with_traceback(None)
        call_id = next(self._ids)
        reply = self._waiting[call_id] = self._loop.create_future()
        self._outbox.send({"id": call_id, "method": method, **arguments})
        try:
            return await reply
        finally:
            if self._waiting.pop(call_id, None):
                self._outbox.send({"id": call_id, "method": "cancel"})

    def _write(self, frame: list[wire.Buffer]) -> None:
        # A container that has gone is reported by the reader.
        if not self._ended:
            self._writer.submit(self._sandbox.write, b"".join(frame))

    def _refuse(self, call: Message, error: Exception) -> None:
        self._settle(call["id"], error=InputError(str(error)))

    def _read_replies(self) -> None:
        decoder, tell = wire.Decoder(), self._loop.call_soon_threadsafe
        with suppress(Exception):
            for from_stdout, piece in self._sandbox.output():
                if not from_stdout:
                    print(piece.decode(errors="replace"), end="", file=sys.stderr, flush=True)
                elif outcomes := [_outcome(reply) for replies in decoder.feed(piece) for reply in replies]:
                    tell(self._settle_all, outcomes)
        hint = "Its own output, if any, is above. It may have run out of memory."
        with suppress(RuntimeError):
            tell(
                self._end,
                ModelError("the predictor's container stopped", code="CONTAINER_STOPPED", hint=hint),
            )

    def _settle_all(self, outcomes: list[_Outcome]) -> None:
        for outcome in outcomes:
            self._settle(*outcome)

    def _settle(self, call_id: int, value: Any = None, error: ModelscopeError | None = None) -> None:
        reply = self._waiting.pop(call_id, None)
        if reply is None or reply.done():
            return
        if error:
            reply.set_exception(error)
        else:
            reply.set_result(value)

    def _end(self, reason: ModelscopeError) -> None:
        self._ended = self._ended or reason
        for call_id in list(self._waiting):
            self._settle(call_id, error=self._ended)


def _outcome(reply: Message) -> _Outcome:
    return int(reply["id"]), reply.get("value"), _rebuild_error(reply["error"]) if "error" in reply else None


def _rebuild_error(described: dict[str, str]) -> ModelscopeError:
    kind = _ERROR_TYPES.get(described["type"], ModelError)
    return kind(described["cause"], code=described["code"], place=described["place"], hint=described["hint"])
