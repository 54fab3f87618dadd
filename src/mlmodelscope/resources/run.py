"""What the threads of one fetch share: settings, clients, and a way to stop them all."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from mlmodelscope.progress import Reporter
from mlmodelscope.settings import Settings

T = TypeVar("T")

MAX_CONNECTIONS = 64
_FILES_AT_ONCE = 8
_GRACE_SECONDS = 1.0


class Stopped(Exception):
    """Raised in every thread once the user has interrupted or another thread has failed."""


class Run:
    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self.settings = settings
        self.reporter = reporter
        self.cleanup = ExitStack()
        self.if_abandoned: set[Callable[[], None]] = set()
        """Tidying on behalf of threads that are still waiting on a silent server when the run ends."""
        self.spare_connections = threading.Semaphore(MAX_CONNECTIONS)
        """Each file has one connection by right, and takes any more from here."""
        self._owner = threading.current_thread()
        self._stopped = threading.Event()
        self._failures: list[BaseException] = []
        self._shared: dict[Hashable, Any] = {}
        self._making: dict[Hashable, threading.Lock] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped.set()
        for tidy in list(self.if_abandoned):
            tidy()
        self.cleanup.close()

    def check(self) -> None:
        if self._stopped.is_set():
            raise Stopped

    def sleep(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise Stopped

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """Makes a thing once for the whole run, such as a client or a branch's commit."""
        with self._making.setdefault(key, threading.Lock()):
            if key not in self._shared:
                self.check()
                self._shared[key] = make()
            thing: T = self._shared[key]
            return thing

    def all(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """Runs tasks side by side. The first failure stops the whole run."""
        if len(tasks) <= 1:
            return [task() for task in tasks]
        waiting = deque(enumerate(tasks))
        results: dict[int, T] = {}
        own_failures: list[BaseException] = []
        with self.reporter.task("Fetching", len(tasks), "files") as advance:

            def work() -> None:
                try:
                    for index, task in iter(lambda: _take(waiting), None):
                        self.check()
                        results[index] = task()
                        advance(1)
                except BaseException as failure:
                    own_failures.append(failure)
                    self._failures.append(failure)
                    self._stopped.set()

            self._supervise(work, min(len(tasks), _FILES_AT_ONCE))
        if len(results) < len(tasks):
            # Only the run's owner reports another task's failure. To the rest, it is a reason to stop.
            failures = self._failures if threading.current_thread() is self._owner else own_failures
            raise failures[0] if failures else Stopped
        return [results[index] for index in range(len(tasks))]

    def _supervise(self, work: Callable[[], None], count: int) -> None:
        # Daemon threads, unlike a pool's, do not hold up exit while they wait on a silent server.
        threads = [threading.Thread(target=work, daemon=True) for _ in range(count)]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                while thread.is_alive() and not self._stopped.is_set():
                    thread.join(0.05)
        except BaseException:
            self._stopped.set()
            raise
        finally:
            deadline = time.monotonic() + _GRACE_SECONDS
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(max(0, deadline - time.monotonic()))


def _take(waiting: deque[T]) -> T | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
