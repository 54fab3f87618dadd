"""What an operation costs in SQLite's own steps must not depend on what else is stored."""

import hashlib
from contextlib import closing

import pytest

from mlmodelscope.manifests.entries import Entry, Query
from mlmodelscope.registry.library import Library
from mlmodelscope.registry.records import Record, Submission
from mlmodelscope.registry.store import Store

LABELS = hashlib.sha256(b"labels").hexdigest()


def submission(number):
    text = b"%d" % number
    digest = hashlib.sha256(text).hexdigest()
    entry = Entry("model", f"net{number}", "1.0.0", "Flow", "^1", "raw", "", False, "", digest, "file")
    return Submission(entry, Record(text, ((f"labels{number}.txt", LABELS),)), "test")


def steps(folder, size, operation):
    folder.mkdir()
    (folder / "labels").write_text("labels")
    with closing(Store(folder)) as store:
        store.add(list(map(submission, range(size))), {LABELS: folder / "labels"})
        taken = []
        store._connection.set_progress_handler(lambda: taken.append(1), 1)
        operation(store)
        return len(taken)


@pytest.mark.parametrize(
    "operation",
    [
        lambda store: store.add([submission(-1)], {}),
        lambda store: store.remove(submission(5).entry.sha256),
        lambda store: Library(store).entries(Query("model", "net5")),
        lambda store: Library(store).entries(Query("framework", hidden=False)),
    ],
    ids=["add", "remove", "find", "frameworks"],
)
def test_other_manifests_cost_nothing(tmp_path, operation):
    assert steps(tmp_path / "large", 1000, operation) <= 1.2 * steps(tmp_path / "small", 100, operation)
