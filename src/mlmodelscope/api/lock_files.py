"""Reads and writes lock files, and checks local files against them."""

import json
import os
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mlmodelscope.api.finding import PathLike
from mlmodelscope.errors import ResolutionError
from mlmodelscope.manifests import urls
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.resolver.lock import Lock
from mlmodelscope.resolver.locked import LockedResolver
from mlmodelscope.resolver.resolution import Resolution
from mlmodelscope.settings import Settings
from mlmodelscope.whole_files import write_whole


def read_lock(path: PathLike) -> Lock:
    return locked_resolver(path).lock


def locked_resolver(path: PathLike) -> LockedResolver:
    try:
        text = Path(path).read_bytes()
    except FileNotFoundError:
        raise ResolutionError(
            "there is no such lock file",
            code="NOT_LOCKED",
            place=os.fspath(path),
            hint="Make one with `modelscope lock MODEL`, or name another with --lockfile.",
        ) from None
    return _resolver(text, os.fspath(path))


@lru_cache(maxsize=1)
def _resolver(text: bytes, place: str) -> LockedResolver:
    """One command may load each of a lock's models."""
    return LockedResolver(Lock.parse(text, place), place)


def write_lock(lock: Lock, path: Path) -> None:
    write_whole(path.resolve(), json.dumps(lock.to_json(), indent=2).encode() + b"\n")


def verify_local_files(resolution: Resolution, settings: Settings, reporter: Reporter = SILENT) -> None:
    """Checks the files beside a manifest against their hashes, as fetching would, with no download."""
    local = [
        replace(each, role="extra") for each in resolution.resources if urls.source_kind(each.url) == "local"
    ]
    if local and resolution.model.origin.kind == "file":
        from mlmodelscope.resources.model_folder import fetch_model

        fetch_model(local, settings, reporter, reader="product").close()
