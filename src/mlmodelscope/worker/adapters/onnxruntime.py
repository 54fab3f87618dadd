"""ONNX Runtime: an ONNX graph, whose weights may be apart in a safetensors file."""

import ctypes
import os
from functools import partial
from pathlib import Path
from typing import Any, Dict, List

import numpy as np

from ..cuda import count_gpus
from ..failures import Failure
from ..safetensors import read_safetensors
from ..sharing import Shared
from . import Adapter, Array, Graph, GraphRequest, Tensor

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

_PROVIDERS = {"cpu": "CPUExecutionProvider", "gpu": "CUDAExecutionProvider"}
_DTYPES = {"float": "float32", "double": "float64"}
_FATAL_ONLY = 4
_BFLOAT16 = 16


class OnnxGraph(Graph):
    carries_bfloat16_bits = True

    def __init__(self, request: GraphRequest) -> None:
        # Kept, since a session may go on pointing at them.
        self._weights: Dict[str, Any] = {}
        if request.graph and request.weights and request.weights.endswith(".safetensors"):
            self._weights = _weights_by_name(request.graph, request.weights)
        self._session = Shared(partial(self._open, request), request.threads, request)
        self.inputs = [_describe(node) for node in self._session.loaded.get_inputs()]
        self.outputs = [_describe(node) for node in self._session.loaded.get_outputs()]
        self._input_names = [tensor.name for tensor in self.inputs]
        self._has_bfloat16 = any(tensor.dtype == "bfloat16" for tensor in (*self.inputs, *self.outputs))

    def run(self, tensors: List[Array]) -> List[Array]:
        with self._session.run() as session:
            if not self._has_bfloat16:
                return list(session.run(None, dict(zip(self._input_names, tensors))))
            # The values only point at these.
            held = [np.require(tensor, requirements="C") for tensor in tensors]
            values = {info.name: _to_value(tensor, info) for info, tensor in zip(self.inputs or (), held)}
            return [_from_value(value) for value in session.run_with_ort_values(None, values)]

    def _open(self, request: GraphRequest, threads: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Failures are raised, so logging them would show each twice.
        options.log_severity_level = _FATAL_ONLY
        if self._weights:
            options.add_external_initializers(list(self._weights), list(self._weights.values()))
        provider = _PROVIDERS[request.device]
        session = onnxruntime.InferenceSession(
            request.graph or request.weights, options, providers=[provider]
        )
        if provider not in session.get_providers():
            raise Failure("NO_GPU", "ONNX Runtime could not use a GPU")
        # By default a failing GPU run is repeated on the CPU.
        session.disable_fallback()
        return session


def _to_value(tensor: Array, info: Tensor) -> Any:
    if info.dtype == "bfloat16":
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(tensor, _BFLOAT16)
    return onnxruntime.OrtValue.ortvalue_from_numpy(tensor)


def _from_value(value: Any) -> Array:
    if value.data_type() != "tensor(bfloat16)":
        return value.numpy()
    bits = np.empty(value.shape(), np.uint16)
    ctypes.memmove(bits.ctypes.data, value.data_ptr(), bits.nbytes)
    return bits


def _weights_by_name(graph_path: str, weights_path: str) -> Dict[str, Any]:
    """ONNX Runtime refuses tensors that the graph has no use for, such as a checkpoint's step counters."""
    graph = Path(graph_path).read_bytes()
    weights = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy(array)
        for name, array in read_safetensors(weights_path).items()
        if name.encode() in graph
    }
    if not weights:
        raise Failure("MODEL_LOAD_FAILED", "the graph names none of the tensors in the weights file")
    return weights


def _describe(node: Any) -> Tensor:
    if not node.type.startswith("tensor("):
        return Tensor(node.name, None, None)
    element = node.type[len("tensor(") : -1]
    # A scalar and a tensor of unknown rank are both reported with no axes.
    return Tensor(node.name, _DTYPES.get(element, element), node.shape or None)


class OnnxAdapter(Adapter):
    def version(self) -> str:
        return str(onnxruntime.__version__)

    def has_gpu(self) -> bool:
        # The provider is listed wherever it was compiled in, so the driver is asked too.
        if _PROVIDERS["gpu"] not in onnxruntime.get_available_providers() or not count_gpus():
            return False
        if hasattr(onnxruntime, "preload_dlls"):
            onnxruntime.preload_dlls()
        return True

    def load(self, request: GraphRequest) -> Graph:
        return OnnxGraph(request)


ADAPTER = OnnxAdapter()
