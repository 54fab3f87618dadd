"""Reads the manifests that are about to be added, and hashes the files that they name."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mlmodelscope.digests import CLUTTER, hash_file, is_md5
from mlmodelscope.errors import ManifestError, ModelscopeError, RegistryError
from mlmodelscope.manifests import urls
from mlmodelscope.manifests.baselines import baselines_folder, named_cases, parse_hashes
from mlmodelscope.manifests.documents import FrameworkDocument, ModelDocument, Origin
from mlmodelscope.manifests.entries import Entry
from mlmodelscope.manifests.goldens import BASELINE_SUFFIX, HASHES_FILE
from mlmodelscope.manifests.loading import load_file, manifest_files
from mlmodelscope.manifests.resources import Resource, list_resources, named_files
from mlmodelscope.progress import Reporter
from mlmodelscope.registry.records import Record, Submission, named_paths, stored_path, with_stored_paths

_SECRET = re.compile(r"://[^/@]*:[^/@]+@|[?&][\w-]*(secret|token|password)=[^&]", re.I)
_MAX_FAULTS_SHOWN = 20


class Collector:
    """Gathers `submissions`, and in `sources` a path for each SHA-256 that they name."""

    def __init__(self, *, for_team: bool) -> None:
        """A team is sent no password, and no file from outside the folders that the user named."""
        self.submissions: list[Submission] = []
        self.sources: dict[str, Path] = {}
        self._for_team = for_team
        self._digests: dict[tuple[Path, str], str] = {}

    def collect(self, paths: Sequence[Path], reporter: Reporter) -> None:
        files = manifest_files(paths)
        roots = {(path if path.is_dir() else path.parent).resolve() for path in paths}
        failed: dict[Path, ModelscopeError] = {}
        with reporter.task("Reading manifests", len(files), "manifests") as advance:
            for file in files:
                try:
                    self.submissions.append(self._submission(load_file(file), roots))
                except ModelscopeError as fault:
                    failed[file] = fault
                advance(1)
        # A model's own config.yaml may lie among the manifests.
        named = {path for path, _ in self._digests}
        faults = [fault for file, fault in failed.items() if Path(os.path.abspath(file)) not in named]  # noqa: PTH100
        if faults:
            more = [f"and {len(faults) - _MAX_FAULTS_SHOWN} more"] * (len(faults) > _MAX_FAULTS_SHOWN)
            raise (ManifestError if isinstance(faults[0], ManifestError) else RegistryError)(
                "\n".join([*map(str, faults[:_MAX_FAULTS_SHOWN]), *more]),
                code=faults[0].code,
                hint="Nothing was added.",
            )

    def _submission(self, document: ModelDocument | FrameworkDocument, roots: set[Path]) -> Submission:
        place, folder = document.origin.location, (document.origin.folder or Path()).absolute()
        if self._for_team:
            _refuse_secrets(document)
        files: dict[str, str] = {}
        for written in named_paths(document):
            source = Path(os.path.normpath(folder / os.path.expanduser(written)))  # noqa: PTH111
            for inner, path in _files_at(source, place):
                if self._for_team and roots.isdisjoint(path.resolve().parents):
                    raise _unstorable(
                        f"{written!r} leads outside the folder being added, so it is not sent to a server",
                        place,
                        "Copy the file beside the manifest, or add a folder that holds both.",
                    )
                sha256 = files[os.path.normpath(f"{stored_path(written)}/{inner}")] = self._hash(
                    path, "sha256"
                )
                self.sources.setdefault(sha256, path)
        if isinstance(document, ModelDocument) and files:
            self._check(document)
        record = Record(document.text, tuple(sorted(files.items())), os.path.realpath(place))
        return Submission(Entry.of(document), record, place)

    def _check(self, document: ModelDocument) -> None:
        """A published version can never be mended, so it must be able to load."""
        place = document.origin.location
        for resource in list_resources(document):
            if urls.source_kind(resource.url) == "git" and urls.is_on_this_machine(resource.url):
                raise _unstorable(
                    f"{resource.url} is a git repository on this machine, which cannot be stored",
                    place,
                    "Name the repository by its URL, or put the file beside the manifest.",
                )
            self._check_checksum(resource, place)
        self._check_baselines(document, place)
        list_resources(replace(with_stored_paths(document, {}), origin=Origin("registry", place, Path("/"))))

    def _check_baselines(self, document: ModelDocument, place: str) -> None:
        if not document.baselines or not document.origin.folder:
            return
        folder = document.origin.folder / baselines_folder(document.manifest)
        hint = "Run `modelscope test` on the manifest first."
        try:
            recorded = parse_hashes((folder / HASHES_FILE).read_bytes())
        except ValueError as error:
            raise _unstorable(f"{folder / HASHES_FILE} cannot be read: {error}", place, hint) from None
        for name, _ in named_cases(document.manifest):
            path = folder / (name + BASELINE_SUFFIX)
            if name in recorded and not (
                path.is_file() and self._hash(path, "sha256") == recorded[name].get("baseline")
            ):
                raise _unstorable(f"{path} is not the baseline that was recorded", place, hint)

    def _check_checksum(self, resource: Resource, place: str) -> None:
        path = Path(resource.url)
        if resource.checksum and resource.member is None and path.is_absolute() and path.is_file():
            found = self._hash(path, "md5" if is_md5(resource.checksum) else "sha256")
            if found != resource.checksum:
                raise RegistryError(
                    f"{path} should have the checksum {resource.checksum}, but has {found}",
                    code="CHECKSUM_MISMATCH",
                    place=place,
                )

    def _hash(self, path: Path, algorithm: str) -> str:
        if (path, algorithm) not in self._digests:
            self._digests[path, algorithm] = hash_file(path, algorithm)
        return self._digests[path, algorithm]


def _refuse_secrets(document: ModelDocument | FrameworkDocument) -> None:
    if isinstance(document, ModelDocument):
        addresses = [
            document.manifest.model.base_url,
            *(file.path for file in named_files(document.manifest)),
        ]
    else:
        addresses = [document.manifest.recipe.index] if document.manifest.recipe else []
    for url in addresses:
        if url and not urls.is_relative(url) and urls.source_kind(url) != "hub" and _SECRET.search(url):
            raise RegistryError(
                f"{urls.public_url(url)} holds a password or a token, which the whole team would see",
                code="HOLDS_SECRET",
                place=document.origin.location,
                hint="Take it out. Give it in ~/.netrc, an AWS profile, a git helper or a mirror.",
            )


def _files_at(source: Path, place: str) -> list[tuple[str, Path]]:
    found = list(_walk(source, "", frozenset(), place))
    if not found:
        raise _unstorable(f"{source} is an empty folder", place)
    return found


def _walk(path: Path, inner: str, ancestors: frozenset[Path], place: str) -> Iterator[tuple[str, Path]]:
    if not f"{inner}{path.name}".isprintable():
        raise _unstorable(f"{str(path)!r} has a name that is not printable text", place)
    if path.is_file():
        yield inner, path
    elif not path.is_dir():
        raise _unstorable(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}", place)
    elif (real := path.resolve()) in ancestors:
        raise _unstorable(f"{path} links to a folder that holds it", place)
    else:
        for child in sorted(path.iterdir()):
            if child.name not in CLUTTER:
                yield from _walk(child, f"{inner}/{child.name}", ancestors | {real}, place)


def _unstorable(cause: str, place: str, hint: str = "") -> RegistryError:
    return RegistryError(cause, code="UNSTORABLE_FILE", place=place, hint=hint)
