"""Real models made by each framework itself, and that framework's own answers for them."""

import json
import os
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnx
import yaml
from onnx import helper, numpy_helper

from mlmodelscope.containers.environments import local_interpreter
from mlmodelscope.containers.needs import Needs
from mlmodelscope.manifests.builtin import builtin_frameworks
from mlmodelscope.progress import SILENT
from mlmodelscope.settings import Settings
from mlmodelscope.versions import parse_version

SCRIPTS = Path(__file__).with_name("native")
FORMATS = {
    "Onnxruntime": {"onnx": "model.onnx"},
    "MXNet": {"symbol": "model-symbol.json"},
    "TensorFlow": {"frozen": "model.pb", "saved": "saved"},
    "PyTorch": {
        "traced": "model.pt",
        "scripted": "model.pt",
        "two-inputs": "model.pt",
        "exported": "model.pt2",
        "state": "model.pth",
        "safetensors": "model.safetensors",
    },
    "ExecuTorch": {"static": "model.pte", "dynamic": "model.pte"},
    "LiteRT": {"float": "model.tflite", "int8": "model.tflite"},
    "OpenVINO": {"ir": "model.xml"},
}
_WEIGHTS = {"MXNet": "model-0000.params", "OpenVINO": "model.bin"}
_TOOLS = {"ExecuTorch": ("pandas", "torch", "torchao"), "safetensors": ("safetensors",)}


def current(framework):
    return max((each.manifest.version for each in builtin_frameworks(framework)), key=parse_version)


@dataclass
class Plan:
    layers: tuple = ((8, 2), (16, 2))
    """Each convolution's width and stride."""
    classes: int = 5
    side: int = 32
    input: str = "data"
    output: str = "scores"
    softmax: bool = False
    training: bool = False


class NativeModel:
    def __init__(self, folder, framework, version=None, format=None, **plan):
        self.folder, self.framework, self.version = folder, framework, version or current(framework)
        self.format = format or next(iter(FORMATS[framework]))
        self.plan = Plan(**plan)
        self.graph = folder / FORMATS[framework][self.format]
        self.channels_last = framework in ("TensorFlow", "LiteRT")
        folder.mkdir(parents=True, exist_ok=True)
        facts = {"format": self.format, "graph": self.graph.name, "cores": os.cpu_count()}
        (folder / "plan.json").write_text(json.dumps(asdict(self.plan) | facts))
        if framework in ("Onnxruntime", "OpenVINO"):
            _write_onnx(self.plan, self.graph if framework == "Onnxruntime" else folder / "source.onnx")
        if framework == "LiteRT":
            _run(self.command("make", "TensorFlow", current("TensorFlow")))
        elif framework != "Onnxruntime":
            _run(self.command("make"))

    def command(self, action, framework=None, version=None):
        framework, version = framework or self.framework, version or self.version
        (manifest,) = (
            each.manifest for each in builtin_frameworks(framework) if each.manifest.version == version
        )
        needs = Needs(framework, manifest.recipe, "cpu", _TOOLS.get(framework) or _TOOLS.get(self.format, ()))
        python = local_interpreter(needs, Settings.from_environment(), SILENT).command[0]
        return [python, "-B", SCRIPTS / f"on_{framework.lower()}.py", action, self.folder]

    def image(self, side=None, seed=0):
        """A random input, without the batch axis."""
        side = side or self.plan.side
        shape = (side, side, 3) if self.channels_last else (3, side, side)
        return np.random.default_rng(seed).normal(size=shape).astype("float32")

    def answers(self, images):
        np.savez(self.folder / "inputs.npz", *[image[None] for image in images])
        _run(self.command("run"))
        with np.load(self.folder / "outputs.npz") as outputs:
            return [output[0] for output in outputs.values()]

    def manifest(self, **keys):
        files = {"graph_path": self.graph.name}
        if self.framework in _WEIGHTS:
            files["weights_path"] = _WEIGHTS[self.framework]
        described = {
            "name": "native",
            "version": "1.0.0",
            "framework": {"name": self.framework, "version": self.version} | keys.pop("framework", {}),
            "inputs": [{"type": "raw"}],
            "outputs": [{"type": "raw"}],
            "model": files,
        }
        path = self.folder / "manifest.yml"
        path.write_text(yaml.safe_dump(described | keys, default_style="|" if "load" in keys else None))
        return path

    def scores(self, result):
        return np.asarray(result.get(self.plan.output, next(iter(result.values()))))


def _run(command):
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr[-3000:]


def _write_onnx(plan, path):
    random, nodes, learnt, source, channels = np.random.default_rng(0), [], [], plan.input, 3

    def weights(*shape):
        values = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape).astype("float32")
        learnt.append(numpy_helper.from_array(values, f"weights{len(learnt)}"))
        return learnt[-1].name

    def apply(operator, *others, **attributes):
        nonlocal source
        nodes.append(helper.make_node(operator, [source, *others], [f"step{len(nodes)}"], **attributes))
        source = nodes[-1].output[0]

    for width, stride in plan.layers:
        apply("Conv", weights(width, channels, 3, 3), strides=[stride] * 2, pads=[1] * 4)
        apply("Relu")
        channels = width
    apply("GlobalAveragePool")
    apply("Flatten")
    apply("Gemm", weights(plan.classes, channels), transB=1)
    nodes[-1].output[0] = plan.output
    image = helper.make_tensor_value_info(plan.input, onnx.TensorProto.FLOAT, ["batch", 3, "height", "width"])
    scores = helper.make_tensor_value_info(plan.output, onnx.TensorProto.FLOAT, ["batch", plan.classes])
    graph = helper.make_graph(nodes, "classifier", [image], [scores], learnt)
    onnx.save(helper.make_model(graph, ir_version=6, opset_imports=[helper.make_opsetid("", 11)]), path)
