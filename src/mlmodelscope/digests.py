"""The digests of files and of folders, on which the registry and the cache must agree."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

CLUTTER = frozenset({".git", ".DS_Store", "__pycache__"})
"""Names that are no part of a folder."""

Tree = dict[str, str]
"""SHA-256 by relative path. A lone file has the empty path."""


def hash_file(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()


def is_md5(checksum: str) -> bool:
    return len(checksum) == 32


def tree_digest(tree: Mapping[str, str]) -> str:
    """A file's own SHA-256; for a folder, that of `sha256sum`'s output for its files in byte order."""
    if "" in tree:
        return tree[""]
    lines = (f"{tree[path]}  {path}\n" for path in sorted(tree))
    return hashlib.sha256("".join(lines).encode(errors="surrogateescape")).hexdigest()


def subtree(tree: Tree, path: str) -> Tree:
    """The file or the folder at `path`; empty if there is neither."""
    if not path:
        return tree
    if path in tree:
        return {"": tree[path]}
    return {name[len(path) + 1 :]: sha256 for name, sha256 in tree.items() if name.startswith(f"{path}/")}


def folders_of(tree: Tree) -> set[str]:
    folders: set[str] = set()
    for name in tree:
        while (name := name.rpartition("/")[0]) and name not in folders:
            folders.add(name)
    return folders
