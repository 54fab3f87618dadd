"""A running model for code that has no event loop: it gets one on a thread of its own."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import uvloop

from mlmodelscope.predictor.answers import Answer
from mlmodelscope.predictor.decoders.base import Options, Result
from mlmodelscope.predictor.limits import Limits
from mlmodelscope.predictor.runner import Launch, closed_error

T = TypeVar("T")


class Handle:
    def __init__(self, launch: Launch, limits: Limits) -> None:
        self.bundle = launch.bundle
        self._submitted: list[tuple[Callable[[], Awaitable[Any]], Answer[Any]]] = []
        self._running: set[asyncio.Task[None]] = set()
        self._lock = threading.Lock()
        self._closed = False
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="predictor", daemon=True)
        self._thread.start()
        try:
            self._runner = self._run(lambda: launch.start(limits))
        except BaseException:
            self._stop_loop()
            raise
        self.description = self._runner.describe()

    def submit(self, data: object, options: Options) -> Answer[Result]:
        """Queues one input. Safe to call from any thread."""
        with self._lock:
            if self._closed:
                raise closed_error()
            return self._queue(lambda: self._runner.predict(data, options))

    def close(self, run_stop_hooks: bool = True) -> None:
        """Ends every process. Inputs still in flight fail."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
        try:
            self._run(lambda: self._runner.close(run_stop_hooks))
        finally:
            self._stop_loop()

    def _run(self, work: Callable[[], Awaitable[T]]) -> T:
        with self._lock:
            answer = self._queue(work)
        return answer.result()

    def _queue(self, work: Callable[[], Awaitable[T]]) -> Answer[T]:
        """Needs the lock."""
        answer: Answer[T] = Answer()
        # Waking the loop costs more than a small input, so one wake takes all that have come by then.
        # It comes first, so that a Ctrl-C cannot leave work queued with no wake due.
        if not self._submitted:
            self._loop.call_soon_threadsafe(self._take_submitted)
        self._submitted.append((work, answer))
        return answer

    def _take_submitted(self) -> None:
        with self._lock:
            submitted, self._submitted = self._submitted, []
        for work, answer in submitted:
            task = self._loop.create_task(_answer(work, answer))
            self._running.add(task)
            task.add_done_callback(self._running.discard)

    def _stop_loop(self) -> None:
        self._run(_cancel_other_tasks)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _answer(work: Callable[[], Awaitable[T]], answer: Answer[T]) -> None:
    try:
        answer.give(await work())
    except asyncio.CancelledError:
        answer.fail(closed_error())
    except Exception as error:
        answer.fail(error)


async def _cancel_other_tasks() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
