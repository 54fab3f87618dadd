"""The life of one served model: loading, answering, resting after crashes, and unloading."""

import asyncio
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from time import monotonic
from typing import Literal

from mlmodelscope.errors import ModelError, ModelscopeError
from mlmodelscope.predictor.decoders.base import Options, Result
from mlmodelscope.predictor.goldens import verify_goldens
from mlmodelscope.predictor.limits import Limits
from mlmodelscope.predictor.runner import Launch, Runner, closed_error
from mlmodelscope.predictor.serving.config import ServerConfig
from mlmodelscope.predictor.serving.events import log_event
from mlmodelscope.predictor.serving.faults import as_known, overloaded
from mlmodelscope.predictor.serving.interface import Interface
from mlmodelscope.predictor.tallies import Durations

_MAX_CRASHES_IN_A_ROW = 5
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 5, 300


@dataclass(frozen=True)
class Offer:
    """A model that a server may be asked for."""

    name: str
    version: str
    launch: Launch | Callable[[], Launch]
    """Ready to start, or a blocking function that makes it so when the model is first asked for."""


@dataclass(frozen=True)
class Live:
    runner: Runner
    interface: Interface


class Slot:
    def __init__(self, offer: Offer, config: ServerConfig) -> None:
        self.name = offer.name
        self.version = offer.version
        self.on_demand = not isinstance(offer.launch, Launch)
        self.live: Live | None = None
        self.failure: ModelscopeError | None = None
        """Why it is resting."""
        self.has_been_ready = False
        self.in_flight = 0
        self.last_used = monotonic()
        self.outcomes: Counter[str] = Counter()
        self.durations = Durations()
        self._offer = offer
        self._config = config
        self._limits = Limits(config.timeout, config.queue_seconds, hook_workers=config.hook_workers)
        self._launch = offer.launch if isinstance(offer.launch, Launch) else None
        self._loading: asyncio.Task[None] | None = None
        self._unloading: set[asyncio.Task[None]] = set()
        self._rest: asyncio.TimerHandle | None = None
        self._rest_seconds = _FIRST_REST_SECONDS
        self._crashes = 0

    @property
    def state(self) -> Literal["ready", "loading", "failed", "unloaded"]:
        return (
            "ready" if self.live else "loading" if self._loading else "failed" if self.failure else "unloaded"
        )

    @property
    def is_ready(self) -> bool:
        """One that loads on demand is ready to be asked."""
        return bool(self.live) or (self.on_demand and not self.failure)

    def load(self) -> asyncio.Task[None]:
        self._loading = self._loading or asyncio.create_task(self._load())
        return self._loading

    async def when_live(self) -> Live:
        if self.live is None and self.failure is None:
            self._admit()
            try:
                async with asyncio.timeout(self._config.queue_seconds):
                    await asyncio.shield(self.load())
            except TimeoutError:
                raise overloaded(f"{self.name} is still loading") from None
            finally:
                self.in_flight -= 1
        if self.live is None:
            raise ModelError(
                f"{self.name} is not ready: {self.failure or closed_error()}", code="MODEL_UNAVAILABLE"
            )
        return self.live

    async def predict(self, live: Live, data: object, options: Options) -> Result:
        self._admit()
        started = monotonic()
        try:
            try:
                result = await live.runner.predict(data, options)
            except ModelscopeError as error:
                self._note_failure(live, error)
                if error.code != "CONTAINER_STOPPED":
                    raise
                result = await (await self.when_live()).runner.predict(data, options)
        except ModelscopeError as error:
            self.outcomes[error.code] += 1
            raise
        finally:
            self.in_flight -= 1
            self.last_used = monotonic()
            self.durations.add(self.last_used - started)
        self.outcomes["OK"] += 1
        self._crashes, self._rest_seconds = 0, _FIRST_REST_SECONDS
        return result

    def unload(self) -> None:
        live, self.live = self.live, None
        launch = self._launch if self.on_demand else None
        if self.on_demand:
            self._launch = None
        task = asyncio.create_task(self._stop(live.runner if live else None, launch))
        self._unloading.add(task)
        task.add_done_callback(self._unloading.discard)

    async def close(self) -> None:
        if self._rest:
            self._rest.cancel()
        if loading := self._loading:
            loading.cancel()
            await asyncio.wait([loading])
        self.failure = closed_error()
        self.unload()
        await asyncio.wait(self._unloading)

    def _admit(self) -> None:
        if self.in_flight >= self._config.max_queue:
            self.outcomes["OVERLOADED"] += 1
            raise overloaded(f"{self.name} already holds {self.in_flight} inputs")
        self.in_flight += 1

    async def _load(self) -> None:
        started, runner = monotonic(), None
        try:
            if self._launch is None and callable(self._offer.launch):
                self._launch = await _in_daemon_thread(self._offer.launch)
            assert self._launch
            runner = await self._launch.start(self._limits)
            await verify_goldens(self._launch.bundle, runner.predict)
            self.live = Live(runner, Interface(self._launch.bundle, runner.describe()))
        except Exception as error:
            self._take_rest("model_failed", as_known(error))
        else:
            self.failure, self.has_been_ready, self.last_used = None, True, monotonic()
            self._log("model_ready", seconds=round(monotonic() - started, 3))
        finally:
            if runner and not self.live:
                await runner.close(run_stop_hooks=False)
            self._loading = None

    def _note_failure(self, live: Live, error: ModelscopeError) -> None:
        if live is self.live and error.code in ("CONTAINER_STOPPED", "WORKER_DIED"):
            self._crashes += 1
            if self._crashes >= _MAX_CRASHES_IN_A_ROW:
                self._take_rest("model_unready", ModelError(f"it keeps dying: {error}", code=error.code))
            elif error.code == "CONTAINER_STOPPED":
                self.unload()
                self.load()

    def _take_rest(self, event: str, failure: ModelscopeError) -> None:
        self.failure = failure
        self.unload()
        self._log(event, "error", **failure.to_json(), retry_seconds=self._rest_seconds)
        self._rest = asyncio.get_running_loop().call_later(self._rest_seconds, self._end_rest)
        self._rest_seconds = min(2 * self._rest_seconds, _LONGEST_REST_SECONDS)

    def _end_rest(self) -> None:
        if self.on_demand:
            self.failure = None
        else:
            self.load()

    async def _stop(self, runner: Runner | None, launch: Launch | None) -> None:
        try:
            if runner:
                await runner.close()
                self._log("model_unloaded")
        except ModelscopeError as error:
            self._log("model_unloaded", "error", **error.to_json())
        finally:
            if launch:
                launch.release()

    def _log(self, event: str, level: str = "info", **facts: object) -> None:
        log_event(event, level, model=self.name, version=self.version, **facts)


def _in_daemon_thread(prepare: Callable[[], Launch]) -> asyncio.Future[Launch]:
    """Unlike an executor's thread, it cannot keep a stopping server waiting for a download."""
    outcome: Future[Launch] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(prepare())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return asyncio.wrap_future(outcome)
