"""What a URL gave: the digests of its files, and how to tell later whether they have changed."""

import hashlib
from dataclasses import dataclass, field, fields
from functools import cached_property

from mlmodelscope.digests import Tree, folders_of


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


def key_of(*parts: object) -> str:
    """A file name for a record. It is a hash because URLs are long and may hold credentials."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
