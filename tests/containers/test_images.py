import hashlib
import io
import json
import socket
import subprocess
import tarfile
from platform import machine

import pytest
from support.models import write_model
from support.needs import program
from uv import find_uv_bin

import mlmodelscope

READ_MARK = "import os\ndef postprocess(ctx, data): return [os.environ.get('MARK')]"


def everywhere(image):
    return {arch: {"cpu": image} for arch in ("amd64", "arm64")}


@pytest.fixture
def unreachable_image():
    """A name whose registry is a closed port on this machine."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}/python:3.11"


@pytest.fixture
def derive(docker, base_image):
    def build(name, instructions):
        tag = f"example.invalid/test:{name}"
        docker("build", "--tag", tag, "-", input=f"FROM {base_image}\n{instructions}\n")
        return tag

    return build


def test_a_failed_pull_of_the_base_points_to_the_script(docker, tmp_path, monkeypatch, unreachable_image):
    monkeypatch.setenv("MLMODELSCOPE_BASE_IMAGE", unreachable_image)
    with pytest.raises(mlmodelscope.SetupError, match="scripts/make-base-image") as raised:
        mlmodelscope.load(write_model(tmp_path), runtime="docker")
    assert raised.value.code == "PULL_FAILED"


def test_a_missing_override_names_the_flag_that_ignores_it(docker, tmp_path, unreachable_image):
    manifest = write_model(tmp_path, container=everywhere(unreachable_image))
    with pytest.raises(mlmodelscope.SetupError, match="--framework-container"):
        mlmodelscope.load(manifest, runtime="docker")
    with mlmodelscope.load(manifest, runtime="docker", framework_container=True) as model:
        assert model.predict([1, 2, 3])["y"].tolist() == [2, 4, 6]


def test_the_local_runtime_says_that_it_leaves_an_override_unused(warm, cli, tmp_path):
    manifest = write_model(tmp_path, container=everywhere("registry.example/own:1"))
    (tmp_path / "input.json").write_text("[1, 2, 3]")
    assert "registry.example/own:1, is unused" in cli("predict", manifest, tmp_path / "input.json").stderr


def test_an_override_without_python_says_what_it_lacks(derive, start):
    image = derive("no-python", "RUN rm -f /usr/bin/python* /usr/local/bin/python*")
    with pytest.raises(mlmodelscope.SetupError, match=r"lacks Python 3\.11 or later"):
        start(container=everywhere(image), runtime="docker")


def test_a_lock_refuses_an_image_that_was_rebuilt_under_its_name(derive, cli, tmp_path):
    manifest = write_model(tmp_path, container=everywhere(derive("rebuilt", "ENV MARK=first")))
    cli("lock", manifest, cwd=tmp_path)
    derive("rebuilt", "ENV MARK=second")
    assert "LOCK_DRIFT" in cli("build", manifest, "--locked", cwd=tmp_path, expect=1).stderr


def test_a_base_without_an_old_python_says_how_to_make_one(docker, tmp_path):
    manifest = write_model(tmp_path, framework="1.14.0")
    manifest.write_text(manifest.read_text().replace("Onnxruntime", "TensorFlow"))
    with pytest.raises(
        mlmodelscope.SetupError, match=r"(?s)lacks Python 3\.7.*make-base-image NAME python=3\.7"
    ):
        mlmodelscope.load(manifest, runtime="docker")


@pytest.mark.slow
def test_a_missing_python_is_added_from_uvs_builds(docker, start, scripted, tmp_path, monkeypatch):
    """uv is pointed at a server of ours, which has conda-forge's Python in the form of uv's own builds."""
    create = ["create", "-qy", "--override-channels", "-c", "conda-forge", "-p", tmp_path / "python"]
    subprocess.run([program("micromamba"), *create, "python=3.8.20"], check=True)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as packer:
        packer.add(tmp_path / "python", "python")
    build = {
        "name": "cpython",
        "arch": {"family": machine(), "variant": None},
        "os": "linux",
        "libc": "gnu",
        "major": 3,
        "minor": 8,
        "patch": 20,
        "url": scripted.put("python.tar.gz", archive.getvalue()),
        "sha256": hashlib.sha256(archive.getvalue()).hexdigest(),
    }
    (tmp_path / "builds.json").write_text(json.dumps({f"cpython-3.8.20-linux-{machine()}-gnu": build}))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS_JSON_URL", str(tmp_path / "builds.json"))
    monkeypatch.delenv("UV_PYTHON_DOWNLOADS")
    hook = "import sys\ndef postprocess(ctx, data): return [sys.executable]"
    model = start(framework="1.8.0", postprocess=hook, runtime="docker")
    assert model.predict([1, 2, 3]) == "/opt/mlmodelscope/python3.8/bin/python3"


@pytest.mark.slow
def test_an_override_gets_the_predictor_and_the_framework_as_layers(derive, start):
    image = derive("plain", 'ENV MARK=plain\nUSER 1000\nENTRYPOINT ["false"]')
    model = start(container=everywhere(image), postprocess=READ_MARK, runtime="docker")
    assert model.predict([1, 2, 3]) == "plain"


@pytest.mark.slow
def test_an_overrides_own_framework_is_used_and_its_version_checked(docker, base_image, start, tmp_path):
    platform = ["--python-version=3.11", "--python-platform=linux"]
    subprocess.run(
        [
            find_uv_bin(),
            "pip",
            "install",
            "-q",
            *platform,
            "--target",
            tmp_path / "site",
            "onnxruntime==1.23.2",
        ],
        check=True,
    )
    (tmp_path / "Dockerfile").write_text(f"FROM {base_image}\nCOPY site /site\nENV PYTHONPATH=/site\n")
    image = "mlmodelscope.invalid/test:own-framework"
    docker("build", "--tag", image, tmp_path)
    hook = "import onnxruntime, six\ndef postprocess(ctx, data): return [onnxruntime.__file__]"
    model = start(
        container=everywhere(image),
        framework="1.23",
        requirements=["six"],
        postprocess=hook,
        runtime="docker",
    )
    assert model.predict([1, 2, 3]).startswith("/site/")
    with pytest.raises(mlmodelscope.ModelError, match=r"imported Onnxruntime 1\.23\.2, but 1\.32\.0"):
        start(container=everywhere(image), framework="1.32", runtime="docker")
