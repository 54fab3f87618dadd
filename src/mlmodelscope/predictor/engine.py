"""A running model: its workers, its pipeline and its queue."""

import asyncio
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from time import monotonic
from typing import Any, Self

from mlmodelscope.errors import ModelError
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.cores import usable_cores
from mlmodelscope.predictor.decoders.base import Options, Result
from mlmodelscope.predictor.limits import Limits
from mlmodelscope.predictor.pipeline import Pipeline
from mlmodelscope.predictor.scheduler import Scheduler
from mlmodelscope.predictor.startup import Loaded, start_worker
from mlmodelscope.predictor.workers import Worker

# Runs side by side beat threads within a run, but each holds its own working memory.
_MAX_RUNS = 4
_MIN_LOAD_SECONDS = 600


class Predictor:
    """The `Runner` that does the work."""

    def __init__(
        self, loaded: Loaded, pipeline: Pipeline, scheduler: Scheduler, threads: ThreadPoolExecutor, runs: int
    ) -> None:
        self._loaded = loaded
        self._pipeline = pipeline
        self._scheduler = scheduler
        self._threads = threads
        self._preprocess_times = scheduler.tallies.stages["preprocess"]
        # A decoded image can be a hundred times its file, so few are decoded ahead of their run.
        self._decoded = asyncio.Semaphore(3 * runs * pipeline.max_batch)

    @classmethod
    async def start(cls, bundle: Bundle, limits: Limits) -> Self:
        cores = usable_cores()
        lanes, workers = min(cores, _MAX_RUNS), 1
        if bundle.hooks.names:
            # Hooks keep state, so each run needs a worker. With two, one hang stops nothing else.
            lanes, workers = 1, limits.hook_workers or max(lanes, 2)
        threads_per_run = max(1, (cores - lanes + 1) // workers)

        async def new_worker() -> tuple[Worker, Loaded]:
            seconds = max(limits.batch_seconds, _MIN_LOAD_SECONDS)
            try:
                async with asyncio.timeout(seconds):
                    return await start_worker(bundle, lanes, threads_per_run)
            except TimeoutError:
                raise ModelError(f"loading took more than {seconds:g} s", code="DEADLINE_EXCEEDED") from None

        async def further_worker() -> Worker:
            return (await new_worker())[0]

        worker, loaded = await new_worker()
        threads = ThreadPoolExecutor(cores, thread_name_prefix="decode")
        try:
            pipeline = Pipeline(bundle, loaded, threads)
        except BaseException:
            await worker.end()
            raise
        scheduler = Scheduler(pipeline, worker, further_worker, workers, limits)
        return cls(loaded, pipeline, scheduler, threads, lanes * workers)

    def describe(self) -> dict[str, Any]:
        return {
            "framework_version": self._loaded.framework_version,
            "python_version": self._loaded.python_version,
            "graph": asdict(self._loaded.signature),
            "request_hooks": sorted(self._loaded.request_hooks),
            "max_batch": self._pipeline.max_batch,
            **self._pipeline.describe(),
        }

    def predict(self, data: object, options: Options) -> Awaitable[Result]:
        return (self._predict_file if isinstance(data, bytes) else self._predict)(data, options, monotonic())

    async def tallies(self) -> dict[str, Any]:
        return asdict(self._scheduler.tallies)

    async def close(self, run_stop_hooks: bool = True) -> None:
        try:
            await self._scheduler.close(run_stop_hooks)
        finally:
            await asyncio.to_thread(self._threads.shutdown)

    async def _predict_file(self, data: object, options: Options, arrived: float) -> Result:
        async with self._decoded:
            return await self._predict(data, options, arrived)

    async def _predict(self, data: object, options: Options, arrived: float) -> Result:
        started = monotonic()
        request = await self._pipeline.prepare(data, options)
        seconds = monotonic() - started
        self._preprocess_times.add(seconds)
        return await self._scheduler.submit(request, arrived + seconds)
