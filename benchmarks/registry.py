"""A registry with 10,000 manifests, beside one with ten.

    python benchmarks/registry.py [--models N] [--mlflow]

With --mlflow, MLflow is installed into a temporary environment for its look-up. Its usage reports are off.
"""

import argparse
import itertools
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import requests
from resolve import MODELSCOPE, compile_bytecode, install_peer, median_seconds, process

from mlmodelscope.api.resolving import resolve
from mlmodelscope.settings import Settings

FRAMEWORKS = ("Alpha", "Beta", "Gamma", "Delta")
FRAMEWORK = """\
name: {name}
version: {version}
container:
  amd64: {{cpu: "images.invalid/cpu:{version}"}}
  arm64: {{cpu: "images.invalid/arm:{version}"}}
"""
MODEL = """\
name: model-{number}
version: 1.0.0
framework:
  name: {framework}
  version: ^1.{minor}
description: >
  Classifier number {number}. It has the keys and roughly the length of a published manifest, so that
  reading it costs what reading a real one does. It names the main subject of a photo, in 1,000 classes.
references:
  - https://papers.invalid/{number}
license: MIT
inputs:
  - type: image
    description: A photo.
    parameters:
      element_type: float32
      dimensions: [3, 224, 224]
      layout: CHW
      color_mode: RGB
      mean: [123.68, 116.78, 103.94]
      scale: [58.4, 57.12, 57.38]
output:
  type: classification
  parameters:
    probabilities_transform: softmax
model:
  graph_path: https://models.invalid/{number}/graph.onnx
  graph_checksum: "{number:064x}"
  features_path: labels.txt
attributes:
  kind: CNN
  training_dataset: ImageNet
"""
MLFLOW_LOOK_UP = """
import statistics, sys, time
from mlflow import MlflowClient

client = MlflowClient(sys.argv[1], sys.argv[1])
for number in range(280):
    client.create_registered_model(f"model-{number}")
    client.create_model_version(f"model-{number}", "/models")
times = []
for number in range(280):
    start = time.perf_counter()
    client.get_latest_versions(f"model-{number}")
    times.append(time.perf_counter() - start)
print(statistics.median(times))
"""


def write_manifests(folder, count):
    folder.mkdir()
    (folder / "labels.txt").write_text("".join(f"class {index}\n" for index in range(1000)))
    for name, minor in itertools.product(FRAMEWORKS, range(5)):
        (folder / f"{name}-{minor}.yml").write_text(FRAMEWORK.format(name=name, version=f"1.{minor}.0"))
    for number in range(count):
        text = MODEL.format(number=number, framework=FRAMEWORKS[number % 4], minor=number % 5)
        (folder / f"model-{number}.yml").write_text(text)


def time_pages(home, runs):
    command = [MODELSCOPE, "registry", "serve", "--port=0", "--json"]
    environment = os.environ | {"MLMODELSCOPE_HOME": str(home), "MLMODELSCOPE_REGISTRY_TOKEN": "benchmark"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            jobs = [
                lambda: requests.get(f"{url}/?q=photo").raise_for_status(),
                lambda: requests.get(f"{url}/model?name=model-7").raise_for_status(),
                process(MODELSCOPE, "list", "--registry", url, MLMODELSCOPE_HOME=home),
            ]
            return median_seconds(jobs, runs)
        finally:
            server.terminate()


def time_mlflow(folder):
    python = install_peer(folder / "peer", "mlflow") / "python"
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
    command = [python, "-W", "ignore", "-c", MLFLOW_LOOK_UP, f"sqlite:///{folder}/mlflow.db"]
    return float(subprocess.check_output(command, env=environment, cwd=folder, stderr=subprocess.DEVNULL))


def measure(folder, count, runs):
    """Yields what was timed, its seconds and its target."""
    few, many = folder / "few-home", folder / "many-home"
    write_manifests(folder / "few", 10)
    write_manifests(folder / "many", count)
    (new := folder / "new.yml").write_text(FRAMEWORK.format(name="Alpha", version="1.9.0"))
    process(MODELSCOPE, "add", folder / "few", MLMODELSCOPE_HOME=few)()
    start = time.perf_counter()
    process(MODELSCOPE, "add", folder / "many", MLMODELSCOPE_HOME=many)()
    yield f"add of {count:,} manifests", time.perf_counter() - start, "20 s"

    jobs = [process(MODELSCOPE, "resolve", "model-7", MLMODELSCOPE_HOME=home) for home in (few, many)]
    with_few, with_many = median_seconds(jobs, runs * 4)
    yield "resolve NAME, with ten", with_few, ""
    yield "resolve NAME", with_many, f"200 ms, and {with_few * 1200:.0f} ms (20% over ten)"

    settings, names = Settings(many), (f"model-{number}" for number in itertools.count())
    jobs = [lambda: resolve("model-7", settings=settings), lambda: resolve(next(names), settings=settings)]
    again, first = median_seconds(jobs, min(count - 1, 500))
    yield "in process, a name seen before", again, "1 ms"
    yield "in process, a new name each time", first, "1 ms"

    jobs = [
        process(MODELSCOPE, *command, MLMODELSCOPE_HOME=many)
        for command in (["list"], ["impact", new, "--json"])
    ]
    labels = "list", "impact", "the search page", "a model's page", "list --registry"
    for label, seconds in zip(labels, median_seconds(jobs, runs) + time_pages(many, runs), strict=True):
        yield label, seconds, "1 s"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--mlflow", action="store_true")
    arguments = parser.parse_args()
    compile_bytecode()
    with tempfile.TemporaryDirectory() as scratch:
        rows = list(measure(Path(scratch), max(10, arguments.models), arguments.runs))
        if arguments.mlflow:
            rows.append(("MLflow in process, 280 models", time_mlflow(Path(scratch)), ""))
    for label, seconds, target in rows:
        print(f"{label:34}{seconds * 1000:10,.2f} ms   {target and 'target: ' + target}")


if __name__ == "__main__":
    main()
