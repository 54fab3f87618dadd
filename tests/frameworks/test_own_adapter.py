"""The adapter that docs/frameworks.md shows, as it stands there."""

import json
import re
import subprocess

import pytest
from support.models import ROOT

import mlmodelscope
from mlmodelscope.containers.environments import local_interpreter
from mlmodelscope.containers.needs import Needs
from mlmodelscope.progress import SILENT

TRAIN = """
import lightgbm, numpy
rows = numpy.random.default_rng(0).normal(size=(200, 3))
booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(rows, rows @ [1, 2, 3]), 20)
booster.save_model("prices.txt")
print(booster.predict([[1, 0, 2]])[0])
"""


@pytest.fixture
def folder(tmp_path):
    page = (ROOT / "docs/frameworks.md").read_text()
    for name, text in re.findall(r"```yaml\n# (\S+\.yml)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    (tmp_path / "prices.txt").touch()
    (tmp_path / "house.json").write_text("[1, 0, 2]")
    return tmp_path


@pytest.mark.slow
def test_it_gives_the_frameworks_own_answer(runtime, folder, cli, settings):
    cli("add", folder / "lightgbm.yml")
    python = local_interpreter(Needs.of(mlmodelscope.resolve(folder / "prices.yml")), settings, SILENT)
    expected = float(subprocess.check_output([*python.command, "-c", TRAIN], cwd=folder))
    cli("trust", folder)
    finished = cli("predict", folder / "prices.yml", folder / "house.json", "--json", f"--runtime={runtime}")
    assert json.loads(finished.stdout)["result"] == {"prediction": pytest.approx(expected)}


def test_it_is_code_even_for_a_trusted_model(folder):
    mlmodelscope.trust(folder / "prices.yml")
    with pytest.raises(mlmodelscope.TrustError, match=r"the adapter in .*lightgbm\.yml"):
        mlmodelscope.load(folder / "prices.yml", frameworks=folder / "lightgbm.yml", runtime="local")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("", "no adapter named 'lightgbm' is built in"),
        ("x = 1", "must set ADAPTER"),
        ("1 / 0", "ZeroDivision"),
    ],
)
def test_its_faults_are_named(warm, folder, code, message):
    recipe = (
        "{adapter: lightgbm, python: '>=3.11', packages: [numpy], platforms: [linux/amd64, darwin/arm64]}"
    )
    version = mlmodelscope.resolve(
        folder / "prices.yml", frameworks=folder / "lightgbm.yml"
    ).framework.manifest.version
    (folder / "own.yml").write_text(
        f"name: LightGBM\nversion: {version}\nrecipe: {recipe}\nadapter_code: '{code}'"
    )
    with pytest.raises(mlmodelscope.ModelError, match=message):
        mlmodelscope.load(folder / "prices.yml", frameworks=folder / "own.yml", trust_code=True)
