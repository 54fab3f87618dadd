"""For those who write manifests: find their mistakes, draft one, and describe the format to editors."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from mlmodelscope.api.online_checks import OnlineChecks
from mlmodelscope.errors import InputError, ManifestError
from mlmodelscope.manifests.collection import Collection, located_resources
from mlmodelscope.manifests.documents import ModelDocument
from mlmodelscope.manifests.findings import Finding, in_order
from mlmodelscope.manifests.framework import FrameworkManifest
from mlmodelscope.manifests.loading import Kind, Reading, manifest_files, read_file, unreadable
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.schema import json_schema
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.settings import Settings

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Validation:
    path: str
    ok: bool
    """It has no errors and, where validation was strict, no warnings."""
    findings: tuple[Finding, ...]

    def to_json(self) -> dict[str, object]:
        return {"path": self.path, "ok": self.ok, "findings": [each.to_json() for each in self.findings]}


def validate(
    paths: PathLike | Sequence[PathLike],
    *,
    strict: bool = False,
    online: bool = False,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
) -> list[Validation]:
    """Every finding of every manifest in these files and folders. Hooks are compiled, never run.

    With `strict`, a warning fails a file too. With `online`, the files and images that manifests name
    must exist. A path that cannot be read is a finding like any other.
    """
    probes = OnlineChecks(settings or Settings.from_environment()) if online else None
    collection = Collection()
    found: dict[str, list[Finding]] = {}
    for reading in _readings([paths] if isinstance(paths, str | os.PathLike) else paths, reporter):
        report, draft = reading.report, reading.draft
        if draft:
            resources = located_resources(draft, report) if isinstance(draft, ModelDocument) else []
            collection.check_identity(draft, report)
            for path, resource in resources:
                collection.check_checksum(path, resource, report)
            if probes:
                probes.add(resources, draft.manifest.container, report)
        found[report.location] = report.findings
    for finding in probes.run(reporter) if probes else ():
        found[finding.path].append(finding)
    return [
        Validation(
            path, not any(strict or each.level == "error" for each in findings), in_order(findings, path)
        )
        for path, findings in found.items()
    ]


def _readings(paths: Sequence[PathLike], reporter: Reporter) -> Iterator[Reading]:
    files: dict[str, Path] = {}
    for path in paths:
        try:
            for file in manifest_files([Path(path)]):
                files.setdefault(os.path.abspath(file), file)  # noqa: PTH100 - it also folds `..`
        except ManifestError as error:
            yield unreadable(error)
    with reporter.task("Validating", len(files), "files") as advance:
        for file in files.values():
            yield read_file(file)
            advance(1)


def schema(kind: Kind = "model") -> dict[str, Any]:
    """JSON Schema for model manifests, or for framework manifests."""
    return json_schema(Manifest if kind == "model" else FrameworkManifest, f"MLModelScope {kind} manifest")


def init(
    file: PathLike,
    *,
    preset: Literal["imagenet"] | None = None,
    labels: PathLike | None = None,
    tokenizer: PathLike | None = None,
    output: PathLike | None = None,
    trust_code: bool = False,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
) -> str:
    """The text of a manifest for a model file, with `FILL_IN` for each value that its graph does not tell.

    With `output` it is also written there, and its paths start at that folder. An existing file is
    never replaced. Without `output`, paths stay as they are given.

    A graph that takes tokens gets `tokenizer`, or else the tokenizer.json beside it. What the Hugging Face
    files beside that state is written with its source.

    The file is loaded on this machine, so a format that can execute needs `trust_code` or a trusted path.
    """
    from mlmodelscope.api.drafting import Draft
    from mlmodelscope.api.graphs import describe_graph, gives_probabilities
    from mlmodelscope.api.image_drafting import ImageDraft, check_preset_fits, takes_image
    from mlmodelscope.api.text_drafting import TextDraft, takes_tokens, tokenizer_beside
    from mlmodelscope.predictor.labels import read_labels

    target = Path(output) if output else None
    if target and os.path.lexists(target):
        hint = "Remove it, or choose another name."
        raise InputError("this file already exists", code="FILE_EXISTS", place=str(target), hint=hint)
    if preset and tokenizer:
        raise InputError("the preset is for images, and a tokenizer for text", hint="Give one of the two.")
    label_file, tokenizer_file = _existing(labels), _existing(tokenizer)
    if label_file:
        read_labels(label_file)
    settings = settings or Settings.from_environment()
    graph = describe_graph(Path(file), settings, reporter, trust_code=trust_code)
    draft: Draft
    if preset:
        check_preset_fits(graph, preset)
        draft = ImageDraft(graph, label_file, target)
        draft.apply_preset(partial(gives_probabilities, graph, settings))
    elif tokenizer_file or takes_tokens(graph):
        draft = TextDraft(graph, label_file, target, tokenizer_file or tokenizer_beside(graph.file.graph))
    else:
        draft = (ImageDraft if takes_image(graph) else Draft)(graph, label_file, target)
    text = draft.text()
    if target:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("x", encoding="utf-8") as stream:
            stream.write(text)
    return text


def _existing(path: PathLike | None) -> Path | None:
    if path and not Path(path).is_file():
        raise InputError("there is no such file", code="UNREADABLE_INPUT", place=str(path))
    return Path(path) if path else None
