"""Small ONNX models, written as text, and manifests for them."""

import textwrap
from pathlib import Path

import onnx
import yaml

ROOT = Path(__file__).parents[2]
CAT = ROOT / "examples/cat.jpg"
COLORS = ROOT / "examples/colors"

DOUBLE = "(float[n, 3] x) => (float[n, 3] y) { y = Add(x, x) }"
CHANNEL_MEANS = (
    """(float[n, 3, h, w] x) => (float[n, 3] y) { y = ReduceMean<axes = [2, 3], keepdims = 0>(x) }"""
)


def write_graph(path, graph):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 6, opset_import: ["" : 11]> main {graph}'), path)


def write_model(folder, graph=DOUBLE, *, image=None, labels=None, framework="^1.17", **keys):
    """Returns the manifest's path. `image` holds an image input's parameters; `keys` go in as they are."""
    folder.mkdir(parents=True, exist_ok=True)
    write_graph(folder / "graph.onnx", graph)
    manifest = {
        "name": "sample",
        "version": "1.0.0",
        "license": "MIT",
        "framework": {"name": "Onnxruntime", "version": framework},
        "inputs": [{"type": "raw"} if image is None else {"type": "image", "parameters": image}],
        "model": {"graph_path": "graph.onnx"},
        **({} if "outputs" in keys else {"output": {"type": "raw"}}),
    }
    if labels:
        (folder / "labels.txt").write_text("\n".join(labels) + "\n")
        manifest["model"]["features_path"] = "labels.txt"
    code = {key: value for key, value in keys.items() if isinstance(value, str) and "def " in value}
    text = yaml.safe_dump(manifest | {key: keys[key] for key in keys.keys() - code.keys()})
    for key, source in code.items():
        text += f"{key}: |\n" + textwrap.indent(textwrap.dedent(source).strip() + "\n", "  ")
    (folder / "manifest.yml").write_text(text)
    return folder / "manifest.yml"
