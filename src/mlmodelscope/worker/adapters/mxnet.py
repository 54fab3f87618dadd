"""MXNet: a symbol and its params."""

import ctypes
import os
import threading
from pathlib import Path
from typing import Any, Callable, Dict, List

from ..failures import Failure
from ..file_formats import params_beside
from ..layers import in_model_order
from ..quiet import quiet
from . import Adapter, Array, Graph, GraphRequest, Tensor

# Operators then run on the calling thread, where their thread count can be set and their errors are raised.
os.environ["MXNET_ENGINE_TYPE"] = "NaiveEngine"
os.environ["MXNET_OMP_MAX_THREADS"] = str(os.cpu_count())
os.environ["MXNET_SUBGRAPH_VERBOSE"] = os.environ["MXNET_STORAGE_FALLBACK_LOG_VERBOSE"] = "0"
os.environ.setdefault("MXNET_CUDNN_AUTOTUNE_DEFAULT", "0")

import mxnet


class MxnetGraph(Graph):
    """MXNet is not thread-safe, so runs take turns, each with every core."""

    def __init__(self, model: Callable[..., Any], request: GraphRequest) -> None:
        self._model = model
        self._context = _context(request)
        self._cores = ctypes.c_int(request.cores)
        self._turn = threading.Lock()

    def run(self, tensors: List[Array]) -> List[Array]:
        with self._turn:
            mxnet.base._LIB.MXSetNumOMPThreads(self._cores)
            arrays = [mxnet.nd.array(tensor, self._context, tensor.dtype) for tensor in tensors]
            returned = self._model(*arrays)
            outputs = returned if isinstance(returned, (tuple, list)) else [returned]
            return [output.asnumpy() if hasattr(output, "asnumpy") else output for output in outputs]


class _BoundSymbol:
    """A symbol with its params, callable on inputs of any shape."""

    def __init__(self, request: GraphRequest) -> None:
        self.symbol = mxnet.sym.load(request.graph)
        self._context = _context(request)
        self._params = _read_params(request, self._context)
        self._arguments: List[str] = self.symbol.list_inputs()
        free = [name for name in self._arguments if name not in self._params]
        # Loss layers such as SoftmaxOutput take a label, which inference ignores.
        self._labels = [name for name in free if name.endswith("label") and name not in request.input_layers]
        self.input_names = [name for name in free if name not in self._labels]
        self._layers = request.input_layers
        self._operator = mxnet.nd.CachedOp(self.symbol, [("static_alloc", True)])

    def __call__(self, *inputs: Any) -> Any:
        if len(inputs) != len(self.input_names):
            raise Failure(
                "SCHEMA_MISMATCH",
                f"{len(inputs)} tensors were given, but the params leave {len(self.input_names)} inputs "
                f"of the symbol open: {', '.join(self.input_names[:8])}",
            )
        given = dict(zip(self.input_names, in_model_order(inputs, self._layers, self.input_names)))
        if self._labels:
            shapes = self.symbol.infer_shape_partial(**{name: given[name].shape for name in given})[0]
            for name, shape in zip(self.symbol.list_arguments(), shapes):
                if name in self._labels:
                    given[name] = mxnet.nd.zeros(shape or (1,), self._context)
        return self._operator(
            *[given[name] if name in given else self._params[name] for name in self._arguments]
        )


def _read_params(request: GraphRequest, context: Any) -> Dict[str, Any]:
    path = params_beside(Path(str(request.graph))) if request.drafting else request.weights
    saved = mxnet.nd.load(str(path)) if path else {}
    if not isinstance(saved, dict):
        raise Failure("MODEL_LOAD_FAILED", "the params file holds arrays without names")
    return {
        name[4:] if name.startswith(("arg:", "aux:")) else name: array.as_in_context(context)
        for name, array in saved.items()
    }


def _context(request: GraphRequest) -> Any:
    return mxnet.gpu() if request.device == "gpu" else mxnet.cpu()


class MxnetAdapter(Adapter):
    def version(self) -> str:
        return str(mxnet.__version__)

    def has_gpu(self) -> bool:
        return bool(mxnet.context.num_gpus())

    def load(self, request: GraphRequest) -> Graph:
        with quiet():
            model = _BoundSymbol(request)
        in_model_order(request.input_layers, request.input_layers, model.input_names)
        graph = MxnetGraph(model, request)
        graph.outputs = [Tensor(name, None, None) for name in model.symbol.list_outputs()]
        if request.drafting:
            graph.inputs = [Tensor(name, None, None) for name in model.input_names]
        return graph

    def wrap(self, model: Callable[..., Any], request: GraphRequest) -> Graph:
        if isinstance(model, mxnet.gluon.Block):
            model.collect_params().reset_ctx(_context(request))
        return MxnetGraph(model, request)


ADAPTER = MxnetAdapter()
