# /// script
# dependencies = ["onnx", "timm", "torch"]
# ///
"""Writes timm's ResNet-18 as ONNX, to the path given."""

import sys

import timm
import torch

torch.onnx.export(
    timm.create_model("resnet18.a1_in1k", pretrained=True).eval(),
    (torch.zeros(1, 3, 224, 224),),
    sys.argv[1],
    input_names=["x"],
    output_names=["logits"],
    dynamic_axes={"x": {0: "batch"}, "logits": {0: "batch"}},
    opset_version=17,
    dynamo=False,
)
