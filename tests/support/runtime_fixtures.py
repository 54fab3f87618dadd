"""Real runtimes: framework environments, old Pythons, and Docker with a base image."""

import os
import subprocess
from contextlib import ExitStack

import pytest
from filelock import FileLock
from uv import find_uv_bin

import mlmodelscope
from mlmodelscope.manifests.builtin import builtin_frameworks
from mlmodelscope.platforms import host_platform
from mlmodelscope.resolver.frameworks import recipe_platforms
from support.models import ROOT, write_model
from support.native_models import NativeModel, current
from support.needs import missing, program

KEPT = ROOT / ".tools" / "test-home"
LOCAL_BASE = "mlmodelscope.invalid/base:bookworm"


@pytest.fixture
def warm(home, monkeypatch):
    """Shares environments between tests and between runs, since each takes seconds to build."""
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    for name in ("environments", "images"):
        (KEPT / name).mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(KEPT / name)


@pytest.fixture
def warm_cache(home, warm):
    """Also shares downloads, for tests on real weights."""
    (KEPT / "cache").mkdir(exist_ok=True)
    (home / "cache").symlink_to(KEPT / "cache")


@pytest.fixture(scope="session")
def base_image():
    if _docker("info").returncode:
        missing("a running Docker engine")
    KEPT.mkdir(parents=True, exist_ok=True)
    official = mlmodelscope.Settings.base_image
    with FileLock(KEPT / "base.lock"):
        for name in (LOCAL_BASE, official):
            if not _docker("image", "inspect", name).returncode:
                return name
        if os.environ.get("CI") or _docker("pull", official).returncode:
            program("mmdebstrap")
            subprocess.run([ROOT / "scripts/make-base-image", LOCAL_BASE], check=True)
            return LOCAL_BASE
    return official


@pytest.fixture
def docker(warm, base_image, monkeypatch):
    """Lets the product use Docker, and returns a function that runs Docker's own client."""
    monkeypatch.setenv("MLMODELSCOPE_BASE_IMAGE", base_image)

    def run(*arguments, **options):
        finished = _docker(*arguments, **options)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout.strip()

    return run


@pytest.fixture
def old_python_base(docker, monkeypatch):
    """Builds images on a base that also holds Python 3.6."""
    name = f"{LOCAL_BASE}-python3.6"
    with FileLock(KEPT / "base.lock"):
        if _docker("image", "inspect", name).returncode:
            program("mmdebstrap"), program("micromamba")
            subprocess.run([ROOT / "scripts/make-base-image", name, "python=3.6"], check=True)
    monkeypatch.setenv("MLMODELSCOPE_BASE_IMAGE", name)
    return name


@pytest.fixture(params=["local", "docker"])
def runtime(request, warm):
    if request.param == "docker":
        request.getfixturevalue("docker")
    return request.param


@pytest.fixture
def need_python():
    def need(version):
        command = [find_uv_bin(), "python", "find", "--no-project", "--system", version]
        if subprocess.run(command, capture_output=True).returncode:
            missing(f"Python {version} on PATH")

    return need


@pytest.fixture
def native(warm, need_python, tmp_path):
    """Has a framework make a real model, as `NativeModel` does."""
    count = iter(range(1000))

    def make(framework, version=None, format=None, **plan):
        for document in builtin_frameworks(framework):
            if document.manifest.version == (version or current(framework)):
                if host_platform() not in recipe_platforms(document.manifest):
                    missing(f"a machine that {framework} {version} runs on")
                need_python(document.manifest.recipe.python)
        return NativeModel(tmp_path / f"native-{next(count)}", framework, version, format, **plan)

    return make


@pytest.fixture
def start(warm, tmp_path):
    """Writes a model as `write_model` does, and runs it until the test ends."""
    with ExitStack() as running:
        count = iter(range(1000))

        def start_model(*graph, runtime="local", timeout=60, **keys):
            manifest = write_model(tmp_path / f"model-{next(count)}", *graph, **keys)
            model = mlmodelscope.load(manifest, runtime=runtime, trust_code=True, timeout=timeout)
            return running.enter_context(model)

        yield start_model


def _docker(*arguments, **options):
    return subprocess.run(
        [program("docker"), *map(str, arguments)], capture_output=True, text=True, **options
    )
