"""Each test here runs against the local store and against a server."""

import hashlib
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from support import models
from support.shelves import write_framework, write_model

from mlmodelscope.api.resolving import find_model, resolve
from mlmodelscope.resources.model_folder import fetch_model

pytestmark = pytest.mark.usefixtures("either_registry")

HOOKS = "def after_postprocess(ctx, data):\n    return data\n"


@pytest.fixture
def shelf(tmp_path):
    for version in ("1.0.0", "1.5.0", "2.0.0"):
        write_framework(tmp_path / "shelf", version)
    return tmp_path / "shelf"


def listed(command, *arguments):
    entries = command("list", "--json", "--kind=model", *arguments).json
    return [f"{entry['name']}@{entry['version']}" for entry in entries if entry["origin"] != "builtin"]


def chosen(command, reference, *arguments):
    answer = command("resolve", reference, "--json", *arguments).json
    return answer["model"]["version"], answer["framework"]["constraint"], answer["framework"]["version"]


def fetched(reference, settings):
    with fetch_model(resolve(reference).resources, settings) as folder:
        files = (path for path in folder.path.rglob("*") if path.is_file())
        return {str(path.relative_to(folder.path)): path.read_text() for path in files}


def test_show_gives_back_the_original_bytes(shelf, command):
    path = write_model(shelf)
    text = "\ufeff# Café, with a comment\r\n" + path.read_text().replace("\n", "\r\n")
    path.write_bytes(text.encode())
    command("add", shelf)
    assert command("show", "NET").out == text
    assert command("show", "net", "--json").json["sha256"] == hashlib.sha256(text.encode()).hexdigest()
    assert command("show", "flow@1").out == (shelf / "Flow-1.5.0.yml").read_text()


def test_model_versions_resolve_by_range(shelf, command):
    for version in ("1.2", "1.10", "2.0.0", "3.0.0-rc.1"):
        write_model(shelf, "My Net", version)
    command("add", shelf)
    references = ["my_net", "MY-NET@^1", "flow/my-net@1.2", "my-net@latest", "my-net@3.0.0-rc.1"]
    assert [chosen(command, each)[0] for each in references] == [
        "2.0.0",
        "1.10",
        "1.2",
        "2.0.0",
        "3.0.0-rc.1",
    ]
    assert listed(command) == ["My Net@3.0.0-rc.1", "My Net@2.0.0", "My Net@1.10", "My Net@1.2"]
    assert "prerelease" in command("resolve", "my-net@>2.5", expect=1).err


def test_a_name_under_several_frameworks_must_be_qualified(shelf, command):
    write_model(shelf)
    write_model(shelf, framework="Other", version="2.0.0")
    command("add", shelf)
    failure = command("resolve", "net", "--json", expect=1).json["error"]
    assert failure["code"] == "AMBIGUOUS_MODEL"
    assert "Flow/net@1.0.0" in failure["message"] and "Other/net@2.0.0" in failure["message"]
    assert chosen(command, "flow/net") == ("1.0.0", "^1", "1.5.0")


def test_the_variant_that_resolves_highest_wins_and_a_tie_is_an_error(shelf, command):
    for wants in ("1.0", "^1", "^3"):
        write_model(shelf, wants=wants)
    command("add", shelf)
    assert chosen(command, "net") == ("1.0.0", "^1", "1.5.0")
    assert command("show", "net", "--constraint=1.0.x", "--json").json["constraint"] == "1.0"
    assert "no variant of Flow/net@1.0.0 resolves" in command("resolve", "net", "--device=gpu", expect=1).err
    command("add", write_model(shelf, wants="1.5"))
    assert "AMBIGUOUS_MODEL" in command("resolve", "net", expect=1).err
    command("remove", "net", "--constraint=^1")
    assert chosen(command, "net") == ("1.0.0", "1.5", "1.5.0")


def test_an_older_model_never_stands_in_for_one_that_does_not_resolve(shelf, command):
    write_model(shelf)
    write_model(shelf, version="2.0.0", wants="^9")
    command("add", shelf)
    assert "NO_MATCHING_VERSION" in command("resolve", "net", expect=1).err


@pytest.mark.parametrize(
    "change",
    [{"license": "BSD"}, {"name": "NET"}, {"version": "1.0"}, {"wants": "1.x"}, {"framework": "flow"}],
)
def test_a_published_version_never_changes_even_after_remove(tmp_path, command, change):
    original, changed = write_model(tmp_path / "a"), write_model(tmp_path / "b", **change)
    assert [command("add", original, "--json").json[0]["status"] for _ in range(2)] == ["added", "unchanged"]
    assert "VERSION_CONFLICT" in command("add", changed, expect=1).err
    command("remove", "net")
    assert "MODEL_NOT_FOUND" in command("show", "net", expect=1).err
    assert "was published, then removed" in command("add", changed, expect=1).err
    assert command("add", original, "--json").json[0]["status"] == "restored"
    assert command("show", "net").out == original.read_text()


def test_the_files_of_a_published_version_never_change(tmp_path, command, either_registry):
    (tmp_path / "graph.onnx").write_text("first")
    model = write_model(tmp_path, model={"graph_path": "graph.onnx"})
    command("add", model)
    (tmp_path / "graph.onnx").write_text("second")
    assert "other contents in graph.onnx" in command("add", model, expect=1).err
    assert [path.read_text() for path in (either_registry / "blobs").iterdir()] == ["first"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"name": "bad", "preproces": "x"}, "preproces"),
        ({"license": "BSD"}, "is also in"),
        ({"name": "bad", "model": {"graph_path": "absent.onnx"}}, "absent.onnx does not exist"),
        (
            {"name": "bad", "model": {"graph_path": "here.onnx", "graph_checksum": "0" * 32}},
            "CHECKSUM_MISMATCH",
        ),
    ],
)
def test_a_folder_is_added_whole_or_not_at_all(shelf, command, keys, cause):
    (shelf / "here.onnx").write_text("graph")
    write_model(shelf)
    write_model(shelf, file="z.yml", **keys)
    failure = command("add", shelf, expect=1).err
    assert cause in failure and "z.yml" in failure and "Nothing was added" in failure
    assert command("list", "--framework=flow", "--json").json == []


def test_a_model_works_after_its_folder_has_gone(shelf, command, settings):
    contents = {
        "net/files/graph.onnx": "graph",
        "net/files/tokens/a/vocabulary.txt": "words",
        "net/files/config.yaml": "not: a manifest",
        "net/hooks.py": HOOKS,
        "net/private.txt": "never named",
        "labels.txt": "cat\ndog\n",
    }
    for name, text in contents.items():
        (shelf / name).parent.mkdir(parents=True, exist_ok=True)
        (shelf / name).write_text(text)
    files = {"base_url": "files", "graph_path": "graph.onnx", "features_path": "../labels.txt"}
    write_model(
        shelf / "net",
        model=files | {"extra": [{"path": "tokens"}, {"path": "config.yaml"}]},
        hooks="hooks.py",
    )
    command("add", shelf)
    shutil.rmtree(shelf)
    assert fetched("net", settings) == {
        "graph.onnx": "graph",
        "labels.txt": "cat\ndog\n",
        "tokens/a/vocabulary.txt": "words",
        "config.yaml": "not: a manifest",
    }
    assert [source.code for source in find_model("net").hooks.sources] == [HOOKS]
    assert len(command("show", "net", "--json").json["files"]) == 5


def test_a_stored_archive_is_unpacked_as_before(shelf, tmp_path, command, settings):
    (tmp_path / "packed").mkdir()
    (tmp_path / "packed/graph.onnx").write_text("graph")
    shutil.make_archive(shelf / "all", "gztar", tmp_path / "packed")
    write_model(shelf, model={"base_url": "all.tar.gz", "is_archive": True, "graph_path": "graph.onnx"})
    command("add", shelf)
    shutil.rmtree(shelf)
    assert fetched("net", settings) == {"graph.onnx": "graph"}


@pytest.mark.parametrize("content", ["graph", HOOKS])
def test_a_damaged_stored_file_is_never_used(shelf, command, either_registry, content):
    (shelf / "graph.onnx").write_text("graph")
    (shelf / "hooks.py").write_text(HOOKS)
    write_model(shelf, model={"graph_path": "graph.onnx"}, hooks="hooks.py")
    command("add", shelf)
    blob = either_registry / "blobs" / hashlib.sha256(content.encode()).hexdigest()
    blob.chmod(0o644)
    blob.write_text(content[:-1] + " ")
    assert re.search("SHA-256|damaged", command("fetch", "net", expect=1).err)
    command("remove", "net")
    command("add", shelf)
    command("fetch", "net")


def test_a_damaged_file_in_a_stored_folder_is_never_used(shelf, command, home):
    (shelf / "saved/variables").mkdir(parents=True)
    (shelf / "saved/variables/data").write_text("weights")
    write_model(shelf, model={"graph_path": "saved"})
    command("add", shelf)
    command("fetch", "net")
    (stored,) = home.glob("**/models/*/saved/variables/data")
    stored.chmod(0o644)
    stored.write_text("WEIGHTS")
    assert "CHECKSUM_MISMATCH" in command("fetch", "net", expect=1).err


def test_other_users_cannot_read_the_store_or_its_copies(shelf, command, home, either_registry):
    write_model(shelf)
    command("add", shelf)
    command("resolve", "net")
    assert {path.stat().st_mode & 0o077 for path in (either_registry, *home.glob("remotes/*"))} == {0}


def test_a_second_variant_of_a_version_is_announced(shelf, command):
    write_model(shelf, wants="1.0")
    assert "variant" not in command("add", shelf).err
    assert "variant for 1.0" in command("add", write_model(shelf, wants="^1")).err


def test_a_published_model_predicts_after_its_folder_has_gone(tmp_path, warm, command):
    command("add", models.write_model(tmp_path / "real"))
    shutil.rmtree(tmp_path / "real")
    (tmp_path / "input.jsonl").write_text("[1, 2, 3]\n")
    assert command("predict", "sample", tmp_path / "input.jsonl", "--json").json["result"] == {"y": [2, 4, 6]}


def test_remove_deletes_only_the_files_that_nothing_else_names(shelf, command, settings, either_registry):
    for name in ("one", "two"):
        (shelf / f"{name}.onnx").write_text(name)
        write_model(shelf, name, model={"graph_path": f"{name}.onnx", "weights_path": "shared.bin"})
    (shelf / "shared.bin").write_text("shared")
    command("add", shelf)
    command("remove", "one")
    assert sorted(path.read_text() for path in (either_registry / "blobs").iterdir()) == ["shared", "two"]
    assert fetched("two", settings) == {"two.onnx": "two", "shared.bin": "shared"}


def test_remove_never_guesses(shelf, command):
    for version in ("1.0.0", "1.0.1", "2.0.0"):
        write_model(shelf, version=version)
    command("add", shelf)
    assert "net@1.0.1" in command("remove", "net@1.0", expect=1).err
    assert "nothing fits" in command("remove", "net@3", expect=1).err
    assert "is built in" in command("remove", "resnet-50", expect=1).err
    command("remove", "net@1", "--all")
    command("remove", "flow@1.5.0")
    assert listed(command) == ["net@2.0.0"]
    assert chosen(command, "net")[2] == "1.0.0"


def test_list_filters_and_leaves_out_hidden_models(shelf, command):
    write_model(
        shelf, "birds", description="Tells 100% of Ünusual birds apart.", output={"type": "classification"}
    )
    write_model(shelf, "cars", framework="Other", output={"type": "boundingbox"})
    write_model(shelf, "draft", hidden=True)
    command("add", shelf)
    assert listed(command) == ["birds@1.0.0", "cars@1.0.0"]
    assert listed(command, "--all", "--framework=FLOW") == ["birds@1.0.0", "draft@1.0.0"]
    assert listed(command, "--task=detection") == listed(command, "--task=boundingbox") == ["cars@1.0.0"]
    assert listed(command, "apart", "ünusual") == listed(command, "%") == ["birds@1.0.0"]
    assert listed(command, "apart", "cars") == []
    assert chosen(command, "draft") == ("1.0.0", "^1", "1.5.0")
    assert ["cars", "1.0.0", "Other", "^1", "detection"] in [
        row.split()[:5] for row in command("list").out.splitlines()
    ]


def test_a_published_manifest_replaces_the_built_in_one(tmp_path, command):
    builtin = command("resolve", "resnet-50", "--arch=amd64", "--json").json
    command("add", write_framework(tmp_path, builtin["framework"]["version"], "ONNXRUNTIME"))
    assert (
        command("resolve", "resnet-50", "--arch=amd64", "--json")
        .json["container"]["image"]
        .startswith("images.")
    )
    command(
        "add",
        write_model(tmp_path, "resnet_50", builtin["model"]["version"], "onnxruntime", "*", hidden=True),
    )
    assert chosen(command, "resnet-50")[1] == "*"
    listed = command("list", "resnet-50", "--framework=onnxruntime", "--json").json
    assert [entry["name"] for entry in listed] == ["detr-resnet-50"]


def test_a_store_of_a_newer_format_is_refused(shelf, command, either_registry):
    command("add", shelf)
    with closing(sqlite3.connect(either_registry / "registry.sqlite3")) as connection:
        connection.execute("PRAGMA user_version = 2")
    for arguments in (["list"], ["add", shelf], ["resolve", "resnet-50"]):
        assert "NEWER_FORMAT" in command(*arguments, expect=1).err


def test_a_damaged_store_is_an_error_and_is_left_alone(shelf, command, either_registry):
    either_registry.mkdir()
    (either_registry / "registry.sqlite3").write_text("not a database" * 100)
    assert "the registry cannot be used" in command("add", shelf, expect=1).err
    assert (either_registry / "registry.sqlite3").read_text() == "not a database" * 100


def test_impact_lists_the_moves_and_changes_nothing(shelf, tmp_path, command, either_registry):
    wanted = {
        "free": "^1",
        "pinned": "1.5",
        "waiting": "^1.6",
        "ahead": ">=1",
        "vendored": "1.0",
        "tied": "^1",
    }
    for name, wants in wanted.items():
        write_model(shelf, name, wants=wants, hidden=name == "free")
    write_model(shelf, "vendored", wants="1.6")
    write_model(shelf, "tied", wants="1.6")
    write_model(shelf, "unrelated", framework="Other")
    command("add", shelf)
    new, before = write_framework(tmp_path, "1.6.0"), (either_registry / "registry.sqlite3").read_bytes()

    moves = command("impact", new, "--json").json["moves"]
    assert [(move["name"], move["change"], move["from"], move["to"]) for move in moves] == [
        ("free", "moves", "1.5.0", "1.6.0"),
        ("tied", "breaks", "1.5.0", None),
        ("vendored", "moves", "1.0.0", "1.6.0"),
        ("waiting", "resolves", None, "1.6.0"),
    ]
    assert command("impact", new, "--json").json["held_back"] == [
        {"model": "Flow/pinned@1.0.0", "constraint": "1.5"}
    ]
    assert "replaces the variant for 1.0" in command("impact", new).out
    assert command("impact", new, "--arch=ppc64le", "--json").json["moves"] == []
    assert (either_registry / "registry.sqlite3").read_bytes() == before

    command("add", new)
    assert [chosen(command, name)[2] for name in ("free", "vendored", "waiting", "pinned")] == [
        "1.6.0"
    ] * 3 + ["1.5.0"]
    command("resolve", "tied", expect=1)
    assert command("impact", new, "--json").json["moves"] == []


def test_impact_shows_a_redefined_version(shelf, tmp_path, command):
    write_model(shelf)
    command("add", shelf)
    other = write_framework(tmp_path, "1.5.0", container={"ppc64le": {"cpu": "images.invalid/power"}})
    output = command("impact", other, "--json")
    assert [(move["from"], move["to"]) for move in output.json["moves"]] == [("1.5.0", "1.0.0")]
    assert "`add` would refuse it" in output.err
    version = chosen(command, "resnet-50")[2]
    moves = command("impact", write_framework(tmp_path, version, "onnxruntime"), "--json").json["moves"]
    assert {move["name"]: move["change"] for move in moves}["resnet-50"] == "redefined"
