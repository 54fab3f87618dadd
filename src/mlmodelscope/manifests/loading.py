"""Reads manifests. Nothing here runs their code or touches the network."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests.baselines import find_baselines
from mlmodelscope.manifests.binding import bind
from mlmodelscope.manifests.building import build
from mlmodelscope.manifests.checks import check_framework, check_model
from mlmodelscope.manifests.contract_checks import check_contracts, check_goldens
from mlmodelscope.manifests.documents import FrameworkDocument, ModelDocument, Origin
from mlmodelscope.manifests.file_checks import check_files
from mlmodelscope.manifests.findings import Finding, InvalidManifestError, in_order
from mlmodelscope.manifests.framework import FrameworkManifest
from mlmodelscope.manifests.generations import is_prototype, upgrade
from mlmodelscope.manifests.hook_sources import ReadBeside, read_limited
from mlmodelscope.manifests.hooks import read_hooks
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.parsing import parse
from mlmodelscope.manifests.processing_checks import check_processing
from mlmodelscope.manifests.report import Report
from mlmodelscope.manifests.shapes import accepted_keys
from mlmodelscope.manifests.tree import Mapping

Document = ModelDocument | FrameworkDocument
Kind = Literal["model", "framework"]

_SUFFIXES = (".yml", ".yaml")


@dataclass(frozen=True)
class Reading:
    """A manifest as far as it could be read, whatever its errors."""

    draft: Document | None
    """Refused values have stand-ins here, so it is only for making further findings."""
    report: Report

    @property
    def findings(self) -> tuple[Finding, ...]:
        return in_order(self.report.findings, self.report.location)

    def document(self) -> Document:
        if errors := [finding for finding in self.findings if finding.level == "error"]:
            raise InvalidManifestError(errors)
        assert self.draft
        return self.draft


def load_model(text: bytes, origin: Origin, read_beside: ReadBeside | None = None) -> ModelDocument:
    """A model manifest of any generation. `read_beside` supplies its hooks file, where it has no folder."""
    document = read(text, origin, read_beside, "model").document()
    assert isinstance(document, ModelDocument)
    return document


def load_framework(text: bytes, origin: Origin) -> FrameworkDocument:
    document = read(text, origin, None, "framework").document()
    assert isinstance(document, FrameworkDocument)
    return document


def load_document(text: bytes, origin: Origin, read_beside: ReadBeside | None = None) -> Document:
    """A manifest of either kind. Like the other loaders, it raises one ManifestError for all errors."""
    return read(text, origin, read_beside).document()


def load_file(path: Path) -> Document:
    return read_file(path).document()


def findings_of(text: bytes, origin: Origin, read_beside: ReadBeside | None = None) -> tuple[Finding, ...]:
    """Every error and warning of one manifest."""
    return read(text, origin, read_beside).findings


def read_file(path: Path) -> Reading:
    try:
        text = read_limited(path)
    except OSError as error:
        cause = f"cannot read the file: {error.strerror}"
        return unreadable(ManifestError(cause, code="UNREADABLE", place=str(path)))
    return read(text, Origin("file", str(path), path.absolute().parent))


def unreadable(error: ManifestError) -> Reading:
    report = Report(b"", error.place)
    report.add("error", error.code, 1, 1, error.cause, "check the path")
    return Reading(None, report)


def read(
    text: bytes, origin: Origin, read_beside: ReadBeside | None = None, kind: Kind | None = None
) -> Reading:
    report = Report(text, origin.location)
    root = parse(report)
    if root is None or not _is_kind(root, kind, report):
        return Reading(None, report)
    if _kind(root) == "framework":
        framework = build(bind(root, FrameworkManifest, report), FrameworkManifest, report)
        if framework is None:
            return Reading(None, report)
        check_framework(framework, report)
        return Reading(FrameworkDocument(framework, origin, text), report)
    data = bind(root, Manifest, report)
    upgrade(data, report)
    manifest = build(data, Manifest, report)
    if manifest is None:
        return Reading(None, report)
    hooks = read_hooks(manifest, origin, read_beside, report)
    check_model(manifest, report)
    check_files(manifest, report)
    check_processing(manifest, hooks, report)
    check_contracts(manifest, hooks, report)
    check_goldens(manifest, report)
    baselines = find_baselines(manifest, origin, read_beside, report)
    return Reading(ModelDocument(manifest, hooks, origin, text, baselines), report)


def _kind(root: Mapping) -> Kind:
    keys = accepted_keys(Manifest)
    only_models = (
        keys[key] for key in root.entries if key in keys and key not in accepted_keys(FrameworkManifest)
    )
    return "model" if any(Manifest.model_fields[name].is_required() for name in only_models) else "framework"


def _is_kind(root: Mapping, wanted: Kind | None, report: Report) -> bool:
    if is_prototype(root):
        key = root.entries["framework"][0]
        message = "this is the prototype format, with a bare `framework` name and no `inputs` or `model`"
        hint = "give `framework` a `name` and a `version`, and add `inputs`, `output` and `model`"
        report.add("error", "PROTOTYPE_FORMAT", key.line, key.column, message, hint)
    elif wanted not in (None, found := _kind(root)):
        hint = "only a model manifest has `framework`, `inputs`, `outputs` and `model`"
        message = f"this is a {found} manifest, where a {wanted} manifest is needed"
        report.add("error", "WRONG_KIND", root.line, root.column, message, hint)
    else:
        return True
    return False


def manifest_files(paths: Iterable[Path]) -> list[Path]:
    """Each file as given, and each folder's .yml and .yaml files at any depth, sorted, without dotfiles."""
    files: dict[Path, None] = {}
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112 - pathlib raises for a name that is too long
            files[path] = None
        elif found := sorted(_walk(str(path))):
            files.update(dict.fromkeys(map(Path, found)))
        else:
            raise ManifestError(
                "the folder holds no .yml or .yaml file", code="NO_MANIFESTS", place=str(path)
            )
    return list(files)


def _walk(top: str) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise ManifestError(
            f"cannot read the folder: {error.strerror}", code="UNREADABLE", place=error.filename
        )

    for folder, subfolders, names in os.walk(top, onerror=fail):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        for name in names:
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield f"{folder}/{name}"
