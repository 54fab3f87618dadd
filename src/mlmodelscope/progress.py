"""How long jobs tell the user what they are doing, without knowing about terminals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Reporter:
    """Says nothing. Subclass it to show notes and progress; methods may be called from any thread."""

    def note(self, message: str) -> None:
        """One line that the user should see."""

    @contextmanager
    def task(self, title: str, total: int | None = None, unit: str = "") -> Iterator[Advance]:
        """A job of `total` units (`B` for bytes). Call what it yields with each amount done."""
        yield lambda amount: None


SILENT = Reporter()
