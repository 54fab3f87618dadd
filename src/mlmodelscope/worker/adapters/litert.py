"""LiteRT: a .tflite file. Its quantised tensors are listed with their parameters."""

from typing import Any, Dict, List, Optional, Sequence

import ai_edge_litert
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from ..pool import Pool
from ..quiet import quiet
from . import Adapter, Array, Graph, GraphRequest, Tensor

Details = Dict[str, Any]


class LitertGraph(Graph):
    """The file's first entry point. An interpreter serves one thread, so each lane comes to have its own."""

    def __init__(self, request: GraphRequest) -> None:
        def new_interpreter() -> Any:
            interpreter = Interpreter(request.graph or request.weights, num_threads=request.cores_per_lane)
            interpreter.allocate_tensors()
            return interpreter

        self._pool = Pool(new_interpreter)
        with self._pool.borrow() as interpreter:
            self._input_details = interpreter.get_input_details()
            self._output_details = interpreter.get_output_details()
            self._others = {
                key: _SignatureGraph(self._pool, key, interpreter) for key in interpreter.get_signature_list()
            }
        keys: Dict[str, str] = {}
        for name, signature in list(self._others.items()):
            if all(details["name"] in signature.keys for details in self._output_details):
                keys = signature.keys
                del self._others[name]
                break
        self.inputs = _named(self._input_details, keys, request.input_layers)
        self.outputs = _named(self._output_details, keys, request.output_layers)

    def methods(self) -> Dict[str, Graph]:
        return dict(self._others)

    def run(self, tensors: List[Array]) -> List[Array]:
        with self._pool.borrow() as interpreter:
            shapes = [tensor.shape for tensor in tensors]
            if getattr(interpreter, "allocated_shapes", None) != shapes:
                for details, shape in zip(self._input_details, shapes):
                    interpreter.resize_tensor_input(details["index"], shape)
                interpreter.allocate_tensors()
                interpreter.allocated_shapes = shapes
            # A recurrent layer would otherwise carry one request's state into the next.
            interpreter.reset_all_variables()
            for details, tensor in zip(self._input_details, tensors):
                interpreter.set_tensor(details["index"], tensor)
            interpreter.invoke()
            return [interpreter.get_tensor(details["index"]) for details in self._output_details]


class _SignatureGraph(Graph):
    def __init__(self, pool: Pool, key: str, interpreter: Any) -> None:
        self._pool, self._key = pool, key
        runner = interpreter.get_signature_runner(key)
        inputs, outputs = runner.get_input_details(), runner.get_output_details()
        self.inputs = [_describe(name, details) for name, details in inputs.items()]
        self.outputs = [_describe(name, details) for name, details in outputs.items()]
        self.keys = {details["name"]: name for side in (inputs, outputs) for name, details in side.items()}
        self._input_names, self._output_names = list(inputs), list(outputs)

    def run(self, tensors: List[Array]) -> List[Array]:
        with self._pool.borrow() as interpreter:
            returned = interpreter.get_signature_runner(self._key)(**dict(zip(self._input_names, tensors)))
        return [returned[name] for name in self._output_names]


def _named(tensors: List[Details], keys: Dict[str, str], layers: Sequence[str]) -> List[Tensor]:
    """A signature's key says more than `StatefulPartitionedCall:1`, but a manifest may use either."""
    return [
        _describe(each["name"] if each["name"] in layers else keys.get(each["name"]) or each["name"], each)
        for each in tensors
    ]


def _describe(name: str, details: Details) -> Tensor:
    dtype = np.dtype(details["dtype"])
    # A scalar and a tensor of unknown rank are both reported with no axes.
    shape = [None if size < 0 else size for size in details["shape_signature"].tolist()] or None
    return Tensor(name, "string" if dtype.kind == "S" else dtype.name, shape, _quantization(details))


def _quantization(details: Details) -> Optional[Dict[str, Any]]:
    parameters = details["quantization_parameters"]
    if not len(parameters["scales"]):
        return None
    return {
        "scale": parameters["scales"].tolist(),
        "zero_point": parameters["zero_points"].tolist(),
        "axis": int(parameters["quantized_dimension"]),
    }


class LitertAdapter(Adapter):
    def version(self) -> str:
        return str(ai_edge_litert.__version__)

    def load(self, request: GraphRequest) -> Graph:
        with quiet():
            return LitertGraph(request)


ADAPTER = LitertAdapter()
