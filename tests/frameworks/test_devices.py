"""All of `--device gpu` that can be seen without a GPU."""

import textwrap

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
# Like CUDA, it fails for good once a negative number has broken it.
PRETEND_GPU = """
import sys
from mlmodelscope_adapter import Adapter, Graph

broken = []
sys.modules["_mlmodelscope_worker.cuda"].is_lost = lambda: bool(broken)

class Doubling(Graph):
    def run(self, tensors):
        broken.extend(tensors[0][tensors[0] < 0])
        assert not broken, "device-side assert"
        return [2 * tensors[0]]

class Pretending(Adapter):
    def version(self): return "1.32.0"
    def has_gpu(self): return True
    def load(self, request): return Doubling()

ADAPTER = Pretending()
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


def test_a_worker_whose_gpu_is_lost_is_replaced(warm, tmp_path):
    manifest = write_model(tmp_path, framework="1.32")
    framework = with_cpu_build_for_gpus(manifest)
    framework.write_text(f"{framework.read_text()}adapter_code: |{textwrap.indent(PRETEND_GPU, '  ')}")
    with mlmodelscope.load(manifest, device="gpu", frameworks=framework, trust_code=True) as model:
        before, guilty, after = model.predict_many([[1], [-1], [3]])
    assert "lost its GPU" in str(guilty.error)
    assert [each.result["0"].tolist() for each in (before, after)] == [[2], [6]]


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
