"""One caller's wait for small and large inputs, through every way in, and the memory that they take.

    python benchmarks/interfaces.py [--runtime local docker] [--only WORD...]

The command's time is its whole process. The others call a model that is loaded; v2 goes through tritonclient.
"""

import argparse
import io
import json
import os
import statistics
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import requests
import tritonclient.grpc
import tritonclient.http
from loading import PORT, Call, running
from memory import family_mib, seconds_and_peak_mib
from PIL import Image
from resolve import MODELSCOPE, compile_bytecode
from workloads import KEPT, PHOTOS, ROOT, jpeg, tiny_manifest

import mlmodelscope

WORDS = (ROOT / "tests/running/long_text.txt").read_text().split()
HOME = KEPT / "home"
SECONDS = 0.7
# Long enough for a lone caller to be given every core.
WARM_UP_SECONDS = 3


@dataclass
class Work:
    model: str
    inputs: list
    """Arrays, image files or texts, all in one call."""

    def files(self):
        return [_as_file(each) for each in self.inputs]

    def tensor(self, client):
        if isinstance(first := self.inputs[0], np.ndarray):
            return client.InferInput("x", first.shape, "FP32").set_data_from_numpy(first)
        array = np.array([content for _, content in self.files()], object)
        return client.InferInput("input", array.shape, "BYTES").set_data_from_numpy(array)


def _as_file(given):
    if isinstance(given, np.ndarray):
        np.save(encoded := io.BytesIO(), given)
        return "npy", encoded.getvalue()
    return ("txt", given.encode()) if isinstance(given, str) else ("image", given)


def works():
    random, tiny = np.random.default_rng(0), str(tiny_manifest())
    photos = [jpeg((640, 480), photo) for photo in PHOTOS]
    Image.open(PHOTOS[2]).resize((2560, 1440)).save(screenshot := io.BytesIO(), "PNG")

    def text(words):
        return " ".join(random.choice(WORDS, words))

    return {
        "Tiny model, 1 row": Work(tiny, [random.random((1, 4), np.float32)]),
        "100,000 rows": Work(tiny, [random.random((100_000, 4), np.float32)]),
        "1,000,000 rows": Work(tiny, [random.random((1_000_000, 4), np.float32)]),
        "ResNet-50, 640x480": Work("resnet-50", photos[3:4]),
        "2560x1440 PNG": Work("resnet-50", [screenshot.getvalue()]),
        "4.8 MP": Work("resnet-50", [jpeg((2532, 1896), PHOTOS[2])]),
        "48 MP": Work("resnet-50", [jpeg((8000, 6000), PHOTOS[2])]),
        "5 photos": Work("resnet-50", photos[:5]),
        "50 photos": Work("resnet-50", (photos * 10)[:50]),
        "DETR, 640x480": Work("detr-resnet-50", photos[2:3]),
        "MiniLM, 12 words": Work("all-minilm-l6-v2", [text(12)]),
        "100,000 words": Work("all-minilm-l6-v2", [text(100_000)]),
        "40 texts": Work("all-minilm-l6-v2", [text(words) for words in random.integers(4, 40, 40)]),
        "400 texts": Work("all-minilm-l6-v2", [text(words) for words in random.integers(4, 40, 400)]),
    }


def median_ms(job, warm_up_seconds=0):
    warm, times = time.perf_counter() + warm_up_seconds, []
    while time.perf_counter() < warm:
        job()
    while len(times) < 2 or sum(times) < SECONDS:
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def by_command(work, runtime):
    with tempfile.TemporaryDirectory() as folder:
        for number, (suffix, content) in enumerate(work.files()):
            Path(folder, f"{number}.{suffix}").write_bytes(content)
        command = [MODELSCOPE, "predict", work.model, folder, "--json", f"--runtime={runtime}"]
        runs = [seconds_and_peak_mib(command, os.environ, runtime == "docker") for _ in range(3)][1:]
    return 1000 * statistics.median(seconds for seconds, _ in runs), max(peak for _, peak in runs)


def by_python(work, runtime):
    def call():
        if len(work.inputs) == 1:
            model.predict(work.inputs[0])
        else:
            assert not any(each.error for each in model.predict_many(work.inputs))

    with mlmodelscope.load(work.model, runtime=runtime) as model:
        return median_ms(call, WARM_UP_SECONDS)


def by_server(work, runtime):
    """Plain HTTP, v2 with binary tensors and gRPC, then the server's peak memory."""
    name, files = mlmodelscope.resolve(work.model).model.manifest.name, work.files()
    path, address = f"/v1/models/{name}/predict", f"127.0.0.1:{PORT}"
    body = {"data": files[0][1]} if len(files) == 1 else {"files": [("file", each) for each in files]}
    prepared = requests.Request("POST", f"http://{address}", **body).prepare()
    plain = Call(path, prepared.body, dict(prepared.headers))
    command = [MODELSCOPE, "serve", work.model, f"--port={PORT}", f"--runtime={runtime}"]
    with running(command, plain) as server:
        assert not any("error" in each for each in json.loads(server.answer).get("results", ()))
        figures = [median_ms(lambda: len(plain.send()), WARM_UP_SECONDS)]
        for module in tritonclient.http, tritonclient.grpc:
            with module.InferenceServerClient(address) as client:
                figures.append(median_ms(partial(client.infer, name, [work.tensor(module)])))
        return *figures, family_mib(server.pid, "VmHWM", runtime == "docker")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runtime", nargs="+", choices=["local", "docker"], default=["local", "docker"])
    parser.add_argument("--only", nargs="+", default=[""], help="the rows whose title holds one of these")
    arguments = parser.parse_args()
    compile_bytecode()
    os.environ["MLMODELSCOPE_HOME"] = str(HOME)
    chosen = {title: work for title, work in works().items() if any(word in title for word in arguments.only)}
    columns = "command", "Python", "HTTP", "v2", "gRPC", "MiB, cmd", "server"
    for runtime in arguments.runtime:
        print(f"\n{runtime + ', ms':22}", *(f"{column:>9}" for column in columns))
        for title, work in chosen.items():
            command_ms, command_mib = by_command(work, runtime)
            python_ms = by_python(work, runtime)
            *served_ms, server_mib = by_server(work, runtime)
            times = (f"{each:9.{2 * (each < 10)}f}" for each in (command_ms, python_ms, *served_ms))
            print(f"{title:22}", *times, f"{command_mib:9.0f} {server_mib:9.0f}", flush=True)


if __name__ == "__main__":
    main()
