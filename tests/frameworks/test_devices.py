"""All of `--device gpu` that can be seen without a GPU."""

import pytest
from support.models import write_model

import mlmodelscope
from mlmodelscope.containers.docker_engine import Engine
from mlmodelscope.containers.packages import compile_packages

CPU_BUILD_FOR_GPUS = """
name: {name}
version: {version}
recipe:
  adapter: {adapter}
  python: "{python}"
  packages: {packages}
  gpu-packages: {packages}
  without: {without}
  exclude-newer: "{exclude_newer}"
  platforms: {platforms}
"""


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def with_cpu_build_for_gpus(manifest):
    """A framework that would happily run on the CPU, in the environment that other tests have built."""
    framework = mlmodelscope.resolve(manifest).framework.manifest
    recipe = framework.recipe.model_dump(mode="json")
    path = manifest.with_name("framework.yml")
    path.write_text(CPU_BUILD_FOR_GPUS.format(name=framework.name, version=framework.version, **recipe))
    return path


def test_the_gpu_recipe_is_chosen(tmp_path, settings):
    resolution = mlmodelscope.resolve(write_model(tmp_path, framework="1.32"), arch="amd64", device="gpu")
    assert resolution.container.image.endswith("-amd64-gpu")
    pinned = compile_packages(resolution.framework.manifest.recipe, (), resolution.platform, settings)
    names = {package.partition("==")[0] for package in pinned}
    assert "onnxruntime-gpu" in names
    assert "onnxruntime" not in names


def test_a_version_with_no_gpu_recipe_does_not_resolve(tmp_path):
    with pytest.raises(mlmodelscope.ResolutionError, match="gpu"):
        mlmodelscope.load(write_model(tmp_path, framework="1.17.3"), device="gpu", runtime="local")


@pytest.mark.parametrize("keys", [{}, {"load": "def load(ctx): return lambda x: x"}])
def test_no_gpu_is_an_error(warm, tmp_path, keys):
    manifest = write_model(tmp_path, **keys)
    with pytest.raises(mlmodelscope.ModelscopeError) as raised:
        mlmodelscope.load(
            manifest, device="gpu", frameworks=with_cpu_build_for_gpus(manifest), trust_code=True
        )
    assert raised.value.code == "NO_GPU"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("framework", "version"),
    [("MXNet", None), ("TensorFlow", "1.14.0"), ("TensorFlow", None), ("PyTorch", None), ("OpenVINO", None)],
)
def test_no_adapter_falls_back_to_the_cpu(native, framework, version):
    manifest = native(framework, version).manifest()
    with pytest.raises(mlmodelscope.ModelscopeError) as raised:
        mlmodelscope.load(
            manifest, device="gpu", frameworks=with_cpu_build_for_gpus(manifest), trust_code=True
        )
    assert raised.value.code == "NO_GPU"


def test_docker_is_asked_for_the_device(docker, tmp_path):
    engine = Engine()
    (request,) = engine.confinement({}, "gpu")["device_requests"]
    assert request["Capabilities"] == [["gpu"]]
    assert not engine.confinement({}, "cpu")["device_requests"]
    engine.close()
    manifest = write_model(tmp_path)
    with pytest.raises(mlmodelscope.ModelscopeError, match=r"(?i)gpu"):
        mlmodelscope.load(
            manifest, device="gpu", frameworks=with_cpu_build_for_gpus(manifest), runtime="docker"
        )


def test_a_precision_that_the_framework_lacks_is_an_error(warm, tmp_path):
    manifest = write_model(tmp_path)
    manifest.write_text(manifest.read_text().replace("framework:\n", "framework:\n  precision: bf16\n"))
    with pytest.raises(mlmodelscope.ModelError, match="asks for bf16, but onnxruntime runs at f32"):
        mlmodelscope.load(manifest)
