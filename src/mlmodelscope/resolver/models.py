"""Chooses one model among those of a name: the highest version, then the variant that resolves highest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlmodelscope.errors import ResolutionError
from mlmodelscope.manifests.entries import Entry, Reference, normalize_name
from mlmodelscope.resolver.frameworks import Candidate, FrameworkChoice, Verdict, judge_version, tabulate
from mlmodelscope.versions import LATEST, parse_model_version

Chooser = Callable[[Entry], FrameworkChoice]
Verdicts = dict[Entry, tuple[Verdict, str]]


@dataclass(frozen=True)
class ModelChoice:
    winner: Entry
    candidates: tuple[Candidate, ...]
    """Highest first."""


def choose_model(reference: Reference, entries: Sequence[Entry], chooser: Chooser) -> ModelChoice:
    """`entries` all have the reference's name. `chooser` is asked only when there are variants."""
    verdicts = judge_models(reference, entries)
    variants = highest_variants(reference, verdicts)
    verdicts.update(judge_variants(variants, chooser))
    for entry in variants:
        if verdicts[entry][0] == "chosen":
            return ModelChoice(entry, _candidates(verdicts))
    table = tabulate(_candidates(verdicts))
    if any(verdict == "tie" for verdict, _ in verdicts.values()):
        raise ResolutionError(
            f"several variants of {variants[0].reference} resolve to one framework version\n{table}",
            code="AMBIGUOUS_MODEL",
            hint=f"Remove one with `modelscope remove {variants[0].reference} --constraint RANGE`.",
        )
    failures = [chooser(entry).error() for entry in variants]
    raise ResolutionError(
        "\n".join([f"no variant of {variants[0].reference} resolves", *(error.cause for error in failures)]),
        code=failures[0].code,
        hint=failures[0].hint,
    )


def judge_models(reference: Reference, entries: Sequence[Entry]) -> Verdicts:
    """Highest first, with the verdict `lower` for each entry that the reference fits."""
    verdicts: Verdicts = {}
    for entry in sorted(sorted(entries), key=lambda entry: parse_model_version(entry.version), reverse=True):
        if reference.framework and normalize_name(reference.framework) != normalize_name(entry.framework):
            verdicts[entry] = "framework", f"not for {reference.framework}"
        else:
            verdicts[entry] = judge_version(parse_model_version(entry.version), reference.range or LATEST)
    return verdicts


def highest_variants(reference: Reference, verdicts: Verdicts) -> list[Entry]:
    """The manifests of the highest fitting version, one for each framework range."""
    fitting = [entry for entry, (verdict, _) in verdicts.items() if verdict == "lower"]
    if not fitting:
        raise ResolutionError(
            f"no version matches {reference}\n{tabulate(_candidates(verdicts))}", code="MODEL_NOT_FOUND"
        )
    if len({normalize_name(entry.framework) for entry in fitting}) > 1:
        raise ResolutionError(
            "\n  ".join([f"{reference} fits models of several frameworks", *map(str, fitting)]),
            code="AMBIGUOUS_MODEL",
            hint=f"Put the framework first, as in {fitting[0].framework}/{reference}.",
        )
    highest = parse_model_version(fitting[0].version)
    return [entry for entry in fitting if parse_model_version(entry.version) == highest]


def judge_variants(variants: Sequence[Entry], chooser: Chooser) -> Verdicts:
    if len(variants) == 1:
        return {variants[0]: ("chosen", "the highest match")}
    choices = {entry: chooser(entry) for entry in variants}
    reached = [choice.highest for choice in choices.values() if choice.highest is not None]
    top = max(reached, default=None)
    verdicts: Verdicts = {}
    for entry, choice in choices.items():
        reason = f"its range {entry.constraint} resolves to {choice.highest or 'nothing'}"
        if choice.highest is None:
            on_platform = any(candidate.verdict == "platform" for candidate in choice.candidates)
            verdicts[entry] = "platform" if on_platform else "range", reason
        elif choice.highest != top:
            verdicts[entry] = "lower", reason
        else:
            verdicts[entry] = "chosen" if reached.count(choice.highest) == 1 else "tie", reason
    return verdicts


def _candidates(verdicts: Verdicts) -> tuple[Candidate, ...]:
    return tuple(
        Candidate(entry.reference.rpartition("@")[0], entry.version, verdict, reason, entry.origin)
        for entry, (verdict, reason) in verdicts.items()
    )
