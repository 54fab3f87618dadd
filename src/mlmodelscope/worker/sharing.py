"""Shares the cores among lanes: a few each while runs overlap, and all to one run while they come alone.

A framework may fix its threads as it loads. So a change waits until not making it has cost as much as a load.
"""

import threading
from contextlib import contextmanager
from time import perf_counter
from typing import Any, Callable, Iterator

from .adapters import GraphRequest
from .failures import Failure, summarize
from .memory import return_freed_memory

# The shares of a run's time that are lost: alone on few cores, and taking turns on all of them.
_LOST_ALONE, _LOST_IN_TURNS = 0.5, 0.1
_LEAST_LOSS_SECONDS = 0.1
# Requests wait while it loads.
_LONGEST_RELOAD_SECONDS = 2


class Shared:
    """What `load` makes for a number of threads. There is only ever one, so that memory does not double."""

    loaded: Any
    _loss: float

    def __init__(self, load: Callable[[int], Any], threads: int, request: GraphRequest) -> None:
        self._load = load
        self._few, self._all = threads, request.cores
        self._turn, self._counting = threading.Lock(), threading.Lock()
        self._running = self._begun = 0
        self._load_with(threads)
        self._may_change = (
            request.device == "cpu" and 2 * threads <= request.cores and self._cost < _LONGEST_RELOAD_SECONDS
        )

    @contextmanager
    def run(self) -> Iterator[Any]:
        if not self._may_change:
            yield self.loaded
            return
        with self._counting:
            self._running += 1
            self._begun += 1
            is_first, begun = self._running == 1, self._begun
        try:
            with self._turn:
                if self._loss > self._cost and (self._takes_turns or self._running == 1):
                    self._change()
                started, takes_turns = perf_counter(), self._takes_turns
                if takes_turns:
                    yield self.loaded
            if not takes_turns:
                yield self.loaded
            loss = _LOST_ALONE if is_first and begun == self._begun else -_LOST_IN_TURNS
            self._loss = max(0, self._loss + (-loss if takes_turns else loss) * (perf_counter() - started))
        finally:
            with self._counting:
                self._running -= 1

    def _change(self) -> None:
        self.loaded = None
        try:
            self._load_with(self._few if self._takes_turns else self._all)
        except Exception as error:
            raise Failure("WORKER_DIED", f"the model did not load again: {summarize(error)}") from None
        return_freed_memory()

    def _load_with(self, threads: int) -> None:
        started = perf_counter()
        self.loaded = self._load(threads)
        self._cost = max(perf_counter() - started, _LEAST_LOSS_SECONDS)
        self._takes_turns, self._loss = threads > self._few, 0.0
