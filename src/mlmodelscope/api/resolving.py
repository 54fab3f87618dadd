"""Finds a model, and chooses its framework version and container."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mlmodelscope.api.finding import (
    PathLike,
    Versions,
    chooser_for,
    known_versions,
    locate_model,
    read_frameworks,
)
from mlmodelscope.errors import ModelscopeError, ResolutionError
from mlmodelscope.manifests import urls
from mlmodelscope.manifests.documents import ModelDocument
from mlmodelscope.manifests.entries import Query
from mlmodelscope.platforms import target_platform
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.registry.library import Library, open_library
from mlmodelscope.resolver.frameworks import Candidate, Target
from mlmodelscope.resolver.models import choose_model
from mlmodelscope.resolver.resolution import Resolution, resolve_document
from mlmodelscope.settings import Settings

if TYPE_CHECKING:
    from mlmodelscope.resolver.locked import LockedResolver


def find_model(
    reference: PathLike, settings: Settings | None = None, reporter: Reporter = SILENT
) -> ModelDocument:
    """The model at a path or URL, or `[framework/]name[@range]` in the registry, with its stored files.

    Its framework need not resolve, unless there are variants to choose between.
    """
    settings = settings or Settings.from_environment()
    with open_library(settings, reporter) as library:
        search = _Search(reference, Target(target_platform()))
        return search.find(library, known_versions(library, None), settings, reporter)[0]


def resolve(
    model: PathLike | ModelDocument,
    *,
    arch: str | None = None,
    device: str = "cpu",
    system: str | None = None,
    frameworks: PathLike | Sequence[PathLike] | None = None,
    framework_container: bool = False,
    needs_recipe: bool = False,
    locked: PathLike | None = None,
    stored_files: bool = True,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
) -> Resolution:
    """Chooses the highest framework version that matches the model's range and runs on the platform.

    Args:
        model: A manifest's path or URL, `[framework/]name[@range]`, or a loaded manifest.
        arch: The architecture, this machine's by default.
        device: `cpu` or `gpu`.
        system: `linux` by default, as containers are.
        frameworks: Files or folders of framework manifests, which replace the known set.
        framework_container: Ignore the containers that the model's manifest names.
        needs_recipe: Count only versions with a recipe, since the model will run outside a container.
        locked: A lock file. The answer is the one that it pins, with its hashes, commits and packages.
        stored_files: Bring the files that a team's registry keeps with the model to this machine.
        reporter: Is told each of the resolution's `notes`.

    Raises:
        ResolutionError: Nothing fits, several do, or the answer has drifted from the lock. The message
            lists each candidate with its reason.
    """
    settings = settings or Settings.from_environment()
    target = Target(target_platform(system, arch, device), framework_container, needs_recipe)
    lock = None
    if locked is not None:
        from mlmodelscope.api.lock_files import locked_resolver

        lock = locked_resolver(locked)
    search = _Search(model, target, frameworks, lock, stored_files)
    resolution = None
    if lock and (settings.registry or (isinstance(model, str) and not urls.is_relative(model))):
        # Copies on this machine that match the lock's hashes are the answer, whatever a server has now.
        with suppress(ModelscopeError):
            resolution = search.resolve(replace(settings, offline=True), SILENT)
    resolution = resolution or search.resolve(settings, reporter)
    for note in resolution.notes:
        reporter.note(note)
    return resolution


@dataclass(frozen=True)
class _Search:
    model: PathLike | ModelDocument
    target: Target
    frameworks: PathLike | Sequence[PathLike] | None = None
    lock: "LockedResolver | None" = None
    stored_files: bool = True

    def resolve(self, settings: Settings, reporter: Reporter) -> Resolution:
        with open_library(settings, reporter) as library:
            versions = known_versions(library, self.frameworks)
            document, candidates = self.find(library, versions, settings, reporter)
            name = document.manifest.framework.name
            if self.lock:
                return self.lock.resolve(document, versions(name), self.target)
            if not versions(name):
                raise self._unknown_framework(name, library)
            resolution = resolve_document(document, versions(name), self.target)
            return replace(resolution, model_candidates=candidates)

    def find(
        self, library: Library, versions: Versions, settings: Settings, reporter: Reporter
    ) -> tuple[ModelDocument, tuple[Candidate, ...]]:
        if isinstance(self.model, ModelDocument):
            return self.model, ()
        found = locate_model(self.model, library, settings, reporter)
        if isinstance(found, ModelDocument):
            return found, ()
        with_files = self.stored_files or not settings.registry
        if self.lock:
            return library.model(
                self.lock.choose_model(*found, self.target.platform), with_files=with_files
            ), ()
        choice = choose_model(*found, chooser_for(versions, self.target))
        return library.model(choice.winner, with_files=with_files), choice.candidates

    def _unknown_framework(self, name: str, library: Library) -> ResolutionError:
        if self.frameworks is None:
            known = [(entry.name, entry.version) for entry in library.listing(Query("framework"))]
        else:
            known = [(each.manifest.name, each.manifest.version) for each in read_frameworks(self.frameworks)]
        lines = [
            f"{other} {', '.join(version for owner, version in known if owner == other)}"
            for other in sorted({owner for owner, _ in known})
        ]
        return ResolutionError(
            "\n  ".join([f"no framework is called {name!r}; these are known:", *lines]),
            code="UNKNOWN_FRAMEWORK",
            hint="Add its framework manifest with `modelscope add`, or pass it with --frameworks.",
        )
