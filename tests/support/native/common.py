"""Each script here uses one framework directly, in that framework's environment, on Python 3.6 or later.

SCRIPT make FOLDER   writes a convolutional classifier, as FOLDER/plan.json describes it
SCRIPT run FOLDER    loads it again, and answers each tensor of FOLDER/inputs.npz in FOLDER/outputs.npz
SCRIPT time FOLDER   prints the seconds that the last of those tensors takes, once for each line read
"""

# ruff: noqa: B905 - Python 3.6 has no strict zip
import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def layers(plan):
    """Each convolution's channels in, channels out and stride."""
    sources = [3] + [width for width, _ in plan.layers]
    return [(source, width, stride) for source, (width, stride) in zip(sources, plan.layers)]


def weights(*shape):
    spread = np.sqrt(2 / np.prod(shape[1:]))
    return np.random.normal(0, spread, shape).astype("float32")


def main(make, load):
    action, folder = sys.argv[1:]
    os.chdir(folder)
    plan = SimpleNamespace(**json.loads(Path("plan.json").read_text()))
    np.random.seed(0)
    if action == "make":
        make(plan)
        return
    model, inputs = load(plan), [tensor for _, tensor in np.load("inputs.npz").items()]
    if action == "run":
        np.savez("outputs.npz", *[np.array(model(tensor)) for tensor in inputs])
        return
    for line in sys.stdin:
        start = time.perf_counter()
        for _ in range(int(line)):
            model(inputs[-1])
        print("seconds", time.perf_counter() - start, flush=True)
