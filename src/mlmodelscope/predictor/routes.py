"""Plans the steps between the tensors that a caller has and those that a graph's contract asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mlmodelscope.manifests.inputs import Input
from mlmodelscope.manifests.outputs import Output
from mlmodelscope.predictor.signature import Signature, TensorInfo

Steps = list[dict[str, Any]]
_INVERSES = {"cast": "cast", "quantize": "dequantize", "tessellate": "detessellate"}


@dataclass(frozen=True)
class Route:
    natural: Signature
    """What callers, hooks and decoders see."""
    native: Signature
    """What the graph takes and gives. A bfloat16 tensor is the uint16 of its bits."""
    way_in: list[Steps]
    """For each input; likewise `way_out`."""
    way_out: list[Steps]


def plan_route(
    signature: Signature,
    inputs: Sequence[Input],
    outputs: Sequence[Output],
    *,
    real_inputs: bool,
    real_outputs: bool,
    makes_pixels: bool,
) -> Route | None:
    """None where tensors pass as they are.

    `real_inputs` and `real_outputs` say whether the manifest means real numbers by quantised tensors, and
    `makes_pixels` that automatic processing makes the one input from an image.
    """
    way_in = []
    for position, info in enumerate(signature.inputs or ()):
        declared = _declared_input(inputs, position, info)
        stated = declared.parameters.element_type if declared else None
        if info.quantization:
            is_real = stated != info.dtype and (real_inputs or info.quantization.get("declared", False))
        else:
            is_real = info.dtype == "bfloat16" or stated == "float32" or (makes_pixels and not stated)
        way_in.append(_steps(info, is_real))
    widens = any(step.get("to") == "float16" for steps in way_in for step in steps) or any(
        output.parameters.element_type == "float32" for output in outputs
    )
    way_out = [
        _inverse(
            info, _steps(info, real_outputs if info.quantization else widens or info.dtype == "bfloat16")
        )
        for info in signature.outputs or ()
    ]
    if not any([*way_in, *way_out]):
        return None
    natural = replace(
        signature, inputs=_natural(signature.inputs, way_in), outputs=_natural(signature.outputs, way_out)
    )
    return Route(natural, Signature(_native(signature.inputs), _native(signature.outputs)), way_in, way_out)


def _declared_input(inputs: Sequence[Input], position: int, info: TensorInfo) -> Input | None:
    for index, declared in enumerate(inputs):
        layer = declared.parameters.input_layer
        if (layer or str(index)) in (info.name, str(position)) or (not layer and len(inputs) == 1):
            return declared
    return None


def _steps(info: TensorInfo, is_real: bool) -> Steps:
    """From a natural tensor to the graph's."""
    steps: Steps = []
    change = {"tensor": info.name, "from": "float32", "to": info.dtype}
    if is_real and info.dtype in ("float16", "bfloat16"):
        steps.append({"step": "cast", **change})
    elif is_real and info.quantization and "int" in str(info.dtype):
        parameters = {key: info.quantization[key] for key in ("scale", "zero_point", "axis")}
        steps.append({"step": "quantize", **change, **parameters})
    if info.tiling:
        steps.append({"step": "tessellate", "tensor": info.name, **info.tiling})
    return steps


def _inverse(info: TensorInfo, steps: Steps) -> Steps:
    return [
        step
        | {"step": _INVERSES[step["step"]]}
        | ({"from": step["to"], "to": step["from"]} if "to" in step else {"shape": list(info.shape or ())})
        for step in reversed(steps)
    ]


def _natural(infos: Sequence[TensorInfo] | None, ways: list[Steps]) -> tuple[TensorInfo, ...] | None:
    if infos is None:
        return None
    return tuple(
        replace(info, dtype="float32", quantization=None, tiling=None)
        if any("to" in step for step in steps)
        else replace(info, tiling=None)
        for info, steps in zip(infos, ways, strict=True)
    )


def _native(infos: Sequence[TensorInfo] | None) -> tuple[TensorInfo, ...] | None:
    if infos is None:
        return None
    held = [replace(info, dtype="uint16") if info.dtype == "bfloat16" else info for info in infos]
    return tuple(
        replace(info, shape=(*(info.shape or ())[:1], *info.tiling["shape"][1:]), domains=())
        if info.tiling
        else info
        for info in held
    )
