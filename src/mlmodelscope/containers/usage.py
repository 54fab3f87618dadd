"""What has been built for this home, when each was last used, and whether it is in use now."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlmodelscope.containers.records import read_record, write_record
from mlmodelscope.progress import Reporter
from mlmodelscope.resources.locks import FileLock
from mlmodelscope.settings import Settings


def environments_folder(settings: Settings) -> Path:
    return settings.home / "environments"


def images_folder(settings: Settings) -> Path:
    return settings.home / "images"


@dataclass(frozen=True)
class Entry:
    """The files that belong to one environment or image layer. Its locks stay, as others may wait on them."""

    path: Path

    @property
    def record(self) -> Path:
        """Its time is that of the last use."""
        return self.path.with_suffix(".json")

    @property
    def staging(self) -> Path:
        return self.path.with_suffix(".partial")

    def read(self) -> dict[str, Any]:
        return read_record(self.record)

    def write(self, **facts: object) -> None:
        write_record(self.record, facts)

    def lease(self) -> FileLock:
        """Users share it, and pruning needs it alone."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path.with_suffix(".lease"))

    def hold(self, held: ExitStack, reporter: Reporter) -> None:
        held.enter_context(self.lease()).acquire("the cache to be pruned", reporter, shared=True)

    @contextmanager
    def building(self, title: str, reporter: Reporter) -> Iterator[None]:
        with FileLock(self.path.with_suffix(".lock")) as lock:
            lock.acquire(f"another process that is building {title}", reporter)
            yield


def entries_in(folder: Path) -> list[Entry]:
    return [Entry(path.with_suffix("")) for path in sorted(folder.glob("*.json"))]
