"""Progress bars that appear only once a job has proved slow."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mlmodelscope.progress import Advance

_QUIET_SECONDS = 1.0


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

    on_terminal = sys.stderr.isatty()
    with tqdm(
        desc=title,
        total=total,
        initial=take(),
        unit=unit if unit == "B" else f" {unit}",
        unit_scale=unit == "B",
        bar_format=None if unit else "{desc} [{elapsed}]",
        leave=not on_terminal,
        miniters=0,
    ) as bar:
        while not finished.wait(0.2 if on_terminal else 5):
            bar.update(take())
        bar.update(take())
