"""Protocol v2's tensors, as bytes and as lists. A BYTES tensor is an array of objects."""

import struct
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from mlmodelscope.errors import InputError
from mlmodelscope.predictor.signature import Array

_DTYPES = {
    "BOOL": "bool", "BYTES": "object", "FP16": "float16", "FP32": "float32", "FP64": "float64",
    **{f"{sign}INT{bits}": f"{sign.lower()}int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)},
}  # fmt: skip
_DATATYPES = {dtype: datatype for datatype, dtype in _DTYPES.items()} | {"string": "BYTES"}
_DATATYPE_OF_DTYPE = {np.dtype(dtype): datatype for datatype, dtype in _DTYPES.items()}
_LENGTH = struct.Struct("<I")
_MAX_RANK = 32


def datatype_named(dtype: str | None) -> str:
    return _DATATYPES.get(dtype or "float32", "BYTES")


def datatype_of(array: Array) -> str:
    return _DATATYPE_OF_DTYPE.get(array.dtype, "BYTES")


def from_bytes(name: str, datatype: str, shape: Sequence[int], content: bytes | memoryview) -> Array:
    dtype = _dtype(name, datatype, shape)
    if datatype == "BYTES":
        return from_values(name, datatype, shape, _split(name, memoryview(content)))
    if len(content) != (size := prod(shape) * dtype.itemsize):
        raise InputError(f"{name} has {len(content)} bytes, but {datatype}{list(shape)} takes {size}")
    return _shaped(name, np.frombuffer(content, dtype), shape)


def from_values(name: str, datatype: str, shape: Sequence[int], values: Any) -> Array:
    """`values` may be flat or nested."""
    dtype = _dtype(name, datatype, shape)
    try:
        given = np.array(values, object if datatype == "BYTES" else None)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None
    if given.size != prod(shape) or (given.ndim > 1 and given.shape != tuple(shape)):
        raise InputError(f"{name} has data of shape {list(given.shape)}, but its shape says {list(shape)}")
    if datatype == "BYTES":
        fits = all(isinstance(value, (str, bytes)) for value in given.flat)
    elif fits := given.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            original, given = given, given.astype(dtype)
        fits = dtype.kind == "f" or np.array_equal(given, original)
    if not fits:
        raise InputError(f"{name} holds values that are not {datatype}")
    return _shaped(name, given, shape)


def to_bytes(array: Array) -> bytes:
    if datatype_of(array) != "BYTES":
        return array.tobytes()
    encoded = (value if isinstance(value, bytes) else str(value).encode() for value in array.flat)
    return b"".join(_LENGTH.pack(len(value)) + value for value in encoded)


def to_values(array: Array) -> Array | list[str]:
    if datatype_of(array) != "BYTES":
        return array.ravel()
    return [
        value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in array.flat
    ]


def _dtype(name: str, datatype: str, shape: Sequence[int]) -> np.dtype[Any]:
    if datatype not in _DTYPES:
        raise InputError(f"{name} has the datatype {datatype!r}; there are {', '.join(_DTYPES)}")
    if len(shape) > _MAX_RANK or min(shape, default=0) < 0:
        raise InputError(f"the shape of {name} must be a list of sizes")
    return np.dtype(_DTYPES[datatype])


def _shaped(name: str, flat: Array, shape: Sequence[int]) -> Array:
    try:
        return flat.reshape(shape)
    except ValueError as error:
        raise InputError(f"the shape of {name} is unusable: {error}") from None


def _split(name: str, content: memoryview) -> list[bytes]:
    elements, position = [], 0
    while position + _LENGTH.size <= len(content):
        start = position + _LENGTH.size
        position = start + _LENGTH.unpack_from(content, position)[0]
        elements.append(bytes(content[start:position]))
    if position != len(content):
        raise InputError(f"each BYTES element of {name} must follow its length in four bytes")
    return elements
