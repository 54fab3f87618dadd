"""Carries out the casts, quantisation and tiling that the predictor planned around a graph."""

from typing import Any, Dict, List, Optional

import numpy as np

from .adapters import Array, Graph
from .contract import Contract
from .conversions import dequantize, detessellate, from_bfloat16, quantize, tessellate, to_bfloat16
from .failures import Failure
from .pixels import to_tensor

Step = Dict[str, Any]
_LEVELS = 256


class RoutedGraph(Graph):
    """Takes and gives natural tensors. An input that already has the graph's own form is left alone."""

    def __init__(self, graph: Graph, route: Dict[str, Any]) -> None:
        for tensor in (*(graph.inputs or ()), *(graph.outputs or ())):
            if tensor.dtype == "bfloat16" and not graph.carries_bfloat16_bits:
                message = f"{tensor.name} is bfloat16, which this framework's adapter cannot carry"
                raise Failure("MODEL_LOAD_FAILED", message)
        self._graph = graph
        self._natural_inputs = route["natural"]["inputs"]
        self._way_in: List[List[Step]] = route["way_in"]
        self._way_out: List[List[Step]] = route["way_out"]
        # Values are judged by the caller, who knows which outputs may hold NaN.
        self._contract = Contract(route["native"], non_finite_outputs=range(1 << 16))
        self._tables: Optional[List[bytes]] = None

    def run(self, tensors: List[Array]) -> List[Array]:
        given = list(tensors)
        for position, steps in enumerate(self._way_in):
            if steps and self._is_natural(position, given[position]):
                given[position] = _follow(steps, given[position])
        return self._run_native(given)

    def run_pixels(self, pixels: Array, normalization: Dict[str, Any]) -> List[Array]:
        steps = self._way_in[0] if self._way_in else []
        channels_first = normalization["layout"] == "CHW"
        if not (steps and _fits_table(steps[0], pixels.ndim - (3 if channels_first else 1))):
            return self.run([to_tensor(pixels, **normalization)])
        # A pixel has 256 levels, so normalising and quantising them is one look-up.
        if self._tables is None:
            ramp = np.arange(_LEVELS, dtype=np.uint8).repeat(pixels.shape[-1])
            ramp = ramp.reshape((1,) * (pixels.ndim - 2) + (_LEVELS, -1))
            levels = _follow(steps[:1], to_tensor(ramp, **normalization))
            by_channel = levels.reshape(-1, _LEVELS) if channels_first else levels.reshape(_LEVELS, -1).T
            self._tables = [table.tobytes() for table in by_channel]
        ordered = pixels[..., ::-1] if normalization["color_mode"] == "BGR" else pixels
        tensor = _look_up(ordered, self._tables, channels_first).view(steps[0]["to"])
        return self._run_native([_follow(steps[1:], tensor)])

    def _is_natural(self, position: int, tensor: Array) -> bool:
        natural = self._natural_inputs[position]
        is_tiled = self._way_in[position][-1]["step"] == "tessellate"
        has_shape = not is_tiled or list(tensor.shape[1:]) == list(natural["shape"][1:])
        return has_shape and natural["dtype"] in (None, tensor.dtype.name)

    def _run_native(self, tensors: List[Array]) -> List[Array]:
        outputs = list(self._graph.run(tensors))
        self._contract.check_outputs(tensors, outputs)
        for position, steps in enumerate(self._way_out):
            outputs[position] = _follow(steps, outputs[position])
        return outputs


def _follow(steps: List[Step], tensor: Array) -> Array:
    for step in steps:
        if step["step"] == "quantize":
            if np.isnan(tensor.max(initial=0)):
                raise Failure("INVALID_ARGUMENT", f"{step['tensor']} holds NaN, which {step['to']} cannot")
            tensor = quantize(tensor, step, step["to"])
        elif step["step"] == "dequantize":
            tensor = dequantize(tensor, step)
        elif step["step"] == "tessellate":
            tensor = tessellate(tensor, step["tile"]).reshape(len(tensor), *step["shape"][1:])
        elif step["step"] == "detessellate":
            tensor = detessellate(tensor, step["tile"], step["shape"][1:])
        elif step["to"] == "float32":
            tensor = from_bfloat16(tensor) if step["from"] == "bfloat16" else tensor.astype(np.float32)
        else:
            tensor = _narrowed(tensor, step)
    return tensor


def _narrowed(tensor: Array, step: Step) -> Array:
    if step["to"] == "bfloat16":
        narrow, infinity = to_bfloat16(tensor), 0x7F80
    else:
        with np.errstate(over="ignore"):
            narrow, infinity = tensor.astype(np.float16), 0x7C00
    if ((narrow.view(np.uint16) & 0x7FFF) == infinity).any():
        raise Failure("INVALID_ARGUMENT", f"{step['tensor']} holds a value too large for {step['to']}")
    return narrow


def _fits_table(step: Step, channel_axis: int) -> bool:
    if step["step"] != "quantize" or step["to"] not in ("int8", "uint8"):
        return False
    return len(step["scale"]) == len(step["zero_point"]) == 1 or bool(step["axis"] == channel_axis)


def _look_up(pixels: Array, tables: List[bytes], channels_first: bool) -> Array:
    """`bytes.translate` is several times faster than NumPy's indexing, which widens every index."""
    if not channels_first and len(set(tables)) == 1:
        return np.frombuffer(bytearray(pixels.tobytes().translate(tables[0])), np.uint8).reshape(pixels.shape)
    planes = np.moveaxis(pixels, -1, -3)
    tensor = np.empty(planes.shape if channels_first else pixels.shape, np.uint8)
    targets = tensor if channels_first else np.moveaxis(tensor, -1, -3)
    for channel, table in enumerate(tables):
        plane = np.ascontiguousarray(planes[..., channel, :, :])
        looked_up = np.frombuffer(plane.tobytes().translate(table), np.uint8)
        targets[..., channel, :, :] = looked_up.reshape(plane.shape)
    return tensor
