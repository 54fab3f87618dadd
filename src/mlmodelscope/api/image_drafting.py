"""Drafts a manifest for a graph that takes one image."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from mlmodelscope.api.drafting import Draft, Stated, as_callers_give, entry_lines, is_float, may_be_scores
from mlmodelscope.api.graphs import GraphDescription
from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.manifests.binding import PLACEHOLDER
from mlmodelscope.predictor.signature import Axis, TensorInfo

_IMAGENET_SIDE = 224
_IMAGENET_CROP_RATIO = 0.875
_IMAGENET = {
    "color_mode": "RGB",
    "resize": "center_crop",
    "pixel_range": "0-1",
    "mean": "[0.485, 0.456, 0.406]",
    "scale": "[0.229, 0.224, 0.225]",
    "type": "classification",
    "probabilities_transform": "softmax",
}


def takes_image(graph: GraphDescription) -> bool:
    return len(graph.inputs) == 1 and bool(_image_layouts(_image_of(graph)))


def check_preset_fits(graph: GraphDescription, preset: str) -> None:
    if preset != "imagenet":
        raise InputError(f"{preset!r} is not a preset", hint="The only one is imagenet.")
    layouts = _image_layouts(_image_of(graph)) if takes_image(graph) else {}
    takes_photo = any(axes[0] == 3 for axes in layouts.values()) and is_float(_image_of(graph))
    if not (takes_photo and graph.outputs and may_be_scores(graph.outputs[0])):
        inputs, outputs = (", ".join(map(str, side)) for side in (graph.inputs, graph.outputs))
        raise InputError(
            "the imagenet preset needs one three-channel float image in, and class scores out; "
            f"this graph takes {inputs} and gives {outputs}",
            code="PRESET_MISMATCH",
            place=str(graph.file.graph),
            hint="Run it without --preset, and fill in the draft.",
        )


class ImageDraft(Draft):
    _questions: ClassVar[dict[str, str]] = Draft._questions | {
        "layout": "CHW or HWC",
        "color_mode": "RGB or BGR",
        "resize": "stretch, center_crop (add shorter_side) or letterbox",
        "pixel_range": "0-255 or 0-1: the units of mean and scale",
        "mean": "subtracted from each pixel, in R, G, B order; 0 for none",
        "scale": "divides each pixel after that; 1 for none",
    }

    def __init__(self, graph: GraphDescription, labels: Path | None, target: Path | None) -> None:
        super().__init__(replace(graph, inputs=(_image_of(graph),)), labels, target)
        self._is_unlisted = _is_unlisted(graph.inputs[0])

    def apply_preset(self, gives_probabilities: Callable[[Sequence[int]], bool]) -> None:
        self._answers = {key: Stated(value, "the preset") for key, value in _IMAGENET.items()}
        if self._has_readable_nodes or self._graph.file.needs_load_hook:
            return
        # A second softmax would flatten every probability. If the graph does not run, the author is asked.
        axes = (self._graph.inputs[0].shape or ())[1:]
        try:
            if gives_probabilities([axis if isinstance(axis, int) else _IMAGENET_SIDE for axis in axes]):
                self._facts.probabilities[self._graph.outputs[0].name] = "probabilities"
        except (ModelError, InputError):
            del self._answers["probabilities_transform"]

    def _inputs(self) -> Iterator[str]:
        remark = "its shape is an image's; write raw to pass tensors"
        if self._is_unlisted:
            remark = "the file does not say; for tensors, write raw and keep only input_layer"
        yield from entry_lines(f"type: image  # {remark}", [*self._input_lines(0), *self._image_parameters()])

    def _image_parameters(self) -> Iterator[str]:
        info = self._graph.inputs[0]
        channels: Axis = None
        sides: list[Axis] = [None, None]
        if len(layouts := _image_layouts(info)) == 1:
            ((layout, (channels, *sides)),) = layouts.items()
            yield f"layout: {layout}"
        else:
            yield self._ask("layout")
        free = _IMAGENET_SIDE if self._answers and channels else PLACEHOLDER
        height, width = (side if isinstance(side, int) else free for side in sides)
        yield f"dimensions: [{channels or PLACEHOLDER}, {height}, {width}]  # channels, height, width"
        if channels != 1:
            yield self._ask("color_mode")
        yield self._ask("resize")
        if self._answers and isinstance(height, int) and isinstance(width, int):
            side = max(height, width)
            remark = f"from the preset; for timm, int({side} / crop_pct)"
            yield f"shorter_side: {round(side / _IMAGENET_CROP_RATIO)}  # {remark}"
        if self._answers:
            yield "interpolation: bilinear  # from the preset; most of timm's models use bicubic"
        else:
            yield "interpolation: bilinear  # the usual one; or nearest, bicubic or lanczos, as in training"
        if is_float(info):
            yield from map(self._ask, ("pixel_range", "mean", "scale"))

    def _decoding(self) -> tuple[str, list[str]]:
        return self._ask("type"), super()._decoding()[1]


def _is_unlisted(info: TensorInfo) -> bool:
    return not (info.dtype or info.shape)


def _image_of(graph: GraphDescription) -> TensorInfo:
    """PyTorch and MXNet do not list shapes. Their image models take floats with the channels first."""
    info = graph.inputs[0]
    return (
        TensorInfo(info.name, "float32", (None, 3, None, None))
        if _is_unlisted(info)
        else as_callers_give(info)
    )


def _image_layouts(info: TensorInfo) -> dict[str, tuple[Axis, ...]]:
    """Each layout under which a tensor could be a batch of images, with its channels, height and width."""
    if info.shape is None or len(info.shape) != 4 or not (is_float(info) or info.dtype == "uint8"):
        return {}
    _, first, second, third = info.shape
    layouts = {"CHW": (first, second, third), "HWC": (third, first, second)}
    return {name: axes for name, axes in layouts.items() if axes[0] in (1, 3)}
