"""Lists, verifies and prunes the cache."""

import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mlmodelscope.digests import Tree
from mlmodelscope.progress import Reporter
from mlmodelscope.resources.cache import Cache, read_record
from mlmodelscope.resources.folders import lease_name, record_path


@dataclass(frozen=True)
class CachedModel:
    path: Path
    urls: tuple[str, ...]
    files: Tree
    """SHA-256 by path inside the folder."""
    size: int
    last_used: datetime
    in_use: bool

    def to_json(self) -> dict[str, object]:
        return vars(self) | {"path": str(self.path), "last_used": self.last_used.isoformat()}


@dataclass(frozen=True)
class Verification:
    checked: int
    damaged: tuple[Path, ...]


@dataclass(frozen=True)
class Pruning:
    removed: tuple[CachedModel, ...]
    kept: tuple[CachedModel, ...]
    freed: int
    """In bytes."""


def list_models(cache: Cache) -> list[CachedModel]:
    """Most recently used first."""
    models = [_describe(folder, cache) for folder in cache.folders.iterdir() if folder.is_dir()]
    return sorted(models, key=lambda model: model.last_used, reverse=True)


def verify(cache: Cache, reporter: Reporter) -> Verification:
    """Hashes every file, and removes the damaged ones, except from under a running model."""
    expected = {path: path.name for path in cache.blobs.folder.iterdir() if len(path.name) == 64}
    in_use: set[Path] = set()
    for model in list_models(cache):
        files = {model.path / name: sha256 for name, sha256 in model.files.items()}
        expected |= {path: sha256 for path, sha256 in files.items() if path.is_file()}
        in_use.update(files if model.in_use else ())
    verdicts: dict[tuple[int, str], bool] = {}
    damaged = []
    with reporter.task("Verifying", len(expected), "files") as advance:
        for path, sha256 in expected.items():
            # Hard links share their bytes, so each is read once.
            key = path.stat().st_ino, sha256
            if key not in verdicts:
                verdicts[key] = cache.blobs.is_intact(path, sha256, rehash=True)
            if not verdicts[key]:
                damaged.append(path)
            advance(1)
    for path in set(damaged) - in_use:
        path.unlink(missing_ok=True)
    return Verification(len(expected), tuple(damaged))


def prune(cache: Cache, unused_for: timedelta, *, dry_run: bool) -> Pruning:
    """The caller must have the cache to itself, so that no fetch is under way."""
    cutoff = time.time() - unused_for.total_seconds()
    models = list_models(cache)
    kept = [model for model in models if model.in_use or model.last_used.timestamp() > cutoff]
    wanted = {sha256 for model in kept for sha256 in model.files.values()}
    for path in cache.sources.iterdir():
        # A URL that was read for itself, as a manifest is, belongs to no folder.
        if path.stat().st_mtime > cutoff and (content := cache.recall(path.name)):
            wanted.update(content.stored.values())
    names = {name for model in kept for name in (model.path.name, record_path(model.path).name)}
    leases = {lease_name(model.path) for model in kept}
    doomed = [
        *(path for path in cache.sources.iterdir() if not _is_held(cache, path.name, wanted)),
        *(path for path in cache.folders.iterdir() if path.name not in names),
        *(path for path in cache.blobs.folder.iterdir() if path.name not in wanted),
        *(path for path in cache.blobs.stamps.iterdir() if path.name.partition("-")[0] not in wanted),
        *(path for path in cache.locks.iterdir() if path.name not in {"cache", *leases}),
        *cache.partial.iterdir(),
    ]
    freed = _space_of(doomed)
    if not dry_run:
        for path in doomed:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
    removed = [model for model in models if model.path.name not in names]
    return Pruning(tuple(removed), tuple(kept), freed)


def _describe(folder: Path, cache: Cache) -> CachedModel:
    record = read_record(record_path(folder))
    last_used = (record_path(folder) if record else folder).stat().st_mtime
    record = record or {"urls": (), "files": {}}
    with cache.lock(lease_name(folder)) as lease:
        in_use = not lease.try_acquire()
    return CachedModel(
        folder,
        tuple(record["urls"]),
        record["files"],
        size=sum(path.lstat().st_size for path in _files_in([folder])),
        last_used=datetime.fromtimestamp(last_used, UTC),
        in_use=in_use,
    )


def _is_held(cache: Cache, key: str, wanted: set[str]) -> bool:
    content = cache.recall(key)
    return content is not None and wanted.issuperset(content.stored.values())


def _files_in(paths: Iterable[Path]) -> Iterator[Path]:
    for top in paths:
        yield from (path for path in (top, *top.rglob("*")) if not path.is_dir())


def _space_of(paths: Iterable[Path]) -> int:
    """A file's space is freed only when its last hard link goes."""
    links: dict[int, int] = {}
    space = 0
    for path in _files_in(paths):
        status = path.lstat()
        links[status.st_ino] = links.get(status.st_ino, 0) + 1
        if links[status.st_ino] == status.st_nlink:
            space += min(status.st_size, status.st_blocks * 512)
    return space
