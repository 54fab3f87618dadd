"""The built-in detector, on its real weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.models import ROOT

from mlmodelscope import run_goldens
from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.predictor.geometry import plan_geometry

REFERENCE = json.loads(Path(__file__).with_name("detr_reference.json").read_text())
DETR = ROOT / "src/mlmodelscope/manifests/catalogue/models/detr-resnet-50"


def assert_agrees(result, photo):
    ours, theirs = (sorted(found, key=lambda each: each["label"]) for found in (result, REFERENCE[photo]))
    assert [each["label"] for each in ours] == [each["label"] for each in theirs] != []
    for found, expected in zip(ours, theirs, strict=True):
        assert found["box"] == pytest.approx(expected["box"], abs=0.5)
        assert found["probability"] == pytest.approx(expected["probability"], abs=0.01)


@pytest.mark.slow
def test_its_boxes_agree_with_transformers(warm_cache, cli, tmp_path):
    printed = cli(
        "predict", "detr-resnet-50", *REFERENCE, "--json", "--draw", tmp_path / "out", cwd=ROOT
    ).stdout
    for line, photo in zip(printed.splitlines(), REFERENCE, strict=True):
        assert_agrees(json.loads(line)["result"], photo)
    assert Image.open(tmp_path / "out/turned-drawn.jpg").size == (600, 400)


@pytest.mark.slow
def test_its_goldens_pass_and_catch_a_swap(warm_cache, tmp_path):
    assert [case.status for case in run_goldens("detr-resnet-50").cases] == ["passed"] * 2
    manifest = shutil.copytree(DETR, tmp_path / "copy") / "manifest.yml"
    manifest.write_text(manifest.read_text().replace("color_mode: RGB", "color_mode: BGR"))
    assert "GOLDEN_DRIFT" in [case.code for case in run_goldens(manifest).cases]


@pytest.mark.parametrize("photo", ["tests/photos/coffee.jpg", "tests/photos/shapes/portrait.jpg"])
def test_its_baselines_agree_with_transformers(photo):
    with np.load(DETR / f"goldens/{Path(photo).stem}.npz") as baseline:
        assert_agrees(json.loads(baseline["result.json"].tobytes()), photo)


# From transformers' `get_size_with_aspect_ratio`.
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ((640, 480), (1066, 800)),
        ((451, 300), (1202, 800)),
        ((333, 512), (800, 1230)),
        ((1920, 1080), (1333, 750)),
        ((600, 266), (1333, 591)),
        ((500, 500), (800, 800)),
        ((123, 4567), (36, 1333)),
    ],
)
def test_sizes_are_rounded_as_transformers_does(source, expected):
    parameters = InputParameters(min_dimension=800, longest_side=1333)
    assert plan_geometry(source, parameters).network_size == expected
