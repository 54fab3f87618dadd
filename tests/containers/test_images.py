import socket
import subprocess

import pytest
from support.models import write_model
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
        tag = f"mlmodelscope.invalid/test:{name}"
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
