"""Between real numbers and the integers that a quantised graph takes and gives."""

from typing import Dict, List, Optional, Tuple

import numpy as np

from .adapters import Array, Graph, GraphRequest, Tensor


class RealValued(Graph):
    """Shows a graph's quantised tensors as float32, on the sides where the request asks for it."""

    def __init__(self, graph: Graph, request: GraphRequest) -> None:
        self._graph, self._request = graph, request
        self._inputs = _converted(graph.inputs, request.real_inputs)
        self._outputs = _converted(graph.outputs, request.real_outputs)
        self.inputs = _as_real(graph.inputs, self._inputs)
        self.outputs = _as_real(graph.outputs, self._outputs)

    def methods(self) -> Dict[str, Graph]:
        return {name: RealValued(method, self._request) for name, method in self._graph.methods().items()}

    def run(self, tensors: List[Array]) -> List[Array]:
        given = list(tensors)
        for position, info in self._inputs.items():
            scale, zero_point = _parameters(info, given[position])
            limits = np.iinfo(str(info.dtype))
            steps = np.rint(given[position] / scale) + zero_point
            given[position] = np.clip(steps, limits.min, limits.max).astype(info.dtype)
        outputs = self._graph.run(given)
        for position, info in self._outputs.items():
            scale, zero_point = _parameters(info, outputs[position])
            outputs[position] = np.asarray((outputs[position].astype(np.float32) - zero_point) * scale)
        return outputs


def _converted(tensors: Optional[List[Tensor]], is_wanted: bool) -> Dict[int, Tensor]:
    return {
        position: info
        for position, info in enumerate(tensors or ())
        if is_wanted and info.quantization and "int" in str(info.dtype)
    }


def _as_real(tensors: Optional[List[Tensor]], converted: Dict[int, Tensor]) -> List[Tensor]:
    return [
        info._replace(dtype="float32") if position in converted else info
        for position, info in enumerate(tensors or ())
    ]


def _parameters(info: Tensor, array: Array) -> Tuple[Array, Array]:
    """The scale and the zero point, shaped to spread along their axis."""
    assert info.quantization
    shape = [-1 if axis == info.quantization["axis"] else 1 for axis in range(array.ndim)]
    scale, zero_point = (np.array(info.quantization[key], np.float32) for key in ("scale", "zero_point"))
    return scale.reshape(shape), zero_point.reshape(shape)
