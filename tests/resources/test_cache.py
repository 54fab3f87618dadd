import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import numpy as np
import onnx
import pytest
from support.fetching import (
    MIB,
    fetched,
    files_in,
    kept_files,
    md5,
    noise,
    refusal,
    resources_of,
    sha256,
    write_manifest,
)

from mlmodelscope.api.caching import list_cache, prune_cache, verify_cache
from mlmodelscope.api.fetching import fetch
from mlmodelscope.containers.usage import environments_folder
from mlmodelscope.errors import SetupError
from mlmodelscope.resources import blobs
from mlmodelscope.resources.model_folder import fetch_model
from mlmodelscope.resources.probe import read_url

NOW = timedelta(0)


def blob_of(settings, data):
    return settings.home / "cache/blobs" / sha256(data)


def overwrite(path, data):
    """Damage that keeps the file's mode and time."""
    status = path.stat()
    path.chmod(0o644)
    path.write_bytes(data)
    path.chmod(status.st_mode)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_warm_pinned_fetch_asks_nobody_hashes_nothing_and_imports_no_client(nginx, settings, tmp_path):
    graph, weights = noise(MIB), noise(MIB, seed=1)
    manifest = write_manifest(
        tmp_path,
        graph_path=nginx.put("a.pb", graph),
        graph_checksum=md5(graph),
        weights_path=nginx.put("b.pb", weights),
        weights_checksum=sha256(weights),
    )
    fetch(manifest, settings=settings).close()
    program = (
        "import hashlib, sys; from mlmodelscope.api.fetching import fetch; del hashlib.file_digest; "
        "fetch(sys.argv[1]).close(); print({'urllib3', 'botocore', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, manifest], text=True) == "set()\n"
    assert len(nginx.requests()) == 2


def test_a_lock_finds_what_was_fetched_unpinned_even_after_the_source_moved_on(nginx, settings):
    (graph,) = resources_of(graph_path=nginx.put("a.pb", b"one"))
    fetch_model([graph], settings).close()
    fetched(settings, nginx.put("a.pb", b"two"))
    asked = nginx.requests()
    with fetch_model([replace(graph, sha256=sha256(b"one"))], settings) as folder:
        assert folder.files[0].path.read_bytes() == b"one"
    assert nginx.requests() == asked


@pytest.fixture(params=["tiny", "stamped"])
def either_size(request, monkeypatch):
    if request.param == "stamped":
        monkeypatch.setattr(blobs, "TINY_FILE_SIZE", 0)


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize("damage", [b"", b"weigh", b"WEIGHTS"])
def test_only_the_damaged_entry_is_fetched_again(nginx, settings, damage):
    model = {"weights_path": nginx.put("b.pb", b"graph"), "weights_checksum": md5(b"graph")}
    url = nginx.put("a.pb", b"weights")
    fetched(settings, url, sha256(b"weights"), **model)
    for path in (blob_of(settings, b"weights"), *settings.home.glob("cache/folders/*/a.pb")):
        overwrite(path, damage)
    assert "damaged" in refusal("OFFLINE", replace(settings, offline=True), url, sha256(b"weights"), **model)
    assert fetched(settings, url, sha256(b"weights"), **model) == b"weights"
    assert [path for method, path, _, _ in nginx.requests()[2:] if method == "GET"] == ["/a.pb"]


@pytest.mark.parametrize("garbage", [b"", b"\xff{", b"[]", b'{"files": 1}'])
@pytest.mark.usefixtures("either_size")
def test_damaged_records_are_made_again(nginx, settings, garbage):
    url = nginx.put("a.pb", b"one")
    fetched(settings, url, md5(b"one"))
    for pattern in ("sources/*", "stamps/*", "folders/*.json"):
        for path in settings.home.glob(f"cache/{pattern}"):
            path.write_bytes(garbage)
    assert len(list_cache(settings=settings)) == 1
    assert fetched(settings, url, md5(b"one")) == b"one"


@pytest.mark.usefixtures("either_size")
def test_a_runtime_cannot_damage_the_cache(nginx, settings, monkeypatch):
    monkeypatch.setattr(blobs, "LARGE_FILE_SIZE", 5)
    resources = resources_of(graph_path=nginx.put("a.pb", b"graph"), weights_path=nginx.put("b.pb", b"b"))
    with fetch_model(resources, settings) as folder:
        overwrite(folder.files[0].path, b"GRAPH")
        folder.files[1].path.unlink()
        (folder.files[1].path / "stray").mkdir(parents=True)
        (folder.path / "a.pb.optimized").write_bytes(b"stray")
    with fetch_model(resources, replace(settings, offline=True)) as folder:
        assert files_in(folder.path) == {"a.pb": b"graph", "b.pb": b"b"}


def test_fetching_alone_does_not_copy_large_files(nginx, settings, monkeypatch):
    monkeypatch.setattr(blobs, "LARGE_FILE_SIZE", 5)
    resources = resources_of(graph_path=nginx.put("a.pb", b"graph"))
    with fetch_model(resources, settings, reader="user") as folder:
        assert folder.files[0].path.samefile(blob_of(settings, b"graph"))
        overwrite(folder.files[0].path, b"GRAPH")
    with fetch_model(resources, settings, reader="user") as folder:
        assert folder.files[0].path.read_bytes() == b"graph"


@pytest.mark.parametrize(("first", "second"), [("framework", "user"), ("user", "framework")])
def test_a_model_without_hooks_takes_its_size_once_and_no_edit_reaches_it(
    nginx, settings, monkeypatch, first, second
):
    monkeypatch.setattr(blobs, "LARGE_FILE_SIZE", 5)
    resources, files = resources_of(graph_path=nginx.put("a.pb", b"graph")), {}
    for reader in ("product", "hooks", first, second):
        with fetch_model(resources, settings, reader=reader) as folder:
            files[reader] = folder.files[0].path
    assert {r for r, path in files.items() if path.samefile(blob_of(settings, b"graph"))} == {
        "product",
        first,
    }
    overwrite(files["user"], b"GRAPH")
    assert files["framework"].read_bytes() == files["hooks"].read_bytes() == b"graph"


def test_a_small_file_leaves_only_its_blob_its_copy_a_record_and_a_lock(nginx, settings):
    files = [{"path": nginx.put(str(n), b"%d" % n), "checksum": sha256(b"%d" % n)} for n in range(200)]
    with fetch_model(resources_of(graph_path=files[0]["path"], extra=files[1:]), settings) as folder:
        assert files_in(folder.path) == {str(n): b"%d" % n for n in range(200)}
    assert len(nginx.requests()) == 200
    assert len(list(settings.home.rglob("*"))) < 4 * 200 + 20


def test_onnx_finds_its_external_data_in_a_folder_that_anyone_can_read(nginx, settings):
    weights = onnx.numpy_helper.from_array(np.arange(999, dtype="float32"), "w")
    model = onnx.helper.make_model(onnx.helper.make_graph([], "net", [], [], [weights]))
    (nginx.root / "data").mkdir()
    onnx.save(model, nginx.root / "a.onnx", save_as_external_data=True, location="data/w.bin")
    extra = [{"path": "data/w.bin", "name": "data/w.bin"}]
    usual_mask = os.umask(0o077)
    try:
        folder = fetch_model(resources_of(base_url=nginx.url, graph_path="a.onnx", extra=extra), settings)
    finally:
        os.umask(usual_mask)
    with folder:
        assert onnx.numpy_helper.to_array(onnx.load(folder.files[0].path).graph.initializer[0])[-1] == 998
        assert {path.stat().st_mode & 0o777 for path in (folder.path, *folder.path.rglob("*"))} == {
            0o755,
            0o444,
        }


@pytest.mark.usefixtures("either_size")
def test_a_cache_that_was_copied_to_another_machine_works_offline(nginx, settings, tmp_path):
    url = nginx.put("a.pb", b"one")
    fetched(settings, url, md5(b"one"))
    shutil.copytree(settings.home, tmp_path / "copy", copy_function=shutil.copyfile)
    assert fetched(replace(settings, home=tmp_path / "copy", offline=True), url, md5(b"one")) == b"one"


def test_a_file_is_hashed_once_more_after_the_first_restart(nginx, settings, monkeypatch):
    url, hashed = nginx.put("a.pb", b"one"), []
    monkeypatch.setattr(blobs, "TINY_FILE_SIZE", 0)
    monkeypatch.setattr(blobs, "hash_file", lambda path: hashed.append(path) or sha256(path.read_bytes()))
    counts = []
    for boot in ("first", "first", "second", "third"):
        monkeypatch.setattr(blobs, "boot_id", lambda boot=boot: boot)
        fetched(settings, url, sha256(b"one"))
        counts.append(hashed.count(blob_of(settings, b"one")))
    assert counts == [0, 0, 1, 1]


def test_verify_finds_and_removes_damage(nginx, settings, cli):
    fetched(settings, nginx.put("a.pb", b"one"))
    overwrite(blob_of(settings, b"one"), b"two")
    answer = json.loads(cli("cache", "verify", "--json", expect=1).stdout)
    assert answer == {"ok": False, "checked": 2, "damaged": [str(blob_of(settings, b"one"))]}
    assert verify_cache(settings=settings).damaged == ()


def test_prune_spares_recent_and_running_models(nginx, settings, cli):
    for name in ("old", "recent", "running"):
        fetched(settings, nginx.put(name, name.encode()))
    with fetch_model(resources_of(graph_path=f"{nginx.url}/running"), settings) as running:
        for model in list_cache(settings=settings):
            if "recent" not in model.files:
                os.utime(model.path.with_suffix(".json"), (0, 0))
        assert "in use" in cli("cache", "list").stdout
        assert len(prune_cache(NOW, dry_run=True, settings=settings).removed) == 2
        assert [list(model.files) for model in prune_cache(settings=settings).removed] == [["old"]]
        assert "/recent" in cli("cache", "prune", "--all").stdout
        assert files_in(running.path) == {"running": b"running"}
        assert list(settings.home.glob("cache/blobs/*")) == [blob_of(settings, b"running")]
    assert fetched(replace(settings, offline=True), f"{nginx.url}/running") == b"running"
    assert prune_cache(NOW, settings=settings).freed > 0
    assert kept_files(settings) == []


def test_prune_spares_a_manifest_that_was_read_lately_though_fetched_long_ago(nginx, settings):
    url, offline = nginx.put("model.yml", b"name: net"), replace(settings, offline=True)
    read_url(url, settings, 99)
    for record in settings.home.glob("cache/sources/*"):
        os.utime(record, (0, 0))
    read_url(url, offline, 99)
    prune_cache(settings=settings)
    assert read_url(url, offline, 99) == b"name: net"


def test_the_commands_cover_environments(settings, command):
    (folder := environments_folder(settings) / ("a" * 16)).mkdir(parents=True)
    (folder / "package").write_bytes(bytes(2000))
    assert [build["size"] for build in command("cache", "list", "--json").json["builds"]] == [2000]
    assert "environment" in command("cache", "list").out
    assert "Would free 2.00kB" in command("cache", "prune", "--all", "--dry-run").out
    assert len(command("cache", "prune", "--all", "--json").json["removed_builds"]) == 1
    assert not folder.exists()


def test_a_dead_process_holds_no_lease(nginx, settings, tmp_path):
    manifest = write_manifest(tmp_path, graph_path=nginx.put("a.pb", b"one"))
    program = (
        "import sys; from mlmodelscope.api.fetching import fetch; held = fetch(sys.argv[1]); input('\\n')"
    )
    command = [sys.executable, "-c", program, manifest]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert prune_cache(NOW, settings=settings).removed == ()
        holder.kill()
        holder.wait()
    assert len(prune_cache(NOW, settings=settings).removed) == 1


def test_a_newer_cache_is_refused_and_left_alone(settings):
    (settings.home / "cache").mkdir()
    (settings.home / "cache/format").write_text("2")
    with pytest.raises(SetupError, match="format 2"):
        prune_cache(settings=settings)
    assert [path.name for path in (settings.home / "cache").iterdir()] == ["format"]
