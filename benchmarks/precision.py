"""How far OpenVINO at bf16 moves ResNet-18's answers from ONNX Runtime's at f32.

    python benchmarks/precision.py

It measures agreement on crops of the test photos, not accuracy.
"""

import numpy as np
from PIL import Image
from workloads import KEPT, PHOTOS, resnet18_manifest

import mlmodelscope

CROPS_PER_PHOTO = 20
BF16 = {"name": "OpenVINO", "version": "latest", "precision": "bf16"}


def crops():
    chance = np.random.default_rng(0)
    for photo in map(Image.open, PHOTOS):
        for left, top, right, bottom in chance.uniform(0, 0.25, (CROPS_PER_PHOTO, 4)) * (2 * photo.size):
            yield photo.crop((left, top, photo.width - right, photo.height - bottom))


def probabilities(manifest):
    with mlmodelscope.load(manifest, settings=mlmodelscope.Settings(KEPT / "home")) as model:
        logits = np.stack([each.result["logits"] for each in model.predict_many(crops(), raw=True)])
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


exact, rounded = probabilities(resnet18_manifest()), probabilities(resnet18_manifest("bf16", framework=BF16))
print(f"the same best class on {(exact.argmax(1) == rounded.argmax(1)).sum()} of {len(exact)} crops")
print(f"a probability moved by up to {np.abs(exact - rounded).max():.3f}")
