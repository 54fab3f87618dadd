"""What a running model takes and gives, as far as the protocols need to know."""

from typing import Any

from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.signature import TensorInfo


class Interface:
    def __init__(self, bundle: Bundle, description: dict[str, Any]) -> None:
        manifest, hooks = bundle.manifest, set(description["request_hooks"])
        self.description = description
        self.framework = bundle.framework.name
        self.takes: str = manifest.inputs[0].type
        self.graph_inputs = _tensors(description["graph"]["inputs"])
        self.graph_outputs = _tensors(description["graph"]["outputs"])
        self.input_names = {info.name for info in self.graph_inputs}
        self.has_input_hooks = any(name.endswith("preprocess") for name in hooks)
        self.has_output_hooks = any(name.endswith("postprocess") for name in hooks)
        self.decodes = bundle.hooks.automatic_postprocess and manifest.outputs[0].type not in (
            "raw",
            "general",
        )


def _tensors(described: list[dict[str, Any]] | None) -> list[TensorInfo]:
    return [
        TensorInfo(info["name"], info["dtype"], None if info["shape"] is None else tuple(info["shape"]))
        for info in described or ()
    ]
