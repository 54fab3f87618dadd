import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import uuid

import pytest
from support import models
from support.needs import program
from support.registry_fixtures import running_registry
from support.shelves import recipe, write_framework, write_model
from support.source_servers import free_port, serving

from mlmodelscope.api import finding
from mlmodelscope.api.resolving import resolve
from mlmodelscope.errors import FetchError, ResolutionError
from mlmodelscope.manifests.entries import Entry
from mlmodelscope.resources.model_folder import fetch_model

HOOKS = "def after_postprocess(ctx, data):\n    return data\n"
DIGEST = "sha256:" + "1" * 64


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def write_pinned_framework(folder, version, digest=DIGEST):
    """Its images have digests already, so locking it asks nobody."""
    images = {arch: {"cpu": f"images.invalid/flow@{digest}"} for arch in ("amd64", "arm64")}
    return write_framework(folder, version, container=images)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "graph.onnx").write_text("graph")
    (tmp_path / "hooks.py").write_text(HOOKS)
    write_model(tmp_path, file="net.yml", model={"graph_path": "graph.onnx"}, hooks="hooks.py")
    write_pinned_framework(tmp_path / "frameworks", "1.0.0")


@pytest.fixture
def run(command):
    """Runs a command for amd64, with the project's frameworks."""
    return lambda *arguments, **options: command(
        *arguments, "--arch=amd64", "--frameworks=frameworks", **options
    )


@pytest.fixture
def lock_file(tmp_path):
    return tmp_path / "modelscope.lock"


def locked(model, **options):
    return resolve(model, locked="modelscope.lock", arch="amd64", frameworks="frameworks", **options)


def contents(resolution, settings):
    with fetch_model(resolution.resources, settings) as folder:
        return [file.path.read_bytes() for file in folder.files]


def test_the_lock_holds_the_whole_answer_and_nothing_of_this_machine(tmp_path, run, lock_file):
    run("lock", "net.yml", "--platform=linux/aarch64")
    pinned = {
        "framework": {
            "version": "1.0.0",
            "manifest_sha256": sha256((tmp_path / "frameworks/Flow-1.0.0.yml").read_bytes()),
        },
        "container": {"image": f"images.invalid/flow@{DIGEST}", "source": "framework", "digest": DIGEST},
    }
    assert json.loads(first := lock_file.read_text()) == {
        "format": 1,
        "models": [
            {
                "requested": "net.yml",
                "name": "net",
                "version": "1.0.0",
                "framework": "Flow",
                "constraint": "^1",
                "manifest_sha256": sha256((tmp_path / "net.yml").read_bytes()),
                "hooks_sha256": sha256(HOOKS.encode()),
                "files": [{"role": "graph", "name": "graph.onnx", "sha256": sha256(b"graph")}],
                "platforms": {"linux/amd64/cpu": pinned, "linux/arm64/cpu": pinned},
            }
        ],
    }
    run("lock", tmp_path / "net.yml", "--platform=linux/arm64")
    assert lock_file.read_text() == first


def test_newer_versions_move_nothing_until_the_next_lock(tmp_path, command, either_registry):
    def versions(*arguments):
        answer = command("resolve", "net", "--json", "--arch=amd64", *arguments).json
        return answer["model"]["version"], answer["framework"]["version"]

    command("add", "net.yml", "frameworks")
    command("lock", "net", "--arch=amd64")
    newer = write_model(tmp_path, version="1.1.0", model={"graph_path": "graph.onnx"})
    command("add", newer, write_pinned_framework(tmp_path, "1.1.0"))
    assert versions("--locked") == ("1.0.0", "1.0.0")
    assert versions() == ("1.1.0", "1.1.0")
    assert "the lock keeps 1.0.0" in command("resolve", "net", "--locked", "--arch=amd64").err
    assert "NOT_LOCKED" in command("resolve", "net@1.1", "--locked", expect=1).err
    assert "Flow/net@1.0.0 on Flow 1.0.0 -> Flow/net@1.1.0 on Flow 1.1.0" in command("lock", "net").err
    assert versions("--locked") == ("1.1.0", "1.1.0")


def test_locking_again_looks_at_each_model_a_few_times(tmp_path, run, monkeypatch):
    paths = [write_model(tmp_path, f"net{n}", model={"graph_path": "graph.onnx"}) for n in range(30)]
    run("lock", *paths)
    looks, identity = [], Entry.identity.fget
    monkeypatch.setattr(Entry, "identity", property(lambda entry: looks.append(1) or identity(entry)))
    reads, load_file = [], finding.load_file
    monkeypatch.setattr(finding, "load_file", lambda path: reads.append(path) or load_file(path))
    run("lock", *paths, "--frameworks=.")
    assert len(looks) < 10 * len(paths) and len(reads) < 5 * len(paths)


def test_a_locked_model_that_was_removed_is_named(tmp_path, command):
    command("add", "net.yml", "frameworks", write_model(tmp_path, version="0.9.0"))
    command("lock", "net", "--arch=amd64")
    command("remove", "net@1")
    assert (
        "the registry does not have it" in command("resolve", "net", "--locked", "--arch=amd64", expect=1).err
    )


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("net.yml", "the manifest of Flow/net@1.0.0"),
        ("hooks.py", "the hooks of Flow/net@1.0.0, in hooks.py"),
        ("graph.onnx", "the lock expects the SHA-256"),
        ("frameworks/Flow-1.0.0.yml", "the manifest of Flow 1.0.0"),
    ],
)
def test_a_changed_file_is_refused_and_named(tmp_path, run, file, cause):
    run("lock", "net.yml")
    run("resolve", "net.yml", "--locked")
    with (tmp_path / file).open("a") as changed:
        changed.write("# changed\n")
    assert cause in run("resolve", "net.yml", "--locked", expect=1).err


def test_what_the_lock_does_not_cover_is_refused(tmp_path, run):
    assert "no such lock file" in run("resolve", "net.yml", "--locked", expect=1).err
    run("lock", "net.yml", "-o", "other.lock")
    lock = "--lockfile=other.lock"
    assert "not for linux/amd64/gpu" in run("resolve", "net.yml", lock, "--device=gpu", expect=1).err
    assert "is not locked" in run("resolve", write_model(tmp_path, "other"), lock, expect=1).err
    shutil.rmtree("frameworks")
    write_pinned_framework(tmp_path / "frameworks", "1.1.0")
    assert "Flow 1.0.0 is locked, but is no longer known" in run("resolve", "net.yml", lock, expect=1).err


def test_the_choice_of_container_is_locked_too(tmp_path, run):
    own = {"amd64": {"cpu": f"images.invalid/own@{DIGEST}"}}
    model = write_model(tmp_path, model={"graph_path": "graph.onnx"}, container=own)
    run("lock", model)
    assert "LOCK_DRIFT" in run("resolve", model, "--locked", "--framework-container", expect=1).err
    run("lock", model, "--framework-container")
    assert locked(model).container.image == f"images.invalid/flow@{DIGEST}"


def test_locking_one_model_keeps_the_others_and_a_failure_keeps_the_file(tmp_path, run, lock_file):
    run("lock", "net.yml")
    run("lock", write_model(tmp_path, "another", model={"graph_path": "graph.onnx"}))
    before = lock_file.read_text()
    assert [model["name"] for model in json.loads(before)["models"]] == ["another", "net"]
    run("lock", "net.yml", write_model(tmp_path, "unresolved", wants="^9"), expect=1)
    assert lock_file.read_text() == before


@pytest.mark.parametrize(
    ("text", "code"),
    [('{"format": 2, "other": 1}', "NEWER_FORMAT"), ("<<<<<<< HEAD", "BAD_LOCK"), ("[]", "BAD_LOCK")],
)
def test_a_lock_that_cannot_be_read_is_refused_and_not_overwritten(run, lock_file, text, code):
    lock_file.write_text(text)
    assert code in run("resolve", "net.yml", "--locked", expect=1).err
    assert code in run("lock", "net.yml", expect=1).err
    assert lock_file.read_text() == text


def test_a_moved_branch_still_gives_the_locked_commit(tmp_path, run, repository, settings, home, lock_file):
    commit = repository.commit({"graph.onnx": b"first"})
    model = write_model(tmp_path, model={"graph_path": f"{repository.url}//graph.onnx?ref=main"})
    run("lock", model)
    assert json.loads(lock_file.read_text())["models"][0]["files"][0]["commit"] == commit
    repository.commit({"graph.onnx": b"second"})
    shutil.rmtree(home)
    assert contents(locked(model), settings) == [b"first"]


def test_a_warm_machine_asks_nobody_and_a_cold_one_refuses_new_bytes(
    tmp_path, run, shelf_server, shelf_requests, settings, home, lock_file
):
    url = f"{shelf_server}/net.yml?signature=secret"
    run("lock", url)
    assert "secret" not in lock_file.read_text()
    (tmp_path / "graph.onnx").write_text("overwritten")
    shelf_requests.clear()
    assert contents(locked(url), settings) == [b"graph"]
    assert shelf_requests == []
    shutil.rmtree(home)
    with pytest.raises(FetchError, match="the lock expects"):
        contents(locked(url), settings)


def test_a_warm_machine_needs_no_registry(tmp_path, command, monkeypatch, settings):
    with running_registry(tmp_path / "server") as server:
        monkeypatch.setenv("MLMODELSCOPE_REGISTRY", server.url)
        monkeypatch.setenv("MLMODELSCOPE_REGISTRY_TOKEN", server.token)
        command("add", "net.yml", "frameworks")
        command("lock", "net", "--arch=amd64")
    assert "REGISTRY_UNREACHABLE" in command("resolve", "net", expect=1).err
    assert contents(resolve("net", arch="amd64", locked="modelscope.lock"), settings) == [b"graph"]


def test_every_package_is_pinned_for_each_platform(tmp_path, run):
    packages = ["python-dateutil==2.8.2", "appnope==0.1.3; sys_platform == 'darwin'"]
    platforms = ["linux/amd64", "darwin/arm64"]
    dated = recipe(packages=packages, platforms=platforms, **{"exclude-newer": "2022-06-01"})
    write_framework(tmp_path / "frameworks", "1.1.0", recipe=dated)
    model = write_model(tmp_path, model={"graph_path": "graph.onnx"}, requirements=["idna==3.3"])
    run("lock", model, "--platform=darwin/arm64")
    common = ("idna==3.3", "python-dateutil==2.8.2", "six==1.16.0")
    assert locked(model).packages == common
    mac = resolve(model, locked="modelscope.lock", frameworks="frameworks", system="darwin", arch="arm64")
    assert mac.packages == ("appnope==0.1.3", *common)


def test_a_prediction_runs_with_the_locked_packages(tmp_path, warm, cli, lock_file):
    hook = "import flatbuffers\ndef postprocess(ctx, data):\n    return [flatbuffers.__version__]"
    model = models.write_model(tmp_path / "real", postprocess=hook)
    cli("lock", model)
    content = json.loads(lock_file.read_text())
    for pinned in content["models"][0]["platforms"].values():
        others = [package for package in pinned["packages"] if not package.startswith("flatbuffers==")]
        pinned["packages"] = [*others, "flatbuffers==24.3.25"]
    lock_file.write_text(json.dumps(content))
    (tmp_path / "input.jsonl").write_text("[1, 2, 3]\n")
    finished = cli("predict", model, "input.jsonl", "--locked", "--trust-code", "--json")
    assert json.loads(finished.stdout)["result"] == "24.3.25"


@pytest.mark.parametrize("image", ["own:v1", "mlmodelscope.invalid/own:v1"])
def test_an_image_that_could_not_be_pinned_does_not_run_under_the_lock(tmp_path, run, monkeypatch, image):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    model = write_model(tmp_path, model={"graph_path": "graph.onnx"}, container={"amd64": {"cpu": image}})
    assert "without a digest" in run("lock", model).err
    assert "is not pinned" in run("resolve", model, "--locked").err
    with pytest.raises(ResolutionError, match="could not pin"):
        locked(model).container.check(DIGEST)


def test_an_image_is_pinned_by_digest_though_its_tag_moves(tmp_path, run, docker):
    port = free_port()
    name = f"127.0.0.1:{port}/lock-{uuid.uuid4().hex[:8]}"
    storage = {"filesystem": {"rootdirectory": str(tmp_path / "images")}}
    config = {"version": 0.1, "storage": storage, "http": {"addr": f"127.0.0.1:{port}"}}
    (tmp_path / "registry.json").write_text(json.dumps(config))
    model = write_model(
        tmp_path, model={"graph_path": "graph.onnx"}, container={"amd64": {"cpu": f"{name}:v1"}}
    )

    def make_image(member):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as packer:
            packer.addfile(tarfile.TarInfo(member))
        subprocess.run(["docker", "import", "-", f"{name}:v1"], input=archive.getvalue(), check=True)

    def push_and_forget():
        digest = docker("push", f"{name}:v1").partition("digest: ")[2].split()[0]
        run("lock", model, "-o", "local.lock")
        docker("rmi", f"{name}:v1")
        return digest

    with serving([program("docker-registry"), "serve", tmp_path / "registry.json"], port, tmp_path / "log"):
        make_image("first")
        assert "never pushed" in run("lock", model).err
        unpushed = locked(model).container
        unpushed.check(docker("inspect", "--format={{.Id}}", f"{name}:v1").strip())
        first = push_and_forget()
        run("lock", model)
        make_image("second")
        with pytest.raises(ResolutionError, match="and the lock has sha256:"):
            unpushed.check(docker("inspect", "--format={{.Id}}", f"{name}:v1").strip())
        second = push_and_forget()
    assert first != second
    assert locked(model).container.image == f"{name}@{first}"
    assert second in (tmp_path / "local.lock").read_text()
