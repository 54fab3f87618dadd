"""Which models would resolve differently once the set of frameworks changes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from mlmodelscope.manifests.documents import FrameworkDocument
from mlmodelscope.manifests.entries import Entry, normalize_name
from mlmodelscope.resolver.models import Chooser, judge_variants
from mlmodelscope.versions import Version, parse_model_version, parse_range, parse_version

Change = Literal["moves", "resolves", "breaks", "redefined"]


@dataclass(frozen=True)
class Placement:
    """The variant of a model that is used, and the framework version that runs it."""

    model: Entry
    framework: FrameworkDocument


@dataclass(frozen=True)
class Move:
    model: Entry
    before: Placement | None
    after: Placement | None
    """None where the model does not resolve."""

    @property
    def change(self) -> Change:
        if not self.before:
            return "resolves"
        if not self.after:
            return "breaks"
        old, new = (parse_version(side.framework.manifest.version) for side in (self.before, self.after))
        return "redefined" if old == new else "moves"

    def to_json(self) -> dict[str, Any]:
        before, after = self.before, self.after
        moved = {
            "model": self.model.reference,
            "name": self.model.name,
            "version": self.model.version,
            "constraint": self.model.constraint,
            "change": self.change,
            "from": before.framework.manifest.version if before else None,
            "to": after.framework.manifest.version if after else None,
        }
        if before and after and before.model != after.model:
            moved["previous_constraint"] = before.model.constraint
        return moved


def find_moves(models: Iterable[Entry], before: Chooser, after: Chooser) -> Iterator[Move]:
    """One move for each version of a model whose answer differs, in the order given."""
    variants: dict[tuple[str, str, Version], list[Entry]] = defaultdict(list)
    for entry in models:
        variants[_version_key(entry)].append(entry)
    for group in variants.values():
        old, new = _place(group, before), _place(group, after)
        if (shown := new or old) and _essence(old) != _essence(new):
            yield Move(shown.model, old, new)


def find_held_back(
    models: Iterable[Entry], moves: Iterable[Move], new: Iterable[FrameworkDocument], chooser: Chooser
) -> Iterator[Entry]:
    """The models that do not move, and whose range keeps out a new version above the one that they use."""
    moved = {_version_key(move.model) for move in moves}
    offered = [(normalize_name(each.manifest.name), parse_version(each.manifest.version)) for each in new]

    @cache
    def is_held(framework: str, constraint: str, highest: Version) -> bool:
        wanted = parse_range(constraint)
        return any(
            name == framework and highest < version and version not in wanted for name, version in offered
        )

    for entry in models:
        highest = chooser(entry).highest
        if (
            highest
            and is_held(normalize_name(entry.framework), entry.constraint, highest)
            and _version_key(entry) not in moved
        ):
            yield entry


def _version_key(entry: Entry) -> tuple[str, str, Version]:
    return normalize_name(entry.framework), normalize_name(entry.name), parse_model_version(entry.version)


def _place(variants: list[Entry], chooser: Chooser) -> Placement | None:
    for entry, (verdict, _) in judge_variants(variants, chooser).items():
        if verdict == "chosen" and (framework := chooser(entry).winner):
            return Placement(entry, framework)
    return None


def _essence(placement: Placement | None) -> tuple[str, bytes] | None:
    return (placement.model.sha256, placement.framework.text) if placement else None
