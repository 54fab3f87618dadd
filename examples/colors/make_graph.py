"""Writes graph.onnx: a classifier that names the colour nearest to an image's average."""

from pathlib import Path

import numpy as np
import onnx

COLORS = {
    "red": (200, 30, 30),
    "green": (40, 150, 50),
    "blue": (40, 70, 170),
    "brown": (140, 100, 70),
    "black": (15, 15, 15),
    "white": (240, 240, 240),
}
GRAPH = """
<ir_version: 7, opset_import: ["" : 13]>
colors (float[batch, 3, 32, 32] pixels) => (float[batch, 6] logits) {
    average = ReduceMean<axes = [2, 3], keepdims = 0>(pixels)
    logits = Gemm<transB = 1, alpha = 20.0, beta = -10.0>(average, centers, squared_lengths)
}
"""

folder = Path(__file__).parent
centers = np.array(list(COLORS.values()), np.float32) / 255
model = onnx.parser.parse_model(GRAPH)
for name, values in {"centers": centers, "squared_lengths": (centers**2).sum(axis=1)}.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
onnx.save(model, folder / "graph.onnx")
(folder / "labels.txt").write_text("".join(f"{name}\n" for name in COLORS))
