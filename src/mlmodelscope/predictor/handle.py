"""A running model for code that has no event loop: it gets one on a thread of its own."""

import asyncio
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from typing import TypeVar

from mlmodelscope.predictor.decoders.base import Options, Result
from mlmodelscope.predictor.limits import Limits
from mlmodelscope.predictor.runner import Launch, closed_error

T = TypeVar("T")


class Handle:
    def __init__(self, launch: Launch, limits: Limits) -> None:
        self.bundle = launch.bundle
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="predictor", daemon=True)
        self._thread.start()
        try:
            self._runner = self._schedule(launch.start(limits)).result()
        except BaseException:
            self._stop_loop()
            raise
        self.description = self._runner.describe()

    def submit(self, data: object, options: Options) -> Future[Result]:
        """Queues one input. Safe to call from any thread."""
        if self._loop.is_closed():
            raise closed_error()
        return asyncio.run_coroutine_threadsafe(self._predict(data, options), self._loop)

    def close(self, run_stop_hooks: bool = True) -> None:
        """Ends every process. Inputs still in flight fail."""
        if self._loop.is_closed():
            return
        try:
            self._schedule(self._runner.close(run_stop_hooks)).result()
        finally:
            self._stop_loop()

    async def _predict(self, data: object, options: Options) -> Result:
        return await self._runner.predict(data, options)

    def _schedule(self, work: Awaitable[T]) -> Future[T]:
        async def wait() -> T:
            return await work

        return asyncio.run_coroutine_threadsafe(wait(), self._loop)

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
