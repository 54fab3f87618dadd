"""Chooses the highest framework version that matches a range and runs on a platform."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mlmodelscope.errors import ResolutionError
from mlmodelscope.manifests.documents import FrameworkDocument
from mlmodelscope.manifests.entries import images_by_slot
from mlmodelscope.manifests.framework import FrameworkManifest
from mlmodelscope.platforms import CONTAINER_SYSTEM, Platform, parse_platform
from mlmodelscope.versions import Version, parse_range, parse_version

Verdict = Literal["chosen", "lower", "range", "prerelease", "platform", "tie", "framework", "lock"]


@dataclass(frozen=True)
class Target:
    """Where a model is to run."""

    platform: Platform
    framework_container: bool = False
    """Ignore the images that a model's own manifest names."""
    needs_recipe: bool = False
    """The model runs outside any container, so an image is of no use."""

    @property
    def slot(self) -> str:
        return f"{self.platform.arch}/{self.platform.device}"

    @property
    def runs_images(self) -> bool:
        return not self.needs_recipe and self.platform.system == CONTAINER_SYSTEM

    def takes_override(self, slots: Iterable[str]) -> bool:
        return self.runs_images and not self.framework_container and self.slot in slots


@dataclass(frozen=True)
class Candidate:
    """One version that was considered, and how it fared."""

    name: str
    version: str
    verdict: Verdict
    reason: str
    origin: str

    def to_json(self) -> dict[str, str]:
        return dict(vars(self))


@dataclass(frozen=True)
class FrameworkChoice:
    name: str
    constraint: str
    target: Target
    winner: FrameworkDocument | None
    candidates: tuple[Candidate, ...]
    """Highest first."""
    highest: Version | None
    """The highest version that fits, even if two manifests tie for it."""

    def error(self) -> ResolutionError:
        """Why there is no winner."""
        verdicts = {candidate.verdict for candidate in self.candidates}
        wanted = f"{self.name} {self.constraint}"
        if "tie" in verdicts:
            code, cause = "AMBIGUOUS_FRAMEWORK", f"several manifests claim {self.name} {self.highest}"
            hint = "Keep one of them."
        elif "platform" in verdicts:
            means = "container or recipe" if self.target.runs_images else "recipe"
            code, cause = "NO_CONTAINER", f"no version of {wanted} has a {means} for {self.target.platform}"
            hint = "Choose another platform, or add a framework manifest that has one."
        else:
            code, cause = "NO_MATCHING_VERSION", f"no version matches {wanted}"
            hint = "Change the manifest's range, or add a framework manifest with `modelscope add`."
        return ResolutionError(f"{cause}\n{tabulate(self.candidates)}", code=code, hint=hint)


def choose_framework(
    name: str, constraint: str, versions: Iterable[FrameworkDocument], target: Target, *, overridden: bool
) -> FrameworkChoice:
    """`versions` are all of one framework. An `overridden` model brings its own image, so any will do."""
    # Copies of one file are no tie, and the order of the files must not show in the answer.
    ordered = sorted(versions, key=lambda document: document.origin.location, reverse=True)
    documents = sorted({document.text: document for document in ordered}.values(), key=_version, reverse=True)
    judged = [(document, _judge(document, constraint, target, overridden)) for document in documents]
    fitting = [document for document, candidate in judged if candidate.verdict == "lower"]
    highest = _version(fitting[0]) if fitting else None
    best = [document for document in fitting if _version(document) == highest]
    candidates = []
    for document, candidate in judged:
        if not any(document is other for other in best):
            candidates.append(candidate)
        elif len(best) == 1:
            candidates.append(replace(candidate, verdict="chosen", reason="the highest match"))
        else:
            candidates.append(replace(candidate, verdict="tie", reason=document.origin.location))
    winner = best[0] if len(best) == 1 else None
    return FrameworkChoice(name, constraint, target, winner, tuple(candidates), highest)


def judge_version(version: Version, constraint: str) -> tuple[Verdict, str]:
    """`lower` for a version in the range, which it stays unless it is chosen."""
    wanted = parse_range(constraint)
    if version in wanted:
        return "lower", "matches, but a higher version does too"
    if wanted.spans(version):
        return "prerelease", f"a prerelease, which {constraint} does not ask for"
    return "range", f"outside {constraint}"


def recipe_platforms(manifest: FrameworkManifest) -> list[Platform]:
    if not manifest.recipe:
        return []
    hosts = [parse_platform(text) for text in manifest.recipe.platforms]
    # A GPU is NVIDIA's, which macOS does not drive.
    gpu_hosts = [host for host in hosts if manifest.recipe.gpu_packages and host.system != "darwin"]
    return hosts + [replace(host, device="gpu") for host in gpu_hosts]


def tabulate(candidates: Sequence[Candidate]) -> str:
    """Candidates as indented, aligned lines."""
    labels = [f"{candidate.name} {candidate.version}" for candidate in candidates]
    width = max(map(len, labels), default=0)
    return "\n".join(
        f"  {label:{width}}  {candidate.verdict:10}  {candidate.reason}"
        for label, candidate in zip(labels, candidates, strict=True)
    )


def _version(document: FrameworkDocument) -> Version:
    return parse_version(document.manifest.version)


def _judge(document: FrameworkDocument, constraint: str, target: Target, overridden: bool) -> Candidate:
    manifest = document.manifest
    verdict, reason = judge_version(_version(document), constraint)
    if verdict == "lower" and not overridden:
        offered = {str(platform) for platform in recipe_platforms(manifest)}
        if target.runs_images:
            offered |= {f"{CONTAINER_SYSTEM}/{slot}" for slot in images_by_slot(manifest.container)}
        if str(target.platform) not in offered:
            means = "container or recipe" if target.runs_images else "recipe"
            others = f"only for {', '.join(sorted(offered))}" if offered else "nor for any other platform"
            verdict, reason = "platform", f"no {means} for {target.platform}, {others}"
    return Candidate(manifest.name, manifest.version, verdict, reason, document.origin.kind)
