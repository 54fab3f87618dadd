# /// script
# dependencies = ["onnx", "timm", "torch", "transformers"]
# ///
"""Writes the built-in DETR graph, without its weights: `uv run scripts/export_detr.py`."""

import io
from pathlib import Path

import onnx
import torch
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from transformers import DetrForObjectDetection

REPOSITORY = "facebook/detr-resnet-50"
COMMIT = "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
TARGET = Path(__file__).parents[1] / "src/mlmodelscope/manifests/catalogue/models/detr-resnet-50/graph.onnx"


class Heads(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self.model(pixel_values)
        return outputs.logits, outputs.pred_boxes


def main() -> None:
    model = DetrForObjectDetection.from_pretrained(REPOSITORY, revision=COMMIT, attn_implementation="eager")
    exported = io.BytesIO()
    # Folding constants would merge the weights, which are looked up by name at load.
    torch.onnx.export(
        Heads(model).eval(),
        (torch.zeros(1, 3, 224, 320),),
        exported,
        input_names=["pixel_values"],
        output_names=["logits", "boxes"],
        dynamic_axes={"pixel_values": {2: "height", 3: "width"}},
        opset_version=17,
        do_constant_folding=False,
        dynamo=False,
    )
    proto = onnx.load_from_string(exported.getvalue())
    graph = proto.graph
    # transformers renames weights as it loads them, so each is recognised by its values.
    checkpoint = load_file(hf_hub_download(REPOSITORY, "model.safetensors", revision=COMMIT))
    by_values = {(tensor.shape, tensor.tobytes()): name for name, tensor in checkpoint.items()}
    names = {each.name: each.name for each in (*graph.input, *graph.output)} | {"": ""}
    for weight in graph.initializer:
        names[weight.name] = weight.name = by_values[tuple(weight.dims), weight.raw_data]
        # No such file exists, so a weight that the checkpoint lacks fails the load.
        onnx.external_data_helper.set_external_data(weight, location="supplied-by-name")
        weight.ClearField("raw_data")
    # The exporter's long names would be most of the file.
    for node in graph.node:
        for edges in node.input, node.output:
            edges[:] = [names.setdefault(edge, str(len(names))) for edge in edges]
        node.ClearField("doc_string")
        node.ClearField("name")
    graph.ClearField("value_info")
    for output, width in zip(graph.output, (model.config.num_labels + 1, 4), strict=True):
        shape = [1, model.config.num_queries, width]
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape))
    TARGET.write_bytes(proto.SerializeToString())


if __name__ == "__main__":
    main()
