"""What adding a framework version would do to the known models. Nothing is changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mlmodelscope.api.finding import PathLike, chooser_for, known_versions, read_frameworks
from mlmodelscope.manifests.documents import FrameworkDocument
from mlmodelscope.manifests.entries import Entry, Query, normalize_name
from mlmodelscope.platforms import Platform, target_platform
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.registry.library import open_library
from mlmodelscope.resolver.frameworks import Target
from mlmodelscope.resolver.impact import Move, find_held_back, find_moves
from mlmodelscope.settings import Settings


@dataclass(frozen=True)
class Impact:
    frameworks: tuple[FrameworkDocument, ...]
    platform: Platform
    checked: int
    """How many model manifests use these frameworks."""
    moves: tuple[Move, ...]
    held_back: tuple[Entry, ...] = ()
    """The models that stay because their range ends below the new versions."""

    def to_json(self) -> dict[str, Any]:
        return {
            "frameworks": [{"name": f.manifest.name, "version": f.manifest.version} for f in self.frameworks],
            "platform": dict(vars(self.platform)),
            "checked": self.checked,
            "moves": [move.to_json() for move in self.moves],
            "held_back": [
                {"model": each.reference, "constraint": each.constraint} for each in self.held_back
            ],
        }


def impact(
    framework: PathLike | Sequence[PathLike],
    *,
    arch: str | None = None,
    device: str = "cpu",
    system: str | None = None,
    frameworks: PathLike | Sequence[PathLike] | None = None,
    framework_container: bool = False,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
) -> Impact:
    """The models, hidden ones included, that would resolve differently if `framework` were added.

    `framework` is a framework manifest, a folder of them, or several. The other arguments are `resolve`'s.
    """
    target = Target(target_platform(system, arch, device), framework_container)
    new = read_frameworks(framework)
    identities = {Entry.of(document).identity: document for document in new}
    with open_library(settings or Settings.from_environment(), reporter) as library:
        before = known_versions(library, frameworks)

        def after(name: str) -> list[FrameworkDocument]:
            kept = [old for old in before(name) if Entry.of(old).identity not in identities]
            return kept + [each for each in new if normalize_name(each.manifest.name) == normalize_name(name)]

        models: list[Entry] = []
        for name in sorted({normalize_name(document.manifest.name) for document in new}):
            models += library.listing(Query("model", framework=name))
            for old in before(name):
                rival = identities.get(Entry.of(old).identity)
                if rival and rival.text != old.text and old.origin.kind in ("registry", "remote"):
                    reporter.note(f"{Entry.of(old)} is published with other text, so `add` would refuse it")
        now, then = chooser_for(before, target), chooser_for(after, target)
        moves = tuple(find_moves(models, now, then))
        held_back = tuple(find_held_back(models, moves, new, then))
    return Impact(tuple(new), target.platform, len(models), moves, held_back)
