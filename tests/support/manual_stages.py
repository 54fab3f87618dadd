"""For each page, what its reader is told to bring. A stage asks for fixtures by its parameters' names."""

import os
import shutil
import subprocess
import sys

import yaml
from uv import find_uv_bin

from support.cluster import REGISTRY
from support.models import CAT, CHANNEL_MEANS, COLORS, ROOT, write_graph
from support.needs import program

_TRAIN_TREES = """
import lightgbm, numpy
rows = numpy.random.default_rng(0).normal(size=(200, 3))
lightgbm.train({"verbose": -1}, lightgbm.Dataset(rows, rows @ [1, 2, 3]), 20).save_model("prices.txt")
"""


def flowers(reader):
    write_graph(reader.clone / "flowers.onnx", CHANNEL_MEANS)
    (reader.clone / "labels.txt").write_text("poppy\nfern\ncornflower\n")


def readme(reader):
    """The page sets the product up itself."""
    flowers(reader)
    for name in ("modelscope", "python"):
        (reader.programs / name).unlink()


def goldens(reader):
    shutil.copytree(COLORS, reader.clone, dirs_exist_ok=True)
    shutil.copy(COLORS / "automatic.yml", reader.clone / "model.yml")
    (reader.clone / "photos").mkdir()
    shutil.copy(CAT, reader.clone / "photos/cat.jpg")
    shutil.copy(ROOT / "tests/photos/rocket.jpg", reader.clone / "photos/street.jpg")


def text(reader):
    (reader.clone / "notes.txt").write_text("Buy milk.\nThen feed the cat.\n")
    (reader.clone / "sentences.jsonl").write_text('"A cat sleeps."\n{"text": "A kitten naps."}\n')


def weights(reader, bucket, repository):
    for name in ("model.onnx", "model.onnx.data", "shards/0.bin"):
        bucket.put(f"detector/v3/{name}", b"test")
    repository.commit({"bert/tokenizer.json": b"{}"})
    repository.git("tag", "v1")
    (reader.clone / "labels.txt").write_text("cat\n")
    reader.environment |= {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    reader.places |= {"bucket": bucket.name, "repository": repository.path}


def frameworks(reader):
    train = [find_uv_bin(), "run", "--no-project", f"--python={sys.executable}", "--with=lightgbm==4.7.0"]
    subprocess.run([*train, "python", "-c", _TRAIN_TREES], cwd=reader.clone, check=True)
    (reader.clone / "house.json").write_text("[1, 0, 2]")


def from_mlmodelscope(reader):
    """A small graph in place of AlexNet, under a manifest in the original's words."""
    folder = reader.clone / "builtin_models"
    shutil.copytree(COLORS, folder, ignore=shutil.ignore_patterns("*.yml"))
    manifest = {
        "name": "AlexNet",
        "version": "1.0",
        "framework": {"name": "Onnxruntime", "version": "^1.17"},
        "container": {"amd64": {"cpu": "mlmodelscope.invalid/carml-caffe:amd64-gpu"}},
        "inputs": [{"type": "image", "parameters": {"dimensions": [3, 32, 32]}}],
        "output": {"type": "feature", "parameters": {"features_url": "labels.txt"}},
        "model": {"graph_path": "graph.onnx"},
    }
    (folder / "AlexNet.yml").write_text(yaml.safe_dump(manifest))


def one_machine(reader, site, bare_engines):
    """The reader's `docker` and `curl` are those of the first test host."""
    for name in ("DOCKER_HOST", "DOCKER_CONFIG", "MLMODELSCOPE_BASE_IMAGE", "MLMODELSCOPE_GATEWAY_IMAGE"):
        reader.environment[name] = site.environment[name]
    reader.install("curl", "nsenter", f"--target={site.manager.pid}", "--net", program("curl"))
    reader.places |= {"image_registry": REGISTRY, "first": bare_engines[0]}


def three_machines(reader, site, bare_engines):
    bare_engines += [site.hosts.add_engine(name) for name in ("second", "third")]
    one_machine(reader, site, bare_engines)
    reader.places |= {"second": bare_engines[1], "third": bare_engines[2]}


def on_kubernetes(reader, site, bare_engines, kubernetes):
    one_machine(reader, site, bare_engines)
    reader.install("kubectl", kubernetes.programs / "kubectl")


STAGES = {
    "README.md": readme,
    "docs/building.md": one_machine,
    "docs/deploying.md": three_machines,
    "docs/frameworks.md": frameworks,
    "docs/from-mlmodelscope.md": from_mlmodelscope,
    "docs/goldens.md": goldens,
    "docs/kubernetes.md": on_kubernetes,
    "docs/manifests.md": flowers,
    "docs/text.md": text,
    "docs/walkthrough.md": one_machine,
    "docs/weights.md": weights,
}
