"""OpenVINO on the CPU: its own .xml and .bin, or any other file that it reads, such as ONNX."""

import sys
from typing import Any, List, Sequence

from ..pool import Pool
from ..quiet import quiet
from . import Adapter, Array, Graph, GraphRequest, Tensor

# Our recipes leave this package out. In another's image, importing OpenVINO would report to it.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402


class OpenvinoGraph(Graph):
    def __init__(self, request: GraphRequest) -> None:
        core = openvino.Core()
        model = core.read_model(*filter(None, (request.graph, request.weights)))
        properties = {
            # Left alone, OpenVINO picks bf16 or f16 wherever the processor has them.
            "INFERENCE_PRECISION_HINT": request.precision,
            "EXECUTION_MODE_HINT": "ACCURACY" if request.precision == "f32" else "PERFORMANCE",
            "NUM_STREAMS": str(request.lanes),
            "INFERENCE_NUM_THREADS": request.cores,
            "ENABLE_HYPER_THREADING": True,
            # The predictor decodes images on the same cores.
            "ENABLE_CPU_PINNING": False,
        }
        compiled = core.compile_model(model, "CPU", properties)
        self.inputs = _describe(compiled.inputs, request.input_layers)
        self.outputs = _describe(compiled.outputs, request.output_layers)
        self._requests = Pool(compiled.create_infer_request)

    def run(self, tensors: List[Array]) -> List[Array]:
        with self._requests.borrow() as request:
            return list(request.infer(tensors, share_inputs=True, share_outputs=False).to_tuple())


def _describe(ports: Sequence[Any], layers: Sequence[str]) -> List[Tensor]:
    tensors = []
    for position, port in enumerate(ports):
        # A port may have several names, or none.
        names = sorted(port.get_names(), key=lambda name: (name not in layers, name.isdecimal(), name))
        element, shape = port.get_element_type(), port.get_partial_shape()
        dtype = "string" if element == openvino.Type.string else element.to_dtype().name
        sizes = (
            None
            if shape.rank.is_dynamic
            else [axis.get_length() if axis.is_static else None for axis in shape]
        )
        tensors.append(Tensor(names[0] if names else str(position), dtype, sizes))
    return tensors


class OpenvinoAdapter(Adapter):
    precisions = ("f32", "bf16")

    def version(self) -> str:
        return str(openvino.get_version())

    def load(self, request: GraphRequest) -> Graph:
        with quiet():
            return OpenvinoGraph(request)


ADAPTER = OpenvinoAdapter()
