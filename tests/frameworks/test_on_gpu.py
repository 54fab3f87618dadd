"""PyTorch on a real GPU. The expected answers are PyTorch's own, on the CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml
from PIL import Image
from support.models import CAT, write_model

import mlmodelscope

pytestmark = pytest.mark.gpu

# Wide enough for cuDNN to choose its TF32 kernels, whose error is near 1e-3.
WIDE = {"layers": ((64, 2), (128, 2), (256, 1)), "classes": 100, "side": 64}
LOOK_UP = """
import torch

def load(ctx):
    table = torch.nn.Embedding.from_pretrained(torch.arange(10.0)[:, None] * 3)
    return torch.nn.Sequential(table, torch.nn.Flatten())
"""
WHERE = """
import torch

def load(ctx):
    return lambda x: torch.full_like(x, float(x.is_cuda))
"""


def on_gpu(manifest):
    return mlmodelscope.load(manifest, device="gpu", runtime="local", trust_code=True)


def hook_model(folder, load):
    manifest = write_model(folder, load=load)
    described = yaml.safe_load(manifest.read_text()) | {"framework": {"name": "PyTorch", "version": "^2"}}
    manifest.write_text(yaml.safe_dump(described))
    return manifest


def assert_close(given, expected):
    np.testing.assert_allclose(given, expected, rtol=0, atol=2e-5 * np.abs(expected).max())


@pytest.mark.parametrize("format", ["traced", "scripted", "exported"])
def test_answers_are_the_cpus_at_full_precision(native, format):
    made = native("PyTorch", format=format, **WIDE)
    images = [made.image(seed=seed) for seed in range(100)]
    with on_gpu(made.manifest(max_batch=32)) as model:
        for prediction, expected in zip(model.predict_many(images), made.answers(images), strict=True):
            assert_close(made.scores(prediction.result), expected)


@pytest.mark.parametrize("color_mode", ["RGB", "BGR"])
def test_a_photo_is_normalised_as_on_the_cpu(native, color_mode):
    made = native("PyTorch", format="exported", **WIDE)
    mean, scale = np.float32([120, 110, 100]), np.float32([60, 50, 40])
    parameters = {"dimensions": [3, 64, 64], "layout": "CHW", "color_mode": color_mode}
    parameters |= {"mean": mean.tolist(), "scale": scale.tolist()}
    pixels = (np.float32(Image.open(CAT).resize((64, 64), Image.BILINEAR)) - mean) / scale
    [expected] = made.answers([pixels.transpose(2, 0, 1)[:: 1 if color_mode == "RGB" else -1].copy()])
    with on_gpu(made.manifest(inputs=[{"type": "image", "parameters": parameters}])) as model:
        assert_close(made.scores(model.predict(CAT)), expected)


def test_tensors_really_are_on_the_gpu(warm, tmp_path):
    with on_gpu(hook_model(tmp_path, WHERE)) as model:
        assert model.predict([0.0])["0"].tolist() == [1]


def test_an_input_that_breaks_the_gpu_fails_alone(warm, tmp_path):
    with on_gpu(hook_model(tmp_path, LOOK_UP)) as model, ThreadPoolExecutor(4) as callers:
        answers = [callers.submit(model.predict, [row]) for row in (1, 2, 99, 4, 5)]
        assert "device-side assert" in str(answers.pop(2).exception())
        assert [answer.result()["0"].tolist() for answer in answers] == [[3], [6], [12], [15]]
        assert model.predict([7])["0"].tolist() == [21]
