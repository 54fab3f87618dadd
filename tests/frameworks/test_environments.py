import io
import json
import subprocess
import sys
import tarfile

import pytest
from support.models import write_model

import mlmodelscope
from mlmodelscope.containers.images import base_image
from mlmodelscope.containers.packages import compile_packages
from mlmodelscope.manifests.builtin import builtin_frameworks
from mlmodelscope.platforms import Platform
from mlmodelscope.settings import Settings


def recipe_file(folder, **recipe):
    platforms = ["linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"]
    recipe = {"adapter": "onnxruntime", "python": ">=3.11", "platforms": platforms} | recipe
    path = folder / "framework.yml"
    path.write_text(json.dumps({"name": "Onnxruntime", "version": "1.32.0", "recipe": recipe}))
    return path


def test_models_that_start_together_share_one_environment(home, tmp_path):
    (tmp_path / "input.json").write_text("[1, 2, 3]")
    commands = [
        [
            sys.executable,
            "-m",
            "mlmodelscope",
            "predict",
            write_model(tmp_path / name),
            tmp_path / "input.json",
        ]
        for name in "abc"
    ]
    runs = [
        subprocess.Popen(each, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for each in commands
    ]
    messages = "".join(run.communicate()[1] for run in runs)
    assert [run.returncode for run in runs] == [0, 0, 0], messages
    assert messages.count("Building an environment") == 1
    assert len([path for path in (home / "environments").iterdir() if path.is_dir()]) == 1


def test_a_python_that_cannot_be_had_says_how_to_get_it(warm, tmp_path):
    frameworks = recipe_file(tmp_path, python="3.19", packages=["onnxruntime"])
    with pytest.raises(mlmodelscope.SetupError, match=r"(?s)needs Python 3\.19.*conda create"):
        mlmodelscope.load(write_model(tmp_path), frameworks=frameworks)


def test_nothing_is_built_from_source(tmp_path):
    archive, script = io.BytesIO(), f"open({str(tmp_path / 'built')!r}, 'w')".encode()
    with tarfile.open(fileobj=archive, mode="w:gz") as packer:
        member = tarfile.TarInfo("source-only-1.0/setup.py")
        member.size = len(script)
        packer.addfile(member, io.BytesIO(script))
    (tmp_path / "index/source-only").mkdir(parents=True)
    (tmp_path / "index/source-only/source_only-1.0.tar.gz").write_bytes(archive.getvalue())
    frameworks = recipe_file(tmp_path, packages=["source-only"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UV_FIND_LINKS", str(tmp_path / "index/source-only"))
        patch.setenv("UV_OFFLINE", "1")
        with pytest.raises(
            mlmodelscope.SetupError, match=r"(?s)no usable\s+wheels.*Only wheels are installed"
        ):
            mlmodelscope.load(write_model(tmp_path), frameworks=frameworks)
    assert not (tmp_path / "built").exists()


def test_settings_left_in_the_temporary_folder_do_not_steer_uv(tmp_path, cli, monkeypatch):
    (tmp_path / "uv.toml").write_text("no-index = true")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    cli("lock", write_model(tmp_path, framework="1.32"), cwd=tmp_path)
    assert any("onnxruntime==1.32.0" in path.read_text() for path in tmp_path.glob("*.lock"))


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_pytorch_brings_what_only_gpus_use_only_for_gpus(settings, device):
    recipe = next(
        each.manifest.recipe for each in builtin_frameworks("PyTorch") if each.manifest.version == "2.16.0"
    )
    pinned = compile_packages(recipe, ["torchvision"], Platform("linux", "amd64", device), settings)
    names = {package.partition("==")[0] for package in pinned}
    assert {"torch", "torchvision"} <= names
    assert ("triton" in names) == ("nvidia-cusolver" in names) == (device == "gpu")


def test_the_default_base_has_the_recipes_python(home):
    recipes = {each.manifest.version: each.manifest.recipe for each in builtin_frameworks("TensorFlow")}
    assert base_image(recipes["1.12.3"], Settings(home)) == "python:3.6-slim"
    assert base_image(recipes["2.22.1"], Settings(home)) == "python:3.11-slim"
    assert base_image(recipes["1.12.3"], Settings(home, base_image="own/base")) == "own/base"
