"""Everything that can be found by name: a registry's manifests, over the built-in ones."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mlmodelscope.errors import RegistryError
from mlmodelscope.manifests.builtin import builtin_frameworks, builtin_models
from mlmodelscope.manifests.documents import FrameworkDocument, ModelDocument, Origin
from mlmodelscope.manifests.entries import Entry, Query, normalize_name
from mlmodelscope.manifests.findings import Finding
from mlmodelscope.manifests.loading import Document, findings_of
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.registry.records import Record, Registry, load_record, stored_reader
from mlmodelscope.registry.store import Store
from mlmodelscope.settings import Settings
from mlmodelscope.versions import parse_model_version

_MAX_REMEMBERED = 4096
_loaded: dict[tuple[Record, Origin], Document] = {}


class Library:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self._builtins: dict[Entry, Document] = {}

    def entries(self, query: Query) -> list[Entry]:
        """In no order. A stored manifest replaces a built-in one of its name, framework and version."""
        stored = list(self.registry.entries(query))
        documents: list[Document] = []
        if query.kind != "framework":
            documents += builtin_models(query.name)
        if query.kind != "model":
            documents += builtin_frameworks(query.name)
        builtins = {Entry.of(document): document for document in documents}
        self._builtins |= builtins
        accepted = [entry for entry in builtins if query.accepts(entry)]
        if not accepted:
            return stored
        # A filter may accept a built-in manifest and not the stored one that replaces it.
        names = {normalize_name(entry.name) for entry in accepted}
        rivals = [entry for entry in stored if normalize_name(entry.name) in names]
        if query.task or query.text or not query.hidden:
            rivals = [
                entry for name in sorted(names) for entry in self.registry.entries(Query(query.kind, name))
            ]
        replaced = {entry.identity[:4] for entry in rivals}
        return stored + [entry for entry in accepted if entry.identity[:4] not in replaced]

    def listing(self, query: Query) -> list[Entry]:
        """Models before frameworks, by name, with the highest version first."""
        entries = self.entries(query)
        versions = sorted({entry.version for entry in entries}, key=lambda v: (parse_model_version(v), v))
        rank = {version: -position for position, version in enumerate(versions)}

        def position(entry: Entry) -> tuple[bool, str, str, int, str]:
            name, framework = normalize_name(entry.name), normalize_name(entry.framework)
            return entry.kind != "model", name, framework, rank[entry.version], entry.constraint

        return sorted(entries, key=position)

    def frameworks(self, name: str) -> list[FrameworkDocument]:
        documents = [self.document(entry) for entry in self.entries(Query("framework", name))]
        return [document for document in documents if isinstance(document, FrameworkDocument)]

    def model(self, entry: Entry, *, with_files: bool) -> ModelDocument:
        document = self.document(entry, with_files=with_files)
        if not isinstance(document, ModelDocument):
            raise RegistryError(f"{entry} is listed as a model, but is a framework")
        return document

    def document(self, entry: Entry, *, with_files: bool = False) -> Document:
        """The manifest of an entry from `entries`. Only `with_files` is its folder filled."""
        if entry in self._builtins:
            return self._builtins[entry]
        registry, record = self.registry, self.registry.record(entry.sha256)
        added_from = Path(record.added_from) if record.added_from else None
        origin = Origin(registry.kind, entry.reference, registry.blobs.folder(record.files), added_from)
        if with_files:
            registry.blobs.fill_folder(record.files, registry.blob)
        if document := _loaded.get((record, origin)):
            return document
        if len(_loaded) >= _MAX_REMEMBERED:
            _loaded.clear()
        return _loaded.setdefault((record, origin), load_record(record, origin, registry.blob))

    def findings(self, entry: Entry) -> tuple[Finding, ...]:
        document = self.document(entry)
        if entry in self._builtins:
            return findings_of(document.text, document.origin)
        read_beside = stored_reader(self.registry.record(entry.sha256), self.registry.blob)
        return findings_of(document.text, Origin("file", entry.reference), read_beside)


def store_folder(settings: Settings) -> Path:
    return settings.home / "registry"


@contextmanager
def open_library(settings: Settings, reporter: Reporter = SILENT) -> Iterator[Library]:
    registry: Registry
    if settings.registry:
        from mlmodelscope.registry.client import Client

        registry = Client(settings.registry, settings, reporter)
    else:
        registry = Store(store_folder(settings), reporter)
    with closing(registry):
        yield Library(registry)
