# /// script
# dependencies = ["onnx", "torch", "transformers"]
# ///
"""Writes the built-in ResNet-50 graph, without its weights: `uv run scripts/export_resnet50.py`."""

import io
from pathlib import Path

import onnx
import torch
from transformers import AutoModelForImageClassification

REPOSITORY = "microsoft/resnet-50"
COMMIT = "34c2154c194f829b11125337b98c8f5f9965ff19"
TARGET = Path(__file__).parents[1] / "src/mlmodelscope/manifests/catalogue/models/resnet-50/graph.onnx"


def main() -> None:
    model = AutoModelForImageClassification.from_pretrained(REPOSITORY, revision=COMMIT).eval()
    exported = io.BytesIO()
    # Folding constants would merge and rename the weights, which are looked up by name at load.
    torch.onnx.export(
        model,
        (torch.zeros(1, 3, 224, 224),),
        exported,
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamic_axes={"pixel_values": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        do_constant_folding=False,
        dynamo=False,
    )
    graph = onnx.load_from_string(exported.getvalue())
    checkpoint_names = model.state_dict().keys()
    for weight in graph.graph.initializer:
        if weight.name in checkpoint_names:
            # No such file exists, so a weight that the checkpoint lacks fails the load.
            onnx.external_data_helper.set_external_data(weight, location="supplied-by-name")
            weight.ClearField("raw_data")
    for node in graph.graph.node:
        node.ClearField("doc_string")
    TARGET.write_bytes(graph.SerializeToString())


if __name__ == "__main__":
    main()
