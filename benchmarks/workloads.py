"""The models and photos that benchmarks share. They are made once, under .tools/."""

import io
import subprocess
from pathlib import Path

import numpy as np
import onnx
import yaml
from PIL import Image
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
KEPT = ROOT / ".tools" / "benchmarks"
PHOTOS = [ROOT / "examples/cat.jpg", *sorted(ROOT.glob("tests/photos/*.jpg"))]
TINY_GRAPH = """<ir_version: 7, opset_import: ["" : 13]> tiny (float[n, 4] x) => (float[n, 3] y)
    <float[4, 3] w = {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2}>
    { scores = MatMul(x, w) y = Softmax(scores) }"""
IMAGENET_PHOTO = {
    "type": "image",
    "parameters": {"dimensions": [3, 224, 224], "layout": "CHW", "resize": "center_crop", "shorter_side": 256}
    | {"pixel_range": "0-1", "mean": [0.485, 0.456, 0.406], "scale": [0.229, 0.224, 0.225]},
}
CLASSES = {"type": "classification", "parameters": {"probabilities_transform": "softmax"}}
USUAL_HOOK = (
    (ROOT / "benchmarks/peers/usual.py")
    .read_text()
    .replace("(content):", "(ctx, data):")
    .replace("io.BytesIO(content)", "data")
)


def jpeg(size, source=PHOTOS[0]):
    """A photo at quality 90. Enlarged ones get noise, to take as many bytes as a camera's."""
    pixels = np.asarray(Image.open(source).resize(size, Image.BICUBIC))
    if size[0] > 1000:
        pixels = (pixels + np.random.default_rng(0).normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG", quality=90)
    return encoded.getvalue()


def tiny_graph():
    KEPT.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(TINY_GRAPH), KEPT / "tiny.onnx")
    return KEPT / "tiny.onnx"


def resnet18_graph():
    KEPT.mkdir(parents=True, exist_ok=True)
    if not (graph := KEPT / "resnet18.onnx").exists():
        subprocess.run(
            [find_uv_bin(), "run", "--quiet", ROOT / "benchmarks/export_resnet18.py", graph], check=True
        )
    return graph


def tiny_manifest():
    return _manifest("tiny", tiny_graph(), {"type": "raw"}, {"type": "raw"})


def resnet18_manifest(variant="plain", **keys):
    return _manifest(f"resnet18-{variant}", resnet18_graph(), IMAGENET_PHOTO, CLASSES, **keys)


def _manifest(file_name, graph, input_entry, output, **keys):
    manifest = {
        "name": "model",
        "version": "1.0.0",
        "framework": {"name": "Onnxruntime", "version": "^1"},
        "inputs": [input_entry],
        "output": output,
        "model": {"graph_path": graph.name},
    }
    (KEPT / f"{file_name}.yml").write_text(yaml.safe_dump(manifest | keys))
    return KEPT / f"{file_name}.yml"
