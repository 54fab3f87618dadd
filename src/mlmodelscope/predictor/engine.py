"""A running model: its workers, its pipeline and its queue."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any, Self

from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.cores import usable_cores
from mlmodelscope.predictor.decoders.base import Options, Result
from mlmodelscope.predictor.pipeline import Pipeline
from mlmodelscope.predictor.scheduler import Limits, Scheduler
from mlmodelscope.predictor.startup import Loaded, start_worker
from mlmodelscope.predictor.workers import Worker

# Runs side by side beat threads within a run, but each holds its own working memory.
_MAX_LANES = 4


class Predictor:
    def __init__(
        self, loaded: Loaded, pipeline: Pipeline, scheduler: Scheduler, threads: ThreadPoolExecutor
    ) -> None:
        self._loaded = loaded
        self._pipeline = pipeline
        self._scheduler = scheduler
        self._threads = threads

    @classmethod
    async def start(cls, bundle: Bundle, limits: Limits | None = None) -> Self:
        cores = usable_cores()
        # Hooks keep state between calls, so they get a worker with one lane.
        lanes = 1 if bundle.hooks.names else min(cores, _MAX_LANES)

        async def new_worker() -> tuple[Worker, Loaded]:
            return await start_worker(bundle, lanes, threads=cores - lanes + 1)

        async def replacement() -> Worker:
            return (await new_worker())[0]

        worker, loaded = await new_worker()
        threads = ThreadPoolExecutor(cores, thread_name_prefix="decode")
        try:
            pipeline = Pipeline(bundle, loaded, threads)
        except BaseException:
            await worker.end()
            raise
        return cls(loaded, pipeline, Scheduler(pipeline, [worker], replacement, limits or Limits()), threads)

    def describe(self) -> dict[str, Any]:
        """Facts about the running model, as JSON."""
        return {
            "framework_version": self._loaded.framework_version,
            "python_version": self._loaded.python_version,
            "graph": asdict(self._loaded.signature),
            "max_batch": self._pipeline.max_batch,
        }

    async def predict(self, data: object, options: Options) -> Result:
        """`data` is a file's content, text, a tensor, or a map from names to tensors."""
        return await self._scheduler.submit(await self._pipeline.prepare(data, options))

    async def close(self, run_stop_hooks: bool = True) -> None:
        try:
            await self._scheduler.close(run_stop_hooks)
        finally:
            await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
