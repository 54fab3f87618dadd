import io
import json
import os
import tarfile
import uuid
from contextlib import ExitStack, closing
from datetime import timedelta

import pytest
from support.models import write_model

import mlmodelscope
from mlmodelscope.containers.docker_engine import Engine
from mlmodelscope.containers.layer_archive import archive, content_of
from mlmodelscope.containers.layers import Builder, Layer
from mlmodelscope.containers.upkeep import list_builds, prune_builds
from mlmodelscope.progress import SILENT


@pytest.fixture
def own_home(tmp_path):
    """Without the layers that other tests share."""
    return mlmodelscope.Settings(tmp_path / "own-home")


@pytest.fixture
def add(docker, base_image, own_home):
    """Adds a layer with one file, and returns its tag and the stack that holds its lease."""
    name = f"mlmodelscope.invalid/test-{uuid.uuid4().hex}"
    with closing(Engine()) as engine:

        def add_layer(title, parent=base_image, command=()):
            layer = Layer(title, name + title, lambda scratch: {f"/{title}": name.encode()}, command)
            held = ExitStack()
            Builder(engine, own_home, SILENT, held).add(engine.find_image(parent), layer, f"{name}:{title}")
            return docker("images", "--format={{.Repository}}:{{.Tag}}", f"{name}:{title}-*"), held

        yield add_layer
    if tags := docker("images", "--format={{.Repository}}:{{.Tag}}", name).split():
        docker("rmi", *tags)


def pruned(settings, days=0, dry_run=False):
    result = prune_builds(timedelta(days=days), settings, SILENT, dry_run=dry_run)
    return [build.title for build in result.removed]


def test_an_archive_is_read_back_by_tar_and_ignores_the_umask_and_clock(tmp_path):
    long_name = "é" * 90
    (tmp_path / "empty").mkdir(mode=0o700)
    (tmp_path / long_name).write_bytes(large := os.urandom((2 << 20) + 1))
    (tmp_path / long_name).chmod(0o700)
    (tmp_path / "link").symlink_to("empty")
    content = content_of(tmp_path, "/opt/own") | {"/a/b": b"text"}
    with tarfile.open(fileobj=io.BytesIO(b"".join(archive(content, lambda amount: None)))) as read:
        assert {each.name: (each.type, each.mode, each.mtime, each.uid) for each in read} == {
            "a": (tarfile.DIRTYPE, 0o755, 0, 0),
            "a/b": (tarfile.REGTYPE, 0o644, 0, 0),
            "opt/own": (tarfile.DIRTYPE, 0o755, 0, 0),
            "opt/own/empty": (tarfile.DIRTYPE, 0o755, 0, 0),
            "opt/own/link": (tarfile.SYMTYPE, 0o644, 0, 0),
            f"opt/own/{long_name}": (tarfile.REGTYPE, 0o755, 0, 0),
        }
        assert read.extractfile(f"opt/own/{long_name}").read() == large
        assert read.extractfile("a/b").read() == b"text"


def test_a_failed_command_is_reported_and_leaves_nothing(add, docker, own_home):
    marker = uuid.uuid4().hex
    with pytest.raises(mlmodelscope.SetupError, match=rf"(?s)code 3.*{marker}"):
        add("broken", command=["sh", "-c", f"echo {marker}; exit 3"])
    assert marker not in docker("ps", "--all", "--no-trunc")
    assert not list(own_home.home.rglob("*.partial"))
    assert list_builds(own_home, SILENT) == []


def test_layers_are_pruned_only_once_nothing_needs_them(add, docker, base_image, own_home):
    lower, lower_held = add("lower", command=["true"])
    upper, upper_held = add("upper", lower, command=["true"])
    assert pruned(own_home) == []
    lower_held.close(), upper_held.close()
    assert pruned(own_home, days=1) == []

    container = docker("create", upper, "true")
    assert pruned(own_home) == []
    docker("rm", container)
    users_name = upper.partition(":")[0] + ":mine"
    docker("tag", upper, users_name)
    assert [(build.title, build.in_use) for build in list_builds(own_home, SILENT)] == [
        ("upper", True),
        ("lower", True),
    ]
    docker("rmi", users_name)

    assert pruned(own_home, dry_run=True) == pruned(own_home) == ["upper", "lower"]
    assert docker("images", "--quiet", upper.partition(":")[0]) == ""
    assert docker("images", "--quiet", base_image)


def test_an_environment_is_shared_with_its_lock_and_pruned_once_unused(tmp_path, settings, cli):
    manifest, lock = write_model(tmp_path), tmp_path / "models.lock"
    with mlmodelscope.load(manifest):
        assert pruned(settings) == []
    cli("lock", manifest, "--lockfile", lock)
    with mlmodelscope.load(manifest, locked=lock) as model:
        assert model.predict([1, 2, 3])["y"].tolist() == [2, 4, 6]
        (build,) = list_builds(settings, SILENT)
        assert (build.title, build.in_use) == ("Onnxruntime 1.32.0", True)
    assert pruned(settings, days=1) == []
    assert pruned(settings) == ["Onnxruntime 1.32.0"]
    assert not [path for path in (settings.home / "environments").iterdir() if path.is_dir()]


def test_a_record_from_a_later_release_is_refused(settings):
    folder = settings.home / "environments" / ("0" * 16)
    folder.mkdir(parents=True)
    folder.with_suffix(".json").write_text(json.dumps({"format": 2}))
    with pytest.raises(mlmodelscope.SetupError, match="it has format 2"):
        pruned(settings)
    assert folder.exists()


def test_requirements_and_locks_share_the_frameworks_layer(docker, tmp_path, cli):
    def layers_of(*arguments):
        built = cli("build", *arguments, "--json")
        tag = json.loads(built.stdout)["tag"]
        layers = json.loads(docker("inspect", "--format={{json .RootFS.Layers}}", tag))
        docker("rmi", tag)
        return layers

    plain, lock = write_model(tmp_path / "plain"), tmp_path / "models.lock"
    cli("lock", plain, "--lockfile", lock)
    layers = layers_of(plain)
    assert layers_of(plain, "--locked", "--lockfile", lock) == layers
    with_six = layers_of(write_model(tmp_path / "six", requirements=["six"]))
    # Above the framework are the predictor, the server, the weights and the rest.
    assert with_six[:-5] == layers[:-4]
