"""The cache's layout on disk.

format     the version of this layout
blobs/     every file once, under its SHA-256
stamps/    what vouches for blobs, and for their links and copies
sources/   what each URL gave
folders/   each model's files under their own names, with a record beside each folder
partial/   work in progress; nothing here is ever handed out
locks/     locks and leases
"""

import errno
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlmodelscope.errors import FetchError, SetupError
from mlmodelscope.progress import Reporter
from mlmodelscope.resources.blobs import Blobs
from mlmodelscope.resources.content import Content
from mlmodelscope.resources.locks import FileLock
from mlmodelscope.settings import Settings

FORMAT = 1
DISK_FULL_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.blobs = Blobs(root / "blobs", root / "stamps")
        self.sources = root / "sources"
        self.folders = root / "folders"
        self.partial = root / "partial"
        self.locks = root / "locks"

    def lock(self, name: str) -> FileLock:
        return FileLock(self.locks / name)

    def recall(self, key: str) -> Content | None:
        record = read_record(self.sources / key)
        return Content(**record) if record else None

    def remember(self, key: str, content: Content) -> None:
        self.write_record(self.sources / key, content.to_json())

    def holds(self, content: Content) -> bool:
        return all(map(self.blobs.has, set(content.stored.values())))

    def write_record(self, path: Path, record: object) -> None:
        text = json.dumps(record).encode()
        self.write_whole(path, b"%b\n%08x\n" % (text, zlib.crc32(text)))

    def write_whole(self, path: Path, data: bytes) -> None:
        draft = self.partial / f"record-{os.urandom(8).hex()}"
        try:
            draft.write_bytes(data)
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise


def read_record(path: Path) -> Any:
    """None for a record that is missing or damaged: every record can be made again."""
    text, _, crc = _read_if_there(path).partition(b"\n")
    return json.loads(text) if text and crc == b"%08x\n" % zlib.crc32(text) else None


def _read_if_there(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


@contextmanager
def open_cache(settings: Settings, reporter: Reporter, *, exclusive: bool = False) -> Iterator[Cache]:
    """Any number of fetches may have the cache open. Whatever removes files has it to itself."""
    cache = Cache(settings.home.absolute() / "cache")
    try:
        _prepare(cache)
        with cache.lock("cache") as lock:
            waiting_for = "other processes to finish fetching" if exclusive else "the cache to be tidied"
            lock.acquire(waiting_for, reporter, shared=not exclusive)
            yield cache
    except OSError as error:
        if error.errno in DISK_FULL_ERRORS:
            raise disk_full(cache.root, error.strerror or "the disk is full") from error
        raise FetchError(
            str(error),
            code="CACHE_UNUSABLE",
            place=str(cache.root),
            hint="Check the folder's permissions, or set MLMODELSCOPE_HOME to another folder.",
        ) from error


def disk_full(folder: Path, cause: str) -> FetchError:
    return FetchError(
        cause,
        code="DISK_FULL",
        place=str(folder),
        hint="Free some space, as with `modelscope cache prune`, or set MLMODELSCOPE_HOME to a larger disk.",
    )


def _prepare(cache: Cache) -> None:
    found = _read_if_there(cache.root / "format").strip()
    if found.isdigit() and int(found) > FORMAT:
        raise SetupError.newer_format(int(found), FORMAT, cache.root)
    # Model folders are world-readable for the sake of containers, so privacy rests on the root.
    cache.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    blobs = cache.blobs
    for folder in (blobs.folder, blobs.stamps, cache.sources, cache.folders, cache.partial, cache.locks):
        folder.mkdir(exist_ok=True)
    if not found:
        cache.write_whole(cache.root / "format", b"%d\n" % FORMAT)
