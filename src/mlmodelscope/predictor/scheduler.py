"""Hands queued requests to free workers in batches, with no timer, and replaces workers that fail."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

from mlmodelscope.errors import ModelError, ModelscopeError
from mlmodelscope.predictor.decoders.base import Result
from mlmodelscope.predictor.limits import Limits
from mlmodelscope.predictor.pipeline import Pipeline, Request
from mlmodelscope.predictor.runner import closed_error
from mlmodelscope.predictor.tallies import Tallies
from mlmodelscope.predictor.workers import Lane, Worker, WorkerDiedError

_STARTS_TRIED = 3
# Below this, a call costs more than its run, so one lane with larger batches beats several.
_QUICK_RUN_SECONDS = 0.0001


@dataclass(slots=True)
class _Job:
    request: Request
    answer: asyncio.Future[Result]
    arrived: float
    retried: bool = False


class Scheduler:
    """Starts with one worker, and adds more, up to `max_workers`, while requests wait."""

    def __init__(
        self,
        pipeline: Pipeline,
        worker: Worker,
        new_worker: Callable[[], Awaitable[Worker]],
        max_workers: int,
        limits: Limits,
    ) -> None:
        self.tallies = Tallies()
        self._pipeline = pipeline
        self._workers: list[Worker] = []
        self._new_worker = new_worker
        self._max_workers = max_workers
        self._limits = limits
        self._queues: dict[Hashable, deque[_Job]] = {}
        self._retries: deque[_Job] = deque()
        self._memory_caps: dict[Worker, int] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._runs_are_quick = False
        self._starting_worker = False
        self._dispatch_due = False
        self._closed = False
        self._loop = asyncio.get_running_loop()
        self._enlist(worker)

    def submit(self, request: Request, arrived: float) -> asyncio.Future[Result]:
        """`arrived` is the `monotonic` time from which the wait counts."""
        if self._closed:
            raise closed_error()
        job = _Job(request, self._loop.create_future(), arrived)
        kind = request.kind
        if (queue := self._queues.get(kind)) is None:
            queue = self._queues[kind] = deque()
        queue.append(job)
        if not self._dispatch_due:
            # Requests that arrive in one turn of the loop share a batch.
            self._dispatch_due = True
            self._loop.call_soon(self._dispatch)
        return job.answer

    async def close(self, run_stop_hooks: bool) -> None:
        self._closed = True
        self._fail_waiting(closed_error())
        workers = list(self._workers)
        try:
            for worker in workers:
                if run_stop_hooks and _is_idle(worker):
                    await self._within_deadline(worker, worker.lanes[0].call("stop"))
        finally:
            for worker in self._workers:
                worker.kill()
            for task in self._tasks:
                task.cancel()
            ends = [worker.end() for worker in self._workers]
            await asyncio.gather(*self._tasks, *ends, return_exceptions=True)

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
                for lane in worker.lanes[:1] if self._runs_are_quick else worker.lanes:
                    if not lane.busy and (batch := self._take_batch()):
                        self._occupy([lane], self._run(lane, batch))
        if self._queues or self._retries:
            self._add_worker()

    def _take_batch(self) -> list[_Job]:
        batch: list[_Job] = []
        too_old = monotonic() - self._limits.queue_seconds
        while self._queues and not batch:
            kind = next(iter(self._queues))
            queue = self._queues.pop(kind)
            size = self._pipeline.max_batch
            while queue and len(batch) < size:
                job = queue.popleft()
                if job.arrived < too_old:
                    waited = f"no worker was free for {self._limits.queue_seconds:g} s"
                    _fail([job], ModelError(waited, code="OVERLOADED"))
                elif not job.answer.done():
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
        worker, started = lane.worker, monotonic()
        lane.seconds.clear()
        try:
            running = self._pipeline.run(lane, [job.request for job in batch])
            results = await self._within_deadline(worker, running)
        except asyncio.CancelledError:
            _fail(batch, closed_error())
            raise
        except Exception as error:
            if len(batch) > 1 or (isinstance(error, WorkerDiedError) and not batch[0].retried):
                for job in batch:
                    job.retried = True
                self._retries.extend(batch)
            else:
                _fail(batch, error)
            return
        for job, result in zip(batch, results, strict=True):
            if not job.answer.done():
                job.answer.set_result(result)
        if worker not in self._memory_caps and not worker.killed:
            self._memory_caps[worker] = worker.peak_memory + self._limits.memory_growth_bytes
        self._tally(lane, batch, started)

    def _tally(self, lane: Lane, batch: list[_Job], started: float) -> None:
        stages = self.tallies.stages
        inference, in_worker = lane.seconds["run"], sum(lane.seconds.values())
        self._runs_are_quick = lane.worker.last_call_seconds < _QUICK_RUN_SECONDS
        stages["queue"].add(started - batch[0].arrived)
        stages["inference"].add(inference)
        if in_worker > inference:
            stages["hooks"].add(in_worker - inference)
        stages["postprocess"].add(monotonic() - started - in_worker)
        self.tallies.batches += 1
        self.tallies.batched_inputs += len(batch)

    async def _within_deadline(self, worker: Worker, work: Awaitable[Any]) -> Any:
        seconds, overdue = self._limits.batch_seconds, False

        def give_up() -> None:
            nonlocal overdue
            overdue = True
            worker.kill()

        watchdog = self._loop.call_later(seconds, give_up)
        try:
            return await work
        except WorkerDiedError:
            if not overdue:
                raise
            raise ModelError(f"the model took more than {seconds:g} s", code="DEADLINE_EXCEEDED") from None
        finally:
            watchdog.cancel()

    async def _retire(self, worker: Worker) -> None:
        # It has no request left to fail.
        with suppress(ModelscopeError):
            await self._within_deadline(worker, worker.lanes[0].call("stop"))
        await worker.end()

    def _add_worker(self) -> None:
        if not (self._closed or self._starting_worker) and len(self._workers) < self._max_workers:
            self._starting_worker = True
            self._occupy([], self._start_worker())

    async def _start_worker(self) -> None:
        try:
            self._enlist(await self._start_patiently())
        except ModelscopeError as error:
            if self._workers:
                # Perhaps there is no memory for another. Carry on with those that run.
                self._max_workers = len(self._workers)
            else:
                self._fail_waiting(ModelError(f"no worker starts: {error}", code=WorkerDiedError.code))
        finally:
            self._starting_worker = False

    async def _start_patiently(self) -> Worker:
        """One worker that is killed as it loads should not fail every request that waits for it."""
        for _ in range(_STARTS_TRIED - 1):
            with suppress(WorkerDiedError):
                return await self._new_worker()
        return await self._new_worker()

    def _enlist(self, worker: Worker) -> None:
        def discharge(_: object) -> None:
            self._workers.remove(worker)
            self.tallies.worker_exits += 1
            # One that never answered is replaced only on demand, so that a crash at start cannot loop.
            if self._memory_caps.pop(worker, None):
                self._add_worker()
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
