"""What a URL gave: the digests of its files, and how to tell later whether they have changed."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property

Tree = dict[str, str]
"""SHA-256 by relative path. A lone file has the empty path."""


@dataclass(frozen=True)
class Content:
    files: Tree
    validators: dict[str, str] = field(default_factory=dict)
    """By path, a text from the source that changes whenever the file does; empty if it has none."""
    md5s: dict[str, str] = field(default_factory=dict)
    """By SHA-256, where one has been computed."""
    commit: str = ""
    members: Tree | None = None
    """What an archive unpacked to. The archive itself is not kept."""

    @property
    def stored(self) -> Tree:
        return self.files if self.members is None else self.members

    @cached_property
    def member_folders(self) -> set[str]:
        return folders_of(self.members or {})

    @cached_property
    def wrapper(self) -> str:
        """The one name at the top of an archive, if there is only one."""
        tops = {name.partition("/")[0] for name in self.members or ()}
        return tops.pop() if len(tops) == 1 else ""

    def to_json(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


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


def key_of(*parts: object) -> str:
    """A file name for a record. It is a hash because URLs are long and may hold credentials."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
