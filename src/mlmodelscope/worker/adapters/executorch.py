"""ExecuTorch: a .pte program, whose weights may be apart in a .ptd file."""

import os
import threading
from typing import Any, Callable, Dict, List

import numpy as np

from ..failures import Failure
from ..quiet import quiet
from . import Adapter, Array, Graph, GraphRequest, Tensor

# Arrays in and out, so that running needs no PyTorch.
os.environ["EXECUTORCH_PYBINDINGS_TENSOR_OUTPUT"] = "executorch"

from executorch.extension.pybindings import portable_lib
from executorch.runtime import Runtime
from executorch.version import __version__

_MAIN_METHOD, _SCHEMA_METHOD = "forward", "get_model_schema"


class MethodGraph(Graph):
    """A method's memory is planned once and its pool of threads is shared, so runs take turns."""

    _turn = threading.Lock()

    def __init__(self, program: Any, name: str) -> None:
        self._program, self._name = program, name
        metadata = program.metadata(name)
        self.inputs = _describe("input", metadata.num_inputs(), metadata.input_tensor_meta)
        self.outputs = _describe("output", metadata.num_outputs(), metadata.output_tensor_meta)
        self.others: Dict[str, Graph] = {}

    def methods(self) -> Dict[str, Graph]:
        return self.others

    def run(self, tensors: List[Array]) -> List[Array]:
        assert self.inputs is not None
        values = [
            tensor.item() if info.dtype is None else np.require(tensor, None, ["C", "W"])
            for tensor, info in zip(tensors, self.inputs)
        ]
        with self._turn:
            return [np.array(output) for output in self._program.load_method(self._name).execute(values)]


def _describe(side: str, count: int, tensor_metadata: Callable[[int], Any]) -> List[Tensor]:
    """A size that may vary is reported as its upper bound. Only `get_model_schema` says that it varies."""
    tensors = []
    for position in range(count):
        try:
            metadata = tensor_metadata(position)
        except RuntimeError:
            # A number or a string, not a tensor.
            tensors.append(Tensor(f"{side}_{position}", None, None))
        else:
            tensors.append(Tensor(f"{side}_{position}", metadata.dtype_name(), list(metadata.sizes())))
    return tensors


def _load(request: GraphRequest) -> Graph:
    portable_lib._unsafe_reset_threadpool(request.cores)
    path, data_path = (request.graph, request.weights) if request.graph else (request.weights, None)
    program = Runtime.get().load_program(path, data_path=data_path)
    methods = {name: MethodGraph(program, name) for name in sorted(program.method_names - {_SCHEMA_METHOD})}
    runnable = [name for name, method in methods.items() if method.inputs]
    if _MAIN_METHOD not in methods and len(runnable) != 1:
        found = ", ".join(methods) or "none"
        raise Failure("MODEL_LOAD_FAILED", f"the program has no method named {_MAIN_METHOD}, but {found}")
    main = _MAIN_METHOD if _MAIN_METHOD in methods else runnable[0]
    # A missing operator or backend shows only now.
    program.load_method(main)
    graph = methods.pop(main)
    graph.others.update(methods)
    if _SCHEMA_METHOD in program.method_names:
        (graph.schema,) = program.load_method(_SCHEMA_METHOD).execute([])
        if not isinstance(graph.schema, str):
            raise Failure("SCHEMA_MISMATCH", f"{_SCHEMA_METHOD} must return JSON as a string")
    return graph


class ExecutorchAdapter(Adapter):
    def version(self) -> str:
        return str(__version__)

    def load(self, request: GraphRequest) -> Graph:
        with quiet():
            return _load(request)


ADAPTER = ExecutorchAdapter()
