"""A manifest as a registry keeps it: its text, and the SHA-256 of each file that it names beside it."""

import hashlib
import os
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from mlmodelscope.digests import Tree, folders_of, subtree, tree_digest
from mlmodelscope.errors import RegistryError
from mlmodelscope.manifests import urls
from mlmodelscope.manifests.documents import FrameworkDocument, ModelDocument, Origin
from mlmodelscope.manifests.entries import Entry, Query
from mlmodelscope.manifests.files import ModelFiles
from mlmodelscope.manifests.goldens import GoldenCase
from mlmodelscope.manifests.hook_sources import MAX_READ_BYTES, read_limited
from mlmodelscope.manifests.loading import load_document
from mlmodelscope.manifests.resources import checksum_key_for, list_local_paths, named_files
from mlmodelscope.registry.blobs import Blobs

Outcome = Literal["added", "unchanged", "restored"]


@dataclass(frozen=True)
class Record:
    text: bytes
    files: tuple[tuple[str, str], ...] = ()
    """Each file's path in the model's folder and its SHA-256, sorted."""
    added_from: str = ""
    """The file on this machine that the manifest was read from. A team's registry is never told."""


@dataclass(frozen=True)
class Submission:
    entry: Entry
    record: Record
    place: str
    """For messages."""


class Registry(Protocol):
    """What the local store and a team's registry have in common."""

    kind: Literal["registry", "remote"]
    blobs: Blobs

    def entries(self, query: Query) -> Iterator[Entry]: ...

    def record(self, sha256: str) -> Record: ...

    def blob(self, sha256: str) -> Path: ...

    def add(self, submissions: Sequence[Submission], sources: Mapping[str, Path]) -> list[Outcome]: ...

    def remove(self, sha256: str) -> None: ...

    def close(self) -> None: ...


def named_paths(document: ModelDocument | FrameworkDocument) -> list[str]:
    """Every file and folder on this machine that a manifest names. These are stored with it."""
    if isinstance(document, FrameworkDocument):
        return []
    hooks = [document.manifest.hooks] if document.manifest.hooks else []
    return list(dict.fromkeys(map(os.path.normpath, [*list_local_paths(document), *hooks])))


def stored_path(written: str) -> str:
    """Where a named path lies in a stored model's folder. One from outside the folder is brought inside."""
    path = os.path.normpath(written)
    if path.split("/")[0] not in ("", "..") and not path.startswith("~"):
        return path
    parent, name = posixpath.split(path)
    return f"_outside/{hashlib.sha256(os.fsencode(parent)).hexdigest()[:12]}/{name.replace('..', '_')}"


def stored_reader(record: Record, blob: Callable[[str], Path]) -> Callable[[str], bytes]:
    """Reads a file beside a stored manifest, by the path that the manifest gives."""

    hashes = dict(record.files)

    def read(written: str) -> bytes:
        sha256 = hashes.get(stored_path(written))
        if not sha256:
            raise FileNotFoundError(f"{written} was not stored with the manifest")
        content = read_limited(blob(sha256))
        if len(content) <= MAX_READ_BYTES and hashlib.sha256(content).hexdigest() != sha256:
            raise RegistryError("its stored copy is damaged", code="CHECKSUM_MISMATCH")
        return content

    return read


def load_record(
    record: Record, origin: Origin, blob: Callable[[str], Path]
) -> ModelDocument | FrameworkDocument:
    """The stored manifest, with each local path pointing at the stored copy and pinned to its hash."""
    # Read as the file that it was, since its paths are about to be replaced.
    document = load_document(record.text, replace(origin, kind="file"), stored_reader(record, blob))
    if isinstance(document, FrameworkDocument):
        return replace(document, origin=origin)
    return replace(with_stored_paths(document, dict(record.files)), origin=origin)


def with_stored_paths(document: ModelDocument, hashes: Tree) -> ModelDocument:
    if not list_local_paths(document):
        return document
    files = document.manifest.model
    base = files.base_url.strip()
    in_archive = bool(files.is_archive and base)

    def move(url: str) -> str:
        return stored_path(urls.local_path(url)) if url and urls.source_kind(url) == "local" else url

    folders = folders_of(hashes) | ({"."} if hashes else set())

    def digest_of(path: str) -> str:
        if path in folders:
            return tree_digest(hashes if path == "." else subtree(hashes, path))
        return hashes.get(path, "")

    def relocate(path: str, checksum: str, *, joined: bool) -> tuple[str, str]:
        path = path.strip()
        if not path or (joined and in_archive and urls.is_relative(path)):
            return path, checksum or (path and hashes.get(move(base), ""))
        if joined and in_archive and urls.source_kind(path) == "local":
            raise RegistryError(
                f"{path!r} cannot be stored beside an archive",
                code="UNSTORABLE_FILE",
                place=document.origin.location,
                hint="Put the file into the archive, or give its URL.",
            )
        path = move(urls.join_url(base, path) if joined else path)
        return path, checksum or digest_of(path)

    written = document.manifest.model_dump(include={"model", "goldens"})
    written["model"]["base_url"] = move(base) if in_archive else ""
    for file in named_files(document.manifest):
        holder: Any = written
        for step in file.key[:-1]:
            holder = holder[step]
        key = str(file.key[-1])
        holder[key], holder[checksum_key_for(key)] = relocate(file.path, file.checksum, joined=file.is_joined)
    goldens = tuple(map(GoldenCase.model_validate, written["goldens"]))
    update = {"model": ModelFiles.model_validate(written["model"]), "goldens": goldens}
    manifest = document.manifest.model_copy(update=update)
    return replace(document, manifest=manifest)
