"""TensorFlow 1 and 2: a frozen graph or a SavedModel. Both run in a session, as in TensorFlow Serving."""

import logging
import os
from pathlib import Path
from typing import Any, Dict, Iterable, List, Optional, Sequence

import numpy as np

from ..failures import Failure
from ..quiet import quiet
from . import Adapter, Array, Graph, GraphRequest, Tensor

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import tensorflow

v1 = getattr(tensorflow.compat, "v1", tensorflow)
logging.getLogger("tensorflow").setLevel(logging.ERROR)

_DEFAULT_SIGNATURE = "serving_default"
_NEVER_OUTPUTS = ("Const", "Placeholder", "Assign", "Variable", "VarHandle", "VarIsInitialized", "IsVariable")
_SUMMARIES = "Summary"

Tensors = Dict[str, Any]


class SessionGraph(Graph):
    def __init__(self, session: Any, inputs: Tensors, outputs: Tensors) -> None:
        self.inputs = [_describe(name, tensor) for name, tensor in inputs.items()]
        self.outputs = [_describe(name, tensor) for name, tensor in outputs.items()]
        self.others: Dict[str, Graph] = {}
        self._call = session.make_callable(list(outputs.values()), list(inputs.values()))

    def methods(self) -> Dict[str, Graph]:
        return self.others

    def run(self, tensors: List[Array]) -> List[Array]:
        try:
            return [_to_array(output) for output in self._call(*tensors)]
        except tensorflow.errors.OpError as error:
            # Its text goes on to quote the whole stack that built the graph.
            raise Failure("MODEL_FAILED", error.message) from None


def _load_frozen(session: Any, path: Path, request: GraphRequest) -> Graph:
    definition = v1.GraphDef()
    if path.suffix == ".pbtxt":
        from google.protobuf import text_format

        text_format.Merge(path.read_text(), definition)
    else:
        definition.ParseFromString(path.read_bytes())
    for node in definition.node:
        node.device = ""
    v1.import_graph_def(definition, name="")
    graph = session.graph
    # The last node comes first, since it is the output of a manifest that names none.
    operations = [graph.get_operation_by_name(node.name) for node in reversed(definition.node)]
    ends = {
        _name(tensor): tensor
        for operation in operations
        if _is_end(operation)
        for tensor in operation.outputs
    }
    outputs = _select(request.output_layers, ends, graph)
    if not outputs:
        raise Failure("MODEL_LOAD_FAILED", "the file holds no TensorFlow graph with an output")
    named = {layer: _find(layer, graph, {}) for layer in request.input_layers if not layer.isdecimal()}
    unfed = _unfed_placeholders(outputs.values(), named.values())
    others = {each.name: each.outputs[0] for each in reversed(operations) if each.name in unfed}
    return SessionGraph(session, dict(named, **others), outputs)


def _load_saved(session: Any, folder: Path, request: GraphRequest) -> Graph:
    saved = v1.saved_model.loader.load(session, ["serve"], str(folder), clear_devices=True)
    signatures = {
        name: each for name, each in sorted(saved.signature_def.items()) if not name.startswith("__")
    }
    if _DEFAULT_SIGNATURE not in signatures and len(signatures) != 1:
        found = ", ".join(signatures) or "none"
        raise Failure(
            "MODEL_LOAD_FAILED", f"the SavedModel has no {_DEFAULT_SIGNATURE} signature, but {found}"
        )

    def tensors(infos: Any) -> Tensors:
        return {key: session.graph.get_tensor_by_name(infos[key].name) for key in sorted(infos)}

    main = signatures.pop(_DEFAULT_SIGNATURE if _DEFAULT_SIGNATURE in signatures else min(signatures))
    inputs = tensors(main.inputs)
    named = _select(request.input_layers, inputs, session.graph)
    taken = {tensor.name for tensor in named.values()}
    named.update((key, tensor) for key, tensor in inputs.items() if tensor.name not in taken)
    graph = SessionGraph(session, named, _select(request.output_layers, tensors(main.outputs), session.graph))
    for name, other in signatures.items():
        graph.others[name] = SessionGraph(session, tensors(other.inputs), tensors(other.outputs))
    return graph


def _select(layers: Sequence[str], usual: Tensors, graph: Any) -> Tensors:
    """The named tensors in the manifest's order. Positions count among the `usual` ones, which then stay."""
    named = {layer: _find(layer, graph, usual) for layer in layers if not layer.isdecimal()}
    return named if layers and len(named) == len(layers) else dict(usual, **named)


def _find(layer: str, graph: Any, usual: Tensors) -> Any:
    if layer in usual:
        return usual[layer]
    try:
        return graph.get_tensor_by_name(layer if ":" in layer else layer + ":0")
    except (KeyError, ValueError):
        likely = list(usual) or [each.name for each in graph.get_operations() if each.type == "Placeholder"]
        message = f"the graph has no tensor named {layer!r}; it has {', '.join(likely[:8])}"
        raise Failure("SCHEMA_MISMATCH", message) from None


def _is_end(operation: Any) -> bool:
    if operation.type.startswith(_NEVER_OUTPUTS) or _SUMMARIES in operation.type:
        return False
    if any(tensor.consumers() or not tensor.dtype.is_numpy_compatible for tensor in operation.outputs):
        return False
    # A frozen graph keeps the switches and identities of its assertions, which only order other nodes.
    return not operation._control_outputs and operation.type not in ("Switch", "Merge", "Exit")


def _unfed_placeholders(outputs: Iterable[Any], fed: Iterable[Any]) -> List[str]:
    fed_names = {tensor.name for tensor in fed}
    waiting = [tensor.op for tensor in outputs if tensor.name not in fed_names]
    needed: Dict[str, str] = {}
    while waiting:
        operation = waiting.pop()
        if operation.name not in needed:
            needed[operation.name] = operation.type
            waiting += [tensor.op for tensor in operation.inputs if tensor.name not in fed_names]
            waiting += operation.control_inputs
    return [name for name, kind in needed.items() if kind == "Placeholder" and name + ":0" not in fed_names]


def _name(tensor: Any) -> str:
    return str(tensor.name if tensor.value_index else tensor.op.name)


def _describe(name: str, tensor: Any) -> Tensor:
    shape = None if tensor.shape.ndims is None else tensor.shape.as_list()
    dtype = tensor.dtype.base_dtype
    return Tensor(name, dtype.name[1:] if dtype.is_quantized else dtype.name, shape)


def _to_array(output: Any) -> Array:
    array = np.asarray(output, dtype=object if isinstance(output, bytes) else None)
    if array.dtype.kind == "O":
        return np.array([text.decode() for text in array.flat], dtype=object).reshape(array.shape)
    # Quantised types come as records of one field.
    return array[array.dtype.names[0]] if array.dtype.names else array


def _saved_model_folder(path: Path) -> Optional[Path]:
    if path.is_file():
        return path.parent if path.stem == "saved_model" else None
    found = sorted(path.glob("saved_model.pb*")) or sorted(path.glob("**/saved_model.pb*"))
    if len(found) != 1:
        raise Failure("MODEL_LOAD_FAILED", f"the graph is a folder with {len(found)} SavedModels, not one")
    return found[0].parent


def _configuration(request: GraphRequest) -> Any:
    configuration = v1.ConfigProto(
        device_count={"GPU": int(request.device == "gpu")},
        allow_soft_placement=True,
        intra_op_parallelism_threads=request.cores,
        inter_op_parallelism_threads=request.cores,
    )
    configuration.gpu_options.allow_growth = True
    return configuration


class TensorflowAdapter(Adapter):
    def version(self) -> str:
        return str(tensorflow.__version__)

    def has_gpu(self) -> bool:
        with v1.Session(config=_configuration(GraphRequest(None, device="gpu"))) as session:
            return any(device.device_type == "GPU" for device in session.list_devices())

    def load(self, request: GraphRequest) -> Graph:
        path = Path(str(request.graph or request.weights))
        folder = _saved_model_folder(path)
        with quiet(), tensorflow.Graph().as_default() as graph:
            session = v1.Session(graph=graph, config=_configuration(request))
            return _load_saved(session, folder, request) if folder else _load_frozen(session, path, request)


ADAPTER = TensorflowAdapter()
