"""Describes a running model: what callers see, what its graphs need, and the steps between."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from mlmodelscope.manifests.contracts import MAIN_GRAPH
from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.contracts import GraphContract
from mlmodelscope.predictor.decoders.base import Decoder, Step
from mlmodelscope.predictor.feeds import TensorFeeder
from mlmodelscope.predictor.image_feeds import ImageFeeder
from mlmodelscope.predictor.images import DECODE_MARGIN, SCALED_DECODING_PIXELS, allows_scaled_decoding
from mlmodelscope.predictor.routes import Route
from mlmodelscope.predictor.signature import SIDES, TensorInfo
from mlmodelscope.predictor.startup import Loaded
from mlmodelscope.predictor.text_feeds import TextFeeder


def describe_plan(
    bundle: Bundle,
    loaded: Loaded,
    tensors: TensorFeeder,
    images: ImageFeeder | None,
    texts: TextFeeder | None,
    decoder: Decoder,
) -> dict[str, Any]:
    manifest, hooks = bundle.manifest, loaded.request_hooks
    takes: dict[str, Any] = {"type": manifest.inputs[0].type}
    if takes["type"] == "image":
        takes |= {"max_image_pixels": manifest.max_image_pixels, "max_image_side": manifest.max_image_side}
    if texts:
        takes |= texts.limits
    if hooks.isdisjoint({"before_preprocess", "preprocess", "after_preprocess"}):
        takes["tensors"] = [_tensor(info) for info in tensors.inputs]
        if loaded.route and any(loaded.route.way_in):
            takes["ready_tensors"] = [_tensor(info) for info in loaded.route.native.inputs or ()]
    gives: dict[str, Any] = {"type": decoder.result_type, "form": decoder.result_form}
    if "after_postprocess" in hooks or ("postprocess" in hooks and decoder.result_type == "raw"):
        gives = {"type": "general", "form": "JSON from a hook"}
    graphs = {name: _contract(contract) for name, contract in loaded.contracts.items()}
    return {
        "public_contract": {"input": takes, "result": gives},
        "model_contract": graphs.pop(MAIN_GRAPH),
        "further_graphs": graphs,
        "steps": list(_steps(takes["type"] == "image", hooks, images, texts, loaded.route, decoder)),
    }


def _contract(contract: GraphContract) -> dict[str, Any]:
    signature = contract.signature
    return {
        "source": "companion spec" if contract.has_spec else "graph",
        "variant": contract.variant,
        "symbols": contract.symbols,
        **{
            side: None if (infos := signature.side(side)) is None else list(map(_tensor, infos))
            for side in SIDES
        },
        "constraints": [constraint.text for constraint in signature.constraints],
    }


def _tensor(info: TensorInfo) -> dict[str, Any]:
    domains = {axis: domain for axis, domain in zip(info.shape or (), info.domains, strict=False) if domain}
    quantization = {key: value for key, value in (info.quantization or {}).items() if key != "declared"}
    return {
        "name": info.name,
        "dtype": info.dtype,
        "shape": None if info.shape is None else list(info.shape),
        **({"domains": domains} if domains else {}),
        **({"quantization": quantization} if quantization else {}),
        **({"tiling": info.tiling} if info.tiling else {}),
    }


def _steps(
    takes_images: bool,
    hooks: frozenset[str],
    images: ImageFeeder | None,
    texts: TextFeeder | None,
    route: Route | None,
    decoder: Decoder,
) -> Iterator[Step]:
    def hook(name: str) -> list[Step]:
        return [{"step": "hook", "name": name}] if name in hooks else []

    if takes_images and hooks & {"before_preprocess", "preprocess"}:
        yield {"step": "make_upright_file"}
    yield from hook("before_preprocess")
    yield from _image_steps(images) if images else texts.steps() if texts else hook("preprocess")
    yield from hook("after_preprocess")
    yield {"step": "check_inputs"}
    yield from chain(*route.way_in) if route else ()
    yield {"step": "run", "graph": MAIN_GRAPH}
    yield from chain(*route.way_out) if route else ()
    yield {"step": "check_outputs"}
    yield from hook("before_postprocess")
    yield from hook("postprocess")
    yield from decoder.steps(after_hook="postprocess" in hooks)
    yield from hook("after_postprocess")


def _image_steps(images: ImageFeeder) -> Iterator[Step]:
    parameters, normalization = images.parameters, images.normalization
    decode: Step = {"step": "decode", "color": "grey" if images.channels == 1 else "RGB", "jpeg": "exact"}
    if allows_scaled_decoding(parameters):
        decode |= {
            "jpeg": "scaled",
            "above_pixels": SCALED_DECODING_PIXELS,
            "min_times_target": DECODE_MARGIN,
        }
    yield decode
    if resize := _resize(parameters):
        yield {"step": "resize", **resize, "interpolation": parameters.interpolation}
    if any(normalization["mean"]) or set(normalization["scale"]) != {1}:
        yield {"step": "normalize"} | {
            key: [round(value, 6) for value in normalization[key]] for key in ("mean", "scale")
        }
    yield {"step": "lay_out"} | {key: normalization[key] for key in ("color_mode", "layout", "dtype")}


def _resize(parameters: InputParameters) -> Step:
    if parameters.max_dimension:
        return {"mode": "longest_side", "length": parameters.max_dimension}
    if parameters.min_dimension:
        limit = {"longest_side": parameters.longest_side} if parameters.longest_side else {}
        return {"mode": "shortest_side", "length": parameters.min_dimension, **limit}
    if not parameters.dimensions:
        return {}
    _, height, width = parameters.dimensions
    details: dict[str, Step] = {
        "center_crop": {
            "shorter_side": parameters.shorter_side or max(width, height),
            "crop_rounding": parameters.crop_rounding,
        },
        "letterbox": {"pad_value": parameters.pad_value},
    }
    return {"mode": parameters.resize, "width": width, "height": height, **details.get(parameters.resize, {})}
