"""Two facts about an ONNX file that running it does not tell: its side files, and what makes each output.

The `onnx` package would load every weight to answer, so this steps over the protobuf fields that it needs.
"""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

# Field numbers, from onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_NODE, _GRAPH_INITIALIZER = 1, 5
_NODE_INPUT, _NODE_OUTPUT, _NODE_OPERATOR = 1, 2, 4
_TENSOR_EXTERNAL_DATA = 13
_ENTRY_KEY, _ENTRY_VALUE = 1, 2

_SQUASHING = {"Softmax": "softmax", "Sigmoid": "sigmoid"}
_VALUE_KEEPING = {"Cast", "DequantizeLinear", "Flatten", "Identity", "QuantizeLinear", "Reshape", "Squeeze"}


@dataclass(frozen=True)
class FileFacts:
    side_files: tuple[str, ...] = ()
    """Paths from the file's folder, without which it does not load."""
    probabilities: dict[str, str] = field(default_factory=dict)
    """The tensors that have already been through `softmax` or `sigmoid`."""


def read_onnx_facts(path: Path) -> FileFacts:
    """Call it only on a file that has loaded, since it takes the encoding to be sound."""
    side_files: dict[str, None] = {}
    probabilities: dict[str, str] = {}
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for graph in _fields(data, slice(0, len(data)), _MODEL_GRAPH):
            for node in _fields(data, graph, _GRAPH_NODE):
                operator, source, output = (
                    _text(data, node, number) for number in (_NODE_OPERATOR, _NODE_INPUT, _NODE_OUTPUT)
                )
                if operator in _SQUASHING:
                    probabilities[output] = _SQUASHING[operator]
                elif operator in _VALUE_KEEPING and source in probabilities:
                    probabilities[output] = probabilities[source]
            for tensor in _fields(data, graph, _GRAPH_INITIALIZER):
                for entry in _fields(data, tensor, _TENSOR_EXTERNAL_DATA):
                    if _text(data, entry, _ENTRY_KEY) == "location":
                        side_files[_text(data, entry, _ENTRY_VALUE)] = None
    return FileFacts(tuple(side_files), probabilities)


def _text(data: mmap.mmap, message: slice, number: int) -> str:
    return data[next(_fields(data, message, number), slice(0))].decode(errors="replace")


def _fields(data: mmap.mmap, message: slice, number: int) -> Iterator[slice]:
    """Where each length-delimited field with this number lies."""
    position = message.start
    while position < message.stop:
        tag, position = _varint(data, position)
        wire_type = tag & 7
        if wire_type in (1, 5):
            position += 8 if wire_type == 1 else 4
            continue
        value, position = _varint(data, position)
        if wire_type == 2:
            if tag >> 3 == number:
                yield slice(position, position + value)
            position += value


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[position]
        value, shift, position = value | (byte & 0x7F) << shift, shift + 7, position + 1
        if byte < 0x80:
            return value, position
