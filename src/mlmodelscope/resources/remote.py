"""What the downloader needs of a server, and how it bears with one that fails."""

import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

from mlmodelscope.errors import FetchError
from mlmodelscope.resources.run import Run

T = TypeVar("T")

FIRST_DELAY_SECONDS = 0.25
_MAX_FAILURES = 7
_MAX_FAILURES_TO_CONNECT = 3
_MAX_STALLS = 3
_MAX_RETRY_AFTER_SECONDS = 300


class Transient(Exception):
    """A failure that may pass: a cut, a stall, a 429 or a 5xx."""

    def __init__(self, cause: str, *, retry_after: float = 0, unreachable: bool = False) -> None:
        super().__init__(cause)
        self.retry_after = retry_after
        self.unreachable = unreachable


class BadRanges(Exception):
    """The server's answer to a range cannot be trusted."""


class Changed(Exception):
    """The file is no longer the one that the download began with."""


@dataclass(frozen=True)
class Reply:
    read: Callable[[int], bytes]
    close: Callable[[], None]
    size: int | None
    """Of the whole file."""
    span: range | None
    """The bytes that this reply holds; None for a plain reply with all of them."""
    validator: str
    is_settled: bool = True
    """False if the file could change again and keep its validator, as in the second when it last did."""
    shows_cuts: bool = True
    """False where the server ends the file by hanging up, which looks the same as a cut."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Remote(Protocol):
    url: str
    """Without credentials."""
    max_connections: int

    def open(self, span: range | None) -> Reply: ...

    def validator(self) -> str:
        """The current one, without the file's bytes."""
        ...


class Backoff:
    """Waits longer after each failure in a row, and gives up after a few."""

    def __init__(self, url: str, run: Run) -> None:
        self._url = url
        self._run = run
        self._has_connected = False
        self._failures = 0
        self._since = time.monotonic()

    def note_progress(self) -> None:
        self._has_connected = True
        self._failures = 0
        self._since = time.monotonic()

    def wait(self, failure: Transient) -> None:
        self._failures += 1
        self._has_connected |= not failure.unreachable
        if (
            self._failures >= (_MAX_FAILURES if self._has_connected else _MAX_FAILURES_TO_CONNECT)
            or time.monotonic() - self._since >= _MAX_STALLS * self._run.settings.stall_seconds
            or failure.retry_after > _MAX_RETRY_AFTER_SECONDS
        ):
            asked = f", and asks for a wait of {failure.retry_after:.0f} s" if failure.retry_after else ""
            raise FetchError(
                f"{failure}{asked} (gave up after try {self._failures})",
                code="SOURCE_UNAVAILABLE",
                place=self._url,
                hint="Run the command again to resume. With --offline, any earlier copy is used.",
            ) from None
        delay = FIRST_DELAY_SECONDS * 2 ** (self._failures - 1) * random.uniform(0.75, 1.25)
        delay = max(delay, failure.retry_after)
        if delay >= 1:
            self._run.reporter.note(f"{self._url}: {failure}; trying again in {delay:.0f} s.")
        self._run.sleep(delay)
        self._since += delay


def range_header(span: range | None) -> dict[str, str]:
    return {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}


def parse_span(content_range: str) -> tuple[range, int] | None:
    """The bytes that a `Content-Range` header names, and the size of the whole file."""
    stated = re.fullmatch(r"bytes ([0-9]{1,18})-([0-9]{1,18})/([0-9]{1,18})", content_range)
    return (range(int(stated[1]), int(stated[2]) + 1), int(stated[3])) if stated else None


def with_retries(ask: Callable[[], T], url: str, run: Run) -> T:
    backoff = Backoff(url, run)
    while True:
        try:
            return ask()
        except Transient as failure:
            backoff.wait(failure)
