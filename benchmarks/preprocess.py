"""Image preprocessing beside the usual Pillow and NumPy code, and what contract checks add to a request.

    python benchmarks/preprocess.py [--runs N]

Both sides decode, resize to 256, crop to 224 and normalise, on one thread. The large photo is an enlarged one
with noise. The usual code is timed in NumPy's default float64, and in float32. The last row runs the built-in
ResNet-50, which is fetched if need be.
"""

import argparse
import io
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from resolve import median_seconds

import mlmodelscope
from mlmodelscope.predictor.decoders.base import numbers
from mlmodelscope.predictor.image_feeds import ImageFeeder
from mlmodelscope.predictor.signature import Signature, TensorInfo
from mlmodelscope.worker.contract import Contract
from mlmodelscope.worker.pixels import to_tensor

PHOTO = Path(__file__).parents[1] / "tests/photos/coffee.jpg"
MEAN, STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)
SIGNATURE = Signature(
    (TensorInfo("pixel_values", "float32", ("batch", 3, 224, 224)),),
    (TensorInfo("logits", "float32", ("batch", 1000)),),
)


def median_ms(jobs, runs):
    return [1000 * seconds for seconds in median_seconds(jobs, runs)]


def jpeg(size, noise):
    grain = np.random.default_rng(0).integers(-noise, noise + 1, (size[1], size[0], 1), np.int16)
    pixels = (np.asarray(Image.open(PHOTO).resize(size)) + grain).clip(0, 255).astype(np.uint8)
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=90)
    return content.getvalue()


def usual(content, dtype):
    image = Image.open(io.BytesIO(content)).convert("RGB")
    width, height = (256 * side // min(image.size) for side in image.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    image = image.resize((width, height), Image.BILINEAR).crop((left, top, left + 224, top + 224))
    tensor = (np.asarray(image, dtype) / 255 - MEAN.astype(dtype)) / STD.astype(dtype)
    return np.ascontiguousarray(tensor.transpose(2, 0, 1), np.float32)[None]


def feeder_for(decode):
    manifest = mlmodelscope.resolve("resnet-50").model.manifest
    parameters = manifest.inputs[0].parameters.model_copy(
        update={"interpolation": "bilinear", "decode": decode}
    )
    inputs = (manifest.inputs[0].model_copy(update={"parameters": parameters}),)
    return ImageFeeder(manifest.model_copy(update={"inputs": inputs}), SIGNATURE, automatic=True)


def compare(title, content, decode, runs, target):
    feeder = feeder_for(decode)

    def ours():
        return to_tensor(feeder.feed(content).tensors[0], **feeder.normalization)

    levels = np.abs(ours() - usual(content, np.float32)) * STD[:, None, None] * 255
    *theirs_ms, ours_ms = median_ms(
        [partial(usual, content, np.float64), partial(usual, content, np.float32), ours], runs
    )
    rivals = "".join(f"{each:10.2f} ({each / ours_ms:.1f}x)" for each in theirs_ms)
    errors = f"{levels.max():4.1f} / {levels.mean():.2f}"
    print(f"{title:14}{ours_ms:8.2f}{rivals}  {errors:18}{target}")


def contract_share(content, runs):
    contract = Contract(asdict(SIGNATURE))
    pixels, logits = [np.zeros((1, 224, 224, 3), np.uint8)], [np.ones((1, 1000), np.float32)]

    def checks():
        contract.input_fault((("float32", (None, 3, 224, 224)),))
        contract.check_input_values(pixels)
        contract.check_outputs(pixels, logits)
        numbers(logits[0], "the class scores")

    with mlmodelscope.load("resnet-50") as model:
        request_ms, checks_ms = median_ms([lambda: model.predict(content), checks], runs)
    share = f"{checks_ms / request_ms:.2%}"
    print(
        f"\nContract checks: {checks_ms:.3f} ms of a {request_ms:.1f} ms request, {share} (target: under 2%)"
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--runs", type=int, default=30, help="for the large photo; ten times that for the small"
    )
    runs = parser.parse_args().runs
    small, large = jpeg((500, 375), 0), jpeg((4000, 3000), 6)
    print(f"{'ms':14}{'ours':>8}{'usual, float64':>17}{'usual, float32':>17}  {'error max / mean':18}target")
    compare("500x375", small, "scaled", 10 * runs, "2x, max error 1")
    compare("12 MP", large, "scaled", runs, "3x, mean error under 0.5")
    compare("12 MP, exact", large, "exact", runs, "")
    contract_share(small, runs)


if __name__ == "__main__":
    main()
