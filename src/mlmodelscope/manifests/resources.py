"""The files that a manifest names, each with its full URL. Nothing here reads the disk or the network."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urljoin

from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests import urls
from mlmodelscope.manifests.baselines import baselines_folder, named_cases
from mlmodelscope.manifests.documents import ModelDocument, Origin
from mlmodelscope.manifests.files import ModelFiles, Role
from mlmodelscope.manifests.goldens import GoldenCase
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.report import KeyPath

SPEC_FILE = "_spec.json"
TOKENIZER_FILE = "_tokenizer.json"
GOLDENS_FOLDER = "_goldens"

_CHECKSUM = re.compile(r"(?:md5:)?([0-9a-f]{32})|(?:sha256:)?([0-9a-f]{64})")


@dataclass(frozen=True)
class Resource:
    role: Role
    url: str
    """A URL or an absolute path, without credentials. For an archive's member, the archive's."""
    checksum: str = ""
    """The manifest's MD5 or SHA-256, in bare lower-case hex."""
    name: str = ""
    """Its path in the model's folder."""
    member: str | None = None
    """Its path in the archive at `url`: empty for all of it, and None when `url` is no archive."""
    sha256: str = ""
    """From a lock. Like `checksum`, it may be the archive's or the member's."""
    commit: str = ""
    """From a lock. It replaces the ref of a git or Hub URL."""
    private_url: str = field(default="", repr=False)
    """`url` with its credentials, where it has any."""
    confined_to: Path | None = None
    """A folder that a local file may not leave by a symbolic link."""
    key: KeyPath = field(default=(), compare=False, repr=False)
    """Where the manifest names it."""

    @property
    def checksums(self) -> tuple[str, ...]:
        return tuple(parse_checksum(text) for text in (self.checksum, self.sha256) if text)


def parse_checksum(text: str) -> str:
    """An MD5 or SHA-256 as bare lower-case hex; its length tells which."""
    parts = _CHECKSUM.fullmatch(text.strip().lower())
    if not parts:
        raise ManifestError(
            f"{text!r} is neither an MD5 (32 hex digits) nor a SHA-256 (64)", code="BAD_CHECKSUM"
        )
    return parts[1] or parts[2]


def list_resources(document: ModelDocument) -> tuple[Resource, ...]:
    """The graph, weights and labels of a model; then, as extras, its other files and its golden cases'."""
    try:
        located = [_locate(resource, document.origin) for resource in _as_written(document)]
        return _with_distinct_names(located)
    except ManifestError as error:
        error.place = ": ".join(filter(None, (urls.public_url(document.origin.location), error.place)))
        raise


def list_local_paths(document: ModelDocument) -> tuple[str, ...]:
    """The files, folders and git repositories on this machine that a manifest names, as written but tidied.

    Relative ones start at the manifest's folder. Only a `file` manifest can use one that is absolute or
    starts with `..`.
    """
    written = [resource.url for resource in _as_written(document)]
    return tuple(dict.fromkeys(_written_path(url) for url in written if urls.is_on_this_machine(url)))


class NamedFile(NamedTuple):
    """A file as the manifest gives it."""

    role: Role
    key: KeyPath
    path: str
    checksum: str
    name: str = ""
    is_joined: bool = True
    """To `base_url`."""


def named_files(manifest: Manifest) -> Iterator[NamedFile]:
    """Each key that can name a file, even if it is empty."""
    files = manifest.model
    for role in ("graph", "weights", "features"):
        path, checksum = getattr(files, f"{role}_path"), getattr(files, f"{role}_checksum")
        yield NamedFile(role, ("model", f"{role}_path"), path, checksum, is_joined=role != "features")
    for index, extra in enumerate(files.extra):
        yield NamedFile("extra", ("model", "extra", index, "path"), extra.path, extra.checksum, extra.name)
    names = graph_file_names(files)
    for index, graph in enumerate(files.graphs):
        key = ("model", "graphs", index)
        yield NamedFile("extra", (*key, "path"), graph.path, graph.checksum, names[graph.name, "graph"])
        if graph.weights_path:
            name = names[graph.name, "weights"]
            yield NamedFile("extra", (*key, "weights_path"), graph.weights_path, graph.weights_checksum, name)
    yield NamedFile(
        "extra", ("model", "tokenizer_path"), files.tokenizer_path, files.tokenizer_checksum, TOKENIZER_FILE
    )
    yield NamedFile("extra", ("model", "spec_path"), files.spec_path, files.spec_checksum, SPEC_FILE)
    for index, (name, case) in enumerate(named_cases(manifest)):
        name = golden_input_name(name, case)
        yield NamedFile(
            "extra", ("goldens", index, "input"), case.input, case.checksum, name, is_joined=False
        )


def checksum_key_for(path_key: str) -> str:
    return path_key.replace("_path", "_checksum") if path_key.endswith("_path") else "checksum"


def graph_file_names(files: ModelFiles) -> dict[tuple[str, str], str]:
    """For each further graph's name with `graph` or `weights`, that file's name in the model's folder.

    A file keeps its own name where it can, since a graph may find its other files by theirs.
    """
    if not files.graphs:
        return {}

    def own_name(path: str) -> str:
        is_member = files.is_archive and files.base_url and urls.is_relative(path)
        return posixpath.normpath(path.lstrip("/")) if is_member else urls.last_segment(path)

    others = [files.graph_path, files.weights_path, files.features_path]
    taken = {own_name(path.strip()).casefold(): "" for path in others if path}
    taken |= {(extra.name or own_name(extra.path)).casefold(): "" for extra in files.extra}
    names = {}
    for graph in files.graphs:
        for part, written in ("graph", graph.path), ("weights", graph.weights_path):
            if path := written.strip():
                name = own_name(path)
                is_free = name not in ("", ".") and taken.setdefault(name.casefold(), path) == path
                names[graph.name, part] = (
                    name if is_free else f"{graph.name}/{posixpath.basename(name) or part}"
                )
    return names


def golden_input_name(name: str, case: GoldenCase) -> str:
    return f"{GOLDENS_FOLDER}/inputs/{name}{case.input_suffix}"


def _as_written(document: ModelDocument) -> Iterator[Resource]:
    files = document.manifest.model
    entries = list(named_files(document.manifest))
    for name in document.baselines:
        path = f"{baselines_folder(document.manifest)}/{name}"
        entries.append(
            NamedFile("extra", ("goldens",), path, "", f"{GOLDENS_FOLDER}/{name}", is_joined=False)
        )
    base = files.base_url.strip()
    if files.is_archive and base and not (files.graph_path or files.weights_path):
        entries[0] = entries[0]._replace(path=".")
    for role, key, written, checksum, name, is_joined in entries:
        if not (path := written.strip()):
            continue
        checksum = checksum.strip() and parse_checksum(checksum)
        name = name and _inner_name(name)
        if not is_joined:
            yield Resource(role, path, checksum, name, key=key)
        elif files.is_archive and base and urls.is_relative(path):
            member = _inner_name(path.lstrip("/"))
            yield Resource(role, base, checksum, name or member, member, key=("model", "base_url"))
        elif files.is_archive and not base and role == "graph":
            yield Resource(role, path, checksum, name, member="", key=key)
        else:
            yield Resource(role, urls.join_url(base, path), checksum, name, key=key)


def _inner_name(path: str) -> str:
    name = posixpath.normpath(path)
    if name.split("/")[0] in ("", "..") or not name.isprintable():
        raise ManifestError(f"{path!r} does not stay inside the model's folder", code="BAD_FILE_NAME")
    return "" if name == "." else name


def _written_path(url: str) -> str:
    is_git = urls.source_kind(url) == "git"
    return os.path.normpath(urls.local_path(urls.parse_git_url(url).repository if is_git else url))


def _locate(resource: Resource, origin: Origin) -> Resource:
    url, confined_to = resource.url, None
    if "\0" in urls.local_path(url):
        raise urls.bad_url(repr(urls.public_url(url)), "a path cannot hold a NUL character")
    if origin.kind == "url" and urls.is_relative(url) and not url.startswith(("/", "~")):
        url = _beside(origin.location, url)
    elif urls.is_on_this_machine(url):
        url = _on_this_machine(url, origin)
        confined_to = None if origin.kind == "file" else origin.folder
    name = resource.name or urls.last_segment(url)
    if name in ("", ".", "..") or not name.isprintable():
        name = resource.role
    shown = urls.public_url(url)
    return replace(resource, url=shown, private_url=url * (url != shown), name=name, confined_to=confined_to)


def _beside(manifest_url: str, path: str) -> str:
    if urls.source_kind(manifest_url) == "http":
        return urljoin(manifest_url, f"./{path}")
    address, mark, query = manifest_url.partition("?")
    url = f"{address.rpartition('/')[0]}/{posixpath.normpath(path)}{mark}{query}"
    if urls.is_on_this_machine(url) and ".." in path.split("/"):
        raise _outside(path)
    return url


def _on_this_machine(url: str, origin: Origin) -> str:
    path = _written_path(url)
    if origin.kind == "file":
        path = os.path.expanduser(path)  # noqa: PTH111 - unlike pathlib, it leaves an unknown ~user alone
    elif origin.folder is None or path.split("/")[0] in ("", "..", "~") or url.lower().startswith("file:"):
        raise _outside(url)
    path = os.path.normpath((origin.folder or Path()).absolute() / path)
    if urls.source_kind(url) != "git":
        return path
    if origin.kind != "file":
        # A repository's own files can point git at any other on this machine.
        raise _outside(url)
    parts = urls.parse_git_url(url)
    return f"git::file://{quote(path)}//{quote(parts.path)}" + f"?ref={parts.ref}" * (parts.ref != "HEAD")


def _outside(url: str) -> ManifestError:
    return ManifestError(
        f"{url!r} is on this machine, and the manifest comes from elsewhere",
        code="LOCAL_PATH_REFUSED",
        hint="Give a URL, or a path inside the manifest's folder.",
    )


def _with_distinct_names(resources: list[Resource]) -> tuple[Resource, ...]:
    named: dict[str, Resource] = {}
    distinct = []
    for resource in resources:
        first = named.setdefault(resource.name.casefold(), resource)
        if (first.private_url or first.url, first.member) != (
            resource.private_url or resource.url,
            resource.member,
        ):
            if resource.role == "extra":
                raise ManifestError(
                    f"two files would both be called {resource.name!r}",
                    code="FILE_NAME_CLASH",
                    hint="Give the extra file its own `name`.",
                )
            resource = replace(resource, name=f"{resource.role}-{posixpath.basename(resource.name)}")
        distinct.append(resource)
    return tuple(distinct)
