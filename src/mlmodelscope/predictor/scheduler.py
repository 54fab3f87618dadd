"""Hands queued requests to free workers in batches, with no timer, and replaces workers that fail."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import Any

from mlmodelscope.errors import ModelError, ModelscopeError
from mlmodelscope.predictor.decoders.base import Result
from mlmodelscope.predictor.pipeline import Pipeline, Request
from mlmodelscope.predictor.workers import Lane, Worker, WorkerDiedError


@dataclass(frozen=True)
class Limits:
    batch_seconds: float = 600
    """A worker that takes longer over one batch is killed."""
    memory_growth_bytes: int = 2 << 30
    """A worker that grows by more, after its first batch, is replaced."""


@dataclass(slots=True)
class _Job:
    request: Request
    answer: asyncio.Future[Result]
    retried: bool = False


class Scheduler:
    def __init__(
        self,
        pipeline: Pipeline,
        workers: list[Worker],
        new_worker: Callable[[], Awaitable[Worker]],
        limits: Limits,
    ) -> None:
        self._pipeline = pipeline
        self._workers: list[Worker] = []
        self._new_worker = new_worker
        self._limits = limits
        self._queues: dict[Hashable, deque[_Job]] = {}
        self._retries: deque[_Job] = deque()
        self._memory_caps: dict[Worker, int] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._missing_workers = 0
        self._dispatch_due = False
        self._closed = False
        self._loop = asyncio.get_running_loop()
        for worker in workers:
            self._enlist(worker)

    def submit(self, request: Request) -> asyncio.Future[Result]:
        if self._closed:
            raise _closed_error()
        job = _Job(request, self._loop.create_future())
        self._queues.setdefault(request.kind, deque()).append(job)
        if not self._dispatch_due:
            # Requests that arrive in one turn of the loop share a batch.
            self._dispatch_due = True
            self._loop.call_soon(self._dispatch)
        return job.answer

    async def close(self, run_stop_hooks: bool) -> None:
        self._closed = True
        self._fail_waiting(_closed_error())
        workers = list(self._workers)
        try:
            for worker in workers:
                if run_stop_hooks and _is_idle(worker):
                    await self._within_deadline(worker, worker.lanes[0].call("stop"))
        finally:
            for worker in workers:
                worker.kill()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, *(worker.end() for worker in workers), return_exceptions=True)

    def _dispatch(self) -> None:
        self._dispatch_due = False
        if self._closed:
            return
        for worker in self._workers:
            if worker.peak_memory > self._memory_caps.get(worker, worker.peak_memory):
                if _is_idle(worker):
                    self._occupy(worker.lanes, self._retire(worker))
            elif self._retries:
                # A retry has the worker to itself, so that a second crash takes no other request along.
                if _is_idle(worker):
                    self._occupy(worker.lanes, self._run(worker.lanes[0], [self._retries.popleft()]))
            elif not worker.killed:
                for lane in worker.lanes:
                    if not lane.busy and (batch := self._take_batch()):
                        self._occupy([lane], self._run(lane, batch))
        while self._missing_workers and (self._queues or self._retries):
            self._missing_workers -= 1
            self._occupy([], self._replace_worker())

    def _take_batch(self) -> list[_Job]:
        batch: list[_Job] = []
        while self._queues and not batch:
            kind = next(iter(self._queues))
            queue = self._queues.pop(kind)
            size = self._pipeline.max_batch
            while queue and len(batch) < size:
                if not (job := queue.popleft()).answer.done():
                    batch.append(job)
            if queue:
                # To the back, so that kinds take turns.
                self._queues[kind] = queue
        return batch

    def _occupy(self, lanes: list[Lane], work: Coroutine[Any, Any, None]) -> None:
        def release(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            for lane in lanes:
                lane.busy = False
            self._dispatch()

        for lane in lanes:
            lane.busy = True
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(release)

    async def _run(self, lane: Lane, batch: list[_Job]) -> None:
        worker = lane.worker
        try:
            results = await self._within_deadline(
                worker, self._pipeline.run(lane, [job.request for job in batch])
            )
        except asyncio.CancelledError:
            _fail(batch, _closed_error())
            raise
        except Exception as error:
            if len(batch) > 1 or (isinstance(error, WorkerDiedError) and not batch[0].retried):
                for job in batch:
                    job.retried = True
                self._retries.extend(batch)
            else:
                _fail(batch, error)
            return
        if not worker.killed:
            self._memory_caps.setdefault(worker, worker.peak_memory + self._limits.memory_growth_bytes)
        for job, result in zip(batch, results, strict=True):
            if not job.answer.done():
                job.answer.set_result(result)

    async def _within_deadline(self, worker: Worker, work: Awaitable[Any]) -> Any:
        seconds = self._limits.batch_seconds
        started = self._loop.time()
        watchdog = self._loop.call_later(seconds, worker.kill)
        try:
            return await work
        except WorkerDiedError:
            if self._loop.time() - started < seconds:
                raise
            raise ModelError(f"the model took more than {seconds:g} s", code="DEADLINE_EXCEEDED") from None
        finally:
            watchdog.cancel()

    async def _retire(self, worker: Worker) -> None:
        try:
            await self._within_deadline(worker, worker.lanes[0].call("stop"))
        except ModelscopeError:
            pass  # It has no request left to fail.
        finally:
            await worker.end()

    async def _replace_worker(self) -> None:
        try:
            self._enlist(await self._new_worker())
        except ModelscopeError as error:
            self._missing_workers += 1
            self._fail_waiting(error)

    def _enlist(self, worker: Worker) -> None:
        def discharge(_: object) -> None:
            self._workers.remove(worker)
            self._memory_caps.pop(worker, None)
            self._missing_workers += 1
            self._dispatch()

        self._workers.append(worker)
        worker.exited.add_done_callback(discharge)

    def _fail_waiting(self, error: Exception) -> None:
        for queue in (self._retries, *self._queues.values()):
            _fail(list(queue), error)
        self._retries.clear()
        self._queues.clear()


def _is_idle(worker: Worker) -> bool:
    return not worker.killed and not any(lane.busy for lane in worker.lanes)


def _fail(jobs: list[_Job], error: Exception) -> None:
    for job in jobs:
        if not job.answer.done():
            job.answer.set_exception(error)


def _closed_error() -> ModelError:
    return ModelError("the model has been closed", code="MODEL_CLOSED")
