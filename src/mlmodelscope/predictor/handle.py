"""A running model for code that has no event loop: it gets one on a thread of its own."""

import asyncio
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

import uvloop

from mlmodelscope.predictor.decoders.base import Options, Result
from mlmodelscope.predictor.limits import Limits
from mlmodelscope.predictor.runner import Launch, closed_error

T = TypeVar("T")
_WAKE_SECONDS = 0.1


def result_of(future: Future[T]) -> T:
    """Wakes now and then, since a thread sleeps through a Ctrl-C that lands just before it waits."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(_WAKE_SECONDS)
    return future.result()


class Handle:
    def __init__(self, launch: Launch, limits: Limits) -> None:
        self.bundle = launch.bundle
        self._submitted: list[tuple[object, Options, Future[Result]]] = []
        self._running: set[asyncio.Task[None]] = set()
        self._lock = threading.Lock()
        self._closed = False
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="predictor", daemon=True)
        self._thread.start()
        try:
            self._runner = self._run(launch.start(limits))
        except BaseException:
            self._stop_loop()
            raise
        self.description = self._runner.describe()

    def submit(self, data: object, options: Options) -> Future[Result]:
        """Queues one input. Safe to call from any thread."""
        answer: Future[Result] = Future()
        with self._lock:
            if self._closed:
                raise closed_error()
            self._submitted.append((data, options, answer))
            # Waking the loop costs more than a small input, so one wake takes all that have come by then.
            if len(self._submitted) == 1:
                self._loop.call_soon_threadsafe(self._take_submitted)
        return answer

    def close(self, run_stop_hooks: bool = True) -> None:
        """Ends every process. Inputs still in flight fail."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
        try:
            self._run(self._runner.close(run_stop_hooks))
        finally:
            self._stop_loop()

    def _take_submitted(self) -> None:
        with self._lock:
            submitted, self._submitted = self._submitted, []
        for call in submitted:
            task = self._loop.create_task(self._answer(*call))
            self._running.add(task)
            task.add_done_callback(self._running.discard)

    async def _answer(self, data: object, options: Options, answer: Future[Result]) -> None:
        try:
            answer.set_result(await self._runner.predict(data, options))
        except asyncio.CancelledError:
            answer.set_exception(closed_error())
        except Exception as error:
            answer.set_exception(error)

    def _run(self, work: Awaitable[T]) -> T:
        async def wait() -> T:
            return await work

        return result_of(asyncio.run_coroutine_threadsafe(wait(), self._loop))

    def _stop_loop(self) -> None:
        self._run(_cancel_other_tasks())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _cancel_other_tasks() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
