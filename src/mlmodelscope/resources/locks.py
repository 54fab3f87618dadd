"""Locks between processes. The kernel frees them when their holder dies, however it dies."""

import fcntl
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from mlmodelscope.progress import SILENT, Reporter

_POLL_SECONDS = 0.02
_POLLS_BEFORE_NOTE = 50


class FileLock:
    def __init__(self, path: Path) -> None:
        self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)

    def try_acquire(self, *, shared: bool = False) -> bool:
        try:
            fcntl.flock(self._file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def acquire(
        self,
        waiting_for: str,
        reporter: Reporter = SILENT,
        *,
        shared: bool = False,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        """Polls, because a thread that is blocked in `flock` cannot be told to stop."""
        polls = 0
        while not self.try_acquire(shared=shared):
            polls += 1
            if polls == _POLLS_BEFORE_NOTE:
                reporter.note(f"Waiting for {waiting_for}.")
            sleep(_POLL_SECONDS)

    def release(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.release()
