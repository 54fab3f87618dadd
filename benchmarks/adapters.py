"""Each adapter against its framework called directly, on a network of ResNet-18's size.

    python benchmarks/adapters.py [FRAMEWORK[@VERSION]...]

Both sides get the same ready 224x224 tensors and every core, in alternating rounds. The direct side calls
the framework in a loop; ours goes through `predict_many`, so it pays for the checks and the worker too.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import mlmodelscope

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.native_models import FORMATS, NativeModel

TARGET = 0.9
# ResNet-18's convolutions, each a width and a stride, without its shortcuts.
LAYERS = [(64, 2), *[(width, stride) for width in (64, 128, 256, 512) for stride in (2, 1, 1, 1)]]


def measure(made, count, rounds):
    """Median images a second: the framework's, and ours."""
    image = made.image()
    (expected,) = made.answers([image])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen(made.command("time"), text=True, **pipes) as framework,
        mlmodelscope.load(made.manifest(), trust_code=True) as model,
    ):

        def direct():
            print(count, file=framework.stdin, flush=True)
            return float(next(line for line in framework.stdout if line.startswith("seconds")).split()[1])

        def ours():
            start = time.perf_counter()
            predictions = list(model.predict_many([image] * count))
            seconds = time.perf_counter() - start
            for prediction in predictions:
                tolerance = 1e-3 * np.abs(expected).max()
                np.testing.assert_allclose(made.scores(prediction.result), expected, atol=tolerance)
            return seconds

        warm_up_and_rounds = [(direct(), ours()) for _ in range(rounds + 1)]
    return [count / statistics.median(side) for side in zip(*warm_up_and_rounds[1:], strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("frameworks", nargs="*", default=[*FORMATS, "TensorFlow@1.14.0"])
    parser.add_argument("--images", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print(f"{'framework':22}{'direct img/s':>14}{'ours img/s':>12}{'ratio':>8}{'target':>8}")
    for wanted in arguments.frameworks:
        name, _, version = wanted.partition("@")
        with tempfile.TemporaryDirectory() as folder:
            made = NativeModel(Path(folder), name, version, layers=LAYERS, classes=1000, side=224)
            direct, ours = measure(made, arguments.images, arguments.rounds)
        title = f"{name} {made.version}"
        print(f"{title:22}{direct:14.1f}{ours:12.1f}{ours / direct:8.2f}{TARGET:8.2f}", flush=True)


if __name__ == "__main__":
    main()
