"""Data goes to stdout; notes, progress and errors go to stderr."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from mlmodelscope.errors import ModelscopeError
from mlmodelscope.printing import printable, printable_lines
from mlmodelscope.progress import Advance, Reporter


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


def print_address(url: str, *, words: str, as_json: bool) -> None:
    """Flushed, since a server's caller waits for this line."""
    if as_json:
        print_json({"url": url})
    else:
        print(words, url)
    sys.stdout.flush()


def print_error(error: ModelscopeError) -> None:
    print(printable_lines(f"error [{error.code}] {error}"), file=sys.stderr)


def print_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


class Terminal(Reporter):
    """Progress bars on a terminal; in a log, a line every few seconds. Quick jobs show nothing."""

    def note(self, message: str) -> None:
        print(printable_lines(message), file=sys.stderr, flush=True)

    @contextmanager
    def task(self, title: str, total: int | None = None, unit: str = "") -> Iterator[Advance]:
        from mlmodelscope.cli.bars import progress_bar

        with progress_bar(title, total, unit) as advance:
            yield advance
