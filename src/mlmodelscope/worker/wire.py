"""Messages between processes: JSON, followed by the raw bytes of its arrays. Never pickle.

A frame is a header, the JSON text and the bytes. In the text, an array is an object whose only key is the
frame's random marker, which no user's data can imitate.
"""

import json
import os
import struct
from typing import TYPE_CHECKING, Any, Dict, List, Union

import numpy as np

if TYPE_CHECKING:
    from io import BufferedIOBase

HEADER = struct.Struct("<8sIQ")
MAX_FRAME_BYTES = 8 << 30
_ALIGNMENT = 16

Buffer = Union[bytes, bytearray, memoryview]


def encode(message: Any) -> List[Buffer]:
    """The pieces of one frame. Raises TypeError for a value that cannot cross."""
    marker = os.urandom(8)
    key = marker.hex()
    pieces: List[Buffer] = []
    size = 0

    def attach(data: Buffer) -> int:
        nonlocal size
        start = size
        padding = -len(data) % _ALIGNMENT
        pieces.extend((data, bytes(padding)))
        size += len(data) + padding
        return start

    def describe(value: Any) -> Any:
        if isinstance(value, (bytes, bytearray)):
            return {key: ["bytes", len(value), attach(value)]}
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return value.item()
        if not hasattr(value, "__array__"):
            raise TypeError(f"a {type(value).__name__} is neither an array nor a JSON value")
        array = np.asarray(value)
        if array.dtype.kind in "OSU":
            return {key: ["object", array.shape, array.ravel().tolist()]}
        if array.dtype.kind not in "biuf":
            raise TypeError(f"arrays of {array.dtype} are not supported")
        flat = array.ravel().view(np.uint8)
        return {key: [array.dtype.str, array.shape, attach(flat.data)]}

    text = json.JSONEncoder(default=describe).encode(message).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    return [HEADER.pack(marker, len(text), size) + text, *filter(len, pieces)]


def body_size(header: Buffer) -> int:
    size: int = sum(HEADER.unpack(header)[1:])
    if size > MAX_FRAME_BYTES:
        raise ValueError(f"a message of {size} bytes is past the limit of {MAX_FRAME_BYTES}")
    return size


def decode(header: Buffer, body: Buffer) -> Any:
    """The message. Its arrays are views of `body`; one that `body` is too short for raises ValueError."""
    marker, text_size, _ = HEADER.unpack(header)
    key = marker.hex()
    attached = memoryview(body)[text_size:]

    def restore(value: Dict[str, Any]) -> Any:
        if key not in value:
            return value
        kind, extent, content = value[key]
        if kind == "bytes":
            return bytes(attached[content : content + extent])
        if kind == "object":
            return np.array(content, dtype=object).reshape(extent)
        count = 1
        for length in extent:
            count *= length
        return np.frombuffer(attached[content:], kind, count).reshape(extent)

    return json.JSONDecoder(object_hook=restore).decode(str(body[:text_size], "ascii"))


def receive(stream: "BufferedIOBase") -> Any:
    """The next message. Raises EOFError when the other side has gone."""
    header = stream.read(HEADER.size)
    if len(header) < HEADER.size:
        raise EOFError
    body = bytearray(body_size(header))
    if stream.readinto(body) < len(body):
        raise EOFError
    return decode(header, body)


def send(stream: "BufferedIOBase", frame: List[Buffer]) -> None:
    for piece in frame:
        stream.write(piece)
    stream.flush()
