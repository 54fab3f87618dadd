"""From what a user typed to a manifest: a path, a URL, or a name in the registry."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from mlmodelscope.errors import ManifestError, ResolutionError
from mlmodelscope.manifests import urls
from mlmodelscope.manifests.documents import FrameworkDocument, ModelDocument, Origin
from mlmodelscope.manifests.entries import Entry, Query, Reference, normalize_name
from mlmodelscope.manifests.loading import load_file, load_model, manifest_files
from mlmodelscope.manifests.parsing import MAX_BYTES
from mlmodelscope.manifests.resources import list_resources
from mlmodelscope.progress import Reporter
from mlmodelscope.registry.library import Library
from mlmodelscope.resolver.frameworks import FrameworkChoice, Target, choose_framework
from mlmodelscope.resolver.models import Chooser
from mlmodelscope.settings import Settings

PathLike = str | os.PathLike[str]
Versions = Callable[[str], Sequence[FrameworkDocument]]
"""Gives the known versions of the framework of that name."""


def locate_model(
    model: PathLike, library: Library, settings: Settings, reporter: Reporter
) -> ModelDocument | tuple[Reference, list[Entry]]:
    """The manifest at a path or URL, or else every entry of that name."""
    text = os.fspath(model)
    if isinstance(model, str) and not urls.is_relative(text):
        return _read_url(text, settings, reporter)
    if not isinstance(model, str) or looks_like_path(text):
        return _read_path(Path(text))
    reference = Reference.parse(text)
    # The registry comes first, so that a stray file cannot stand in for a published model.
    if entries := library.entries(Query("model", reference.name)):
        return reference, entries
    if os.path.exists(text):  # noqa: PTH110 - unlike pathlib, it takes a name that is too long as missing
        return _read_path(Path(text))
    raise not_found(reference, library)


def looks_like_path(text: str) -> bool:
    return text.startswith((".", "/", "~")) or text.lower().endswith((".yml", ".yaml", "/"))


def not_found(reference: Reference, library: Library) -> ResolutionError:
    from difflib import get_close_matches

    names = {
        normalize_name(entry.name): entry.name for entry in library.entries(Query("model", hidden=False))
    }
    wanted = normalize_name(reference.name)
    close = [names[name] for name in get_close_matches(wanted, names, cutoff=0.7)]
    return ResolutionError(
        f"{str(reference)!r} is neither a known model nor a file",
        code="MODEL_NOT_FOUND",
        hint=f"Did you mean {' or '.join(close)}?" if close else "`modelscope list` shows the known models.",
    )


def known_versions(library: Library, frameworks: PathLike | Sequence[PathLike] | None) -> Versions:
    """The library's frameworks, or in their place those in the given files and folders."""
    if frameworks is None:
        return cache(library.frameworks)
    documents = read_frameworks(frameworks)
    return lambda name: [d for d in documents if normalize_name(d.manifest.name) == normalize_name(name)]


def read_frameworks(paths: PathLike | Sequence[PathLike]) -> list[FrameworkDocument]:
    """The framework manifests in files and folders. Models may lie among them."""
    found: list[FrameworkDocument] = []
    for path in as_paths(paths):
        documents = [load_file(file) for file in manifest_files([path])]
        frameworks = [document for document in documents if isinstance(document, FrameworkDocument)]
        if not frameworks:
            raise ManifestError("holds no framework manifest", code="NOT_A_FRAMEWORK", place=str(path))
        found += frameworks
    return found


def as_paths(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def chooser_for(versions: Versions, target: Target) -> Chooser:
    """Chooses a framework for entries, once for all those that ask the same."""

    @cache
    def choose(name: str, constraint: str, overridden: bool) -> FrameworkChoice:
        return choose_framework(name, constraint, versions(name), target, overridden=overridden)

    return lambda entry: choose(
        entry.framework, entry.constraint, target.takes_override(entry.overrides.split())
    )


def _read_path(path: Path) -> ModelDocument:
    path = Path(os.path.expanduser(path))  # noqa: PTH111 - unlike pathlib, it leaves an unknown ~user alone
    documents = [load_file(file) for file in manifest_files([path])] if path.is_dir() else [load_file(path)]
    models = [document for document in documents if isinstance(document, ModelDocument)]
    if len(models) > 1:
        raise ResolutionError(
            "\n  ".join(["holds several models", *(model.origin.location for model in models)]),
            code="AMBIGUOUS_MODEL",
            place=str(path),
            hint="Name one of the files.",
        )
    if not models:
        cause = "holds no model manifest" if path.is_dir() else "is a framework manifest, not a model's"
        raise ManifestError(cause, code="NOT_A_MODEL", place=str(path))
    return models[0]


def _read_url(url: str, settings: Settings, reporter: Reporter) -> ModelDocument:
    if urls.source_kind(url) == "local":
        return _read_path(Path(urls.local_path(url)))
    from mlmodelscope.resources.probe import read_url

    def read(address: str) -> bytes:
        return read_url(address, settings, MAX_BYTES, reporter)

    address, mark, query = url.partition("?")
    # A signature is good for one file only, but a git ref holds for the files beside it too.
    folder = address.rpartition("/")[0] + ("" if urls.source_kind(url) == "http" else mark + query)
    origin = Origin("url", urls.public_url(url))
    document = load_model(read(url), origin, lambda name: read(urls.join_url(folder, name)))
    if urls.public_url(address) == address:
        return document
    # The files beside it need the password too, but no message may show it: fail before it is put back.
    list_resources(document)
    return replace(document, origin=Origin("url", url))
