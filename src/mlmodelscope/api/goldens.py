"""Runs a model's golden cases, and records their baselines."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mlmodelscope.api.finding import PathLike
from mlmodelscope.api.inputs import NamedInput
from mlmodelscope.api.loading import load
from mlmodelscope.api.model import Model
from mlmodelscope.api.resolving import resolve
from mlmodelscope.errors import FetchError, InputError, ModelError, ModelscopeError
from mlmodelscope.manifests.baselines import Hashes, baselines_folder, dump_hashes, named_cases, parse_hashes
from mlmodelscope.manifests.documents import ModelDocument
from mlmodelscope.manifests.goldens import BASELINE_SUFFIX, HASHES_FILE
from mlmodelscope.predictor.drift import Answer, Drift
from mlmodelscope.predictor.goldens import (
    DECODED,
    Golden,
    goldens_of,
    pack,
    tensor_hashes,
    to_answer,
)
from mlmodelscope.predictor.images import EncodedImage
from mlmodelscope.whole_files import write_whole

Status = Literal["passed", "recorded", "failed", "skipped"]

_RUNS_THAT_MUST_AGREE = 3
# Any other failure to fetch, such as a wrong checksum, is a fault of the model's.
_OUT_OF_REACH = {"ACCESS_DENIED", "GIT_MISSING", "LFS_MISSING", "NOT_FOUND", "OFFLINE", "SOURCE_UNAVAILABLE"}
_RESOLVING_OPTIONS = ("device", "frameworks", "framework_container", "locked", "settings")
# The mean difference between red and blue, which JPEG leaves in a grey image.
_GREY_LEVELS = 1


@dataclass(frozen=True)
class CaseReport:
    name: str
    status: Status
    code: str = ""
    """Why it failed or was skipped; `message` says it in words."""
    message: str = ""
    drift: tuple[Drift, ...] = ()
    identical: bool = False
    """Every output has the hash that was recorded."""


@dataclass(frozen=True)
class GoldenReport:
    model: str
    version: str
    cases: tuple[CaseReport, ...]
    framework_version: str | None = None
    """None if the model did not run."""
    warnings: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """There are cases, and none failed or was skipped."""
        return bool(self.cases) and all(case.status in ("passed", "recorded") for case in self.cases)

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "ok": self.ok}


def run_goldens(
    model: PathLike | ModelDocument, *, record: bool = False, overwrite: bool = False, **loading: Any
) -> GoldenReport:
    """Compares a model's answers to its golden cases with their baselines.

    Args:
        model: A manifest's path or URL, `[framework/]name[@range]`, or a loaded manifest.
        record: Write a baseline beside the manifest for each case that has none.
        overwrite: With `record`, also replace each baseline that the model no longer matches.
        loading: Further arguments of `load`.

    Raises:
        ModelscopeError: The manifest cannot be read or resolved, or cannot be recorded to.
    """
    if overwrite and not record:
        raise InputError("overwrite has no effect without record")
    resolving = {key: loading[key] for key in _RESOLVING_OPTIONS if key in loading}
    document = resolve(model, **resolving).model
    manifest = document.manifest
    if record and document.origin.kind != "file":
        raise InputError(
            "baselines are written beside a manifest, and this one is not a file of yours",
            code="NOT_RECORDABLE",
            place=document.origin.location,
            hint="Give the manifest's path, and add it again under a new version.",
        )
    if not manifest.goldens:
        warning = "the manifest lists no golden cases; add `goldens: [{input: FILE}]` or `[{text: TEXT}]`"
        return GoldenReport(manifest.name, manifest.version, (), None, (warning,))
    try:
        running = load(document, **loading)
    except (FetchError, ModelError) as error:
        cases = tuple(unanswered(name, error) for name, _ in named_cases(manifest))
        return GoldenReport(manifest.name, manifest.version, cases)
    with running:
        goldens = goldens_of(running.bundle)
        recorder = _Recorder(document, overwrite) if record else None
        try:
            cases = tuple(_run_case(running, golden, recorder) for golden in goldens)
        finally:
            if recorder:
                recorder.save_hashes()
        warnings = (*_unlisted_baselines(goldens), *(_blind_spots(goldens) if record else ()))
        return GoldenReport(manifest.name, manifest.version, cases, running.framework_version, warnings)


def unanswered(name: str, error: ModelscopeError) -> CaseReport:
    is_skipped = isinstance(error, FetchError) and error.code in _OUT_OF_REACH
    return CaseReport(name, "skipped" if is_skipped else "failed", error.code, str(error))


def answer_case(model: Model, golden: Golden) -> Answer:
    given = NamedInput(golden.name, golden.read_input)
    return to_answer(model.predict(given, raw=True), model.predict(given, top_k=DECODED.top_k))


def judge(golden: Golden, expected: Answer, found: Answer) -> CaseReport:
    if drift := golden.drift(expected, found):
        return CaseReport(golden.name, "failed", "GOLDEN_DRIFT", "the answer has drifted", tuple(drift))
    return CaseReport(golden.name, "passed", identical=tensor_hashes(expected) == tensor_hashes(found))


def _run_case(model: Model, golden: Golden, recorder: "_Recorder | None") -> CaseReport:
    try:
        baseline = golden.baseline()
        if baseline is None:
            message = "it has no baseline; run `modelscope test --record`"
            report = CaseReport(golden.name, "skipped", "NO_BASELINE", message)
        else:
            report = judge(golden, baseline, answer_case(model, golden))
    except ModelscopeError as error:
        report = unanswered(golden.name, error)
    if recorder is None or report.code not in ("NO_BASELINE", "BASELINE_CHANGED", "GOLDEN_DRIFT"):
        return report
    try:
        return recorder.record(model, golden, report)
    except ModelscopeError as error:
        return unanswered(golden.name, error)


class _Recorder:
    def __init__(self, document: ModelDocument, overwrite: bool) -> None:
        assert document.origin.folder
        self._folder = document.origin.folder / baselines_folder(document.manifest)
        if self._folder.is_relative_to(Path.cwd()):
            self._folder = self._folder.relative_to(Path.cwd())
        self._overwrite = overwrite
        self._written: Hashes = {}

    def record(self, model: Model, golden: Golden, before: CaseReport) -> CaseReport:
        path = self._folder / (golden.name + BASELINE_SUFFIX)
        replaces = path.exists()
        if not self._overwrite and (replaces or before.code != "NO_BASELINE"):
            kept = "nothing was written; add --overwrite to record it anew"
            reason = (
                f"{path} is not in {HASHES_FILE}"
                if before.code == "NO_BASELINE"
                else before.message.split("\n")[0]
            )
            return CaseReport(golden.name, "failed", "BASELINE_EXISTS", f"{reason}; {kept}", before.drift)
        first, *repeats = (answer_case(model, golden) for _ in range(_RUNS_THAT_MUST_AGREE))
        for repeat in repeats:
            if drift := golden.drift(first, repeat):
                message = "repeated runs disagree, so nothing was recorded"
                return CaseReport(golden.name, "failed", "UNSTABLE_OUTPUT", message, tuple(drift))
        content = pack(first)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content)
        self._written[golden.name] = {
            "baseline": hashlib.sha256(content).hexdigest(),
            "input": golden.input_sha256,
            "outputs": tensor_hashes(first),
            "framework": f"{model.bundle.framework.name} {model.framework_version}",
        }
        message = f"{'replaced' if replaces else 'wrote'} {path}"
        return CaseReport(golden.name, "recorded", message=message, drift=before.drift)

    def save_hashes(self) -> None:
        if not self._written:
            return
        path = self._folder / HASHES_FILE
        try:
            earlier = parse_hashes(path.read_bytes())
        except (FileNotFoundError, ValueError):
            earlier = {}
        write_whole(path, dump_hashes(earlier | self._written))


def _unlisted_baselines(goldens: list[Golden]) -> Iterator[str]:
    try:
        recorded = goldens[0].recorded()
    except ModelError:
        return  # Each case has already reported it.
    for name in sorted(recorded.keys() - {golden.name for golden in goldens}):
        yield f"{name} has a baseline, but the manifest no longer lists it"


def _blind_spots(goldens: list[Golden]) -> Iterator[str]:
    manifest = goldens[0].bundle.manifest
    first = manifest.inputs[0]
    if first.type != "image" or (first.parameters.dimensions or (3,))[0] == 1:
        return
    spreads = []
    for golden in goldens:
        try:
            if isinstance(content := golden.read_input(), bytes):
                pixels = np.asarray(EncodedImage(content, manifest).upright("RGB"))
                spreads.append(np.abs(pixels[..., 0].astype(np.int16) - pixels[..., 2]).mean())
        except InputError:
            continue  # Its case has already failed.
    if spreads and max(spreads) <= _GREY_LEVELS:
        yield "every golden image is grey, so a swapped channel order would pass; add a colour image"
