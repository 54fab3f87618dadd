"""Fetches a model's files and hands them over as one verified folder."""

import posixpath
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from mlmodelscope.digests import Tree, tree_digest
from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.files import Role
from mlmodelscope.manifests.resources import GOLDENS_FOLDER, Resource
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.resources.blobs import Reader
from mlmodelscope.resources.cache import Cache, open_cache, read_record
from mlmodelscope.resources.checks import files_of, member_path
from mlmodelscope.resources.content import Content, key_of
from mlmodelscope.resources.folders import ensure_folder, lease_name, record_path
from mlmodelscope.resources.locks import FileLock
from mlmodelscope.resources.request import Request, request_key
from mlmodelscope.resources.run import Run
from mlmodelscope.settings import Settings


@dataclass(frozen=True)
class ModelFile:
    role: Role
    name: str
    url: str
    """Without credentials."""
    path: Path
    sha256: str
    """For a folder, its tree digest."""
    commit: str = ""
    """For git and Hub sources."""
    archive_sha256: str = ""
    """Of the archive that it came from. A lock should prefer it, since it also pins the files beside it."""

    def to_json(self) -> dict[str, str]:
        return {key: str(value) for key, value in vars(self).items() if value}


@dataclass(frozen=True)
class ModelFolder:
    """While it is open, `cache prune` leaves the folder alone."""

    path: Path
    files: tuple[ModelFile, ...]
    _lease: FileLock = field(repr=False, compare=False)

    def close(self) -> None:
        self._lease.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def fetch_model(
    resources: Sequence[Resource],
    settings: Settings,
    reporter: Reporter = SILENT,
    *,
    reader: Reader = "hooks",
) -> ModelFolder:
    """Fetches and verifies what the cache lacks, and leases a folder that holds every resource."""
    if all(resource.role == "features" for resource in resources):
        raise FetchError(
            "the manifest names no model file",
            code="NO_MODEL_FILES",
            hint="Set `graph_path` under `model`.",
        )
    with open_cache(settings, reporter) as cache:
        with Run(settings, reporter) as run:
            contents = _obtain(resources, cache, run)
        tree, files = _lay_out(resources, contents)
        # Only a large file can be a link, so without one all readers may share a folder.
        if not any(map(cache.blobs.is_large, tree.values())):
            reader = "hooks"
        # Golden cases are left out of the key, so that recording one does not copy the weights again.
        model = {name: sha256 for name, sha256 in tree.items() if not name.startswith(f"{GOLDENS_FOLDER}/")}
        folder = cache.folders / key_of(tree_digest(model), reader)
        with cache.lock(f"folder-{folder.name}") as lock:
            lock.acquire("another process that is laying out the same model", reporter)
            record = {"files": tree, "urls": list(dict.fromkeys(file.url for file in files))}
            if read_record(record_path(folder)) != record:
                cache.write_record(record_path(folder), record)
            ensure_folder(folder, tree, cache, reader)
            record_path(folder).touch()
        lease = cache.lock(lease_name(folder))
        lease.acquire("the cache to be listed", shared=True)
    return ModelFolder(folder, tuple(replace(file, path=folder / file.path) for file in files), lease)


def _obtain(resources: Sequence[Resource], cache: Cache, run: Run) -> list[Content]:
    keys = list(map(request_key, resources))
    groups: dict[Hashable, list[Resource]] = {}
    for key, resource in zip(keys, resources, strict=True):
        groups.setdefault(key, []).append(resource)
    requests = {key: Request(group, cache, run) for key, group in groups.items()}
    contents = {key: content for key, request in requests.items() if (content := request.pinned())}
    lacking = [key for key in requests if key not in contents]
    contents.update(zip(lacking, run.all([requests[key].obtain for key in lacking]), strict=True))
    return [contents[key] for key in keys]


def _lay_out(resources: Sequence[Resource], contents: Sequence[Content]) -> tuple[Tree, list[ModelFile]]:
    """The folder's files, and each resource with its path inside the folder."""
    tree: Tree = {}
    files = []
    # The other members of an archive come too: a graph may need them beside it.
    archives = {id(content): content.members for content in contents if content.members}
    for members in archives.values():
        tree.update({name: sha256 for name, sha256 in members.items() if name})
    for resource, content in zip(resources, contents, strict=True):
        own = files_of(resource, content)
        path = _path_in_folder(resource, content)
        if resource.role == "features" and tree.get(path, own.get("")) != own.get(""):
            path = f"features-{posixpath.basename(path)}"
        for name, sha256 in own.items():
            full_name = posixpath.join(path, name).rstrip("/")
            if tree.setdefault(full_name, sha256) != sha256:
                raise FetchError(
                    f"two different files would both be called {full_name!r}",
                    code="FILE_NAME_CLASH",
                    hint="Give the extra file its own `name`.",
                )
        archive = tree_digest(content.files) if content.members else ""
        name = resource.name or resource.role
        files.append(
            ModelFile(
                resource.role, name, resource.url, Path(path), tree_digest(own), content.commit, archive
            )
        )
    return tree, files


def _path_in_folder(resource: Resource, content: Content) -> str:
    name = resource.name or resource.role
    if name.startswith(f"{GOLDENS_FOLDER}/"):
        # By content, since models that share their weights share the folder.
        return f"{GOLDENS_FOLDER}/{tree_digest(content.files)}/{posixpath.basename(name)}"
    if not content.members or (resource.member and name != resource.member):
        return name
    if "" in content.members:
        return resource.member or posixpath.splitext(name)[0]
    return member_path(resource, content)
