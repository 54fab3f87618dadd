"""all-minilm-l6-v2 on short and long texts, against ONNX Runtime and the tokenizer called directly.

    python benchmarks/text.py [--peer PYTHON] [--rounds 5] [--scale 1]

Every side gets the same texts and every core, in alternating rounds. The direct side sorts them by length and
pads batches of 32, as sentence-transformers does. `--peer` names a Python that has sentence-transformers.
"""

import argparse
import os
import random
import statistics
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import orjson
import tokenizers

import mlmodelscope
from mlmodelscope.manifests.resources import TOKENIZER_FILE

TARGET = 0.9
WORDS = (Path(__file__).parents[1] / "tests/running/long_text.txt").read_text().split()
# The fewest and most words of a text, how many texts, and how many are passed at once.
WORK = {
    "short": (4, 20, 1000, 1000),
    "long": (150, 260, 100, 100),
    "mixed": (4, 260, 200, 200),
    "short, singly": (4, 20, 200, 1),
    "long, singly": (150, 260, 40, 1),
}
PEER = """
import json, sys, time, sentence_transformers
model = sentence_transformers.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
for line in sys.stdin:
    groups, start = json.loads(line), time.perf_counter()
    for group in groups:
        model.encode(group)
    print(time.perf_counter() - start, flush=True)
"""


class Direct:
    def __init__(self, bundle):
        self.session = onnxruntime.InferenceSession(bundle.file("graph"))
        tokenizer = tokenizers.Tokenizer.from_file(bundle.file(TOKENIZER_FILE))
        tokenizer.padding, tokenizer.truncation = tokenizers.Padding(), tokenizers.Truncation(256)
        self.tokenizer = tokenizer.compile()

    def embed(self, texts):
        vectors = np.empty((len(texts), 384), np.float32)
        order = np.argsort([len(text) for text in texts])
        for start in range(0, len(texts), 32):
            rows = order[start : start + 32]
            encodings = self.tokenizer.encode_batch([texts[row] for row in rows])
            ids = np.array([each.ids for each in encodings])
            mask = np.array([each.attention_mask for each in encodings])
            feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            sums = np.einsum("btf,bt->bf", self.session.run(None, feed)[0], mask.astype(np.float32))
            vectors[rows] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return vectors


def seconds_of(embed, groups):
    start = time.perf_counter()
    for group in groups:
        embed(group)
    return time.perf_counter() - start


def peer_seconds(peer, groups):
    print(orjson.dumps(groups).decode(), file=peer.stdin, flush=True)
    return float(peer.stdout.readline())


def make_texts(fewest, most, count):
    chance = random.Random(0)
    return [" ".join(chance.choices(WORDS, k=chance.randint(fewest, most))) for _ in range(count)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of texts")
    arguments = parser.parse_args()
    with ExitStack() as running:
        model = running.enter_context(mlmodelscope.load("all-minilm-l6-v2", runtime="local"))
        direct = Direct(model.bundle)

        def ours(texts):
            return np.array([each.result["embedding"] for each in model.predict_many(texts)])

        sides = {"ours": partial(seconds_of, ours), "direct": partial(seconds_of, direct.embed)}
        if arguments.peer:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            peer = running.enter_context(subprocess.Popen([arguments.peer, "-c", PEER], text=True, **pipes))
            sides["peer"] = partial(peer_seconds, peer)
        print(f"{'texts/s':15}", *(f"{side:>9}" for side in sides), f"{'ours/direct':>12}{'target':>8}")
        for name, (fewest, most, count, at_once) in WORK.items():
            texts = make_texts(fewest, most, max(1, round(count * arguments.scale)))
            np.testing.assert_allclose(ours(texts), direct.embed(texts), atol=1e-4)
            groups = [texts[start : start + at_once] for start in range(0, len(texts), at_once)]
            rounds = [[side(groups) for side in sides.values()] for _ in range(arguments.rounds + 1)]
            rates = [len(texts) / statistics.median(side) for side in zip(*rounds[1:], strict=True)]
            ratio = f"{rates[0] / rates[1]:12.2f}" + (f"{TARGET:8.2f}" if at_once > 1 else "")
            print(f"{name:15}", *(f"{rate:9.1f}" for rate in rates), ratio, flush=True)


if __name__ == "__main__":
    main()
