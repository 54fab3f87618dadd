"""Progress bars that appear only once a job has proved slow."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from mlmodelscope.progress import Advance

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 5.0
_shown = threading.Event()


@contextmanager
def progress_bar(title: str, total: int | None, unit: str) -> Iterator[Advance]:
    amounts: list[int] = []
    finished = threading.Event()
    painter = threading.Thread(target=_paint, args=(title, total, unit, amounts, finished), daemon=True)
    painter.start()
    try:
        yield amounts.append
    finally:
        finished.set()
        painter.join()


def _paint(title: str, total: int | None, unit: str, amounts: list[int], finished: threading.Event) -> None:
    if finished.wait(_QUIET_SECONDS):
        return
    from tqdm import tqdm

    def take() -> int:
        return sum(amounts.pop() for _ in range(len(amounts)))

    style: dict[str, Any] = {
        "unit": unit if unit == "B" else f" {unit}",
        "unit_scale": unit == "B",
        "bar_format": None if unit else "{desc} [{elapsed}]",
    }
    if sys.stderr.isatty():
        _shown.set()
        with tqdm(desc=title, total=total, initial=take(), leave=False, miniters=0, **style) as bar:
            while not finished.wait(0.2):
                bar.update(take())
        return
    started, done = time.monotonic() - _QUIET_SECONDS, 0
    while True:
        done += take()
        line = tqdm.format_meter(
            done, total or 0, time.monotonic() - started, prefix=title, ascii=True, **style
        )
        print(line, file=sys.stderr, flush=True)
        if finished.wait(_LOG_SECONDS):
            return


def bars_hidden() -> AbstractContextManager[object]:
    """Clears any bar from the terminal while other text is printed."""
    if not _shown.is_set() or not sys.stdout.isatty():
        return nullcontext()
    from tqdm import tqdm

    return tqdm.external_write_mode()
