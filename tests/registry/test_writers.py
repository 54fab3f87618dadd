"""The local store beside other writers, and when one of them is killed."""

import signal
import subprocess
import sys

import pytest
from support.shelves import write_framework, write_model

from mlmodelscope.api.registry import add, list_manifests
from mlmodelscope.api.resolving import find_model

# Kills itself on the given call of a function, as `kill -9` would at that moment.
DIES = """
import itertools, os, signal, sys
from mlmodelscope.api.registry import add
from mlmodelscope.registry import store

folder, name, fatal = sys.argv[1:]
owner = {"_insert": store.Store, "fsync": os}[name]
original, calls = getattr(owner, name), itertools.count(1)

def deadly(*arguments):
    if next(calls) == int(fatal):
        os.kill(os.getpid(), signal.SIGKILL)
    return original(*arguments)

setattr(owner, name, deadly)
add(folder)
"""


def names():
    return sorted(entry.name for entry in list_manifests(kind="model", framework="flow"))


def start_adding(path):
    command = [sys.executable, "-m", "mlmodelscope", "add", path]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize(("function", "call"), [("fsync", 3), ("_insert", 12)])
def test_a_killed_add_leaves_nothing_and_can_be_repeated(tmp_path, function, call):
    add(write_model(tmp_path, "earlier"))
    folder = tmp_path / "many"
    for number in range(12):
        # Large enough that SQLite has written pages to the file before the kill.
        write_model(folder, f"m{number}", description="x" * 200_000, model={"graph_path": f"{number}.onnx"})
        (folder / f"{number}.onnx").write_text(f"graph {number}")
    killed = subprocess.run([sys.executable, "-c", DIES, folder, function, str(call)])
    assert killed.returncode == -signal.SIGKILL
    assert names() == ["earlier"]
    assert [addition.outcome for addition in add(folder)] == ["added"] * 12
    assert (find_model("m2").origin.folder / "2.onnx").read_text() == "graph 2"


def test_writers_that_race_for_one_version_have_one_winner(tmp_path):
    for writer in range(4):
        write_model(tmp_path / f"w{writer}", "contested", description=f"From {writer}.")
        for number in range(10):
            write_model(tmp_path / f"w{writer}", f"w{writer}-{number}")
    write_model(tmp_path / "peaceful", "peaceful")
    *racers, peaceful = [start_adding(tmp_path / name) for name in ("w0", "w1", "w2", "w3", "peaceful")]
    outputs = [process.communicate()[0] for process in (*racers, peaceful)]
    (winner,) = [number for number, process in enumerate(racers) if process.returncode == 0]
    assert sum("VERSION_CONFLICT" in output for output in outputs) == 3
    assert names() == ["contested", "peaceful", *(f"w{winner}-{number}" for number in range(10))]


def test_a_model_remembers_the_file_that_it_was_added_from(tmp_path):
    path = write_model(tmp_path)
    add([path, write_framework(tmp_path, "1.0.0")])
    origin = find_model("net").origin
    assert (origin.kind, origin.added_from) == ("registry", path.resolve())


def test_the_local_store_takes_a_copy_of_a_file_from_anywhere(tmp_path):
    (tmp_path / "far.onnx").write_text("graph")
    add(write_model(tmp_path / "near", model={"graph_path": str(tmp_path / "far.onnx")}))
    (tmp_path / "far.onnx").unlink()
    model = find_model("net")
    assert (model.origin.folder / model.manifest.model.graph_path).read_text() == "graph"
