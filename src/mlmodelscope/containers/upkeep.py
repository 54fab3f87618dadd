"""Lists and prunes the environments and image layers that have been built for this home."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from mlmodelscope.containers.usage import Entry, entries_in, environments_folder, images_folder
from mlmodelscope.errors import SetupError
from mlmodelscope.progress import Reporter
from mlmodelscope.settings import Settings

_OUR_NAMES = "[0-9a-f]" * 16 + "*"


@dataclass(frozen=True)
class Build:
    kind: Literal["environment", "image"]
    name: str
    """The folder's name, or the image's tag."""
    title: str
    size: int
    """In bytes. For an image, only its own layer."""
    last_used: datetime
    in_use: bool

    def to_json(self) -> dict[str, object]:
        return vars(self) | {"last_used": self.last_used.isoformat()}


@dataclass(frozen=True)
class BuildPruning:
    removed: tuple[Build, ...]
    kept: tuple[Build, ...]
    freed: int
    """In bytes, without the files that uv's cache or another environment still holds."""


def list_builds(settings: Settings, reporter: Reporter) -> list[Build]:
    """Most recently used first."""
    never = timedelta(days=100_000)
    return list(prune_builds(never, settings, reporter, dry_run=True).kept)


def prune_builds(
    unused_for: timedelta, settings: Settings, reporter: Reporter, *, dry_run: bool
) -> BuildPruning:
    """Never removes one that is in use. Whatever it removes is built again when it is next needed."""
    sweep = _Sweep(datetime.now(UTC) - unused_for, dry_run)
    sweep.environments(environments_folder(settings))
    if any(build.kind == "environment" for build in sweep.removed):
        from uv import find_uv_bin

        reporter.note(f"Environments share files with uv's cache. To empty that: {find_uv_bin()} cache clean")
    if entries := entries_in(images_folder(settings)):
        try:
            sweep.images(entries)
        except SetupError as error:
            reporter.note(f"Images are left out, as {error.cause}")
    removed, kept = (
        tuple(sorted(builds, key=lambda build: build.last_used, reverse=True))
        for builds in (sweep.removed, sweep.kept)
    )
    return BuildPruning(removed, kept, sweep.freed)


class _Sweep:
    def __init__(self, cutoff: datetime, dry_run: bool) -> None:
        self._cutoff = cutoff
        self._dry_run = dry_run
        self.removed: list[Build] = []
        self.kept: list[Build] = []
        self.freed = 0

    def environments(self, folder: Path) -> None:
        for path in sorted({path.with_suffix("") for path in folder.glob(_OUR_NAMES) if path.is_dir()}):
            entry = Entry(path)
            with entry.lease() as lease:
                in_use = not lease.try_acquire()
                sizes = list(_file_sizes(path, entry.staging))
                title = entry.read().get("title", "an unfinished environment")
                size = sum(size for size, _ in sizes)
                if self._is_doomed(Build("environment", path.name, title, size, _last_use(entry), in_use)):
                    self.freed += sum(size for size, is_shared in sizes if not is_shared)
                    if not self._dry_run:
                        # The record goes first: without it, what is left never passes for whole.
                        entry.record.unlink(missing_ok=True)
                        for each in filter(Path.exists, (path, entry.staging)):
                            shutil.rmtree(each)

    def images(self, entries: list[Entry]) -> None:
        from mlmodelscope.containers import layer_stock
        from mlmodelscope.containers.docker_client import reporting
        from mlmodelscope.containers.docker_engine import Engine

        with closing(Engine()) as engine, engine.without_time_limit(), reporting("Docker refused"):
            if not self._dry_run:
                layer_stock.clear_unfinished(engine, entries)
            for layer in layer_stock.stored_layers(engine, entries):
                with layer.entry.lease() as lease:
                    in_use = layer.is_needed or not lease.try_acquire()
                    build = Build("image", layer.tag, layer.title, layer.size, _last_use(layer.entry), in_use)
                    if self._is_doomed(build):
                        self.freed += layer.size
                        if not self._dry_run:
                            engine.api.remove_image(layer.tag, noprune=True)
                            layer.entry.record.unlink(missing_ok=True)

    def _is_doomed(self, build: Build) -> bool:
        is_doomed = not build.in_use and build.last_used <= self._cutoff
        (self.removed if is_doomed else self.kept).append(build)
        return is_doomed


def _last_use(entry: Entry) -> datetime:
    try:
        return datetime.fromtimestamp(entry.record.stat().st_mtime, UTC)
    except FileNotFoundError:
        return datetime.fromtimestamp(0, UTC)


def _file_sizes(*folders: Path) -> Iterator[tuple[int, bool]]:
    """Each with whether the file has another link."""
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                # A build may be under way.
                with suppress(FileNotFoundError):
                    status = Path(parent, name).lstat()
                    yield status.st_size, status.st_nlink > 1
