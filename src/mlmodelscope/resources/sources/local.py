"""Files and folders on this machine. They are copied, so that a later edit cannot reach a running model."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from mlmodelscope.digests import CLUTTER
from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.urls import local_path
from mlmodelscope.resources.content import Content
from mlmodelscope.resources.job import CHUNK_SIZE, Job, Offer, Written
from mlmodelscope.resources.run import Run

_SECOND = 1_000_000_000


def fetch(job: Job) -> Content:
    top = Path(local_path(job.url))
    with _reading(top):
        found = dict(_walk(top, "", job, ()))
    offers = {
        name: Offer(_validator(status), partial(_copy, top / name, status, job))
        for name, status in found.items()
    }
    return job.gather(offers)


def check(url: str, run: Run, *, is_mirrored: bool) -> None:
    path = Path(local_path(url))
    with _reading(path):
        path.stat()


def _walk(
    path: Path, name: str, job: Job, parents: tuple[tuple[int, int], ...]
) -> Iterator[tuple[str, os.stat_result]]:
    if job.confined_to and not Path(os.path.realpath(path)).is_relative_to(job.confined_to.resolve()):
        raise FetchError(f"this leads outside {job.confined_to}", code="LOCAL_PATH_REFUSED", place=str(path))
    status = path.stat()
    identity = status.st_dev, status.st_ino
    if stat.S_ISREG(status.st_mode):
        yield name, status
    elif not stat.S_ISDIR(status.st_mode):
        raise FetchError("this is neither a file nor a folder", code="UNREADABLE", place=str(path))
    elif identity in parents:
        raise FetchError("this link leads back to its own folder", code="UNREADABLE", place=str(path))
    elif not path.samefile(job.cache.root):
        for child in path.iterdir():
            if child.name not in CLUTTER:
                yield from _walk(child, f"{name}/{child.name}".lstrip("/"), job, (*parents, identity))


def _copy(path: Path, listed: os.stat_result, job: Job, target: Path) -> Written:
    job.reserve(listed.st_size)
    # A second write within one tick of the file system's clock would leave the times as they are.
    tick = 2 * _SECOND if listed.st_ctime_ns % _SECOND == 0 else _SECOND // 50
    is_settled = abs(time.time_ns() - listed.st_ctime_ns) > tick
    written = job.save(_chunks(path, listed), target)
    return written if is_settled else replace(written, validator="")


def _chunks(path: Path, listed: os.stat_result) -> Iterator[bytes]:
    with _reading(path), path.open("rb", buffering=0) as file:
        yield from iter(partial(file.read, CHUNK_SIZE), b"")
        if _validator(os.fstat(file.fileno())) != _validator(listed):
            raise FetchError(
                "the file changed while it was being read",
                code="SOURCE_CHANGING",
                place=str(path),
                hint="Try again once it has been written.",
            )


def _validator(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise FetchError(
            "there is no such file or folder",
            code="NOT_FOUND",
            place=str(error.filename or path),
            hint="A relative path starts at the manifest's folder.",
        ) from error
    except OSError as error:
        raise FetchError(str(error.strerror), code="UNREADABLE", place=str(error.filename or path)) from error
