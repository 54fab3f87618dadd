"""Folders that hold a model's files under their own names, as real files."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from mlmodelscope.digests import Tree, folders_of
from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.resources import GOLDENS_FOLDER
from mlmodelscope.resources.blobs import Reader
from mlmodelscope.resources.cache import Cache

_WORLD_READABLE = 0o755


def lease_name(folder: Path) -> str:
    return f"lease-{folder.name}"


def record_path(folder: Path) -> Path:
    return folder.with_suffix(".json")


def ensure_folder(folder: Path, tree: Tree, cache: Cache, reader: Reader) -> None:
    """Builds the folder, or mends it file by file, since a running model may have it open."""
    draft = cache.partial / f"folder-{folder.name}"
    shutil.rmtree(draft, ignore_errors=True)
    try:
        if folder.is_dir():
            _mend(folder, tree, draft, cache, reader)
        else:
            _build(draft, tree, cache, reader)
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _build(folder: Path, tree: Tree, cache: Cache, reader: Reader) -> None:
    try:
        _make_folders(folder, tree)
        for name, sha256 in tree.items():
            cache.blobs.place(sha256, folder / name, reader)
    except FileExistsError as error:
        name = os.path.relpath(error.filename2 or error.filename, folder)
        raise FetchError(
            f"two of the model's files would both be called {name!r} on this file system",
            code="FILE_NAME_CLASH",
        ) from error


def _mend(folder: Path, tree: Tree, draft: Path, cache: Cache, reader: Reader) -> None:
    damaged = {
        name: sha256 for name, sha256 in tree.items() if not cache.blobs.is_intact(folder / name, sha256)
    }
    # Whatever a runtime left here could be loaded next time as part of the model.
    wanted = {name.casefold() for name in (*tree.keys() - damaged.keys(), *folders_of(tree))}
    for path in list(_strays(folder, "", wanted, {name.casefold() for name in damaged})):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    if damaged:
        _build(draft, damaged, cache, reader)
        _make_folders(folder, damaged)
        for name, sha256 in damaged.items():
            (draft / name).replace(folder / name)
            cache.blobs.restamp(folder / name, sha256)


def _strays(folder: Path, prefix: str, wanted: set[str], to_replace: set[str]) -> Iterator[Path]:
    with os.scandir(folder) as entries:
        for entry in entries:
            name = prefix + entry.name.casefold()
            if name == GOLDENS_FOLDER and entry.is_dir(follow_symlinks=False):
                continue
            if name in to_replace and entry.is_file(follow_symlinks=False):
                continue
            if name not in wanted or entry.is_symlink():
                yield Path(entry)
            elif entry.is_dir():
                yield from _strays(Path(entry), f"{name}/", wanted, to_replace)


def _make_folders(top: Path, tree: Tree) -> None:
    for name in ("", *sorted(folders_of(tree))):
        (top / name).mkdir(exist_ok=True)
        (top / name).chmod(_WORLD_READABLE)
