"""Runs the golden cases of the models that a new framework version would move, on both versions."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlmodelscope.api.goldens import CaseReport, answer_case, judge, unanswered
from mlmodelscope.api.impact import Impact
from mlmodelscope.api.loading import load
from mlmodelscope.api.model import Model
from mlmodelscope.api.runtimes import Runtime
from mlmodelscope.errors import ModelscopeError, TrustError
from mlmodelscope.manifests.baselines import named_cases
from mlmodelscope.manifests.documents import FrameworkDocument, ModelDocument
from mlmodelscope.predictor.drift import Answer
from mlmodelscope.predictor.goldens import Golden, goldens_of
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.registry.library import open_library
from mlmodelscope.resolver.impact import Move, Placement
from mlmodelscope.settings import Settings

_Outcome = tuple[Golden, Answer | None, Answer] | CaseReport
"""A case with its baseline and its answer, or why it has no answer."""


@dataclass(frozen=True)
class MoveTest:
    move: Move
    before: tuple[CaseReport, ...]
    """On the current version, against the baselines."""
    after: tuple[CaseReport, ...]
    """On the new version, against the baselines and against the current version's answers."""

    @property
    def status(self) -> str:
        """`passed`, `failed`, `skipped`, or `untested` for a model with no cases."""
        statuses = {case.status for case in self.after}
        if self.move.after is None or "failed" in statuses:
            return "failed"
        return "skipped" if "skipped" in statuses else "passed" if statuses else "untested"

    def to_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "before": list(map(asdict, self.before)),
            "after": list(map(asdict, self.after)),
        }


def run_moved_goldens(
    impact: Impact,
    *,
    runtime: Runtime = "auto",
    trust_code: bool = False,
    framework_container: bool = False,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
) -> Iterator[MoveTest]:
    """One test for each move, on this machine. The other arguments are `load`'s. Nothing is recorded."""
    settings = settings or Settings.from_environment()
    loading = {
        "runtime": runtime,
        "trust_code": trust_code,
        "device": impact.platform.device,
        "framework_container": framework_container,
        "settings": settings,
        "reporter": reporter,
    }
    for move in impact.moves:
        old, new = (_outcomes(side, settings, loading) for side in (move.before, move.after))
        yield MoveTest(
            move,
            tuple(_verdict(outcome, None) for outcome in old.values()),
            tuple(_verdict(outcome, old.get(name)) for name, outcome in new.items()),
        )


def _outcomes(
    placement: Placement | None, settings: Settings, loading: dict[str, Any]
) -> dict[str, _Outcome]:
    if placement is None:
        return {}
    with open_library(settings, SILENT) as library:
        if not library.model(placement.model, with_files=False).manifest.goldens:
            return {}
        document = library.model(placement.model, with_files=True)
    try:
        with _running(document, placement.framework, loading) as model:
            return {golden.name: _outcome(model, golden) for golden in goldens_of(model.bundle)}
    except ModelscopeError as error:
        return {name: unanswered(name, error) for name, _ in named_cases(document.manifest)}


@contextmanager
def _running(
    document: ModelDocument, framework: FrameworkDocument, loading: dict[str, Any]
) -> Iterator[Model]:
    # `load` takes a framework's path, and trusts a recipe that it reads from a file.
    if framework.origin.kind in ("remote", "url") and not loading["trust_code"]:
        if loading["runtime"] == "local":
            cause = "a recipe from a remote registry may not run on this machine"
            raise TrustError(cause, hint="Pass --trust-code, or --runtime docker.")
        loading = loading | {"runtime": "docker"}
    with TemporaryDirectory() as folder:
        path = Path(framework.origin.location)
        if framework.origin.kind not in ("file", "builtin"):
            path = Path(folder, "framework.yml")
            path.write_bytes(framework.text)
        with load(document, frameworks=path, **loading) as model:
            yield model


def _outcome(model: Model, golden: Golden) -> _Outcome:
    try:
        return golden, golden.baseline(), answer_case(model, golden)
    except ModelscopeError as error:
        return unanswered(golden.name, error)


def _verdict(outcome: _Outcome, earlier: _Outcome | None) -> CaseReport:
    if isinstance(outcome, CaseReport):
        return outcome
    golden, baseline, answer = outcome
    references = [baseline, earlier[2] if isinstance(earlier, tuple) else None]
    reports = [judge(golden, reference, answer) for reference in references if reference]
    if not reports:
        return CaseReport(golden.name, "skipped", "NO_BASELINE", "there is nothing to compare it with")
    return next((report for report in reports if report.status == "failed"), reports[0])
