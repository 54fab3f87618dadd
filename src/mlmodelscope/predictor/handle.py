"""A predictor as code without an event loop sees it, wherever it runs."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from mlmodelscope.errors import ModelError
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.decoders.base import Options, Result
from mlmodelscope.predictor.engine import Predictor
from mlmodelscope.predictor.scheduler import Limits

T = TypeVar("T")


class Handle(ABC):
    description: dict[str, Any]

    @abstractmethod
    def submit(self, data: object, options: Options) -> Future[Result]:
        """Queues one input. Safe to call from any thread."""

    @abstractmethod
    def close(self, run_stop_hooks: bool = True) -> None:
        """Ends every process. Inputs still in flight fail."""


class ThreadHandle(Handle):
    """A predictor in this process, on a thread of its own."""

    def __init__(self, bundle: Bundle, limits: Limits | None = None) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="predictor", daemon=True)
        self._thread.start()
        try:
            self._predictor = self._schedule(Predictor.start(bundle, limits)).result()
        except BaseException:
            self._stop_loop()
            raise
        self.description = self._predictor.describe()

    def submit(self, data: object, options: Options) -> Future[Result]:
        if self._loop.is_closed():
            raise ModelError("the model has been closed", code="MODEL_CLOSED")
        return self._schedule(self._predictor.predict(data, options))

    def close(self, run_stop_hooks: bool = True) -> None:
        if self._loop.is_closed():
            return
        try:
            self._schedule(self._predictor.close(run_stop_hooks)).result()
        finally:
            self._stop_loop()

    def _schedule(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _stop_loop(self) -> None:
        self._schedule(_cancel_other_tasks()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _cancel_other_tasks() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
