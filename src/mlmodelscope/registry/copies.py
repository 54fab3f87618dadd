"""This machine's copies of the files in teams' registries."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from mlmodelscope.settings import Settings


def copies_folder(url: str, settings: Settings) -> Path:
    return settings.home / "remotes" / hashlib.sha256(url.encode()).hexdigest()[:16]


def prune_copies(settings: Settings, is_wanted: Callable[[Path], bool], *, dry_run: bool) -> int:
    """Removes each unwanted model folder, and the blobs that only they link to. Returns the bytes freed."""
    remotes = settings.home.absolute() / "remotes"
    folders = [folder for folder in remotes.glob("*/models/*") if not is_wanted(folder)]
    links = Counter(path.lstat().st_ino for folder in folders for path in folder.rglob("*"))
    blobs = {
        path: status.st_size
        for path in remotes.glob("*/blobs/*")
        if links[(status := path.lstat()).st_ino] == max(status.st_nlink - 1, 1)
    }
    if not dry_run:
        for folder in folders:
            shutil.rmtree(folder)
        for path in blobs:
            path.unlink()
    return sum(blobs.values())
