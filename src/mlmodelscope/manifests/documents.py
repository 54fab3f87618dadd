"""A loaded manifest, together with where it came from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mlmodelscope.manifests.framework import FrameworkManifest
from mlmodelscope.manifests.model import Manifest


@dataclass(frozen=True)
class Origin:
    kind: Literal["builtin", "file", "url", "registry", "remote"]
    """`registry` is the user's own store and `remote` a team's."""
    location: str
    """A path, URL or registry reference, for messages."""
    folder: Path | None = None
    """Where relative paths start. Only a `file` manifest may name anything on this machine outside it."""
    added_from: Path | None = None
    """For a `registry` manifest, the file that it was added from."""


@dataclass(frozen=True)
class HookSource:
    code: str
    filename: str
    first_line: int


@dataclass(frozen=True)
class Hooks:
    """What a model's code amounts to, learnt without running it."""

    sources: tuple[HookSource, ...] = ()
    """Executed once, in this order, in one namespace."""
    names: frozenset[str] = frozenset()
    """The hooks that the sources define."""
    packages: tuple[str, ...] = ()
    """The manifest's `requirements`, and those that the fixed table adds for its imports."""
    automatic_preprocess: bool = True
    automatic_postprocess: bool = True


@dataclass(frozen=True)
class ModelDocument:
    manifest: Manifest
    hooks: Hooks
    origin: Origin
    text: bytes
    baselines: tuple[str, ...] = ()
    """The files that recording has left in the folder of its golden cases' baselines."""


@dataclass(frozen=True)
class FrameworkDocument:
    manifest: FrameworkManifest
    origin: Origin
    text: bytes
