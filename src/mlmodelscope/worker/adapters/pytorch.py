"""PyTorch: TorchScript, an exported program, or the module that a `load` hook builds."""

import logging
import threading
from functools import partial
from typing import Any, Callable, Dict, Iterator, List, Sequence, Tuple

import numpy as np
import torch

from ..failures import Failure
from ..file_formats import torch_format
from ..layers import in_model_order
from ..quiet import quiet
from ..sharing import Shared
from . import Adapter, Array, Graph, GraphRequest, Tensor

# The CPU recipes leave Triton out, which only this counter of GPU kernels complains of.
logging.getLogger("torch.utils.flop_counter").setLevel(logging.ERROR)

# Published manifests give this name from TensorFlow's DeepLab to a module's first output.
_PUBLISHED_NAME = "SemanticPredictions"
_SAVED_IN_TRAINING = (
    "the model was {} in training mode, so its dropout or batch norm would change the answers; "
    "save it again after `model.eval()`, or return it from a `load` hook"
)


class ModuleGraph(Graph):
    def __init__(self, model: Callable[..., Any], request: GraphRequest) -> None:
        self._model = model
        self._device = _device(request)
        self._threads = Shared(int, request.cores_per_lane, request)
        self._lane = threading.local()

    def run(self, tensors: List[Array]) -> List[Array]:
        # The thread count and the gradient mode both belong to the calling thread.
        with self._threads.run() as threads, torch.no_grad():
            if getattr(self._lane, "threads", None) != threads:
                torch.set_num_threads(threads)
                self._lane.threads = threads
            inputs = [
                torch.from_numpy(np.require(tensor, None, ["C", "W"])).to(self._device) for tensor in tensors
            ]
            return [_to_array(output) for output in self._call(inputs)]

    def _call(self, inputs: List[Any]) -> List[Any]:
        return [value for _, value in _leaves(self._model(*inputs))]


class UnlistedGraph(ModuleGraph):
    """A module that says what it gives only by running. Named outputs are keys or fields of its result."""

    def __init__(
        self, model: Callable[..., Any], request: GraphRequest, input_names: Sequence[str] = ()
    ) -> None:
        super().__init__(model, request)
        self._input_names = input_names
        self._input_layers = request.input_layers if input_names else ()
        self._output_names = [layer for layer in request.output_layers if not layer.isdecimal()]
        if self._output_names:
            if len(self._output_names) < len(request.output_layers):
                raise Failure("SCHEMA_MISMATCH", "give a module's outputs all by name, or all by position")
            self.outputs = [Tensor(name, None, None) for name in self._output_names]

    def _call(self, inputs: List[Any]) -> List[Any]:
        # A lone input needs no name, and tracing often loses them.
        if len(inputs) > 1:
            inputs = in_model_order(inputs, self._input_layers, self._input_names)
        leaves = list(_leaves(self._model(*inputs)))
        if not self._output_names:
            return [value for _, value in leaves]
        by_name = dict(leaves)
        is_lone = len(self._output_names) == 1 and list(by_name) in ([""], ["0"])
        if is_lone or (self._output_names == [_PUBLISHED_NAME] and _PUBLISHED_NAME not in by_name):
            return [leaves[0][1]]
        for name in self._output_names:
            if name not in by_name:
                message = f"the manifest names the output {name!r}, but the model gives {', '.join(by_name)}"
                raise Failure("SCHEMA_MISMATCH", message)
        return [by_name[name] for name in self._output_names]


class ExportedGraph(ModuleGraph):
    def __init__(self, program: Any, request: GraphRequest) -> None:
        from torch.utils import _pytree as pytree

        super().__init__(program.module(), request)
        self._rebuild = partial(pytree.tree_unflatten, treespec=program.call_spec.in_spec)
        values = {node.name: node.meta.get("val") for node in program.graph.nodes}
        signature = program.graph_signature
        self._arguments = [spec.arg for spec in signature.input_specs if spec.kind.name == "USER_INPUT"]
        self.inputs = [
            _describe(each.name, values[each.name]) for each in self._arguments if not _is_fixed(each)
        ]
        results = [spec.arg for spec in signature.output_specs if spec.kind.name == "USER_OUTPUT"]
        placed = [None if _is_fixed(each) and each.value is None else each for each in results]
        self.outputs = [
            _describe(name or "output", values.get(each.name))
            for name, each in _leaves(pytree.tree_unflatten(placed, program.call_spec.out_spec))
        ]

    def _call(self, inputs: List[Any]) -> List[Any]:
        given = iter(inputs)
        positional, named = self._rebuild(
            [each.value if _is_fixed(each) else next(given) for each in self._arguments]
        )
        return [value for _, value in _leaves(self._model(*positional, **named))]


def _load_exported(path: str, request: GraphRequest) -> Graph:
    # Given a name, PyTorch insists on its own suffix.
    with open(path, "rb") as file:  # noqa: PTH123
        program = torch.export.load(file)
    for node in program.graph.nodes:
        schema = getattr(node.target, "_schema", None)
        if schema and _trains(dict(zip((each.name for each in schema.arguments), node.args), **node.kwargs)):
            raise Failure("MODEL_LOAD_FAILED", _SAVED_IN_TRAINING.format("exported"))
    if request.device == "gpu":
        from torch.export.passes import move_to_device_pass

        program = move_to_device_pass(program, _device(request))
    return ExportedGraph(program, request)


def _load_script(path: str, request: GraphRequest) -> Graph:
    # From 2.16 on, the loader is no longer public.
    load = getattr(torch.jit, "load", None) or torch.jit._serialization.load
    module = load(path, map_location=_device(request))
    module.eval()
    # Tracing writes the mode into the graph, out of reach of `eval`. Nodes do not keep their graph alive.
    code = getattr(module, "inlined_graph", module.graph)
    if any(_trains(_constant_arguments(node)) for node in code.nodes()):
        raise Failure("MODEL_LOAD_FAILED", _SAVED_IN_TRAINING.format("traced"))
    arguments = [each for each in module.forward.schema.arguments if each.name != "self"]
    graph = UnlistedGraph(module, request, [each.name for each in arguments])
    if request.drafting:
        graph.inputs = [Tensor(each.name, None, None) for each in arguments if not each.has_default_value()]
        returned = module.forward.schema.returns[0].type
        count = len(returned.elements()) if hasattr(returned, "elements") else 1
        graph.outputs = [Tensor(str(position), None, None) for position in range(count)]
    return graph


def _constant_arguments(node: Any) -> Dict[str, Any]:
    """Those that tell the mode of a TorchScript node. One that is no constant stands for itself."""
    values = list(node.inputs())

    def argument(position: int) -> Any:
        source = values[position].node()
        if source.kind() != "prim::Constant":
            return source
        return getattr(source, source.kindOf("value"))("value") if source.hasAttributes() else None

    if node.kind() == "aten::batch_norm":
        return {"running_mean": argument(3), "training": argument(5)}
    if node.kind().startswith("aten::") and node.kind().rstrip("_").endswith("dropout"):
        return {"p": argument(1), "train": argument(2)}
    return {}


def _trains(arguments: Dict[str, Any]) -> bool:
    """Whether an operator with these arguments drops values, or ignores the statistics that it learnt."""
    drops = arguments.get("train") == 1 and bool(arguments.get("p") or arguments.get("dropout"))
    return drops or (arguments.get("training") == 1 and arguments.get("running_mean") is not None)


def _leaves(value: Any, name: str = "") -> Iterator[Tuple[str, Any]]:
    """The tensors in nested tuples, lists and dicts, each named by the keys that lead to it."""
    if hasattr(value, "items"):
        children = value.items()
    elif isinstance(value, (tuple, list)):
        children = zip(getattr(value, "_fields", range(len(value))), value)
    else:
        if value is not None:
            yield name, value
        return
    for key, child in children:
        yield from _leaves(child, f"{name}.{key}" if name else str(key))


def _is_fixed(argument: Any) -> bool:
    return hasattr(argument, "value")


def _describe(name: str, value: Any) -> Tensor:
    if not isinstance(value, torch.Tensor):
        return Tensor(name, None, None)
    dtype = "float32" if value.dtype == torch.bfloat16 else str(value.dtype)[len("torch.") :]
    return Tensor(name, dtype, [size if isinstance(size, int) else str(size) for size in value.shape])


def _to_array(output: Any) -> Array:
    if isinstance(output, torch.Tensor):
        output = output.detach().cpu()
        output = (output.float() if str(output.dtype) == "torch.bfloat16" else output).numpy()
    # Copied, since a module may return a buffer of its own.
    return np.array(output)


def _device(request: GraphRequest) -> Any:
    return torch.device("cuda" if request.device == "gpu" else "cpu")


class PytorchAdapter(Adapter):
    def version(self) -> str:
        return str(torch.__version__)

    def has_gpu(self) -> bool:
        return bool(torch.cuda.is_available())

    def load(self, request: GraphRequest) -> Graph:
        path = str(request.graph or request.weights)
        kind = torch_format(path)
        if kind not in ("script", "exported"):
            raise Failure(
                "MODEL_LOAD_FAILED",
                "the file is neither TorchScript nor an exported program. Weights alone need a `load` hook "
                "that builds the model; `modelscope init FILE` drafts one",
            )
        with quiet():
            return (_load_script if kind == "script" else _load_exported)(path, request)

    def wrap(self, model: Callable[..., Any], request: GraphRequest) -> Graph:
        # An exported program's module refuses `eval`, having no modes.
        if isinstance(model, torch.nn.Module) and "eval" not in vars(model):
            model.eval()
        if isinstance(model, torch.nn.Module):
            model.to(_device(request))
        return UnlistedGraph(model, request)


ADAPTER = PytorchAdapter()
