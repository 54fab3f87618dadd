"""What a caller's thread waits on."""

import threading
from typing import Generic, TypeVar

T = TypeVar("T")
_WAKE_SECONDS = 0.1


class Answer(Generic[T]):
    """Stands in for `concurrent.futures.Future`, whose lock a Ctrl-C can leave held against the giver."""

    _value: T

    def __init__(self) -> None:
        self.done = False
        self._error: BaseException | None = None
        self._pending = threading.Lock()
        self._pending.acquire()

    def give(self, value: T) -> None:
        self._value = value
        self._finish()

    def fail(self, error: BaseException) -> None:
        self._error = error
        self._finish()

    def result(self) -> T:
        # In slices, since a thread sleeps through a Ctrl-C that lands just before it waits.
        while not self.done:
            self._pending.acquire(timeout=_WAKE_SECONDS)
        if self._error:
            raise self._error
        return self._value

    def _finish(self) -> None:
        self.done = True
        self._pending.release()
