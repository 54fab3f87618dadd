"""Writes a manifest from what a graph tells. All that it does not tell is left for the author to fill in."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from mlmodelscope.api.graphs import GraphDescription
from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.manifests.binding import PLACEHOLDER
from mlmodelscope.manifests.inputs import ElementType
from mlmodelscope.manifests.onnx_file import FileFacts, read_onnx_facts
from mlmodelscope.manifests.outputs import DECODED_TYPES
from mlmodelscope.predictor.labels import read_labels
from mlmodelscope.predictor.signature import Axis, TensorInfo

_FACT_READERS: dict[str, Callable[[Path], FileFacts]] = {".onnx": read_onnx_facts}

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
_QUESTIONS = {
    "layout": "CHW or HWC",
    "color_mode": "RGB or BGR",
    "resize": "stretch, center_crop (add shorter_side) or letterbox",
    "pixel_range": "0-255 or 0-1: the units of mean and scale",
    "mean": "subtracted from each pixel, in R, G, B order; 0 for none",
    "scale": "divides each pixel after that; 1 for none",
    "type": f"{', '.join(DECODED_TYPES[:-1])} or {DECODED_TYPES[-1]}",
    "probabilities_transform": "softmax or sigmoid if the outputs are logits, otherwise none",
}
_LOAD_HOOK = f"""\
requirements: [{{requirement}}]  # add the packages that define the model's class
load: |
  import {{module}}

  def load(ctx):
      model = {PLACEHOLDER}  # the untrained module, such as torchvision.models.resnet18()
      model.load_state_dict({{reader}})
      return model
"""
_LOAD_SAFETENSORS = _LOAD_HOOK.format(
    requirement="safetensors",
    module="safetensors.torch",
    reader='safetensors.torch.load_file(ctx.files["graph"])',
)
_LOAD_PICKLE = _LOAD_HOOK.format(
    requirement="",
    module="torch",
    reader='torch.load(ctx.files["graph"], map_location="cpu", weights_only=True)',
)


class Draft:
    def __init__(
        self,
        graph: GraphDescription,
        preset: str | None,
        labels: Path | None,
        target: Path | None,
        gives_probabilities: Callable[[Sequence[int]], bool],
    ) -> None:
        file = graph.file.graph
        reader = _FACT_READERS.get(file.suffix.lower())
        self._file, self._graph, self._labels, self._target = file, graph, labels, target
        self._facts = reader(file) if reader else FileFacts()
        self._is_unlisted = len(graph.inputs) == 1 and not (graph.inputs[0].dtype or graph.inputs[0].shape)
        inputs = [_usual_image(graph.inputs[0])] if self._is_unlisted else map(_as_callers_give, graph.inputs)
        self._graph = graph = replace(graph, inputs=tuple(inputs))
        self._layouts = _image_layouts(graph.inputs[0]) if len(graph.inputs) == 1 else {}
        self._answers = dict(_IMAGENET) if preset else {}
        if preset:
            self._check_preset_fits(preset)
        if preset and not reader and not graph.file.needs_load_hook:
            self._look_for_softmax(gives_probabilities)
        if labels:
            read_labels(labels)

    def text(self) -> str:
        stem = Path(os.path.abspath(self._file)).stem.removesuffix("-symbol")  # noqa: PTH100 - it may be `.`
        name = re.sub(r"[^\w. -]", "_", stem).strip(". ")[:100] or "model"
        origin = "the newest is" if self._graph.file.needs_load_hook else "the file was loaded in"
        major_minor = ".".join(self._graph.version.split(".")[:2])
        lines = [
            f"name: {_scalar(name)}",
            "version: 1.0.0",
            "framework:",
            f"  name: {self._graph.framework}",
            f"  version: ^{major_minor}  # {origin} {self._graph.version}",
            "# description: what the model is for",
            "# license: its licence",
            "inputs:",
            *self._inputs(),
            "outputs:",
            *self._outputs(),
            "model:",
            *self._files(),
            *self._load_hook(),
        ]
        return "\n".join(lines) + "\n"

    def _check_preset_fits(self, preset: str) -> None:
        inputs, outputs = self._graph.inputs, self._graph.outputs
        takes_photo = any(axes[0] == 3 for axes in self._layouts.values())
        if preset != "imagenet":
            raise InputError(f"{preset!r} is not a preset", hint="The only one is imagenet.")
        if not (takes_photo and _is_float(inputs[0]) and outputs and _may_be_scores(outputs[0])):
            raise InputError(
                "the imagenet preset needs one three-channel float image in, and class scores out; "
                f"this graph takes {', '.join(map(str, inputs))} and gives {', '.join(map(str, outputs))}",
                code="PRESET_MISMATCH",
                place=str(self._file),
                hint="Run it without --preset, and fill in the draft.",
            )

    def _look_for_softmax(self, gives_probabilities: Callable[[Sequence[int]], bool]) -> None:
        """A second one would flatten every probability. If the graph does not run, the author is asked."""
        axes = (self._graph.inputs[0].shape or ())[1:]
        try:
            if gives_probabilities([axis if isinstance(axis, int) else _IMAGENET_SIDE for axis in axes]):
                self._facts.probabilities[self._graph.outputs[0].name] = "probabilities"
        except (ModelError, InputError):
            del self._answers["probabilities_transform"]

    def _ask(self, key: str) -> str:
        if key in self._answers:
            return f"{key}: {self._answers[key]}  # from the preset"
        return f"{key}: {PLACEHOLDER}  # {_QUESTIONS[key]}"

    def _inputs(self) -> Iterator[str]:
        for position, info in enumerate(self._graph.inputs):
            kind = "image  # its shape is an image's; write raw to pass tensors" if self._layouts else "raw"
            if self._is_unlisted:
                kind = "image  # the file does not say; for tensors, write raw and keep only input_layer"
            parameters = [_layer("input_layer", position, self._graph.inputs), *_element_type(info)]
            parameters += self._image_parameters(info) if self._layouts else _dimensions(info)
            yield from _entry(f"type: {kind}", parameters)

    def _image_parameters(self, info: TensorInfo) -> Iterator[str]:
        channels: Axis = None
        sides: list[Axis] = [None, None]
        if len(self._layouts) == 1:
            ((layout, (channels, *sides)),) = self._layouts.items()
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
            yield f"shorter_side: {round(max(height, width) / _IMAGENET_CROP_RATIO)}  # from the preset"
        if _is_float(info):
            yield from map(self._ask, ("pixel_range", "mean", "scale"))

    def _outputs(self) -> Iterator[str]:
        for position, info in enumerate(self._graph.outputs):
            has_scores = position == 0 and _may_be_scores(info)
            parameters = [_layer("output_layer", position, self._graph.outputs)]
            parameters += [*_element_type(info), *_dimensions(info)]
            if has_scores and (last_step := self._facts.probabilities.get(info.name)):
                parameters.append(f"probabilities_transform: none  # the graph already ends in {last_step}")
            elif has_scores:
                parameters.append(self._ask("probabilities_transform"))
            may_need_decoding = has_scores or (position == 0 and self._layouts)
            yield from _entry(self._ask("type") if may_need_decoding else "type: raw", parameters)

    def _files(self) -> Iterator[str]:
        yield f"  graph_path: {self._path(self._file)}  # a relative path starts at the manifest's folder"
        if self._file.is_file():
            yield f"  graph_checksum: {_sha256(self._file)}"
        if weights := self._graph.file.weights:
            yield f"  weights_path: {self._path(weights)}"
            yield f"  weights_checksum: {_sha256(weights)}"
        if self._labels:
            yield f"  features_path: {self._path(self._labels)}"
        else:
            yield "  # features_path: a file with one label a line"
        if self._facts.side_files:
            yield "  extra:"
        for name in self._facts.side_files:
            yield f"    - path: {self._path(self._file.parent / name)}"
            yield f"      name: {_scalar(name)}"
            yield f"      checksum: {_sha256(self._file.parent / name)}"

    def _load_hook(self) -> list[str]:
        if not self._graph.file.needs_load_hook:
            return []
        return (
            _LOAD_SAFETENSORS if self._file.suffix.lower() == ".safetensors" else _LOAD_PICKLE
        ).splitlines()

    def _path(self, path: Path) -> str:
        if self._target:
            path = Path(os.path.relpath(path.parent.resolve(), self._target.parent.resolve()), path.name)
        return _scalar(path.as_posix())


def _usual_image(info: TensorInfo) -> TensorInfo:
    """PyTorch and MXNet do not list shapes. Their image models take floats with the channels first."""
    return TensorInfo(info.name, "float32", (None, 3, None, None))


def _as_callers_give(info: TensorInfo) -> TensorInfo:
    """A quantised uint8 input usually takes pixels as they are. Any other stands for real numbers."""
    return replace(info, dtype="float32") if info.quantization and info.dtype != "uint8" else info


def _image_layouts(info: TensorInfo) -> dict[str, tuple[Axis, ...]]:
    """Each layout under which a tensor could be a batch of images, with its channels, height and width."""
    if info.shape is None or len(info.shape) != 4 or not (_is_float(info) or info.dtype == "uint8"):
        return {}
    _, first, second, third = info.shape
    layouts = {"CHW": (first, second, third), "HWC": (third, first, second)}
    return {name: axes for name, axes in layouts.items() if axes[0] in (1, 3)}


def _is_float(info: TensorInfo) -> bool:
    return (info.dtype or "").startswith("float")


def _may_be_scores(info: TensorInfo) -> bool:
    return (info.dtype is None or _is_float(info)) and (
        not info.shape or sum(axis != 1 for axis in info.shape[1:]) <= 1
    )


def _entry(type_line: str, parameters: list[str]) -> list[str]:
    return [f"  - {type_line}", "    parameters:", *(f"      {line}" for line in parameters)]


def _layer(key: str, position: int, infos: tuple[TensorInfo, ...]) -> str:
    name = infos[position].name
    reads_as_position = name.isdecimal() and int(name) < len(infos)
    return f"{key}: {position if reads_as_position else _scalar(name)}"


def _element_type(info: TensorInfo) -> list[str]:
    return [f"element_type: {info.dtype}"] if info.dtype in get_args(ElementType) else []


def _dimensions(info: TensorInfo) -> list[str]:
    sizes = [axis if isinstance(axis, int) else -1 for axis in info.shape or ()]
    return [f"dimensions: {sizes}"] if sizes else []


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"[\w./][\w./-]*", text) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())
