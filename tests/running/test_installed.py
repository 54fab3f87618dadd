"""The main job, from an installation that has no checkout behind it."""

import subprocess
import sys

import pytest
from support.models import CAT, ROOT
from uv import find_uv_bin


def run(*command, **options):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_in_both_runtimes(warm_cache, docker, tmp_path, source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(find_uv_bin(), "build", "--wheel", "--out-dir", tmp_path, ROOT)
        [requirement] = tmp_path.glob("*.whl")
    run(find_uv_bin(), "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    run(find_uv_bin(), "pip", "install", "--python", "venv/bin/python", requirement, cwd=tmp_path)

    local = run("venv/bin/modelscope", "predict", "resnet-50", CAT, "--runtime=local", cwd=tmp_path)
    contained = run("venv/bin/mlmodelscope", "predict", "resnet-50", CAT, "--runtime=docker", cwd=tmp_path)

    assert "cat" in local.splitlines()[1]
    assert contained == local
