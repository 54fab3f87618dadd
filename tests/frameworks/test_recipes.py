"""Each recipe against its framework's own answers. `scripts/check-recipes` runs this for all of them."""

import os

import numpy as np
import pytest
from support.native_models import FORMATS, current

import mlmodelscope
from mlmodelscope.containers.packages import compile_packages
from mlmodelscope.manifests.builtin import builtin_frameworks
from mlmodelscope.manifests.requirements import IMPLIED_PACKAGES
from mlmodelscope.resolver.frameworks import recipe_platforms

pytestmark = pytest.mark.slow

EVERY_RECIPE = bool(os.environ.get("MLMODELSCOPE_TEST_EVERY_RECIPE"))
OLD_IN_EVERY_RUN = {("TensorFlow", "1.14.0"), ("PyTorch", "1.8.1"), ("Onnxruntime", "1.7.1")}
RECIPES = [
    pytest.param(manifest, id=f"{manifest.name}-{manifest.version}")
    for manifest in (document.manifest for document in builtin_frameworks())
    if EVERY_RECIPE
    or (manifest.name, manifest.version) in OLD_IN_EVERY_RUN
    or manifest.version == current(manifest.name)
]
REAL_HOOK = """
import cv2, numpy, scipy.special
from PIL import Image
from torchvision import transforms
def preprocess(ctx, data):
    picture = Image.fromarray(cv2.resize(data, (32, 32)))
    return scipy.special.expit(transforms.ToTensor()(picture).numpy()).transpose(AXES)
"""


@pytest.mark.parametrize("framework", RECIPES)
def test_it_gives_the_frameworks_own_answers(framework, native, capfd):
    made = native(framework.name, framework.version, softmax=True)
    sides = [32] if framework.name == "ExecuTorch" else [32, 48, 32, 17]
    images = [made.image(side, seed) for seed, side in enumerate(sides * 6)]
    expected = made.answers(images)
    assert len({answer.tobytes() for answer in expected}) == len(images)
    with mlmodelscope.load(made.manifest(), trust_code=True) as model:
        # All at once, so that lanes run side by side.
        results = list(model.predict_many(images))
    for result, answer in zip(results, expected, strict=True):
        np.testing.assert_allclose(made.scores(result.result), answer, rtol=1e-4, atol=1e-5)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("framework", RECIPES)
def test_it_locks_for_each_platform_that_it_claims(framework, settings):
    for platform in recipe_platforms(framework):
        if platform.device == "cpu" or str(platform) == "linux/amd64/gpu":
            pinned = compile_packages(framework.recipe, (), platform, settings)
            assert any(package.startswith("numpy==") for package in pinned)
            assert not any("telemetry" in package for package in pinned)
    implied = sorted(IMPLIED_PACKAGES.values())
    pinned = compile_packages(framework.recipe, implied, recipe_platforms(framework)[0], settings)
    assert {*implied, "torch"} <= {package.partition("==")[0] for package in pinned}


if EVERY_RECIPE:

    @pytest.mark.parametrize(
        ("framework", "version"),
        [("MXNet", "1.8.0"), ("Onnxruntime", "1.7.1"), ("PyTorch", "1.8.1"), ("TensorFlow", "1.14.0")],
    )
    def test_it_runs_all_that_published_hooks_import(framework, version, native):
        made = native(framework, version)
        hook = REAL_HOOK.replace("AXES", "1, 2, 0" if made.channels_last else "0, 1, 2")
        (expected,) = made.answers([np.full_like(made.image(), 1 / (1 + np.exp(-1)))])
        with mlmodelscope.load(made.manifest(preprocess=hook), trust_code=True) as model:
            result = model.predict(np.full((40, 50, 3), 255, "uint8"))
        np.testing.assert_allclose(made.scores(result), expected, rtol=1e-4, atol=1e-5)

    @pytest.mark.parametrize("framework", sorted(FORMATS))
    def test_it_runs_in_an_image(framework, native, old_python_base, capfd):
        capfd.readouterr()
        made = native(framework)
        image = made.image()
        with mlmodelscope.load(made.manifest(), runtime="docker") as model:
            scores = made.scores(model.predict(image))
        np.testing.assert_allclose(scores, made.answers([image])[0], rtol=1e-4, atol=1e-5)
        assert capfd.readouterr().err == ""
