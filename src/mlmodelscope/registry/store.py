"""The registry on disk: manifests in SQLite, and their files by SHA-256 beside it."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from mlmodelscope.errors import RegistryError
from mlmodelscope.manifests.entries import Entry, Query, normalize_name
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.registry.blobs import Blobs, Files, read_chunks
from mlmodelscope.registry.records import Outcome, Record, Submission

FORMAT_VERSION = 1

_WAIT_FOR_WRITERS_SECONDS = 120
_ROWS_PER_READ = 1000
# A removed manifest keeps its row, so that its version can never be published with other bytes.
_SCHEMA = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY, name_key TEXT NOT NULL, identity TEXT NOT NULL UNIQUE,
        removed INTEGER NOT NULL, kind TEXT, name TEXT, version TEXT, framework TEXT, framework_range TEXT,
        task TEXT, description TEXT, hidden INTEGER, overrides TEXT, sha256 TEXT NOT NULL UNIQUE
    )""",
    "CREATE INDEX entries_by_name ON entries (name_key)",
    "CREATE INDEX frameworks ON entries (id) WHERE kind = 'framework'",
    # The blobs and the folder that each published manifest needs.
    "CREATE TABLE uses (thing TEXT, manifest TEXT, PRIMARY KEY (thing, manifest)) WITHOUT ROWID",
    """CREATE TABLE records (
        sha256 TEXT PRIMARY KEY, text BLOB NOT NULL, files TEXT NOT NULL, added_from TEXT NOT NULL
    )""",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_ENTRY_COLUMNS = (
    "kind, name, version, framework, framework_range, task, description, hidden, overrides, sha256"
)


class Store:
    """Use it from one thread at a time. Nothing is created on disk before the first write."""

    kind: Literal["registry", "remote"] = "registry"

    def __init__(self, folder: Path, reporter: Reporter = SILENT) -> None:
        self.blobs = Blobs(folder)
        self._path = folder / "registry.sqlite3"
        self._reporter = reporter
        self._connection: sqlite3.Connection | None = None
        self._has_tables = False

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def check_format(self) -> None:
        """Refuses a store that is damaged, or that a newer release wrote."""
        self._read("SELECT 1", {})

    def entries(self, query: Query) -> Iterator[Entry]:
        return (entry for _, entry in self.numbered_entries(query))

    def numbered_entries(self, query: Query, after: int = 0) -> Iterator[tuple[int, Entry]]:
        """In the order of publication, which later writes never disturb."""
        indexed = "AND kind = 'framework'" if query.kind == "framework" else ""
        indexed = "AND name_key = :name" if query.name else indexed
        select = (
            f"SELECT id, {_ENTRY_COLUMNS} FROM entries WHERE NOT removed AND id > :after {indexed} "
            f"ORDER BY id LIMIT {_ROWS_PER_READ}"
        )
        # A lone surrogate, from a command line that is not UTF-8, can be in no stored name.
        name = normalize_name(query.name).encode(errors="replace").decode()
        while True:
            rows = self._read(select, {"after": after, "name": name})
            for row in rows:
                entry = Entry._make((*row[1:8], bool(row[8]), *row[9:], self.kind))
                if query.accepts(entry):
                    yield row[0], entry
            if len(rows) < _ROWS_PER_READ:
                return
            after = rows[-1][0]

    def record(self, sha256: str) -> Record:
        rows = self._read(
            "SELECT text, files, added_from FROM records JOIN entries USING (sha256) "
            "WHERE sha256 = :sha256 AND NOT removed",
            {"sha256": sha256},
        )
        if not rows:
            raise _no_such_manifest(sha256)
        text, files, added_from = rows[0]
        return Record(text, tuple(json.loads(files).items()), json.loads(added_from))

    def blob(self, sha256: str) -> Path:
        path = self.blobs.path(sha256)
        if not path.is_file():
            raise RegistryError(
                f"the registry has no file with the SHA-256 {sha256}",
                code="NOT_FOUND",
                hint="Add the model's folder again to restore it.",
            )
        return path

    def add(self, submissions: Sequence[Submission], sources: Mapping[str, Path]) -> list[Outcome]:
        """All or nothing. Files come first, so that no manifest is ever seen without them."""
        self.check_format()
        self._copy_in(sources)
        with self._transaction() as connection:
            # A `remove` may have deleted a file before this lock was taken, but cannot now.
            self._copy_in(sources)
            for sha256 in {sha256 for submission in submissions for _, sha256 in submission.record.files}:
                self.blob(sha256)
            conflicts: list[str] = []
            places: dict[str, str] = {}
            outcomes = [self._insert(connection, submission, places, conflicts) for submission in submissions]
            if not conflicts:
                return outcomes
            connection.rollback()
        self._discard_unused({submission.record.files for submission in submissions})
        raise RegistryError(
            "\n".join(conflicts),
            code="VERSION_CONFLICT",
            hint="A published version never changes, so give this one a new `version`. Nothing was added.",
        )

    def remove(self, sha256: str) -> None:
        """Withdraws a manifest, then deletes those of its files that no other names."""
        files = self.record(sha256).files
        with self._transaction() as connection:
            connection.execute("UPDATE entries SET removed = 1 WHERE sha256 = ?", (sha256,))
            connection.executemany(
                "DELETE FROM uses WHERE thing = ? AND manifest = ?", self._uses(sha256, files)
            )
        self._discard_unused({files})

    def _uses(self, manifest: str, files: Files) -> set[tuple[str, str]]:
        things = [self.blobs.folder(files).name, *(sha256 for _, sha256 in files)] if files else []
        return {(thing, manifest) for thing in things}

    def _discard_unused(self, folders: set[Files]) -> None:
        with self._transaction() as connection:

            def is_used(thing: str) -> bool:
                return bool(
                    connection.execute("SELECT 1 FROM uses WHERE thing = ? LIMIT 1", (thing,)).fetchall()
                )

            for files in folders:
                self.blobs.discard(files, is_used)

    def _copy_in(self, sources: Mapping[str, Path]) -> None:
        sizes = {sha256: source.stat().st_size for sha256, source in sources.items()}
        missing = [sha256 for sha256, size in sizes.items() if not self.blobs.holds(sha256, size)]
        with self._reporter.task("Storing files", sum(sizes[sha256] for sha256 in missing), "B") as advance:
            for sha256 in missing:
                with self.blobs.writer(sha256) as write:
                    for chunk in read_chunks(sources[sha256]):
                        write(chunk)
                        advance(len(chunk))

    def _insert(
        self,
        connection: sqlite3.Connection,
        submission: Submission,
        places: dict[str, str],
        conflicts: list[str],
    ) -> Outcome:
        entry, record = submission.entry, submission.record
        identity, files = json.dumps(entry.identity), json.dumps(dict(record.files))
        # As JSON, since a path need not be valid Unicode.
        added_from = json.dumps(record.added_from)
        published = connection.execute(
            "SELECT sha256, files, removed FROM entries JOIN records USING (sha256) WHERE identity = ?",
            (identity,),
        ).fetchone()
        connection.executemany(
            "INSERT OR IGNORE INTO uses VALUES (?, ?)", self._uses(entry.sha256, record.files)
        )
        if not published:
            places[identity] = submission.place
            connection.execute(
                f"INSERT INTO entries (name_key, identity, removed, {_ENTRY_COLUMNS}) "
                "VALUES (?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (normalize_name(entry.name), identity, *entry[:-1]),
            )
            connection.execute(
                "INSERT INTO records VALUES (?, ?, ?, ?)", (entry.sha256, record.text, files, added_from)
            )
            return "added"
        sha256, published_files, removed = published
        if (sha256, published_files) != (entry.sha256, files):
            state = "was published, then removed," if removed else "is already published"
            state = f"is also in {places[identity]}," if identity in places else state
            difference = "other text" if sha256 != entry.sha256 else _changed(published_files, files)
            conflicts.append(f"{submission.place}: {entry} {state} with {difference}")
        elif removed:
            connection.execute("UPDATE entries SET removed = 0 WHERE sha256 = ?", (sha256,))
            connection.execute("UPDATE records SET added_from = ? WHERE sha256 = ?", (added_from, sha256))
            return "restored"
        return "unchanged"

    def _read(self, statement: str, values: Mapping[str, object]) -> list[Any]:
        if not self._connection and not self._path.exists():
            return []
        with self._connected() as connection:
            ready = self._has_tables or self._read_format(connection)
            return connection.execute(statement, values).fetchall() if ready else []

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self.blobs.make_root()
        with self._connected() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            if not self._read_format(connection):
                for statement in _SCHEMA:
                    connection.execute(statement)
            yield connection

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            self._connection = self._connection or sqlite3.connect(
                self._path, timeout=_WAIT_FOR_WRITERS_SECONDS, isolation_level=None
            )
            yield self._connection
        except sqlite3.Error as error:
            raise RegistryError(f"the registry cannot be used: {error}", place=str(self._path)) from None

    def _read_format(self, connection: sqlite3.Connection) -> bool:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise RegistryError.newer_format(version, FORMAT_VERSION, self._path)
        self._has_tables = bool(version)
        return self._has_tables


def _changed(before: str, after: str) -> str:
    names = {name for name, _ in json.loads(before).items() ^ json.loads(after).items()}
    return f"other contents in {', '.join(sorted(names))}"


def _no_such_manifest(sha256: str) -> RegistryError:
    return RegistryError(f"the registry has no manifest with the SHA-256 {sha256}", code="NOT_FOUND")
