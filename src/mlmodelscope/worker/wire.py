"""Messages between processes: JSON, followed by the raw bytes of its arrays. Never pickle.

A frame is a header, the JSON text and the bytes. In the text, an array is an object whose only key is the
sender's random marker, which no user's data can imitate.
"""

import json
import os
import struct
from typing import TYPE_CHECKING, Any, Dict, List, Union

import numpy as np

if TYPE_CHECKING:
    from io import BufferedIOBase

HEADER = struct.Struct("<16sQQ")
"""The marker, and the sizes of the text and of the bytes."""
MAX_FRAME_BYTES = 8 << 30
_ALIGNMENT = 16

Buffer = Union[bytes, bytearray, memoryview]


class Encoder:
    """For one thread."""

    def __init__(self) -> None:
        self._key = os.urandom(8).hex()
        self._marker = self._key.encode()
        self._to_text = json.JSONEncoder(default=self._describe, separators=(",", ":")).encode

    def encode(self, message: Any) -> List[Buffer]:
        """The pieces of one frame. Raises TypeError for a value that cannot cross."""
        pieces: List[Buffer] = [b""]
        self._pieces, self._size = pieces, 0
        try:
            text = self._to_text(message).encode()
        finally:
            self._pieces = []
        text += b" " * (-len(text) % _ALIGNMENT)
        pieces[0] = HEADER.pack(self._marker, len(text), self._size) + text
        return pieces

    def _describe(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            if isinstance(value, (bytes, bytearray)):
                return {self._key: ("bytes", len(value), self._attach(value))}
            if isinstance(value, np.generic) and value.dtype.kind in "biuf":
                return value.item()
            if not hasattr(value, "__array__"):
                raise TypeError(f"a {type(value).__name__} is neither an array nor a JSON value")
        array = np.asarray(value)
        dtype = array.dtype
        if dtype.kind in "biuf":
            return {self._key: (dtype.str, array.shape, self._attach(array.ravel().view(np.uint8).data))}
        if dtype.kind in "OSU":
            return {self._key: ("object", array.shape, array.ravel().tolist())}
        raise TypeError(f"arrays of {dtype} are not supported")

    def _attach(self, data: Buffer) -> int:
        start, padding = self._size, -len(data) % _ALIGNMENT
        if len(data):
            self._pieces.append(data)
        if padding:
            self._pieces.append(bytes(padding))
        self._size += len(data) + padding
        return start


class Decoder:
    """For one stream. Arrays are views of their frame; one that it is too short for raises ValueError."""

    def __init__(self) -> None:
        self._from_text = json.JSONDecoder(object_hook=self._restore).raw_decode
        self._held = bytearray()

    def feed(self, piece: Buffer) -> List[Any]:
        """The messages that this next piece of the stream completes."""
        messages = []
        self._held += piece
        while len(self._held) >= HEADER.size:
            size = _frame_size(self._held)
            if len(self._held) < size:
                break
            if len(self._held) == size:
                frame, self._held = self._held, bytearray()
            else:
                frame = self._held[:size]
                del self._held[:size]
            messages.append(self._decode(frame))
        return messages

    def read(self, stream: "BufferedIOBase") -> Any:
        """The next message of a blocking stream. Raises EOFError when the other side has gone."""
        header = stream.read(HEADER.size)
        if len(header) < HEADER.size:
            raise EOFError
        frame = bytearray(_frame_size(header))
        frame[: HEADER.size] = header
        if HEADER.size + stream.readinto(memoryview(frame)[HEADER.size :]) < len(frame):
            raise EOFError
        return self._decode(frame)

    def _decode(self, frame: bytearray) -> Any:
        marker, text_size, _ = HEADER.unpack_from(frame)
        end = HEADER.size + text_size
        self._key, self._attached = marker.decode(), memoryview(frame)[end:]
        try:
            return self._from_text(frame[HEADER.size : end].decode())[0]
        finally:
            del self._attached

    def _restore(self, value: Dict[str, Any]) -> Any:
        if self._key not in value:
            return value
        kind, extent, content = value[self._key]
        if kind == "bytes":
            return bytes(self._attached[content : content + extent])
        if kind == "object":
            return np.array(content, dtype=object).reshape(extent)
        count = 1
        for length in extent:
            count *= length
        return np.frombuffer(self._attached[content:], kind, count).reshape(extent)


def _frame_size(start: Buffer) -> int:
    _, text_size, attached_size = HEADER.unpack_from(start)
    size: int = HEADER.size + text_size + attached_size
    if size > MAX_FRAME_BYTES:
        raise ValueError(f"a message of {size} bytes is past the limit of {MAX_FRAME_BYTES}")
    return size
