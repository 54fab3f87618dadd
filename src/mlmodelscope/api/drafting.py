"""Writes a manifest from what a graph tells. All that it does not tell is left for the author to fill in."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, NamedTuple, get_args

from mlmodelscope.api.graphs import GraphDescription
from mlmodelscope.digests import hash_file
from mlmodelscope.manifests.binding import PLACEHOLDER
from mlmodelscope.manifests.inputs import ElementType
from mlmodelscope.manifests.onnx_file import FileFacts, read_onnx_facts
from mlmodelscope.manifests.outputs import DECODED_TYPES
from mlmodelscope.predictor.signature import TensorInfo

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


class Stated(NamedTuple):
    value: str | int
    source: str


class Draft:
    """For a graph that takes tensors."""

    _questions: ClassVar[dict[str, str]] = {
        "type": f"{', '.join(DECODED_TYPES[:-1])} or {DECODED_TYPES[-1]}",
        "probabilities_transform": "softmax or sigmoid for a classifier's logits, otherwise none",
    }

    def __init__(self, graph: GraphDescription, labels: Path | None, target: Path | None) -> None:
        self._file, self._graph, self._labels, self._target = graph.file.graph, graph, labels, target
        self._has_readable_nodes = self._file.suffix.lower() == ".onnx"
        self._facts = read_onnx_facts(self._file) if self._has_readable_nodes else FileFacts()
        self._answers: dict[str, Stated] = {}
        self._decoded = 0
        """The position of the output that is listed first."""

    def text(self) -> str:
        origin = "the newest is" if self._graph.file.needs_load_hook else "the file was loaded in"
        major_minor = ".".join(self._graph.version.split(".")[:2])
        lines = [
            f"name: {_scalar(_model_name(self._file))}",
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
            "# goldens: [{input: a sample file}]  # `modelscope test --record` keeps its answer",
        ]
        return "\n".join(lines) + "\n"

    def _ask(self, key: str) -> str:
        if stated := self._answers.get(key):
            return f"{key}: {stated.value}  # from {stated.source}"
        return f"{key}: {PLACEHOLDER}  # {self._questions[key]}"

    def _inputs(self) -> Iterator[str]:
        for position, info in enumerate(self._graph.inputs):
            yield from entry_lines("type: raw", [*self._input_lines(position), *_dimensions(info)])

    def _input_lines(self, position: int) -> list[str]:
        inputs = self._graph.inputs
        return [
            layer_line("input_layer", position, inputs),
            *_element_type(as_callers_give(inputs[position])),
        ]

    def _outputs(self) -> Iterator[str]:
        outputs = self._graph.outputs
        for position in sorted(range(len(outputs)), key=lambda position: position != self._decoded):
            type_line, decoding = self._decoding() if position == self._decoded else ("type: raw", [])
            info, layer = outputs[position], layer_line("output_layer", position, outputs)
            yield from entry_lines(type_line, [layer, *_element_type(info), *_dimensions(info), *decoding])

    def _decoding(self) -> tuple[str, list[str]]:
        """The decoded output's type, and the parameters that go with it."""
        info = self._graph.outputs[self._decoded]
        if not may_be_scores(info):
            return "type: raw", []
        if last_step := self._facts.probabilities.get(info.name):
            return self._ask("type"), [
                f"probabilities_transform: none  # the graph already ends in {last_step}"
            ]
        return self._ask("type"), [self._ask("probabilities_transform")]

    def _files(self) -> Iterator[str]:
        yield f"  graph_path: {self._path(self._file)}  # a relative path starts at the manifest's folder"
        if self._file.is_file():
            yield f"  graph_checksum: {hash_file(self._file)}"
        if weights := self._graph.file.weights:
            yield f"  weights_path: {self._path(weights)}"
            yield f"  weights_checksum: {hash_file(weights)}"
        yield from self._further_files()

    def _further_files(self) -> Iterator[str]:
        if self._labels:
            yield f"  features_path: {self._path(self._labels)}"
        else:
            yield "  # features_path: a file with one label a line"
        if self._facts.side_files:
            yield "  extra:"
        for name in self._facts.side_files:
            yield f"    - path: {self._path(self._file.parent / name)}"
            yield f"      name: {_scalar(name)}"
            yield f"      checksum: {hash_file(self._file.parent / name)}"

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


def _model_name(file: Path) -> str:
    """Most exports are called `model.onnx`, so there the folder names the model."""
    path = Path(os.path.abspath(file))  # noqa: PTH100 - it may be `.`
    names = [path.stem.removesuffix("-symbol"), path.parent.name, path.parent.parent.name]
    name = next((name for name in names if name not in ("model", "onnx")), "")
    return re.sub(r"[^\w. -]", "_", name).strip(". ")[:100] or "model"


def as_callers_give(info: TensorInfo) -> TensorInfo:
    """A quantised uint8 input usually takes pixels as they are. Any other stands for real numbers."""
    return replace(info, dtype="float32") if info.quantization and info.dtype != "uint8" else info


def is_float(info: TensorInfo) -> bool:
    return (info.dtype or "").startswith("float")


def may_be_scores(info: TensorInfo) -> bool:
    return (info.dtype is None or is_float(info)) and (
        not info.shape or sum(axis != 1 for axis in info.shape[1:]) <= 1
    )


def entry_lines(type_line: str, parameters: list[str]) -> list[str]:
    return [f"  - {type_line}", "    parameters:", *(f"      {line}" for line in parameters)]


def layer_line(key: str, position: int, infos: tuple[TensorInfo, ...]) -> str:
    name = infos[position].name
    reads_as_position = name.isdecimal() and int(name) < len(infos)
    return f"{key}: {position if reads_as_position else _scalar(name)}"


def _element_type(info: TensorInfo) -> list[str]:
    return [f"element_type: {info.dtype}"] if info.dtype in get_args(ElementType) else []


def _dimensions(info: TensorInfo) -> list[str]:
    sizes = [axis if isinstance(axis, int) else -1 for axis in info.shape or ()]
    return [f"dimensions: {sizes}"] if sizes else []


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"[\w./][\w./-]*", text) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())
