"""What the threads of one fetch share: settings, clients, and a way to stop them all."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence, Sized
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from mlmodelscope.progress import Reporter
from mlmodelscope.settings import Settings

T = TypeVar("T")

MAX_CONNECTIONS = 64
_FILES_AT_ONCE = 8
_GRACE_SECONDS = 1.0
_TICK_SECONDS = 0.02
_QUICK_TASKS_PER_TICK = 8
_BUSY_SHARE = 0.7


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
        crew = _Crew(waiting)
        with self.reporter.task("Fetching", len(tasks), "files") as advance:

            def work(place: int) -> None:
                try:
                    while place < crew.size and (taken := _take(waiting)):
                        self.check()
                        results[taken[0]] = taken[1]()
                        advance(1)
                except BaseException as failure:
                    own_failures.append(failure)
                    self._failures.append(failure)
                    self._stopped.set()

            crew.run(work, self._stopped)
        if len(results) < len(tasks):
            # Only the run's owner reports another task's failure. To the rest, it is a reason to stop.
            failures = self._failures if threading.current_thread() is self._owner else own_failures
            raise failures[0] if failures else Stopped
        return [results[index] for index in range(len(tasks))]


class _Crew:
    """As many threads as the tasks keep waiting. Where Python is the limit, more only fight for its lock."""

    def __init__(self, waiting: Sized) -> None:
        self.size = min(len(waiting), _FILES_AT_ONCE)
        self._waiting = waiting
        self._threads: dict[int, threading.Thread] = {}

    def run(self, work: Callable[[int], None], stopped: threading.Event) -> None:
        try:
            while not stopped.is_set() and (threads := self._fill(work)):
                left, began, used = len(self._waiting), time.monotonic(), time.process_time()
                threads[0].join(_TICK_SECONDS)
                is_busy = time.process_time() - used > _BUSY_SHARE * (time.monotonic() - began)
                is_quick = left - len(self._waiting) >= _QUICK_TASKS_PER_TICK
                self.size = (
                    max(self.size // 2, 1) if is_busy and is_quick else min(self.size + 1, _FILES_AT_ONCE)
                )
        except BaseException:
            stopped.set()
            raise
        finally:
            deadline = time.monotonic() + _GRACE_SECONDS
            for thread in filter(threading.Thread.is_alive, self._threads.values()):
                thread.join(max(0, deadline - time.monotonic()))

    def _fill(self, work: Callable[[int], None]) -> list[threading.Thread]:
        """The threads that have yet to be seen to end."""
        self._threads = {place: thread for place, thread in self._threads.items() if thread.is_alive()}
        for place in range(self.size):
            if self._waiting and place not in self._threads:
                # Daemon threads, unlike a pool's, do not hold up exit while they wait on a silent server.
                self._threads[place] = threading.Thread(target=work, args=(place,), daemon=True)
                self._threads[place].start()
        return list(self._threads.values())


def _take(waiting: deque[T]) -> T | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
