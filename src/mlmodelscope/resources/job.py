"""The fetching of one URL. Its files wait outside the blobs until all of them are verified."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.urls import public_url
from mlmodelscope.resources.cache import Cache, disk_full
from mlmodelscope.resources.content import Content, key_of
from mlmodelscope.resources.part import discard, journal_of
from mlmodelscope.resources.run import Run

CHUNK_SIZE = 256 * 1024
LFS_FOLDER = "lfs"


@dataclass(frozen=True)
class Written:
    sha256: str
    md5: str = ""
    validator: str | None = None
    """Replaces the one that the file was offered with."""


@dataclass(frozen=True)
class Offer:
    """A file at the source, which is fetched only if the cache lacks it."""

    validator: str
    write: Callable[[Path], Written]
    sha256: str = ""
    """Where the source itself states it."""


@dataclass
class Job:
    url: str
    """After mirrors, with its credentials."""
    run: Run
    cache: Cache
    stage: Path
    last: Content | None = None
    """What this URL gave the last time."""
    commit: str = ""
    confined_to: Path | None = None
    is_mirrored: bool = False
    is_checked: bool = False
    """A checksum covers every byte, so a spliced download cannot pass."""
    wants_md5: bool = False
    size_limit: int | None = None
    may_use_ranges: bool = True
    used_ranges: bool = False
    staged: dict[str, Path] = field(default_factory=dict)

    def gather(self, offers: Mapping[str, Offer], commit: str = "") -> Content:
        if not offers:
            raise self.error("there are no files here", "NOT_FOUND")
        for path in offers:
            if path and ({"", ".", ".."} & set(path.split("/")) or "\0" in path):
                raise self.error(f"{path!r} does not stay inside the model's folder", "UNSAFE_PATH")
        written = {path: kept for path, offer in offers.items() if (kept := self._kept(path, offer))}
        lacking = [path for path in offers if path not in written]
        fetched = self.run.all([partial(self._write, path, offers[path]) for path in lacking])
        written.update(zip(lacking, fetched, strict=True))
        return Content(
            files={path: file.sha256 for path, file in written.items()},
            validators={
                path: offers[path].validator if file.validator is None else file.validator
                for path, file in written.items()
            },
            md5s={file.sha256: file.md5 for file in written.values() if file.md5},
            commit=commit or self.commit,
        )

    def _kept(self, path: str, offer: Offer) -> Written | None:
        last = self.last
        if last and offer.validator and last.validators.get(path) == offer.validator:
            sha256 = last.files[path]
            if self.cache.holds(last) if last.members else self.cache.blobs.has(sha256):
                return Written(sha256, last.md5s.get(sha256, ""))
        return Written(offer.sha256) if offer.sha256 and self.cache.blobs.has(offer.sha256) else None

    def _write(self, path: str, offer: Offer) -> Written:
        target = self.scratch(key_of(path)) if path else self._lone_file
        written = offer.write(target)
        if offer.sha256 and written.sha256 != offer.sha256:
            raise self.error(
                f"the source gives {path or 'the file'} the SHA-256 {offer.sha256}, "
                f"but what it sent has {written.sha256}",
                "CHECKSUM_MISMATCH",
            )
        self.staged[written.sha256] = target
        return written

    @cached_property
    def _lone_file(self) -> Path:
        """Most URLs give one file, and a folder for it would cost more than a small download does."""
        return self.stage.with_name(f"{self.stage.name}-file")

    def scratch(self, name: str) -> Path:
        self.stage.mkdir(exist_ok=True)
        return self.stage / name

    def save(self, chunks: Iterable[bytes], target: Path) -> Written:
        sha256 = hashlib.sha256()
        md5 = hashlib.md5(usedforsecurity=False) if self.wants_md5 else None
        target.unlink(missing_ok=True)
        with target.open("xb") as file:
            for chunk in chunks:
                self.run.check()
                file.write(chunk)
                self._check_size(file.tell())
                sha256.update(chunk)
                if md5:
                    md5.update(chunk)
        return Written(sha256.hexdigest(), md5.hexdigest() if md5 else "")

    def reserve(self, size: int) -> None:
        """Refuses a file that cannot fit before any of it is written."""
        self._check_size(size)
        if size > CHUNK_SIZE and size > (free := shutil.disk_usage(self.cache.root).free):
            cause = f"{public_url(self.url)} needs {size:,} bytes, and the disk has {free:,} free"
            raise disk_full(self.cache.root, cause)

    def _check_size(self, size: int) -> None:
        if self.size_limit is not None and size > self.size_limit:
            raise self.error(f"the file is larger than {self.size_limit:,} bytes", "FILE_TOO_LARGE")

    def path_of(self, sha256: str) -> Path:
        return self.staged.get(sha256) or self.cache.blobs.path(sha256)

    def publish(self, content: Content) -> None:
        for sha256 in self.staged.keys() & content.stored.values():
            self.cache.blobs.adopt(self.staged[sha256], sha256)

    def clear(self) -> None:
        self.staged.clear()
        discard(self._lone_file)
        if self.stage.exists():
            shutil.rmtree(self.stage, ignore_errors=True)

    def keep_only_resumable(self) -> None:
        with suppress(OSError):
            _drop_unless_resumable(self._lone_file)
            for path in list(self.stage.iterdir()):
                if path.name != LFS_FOLDER:
                    _drop_unless_resumable(path)
            self.stage.rmdir()

    def error(self, cause: str, code: str, hint: str = "") -> FetchError:
        return FetchError(cause, code=code, place=public_url(self.url), hint=hint)


def _drop_unless_resumable(path: Path) -> None:
    if not journal_of(path).exists():
        path.unlink(missing_ok=True)
