"""Objects that serve one thread at a time, such as interpreters, made only as lanes come to need them."""

from contextlib import contextmanager
from typing import Any, Callable, Iterator


class Pool:
    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        self._idle = [make()]

    @contextmanager
    def borrow(self) -> Iterator[Any]:
        try:
            item = self._idle.pop()
        except IndexError:
            item = self._make()
        yield item
        # One whose run failed may be left half changed, so it is not given back.
        self._idle.append(item)
