"""Adds, lists, shows and removes manifests, in the local registry or in a team's."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlmodelscope.api.finding import PathLike, as_paths, chooser_for, known_versions, locate_model
from mlmodelscope.errors import InputError, ManifestError, RegistryError, ResolutionError
from mlmodelscope.manifests.documents import FrameworkDocument, ModelDocument
from mlmodelscope.manifests.entries import Entry, Query, Reference, normalize_name
from mlmodelscope.manifests.loading import Kind
from mlmodelscope.platforms import target_platform
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.registry.library import Library, open_library
from mlmodelscope.registry.records import Outcome
from mlmodelscope.registry.submissions import Collector
from mlmodelscope.resolver.frameworks import Target
from mlmodelscope.resolver.models import choose_model
from mlmodelscope.settings import Settings
from mlmodelscope.versions import parse_model_version, parse_range

_MAX_LOOK_UPS = 50
"""Past this many names, one listing of everything is cheaper."""


@dataclass(frozen=True)
class Addition:
    path: str
    entry: Entry
    outcome: Outcome


@dataclass(frozen=True)
class Shown:
    entry: Entry
    document: ModelDocument | FrameworkDocument
    files: dict[str, str]
    """The SHA-256 of each file stored with it."""


def add(
    paths: PathLike | Sequence[PathLike], *, settings: Settings | None = None, reporter: Reporter = SILENT
) -> list[Addition]:
    """Publishes the manifests in files and folders, with the files that they name: all of them, or none.

    Raises:
        ManifestError: A manifest has an error.
        RegistryError: A version is already published with other bytes, or a file cannot be stored.
    """
    settings = settings or Settings.from_environment()
    collector = Collector(for_team=bool(settings.registry))
    collector.collect(as_paths(paths), reporter)
    with open_library(settings, reporter) as library:
        outcomes = library.registry.add(collector.submissions, collector.sources)
        additions = [
            Addition(submission.place, submission.entry, outcome)
            for submission, outcome in zip(collector.submissions, outcomes, strict=True)
        ]
        _note_variants([each.entry for each in additions if each.outcome != "unchanged"], library, reporter)
    return additions


def _note_variants(added: list[Entry], library: Library, reporter: Reporter) -> None:
    """A new variant may take the place of a published one, though no version changes."""
    models = {entry.identity[:4]: entry for entry in added if entry.kind == "model"}
    new, names = {entry.sha256 for entry in added}, {normalize_name(entry.name) for entry in models.values()}
    for name in sorted(names) if len(names) <= _MAX_LOOK_UPS else [""]:
        for old in library.registry.entries(Query("model", name)):
            if old.sha256 not in new and (entry := models.get(old.identity[:4])):
                reporter.note(
                    f"{entry} joins a variant for {old.constraint}. "
                    "The one that resolves to the higher framework version is used."
                )


def list_manifests(
    text: str = "",
    *,
    kind: Kind | None = None,
    framework: str = "",
    task: str = "",
    hidden: bool = False,
    settings: Settings | None = None,
) -> list[Entry]:
    """Published and built-in manifests: models first, by name, with the highest version first.

    Each word of `text` must occur in the name, framework, task or description. `hidden` adds hidden models.
    """
    with open_library(settings or Settings.from_environment()) as library:
        return library.listing(Query(kind, "", framework, task, text, hidden))


def show(
    reference: str,
    *,
    kind: Kind | None = None,
    constraint: str = "",
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
) -> Shown:
    """The model that `resolve` would use, or else the highest matching version of a framework.

    `constraint` picks one variant of a model by its framework range.
    """
    settings = settings or Settings.from_environment()
    with open_library(settings, reporter) as library:
        if kind == "framework" or (kind is None and _names_only_a_framework(reference, library)):
            found: ModelDocument | tuple[Reference, list[Entry]] = _named(reference, "framework", library)
        else:
            found = locate_model(reference, library, settings, reporter)
        if isinstance(found, ModelDocument):
            return Shown(Entry.of(found), found, {})
        chooser = chooser_for(known_versions(library, None), Target(target_platform()))
        entry = choose_model(found[0], _variants(found[1], constraint), chooser).winner
        files = () if entry.origin == "builtin" else library.registry.record(entry.sha256).files
        return Shown(entry, library.document(entry), dict(files))


def remove(
    reference: str,
    *,
    kind: Kind | None = None,
    constraint: str = "",
    every: bool = False,
    settings: Settings | None = None,
) -> list[Entry]:
    """Withdraws the one manifest that `reference` fits, or `every` one, and deletes files that only it named.

    Its version stays reserved: only the same bytes can be published under it again.
    """
    with open_library(settings or Settings.from_environment()) as library:
        wanted, entries = _named(reference, kind, library)
        fitting = [entry for entry in _variants(entries, constraint) if _fits(wanted, entry)]
        stored = [entry for entry in fitting if entry.origin != "builtin"]
        if fitting and not stored:
            raise RegistryError(f"{reference} is built in, and cannot be removed", code="BUILT_IN")
        if not stored:
            raise ResolutionError(
                _listed(f"nothing fits {reference}; there are", entries), code="MODEL_NOT_FOUND"
            )
        if len(stored) > 1 and not every:
            raise ResolutionError(
                _listed(f"{reference} fits several manifests", stored),
                code="AMBIGUOUS_MODEL",
                hint="Write framework/name@1.2.0, pick a variant with --constraint, or pass --all.",
            )
        for entry in stored:
            library.registry.remove(entry.sha256)
    return stored


def _names_only_a_framework(text: str, library: Library) -> bool:
    name = text.partition("@")[0]
    return bool(name) and {entry.kind for entry in library.entries(Query(name=name))} == {"framework"}


def _named(text: str, kind: Kind | None, library: Library) -> tuple[Reference, list[Entry]]:
    reference = Reference.parse(text)
    entries = library.listing(Query(kind, reference.name))
    if not entries:
        raise ResolutionError(
            f"no {kind or 'model or framework'} is called {reference.name!r}",
            code="MODEL_NOT_FOUND",
            hint="`modelscope list --all` shows what is there.",
        )
    return reference, entries


def _fits(reference: Reference, entry: Entry) -> bool:
    return Query("model" if reference.framework else None, framework=reference.framework).accepts(entry) and (
        not reference.range or parse_model_version(entry.version) in parse_range(reference.range)
    )


def _variants(entries: list[Entry], constraint: str) -> list[Entry]:
    if not constraint:
        return entries
    try:
        wanted = str(parse_range(constraint))
    except ManifestError as error:
        raise InputError(error.cause, code=error.code, hint=error.hint) from None
    variants = [entry for entry in entries if entry.identity[-1] == wanted]
    if not variants:
        raise ResolutionError(
            _listed(f"no variant is for {constraint}; there are", entries), code="MODEL_NOT_FOUND"
        )
    return variants


def _listed(heading: str, entries: Sequence[Entry]) -> str:
    return "\n  ".join([heading, *map(str, entries)])
