"""Maps a safetensors file's tensors, for environments that hold only NumPy and their framework."""

import json
from typing import Dict

import numpy as np

from .adapters import Array
from .failures import Failure

_DTYPES = {
    "F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1",
    "U64": "<u8", "U32": "<u4", "U16": "<u2", "U8": "u1", "BOOL": "?",
}  # fmt: skip


def read_safetensors(path: str) -> Dict[str, Array]:
    content = np.asarray(np.memmap(path, mode="r"))
    header_end = 8 + int.from_bytes(content[:8].tobytes(), "little")
    if header_end > len(content):
        raise Failure("MODEL_LOAD_FAILED", "the weights are not a safetensors file")
    header = json.loads(content[8:header_end].tobytes())
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        if entry["dtype"] not in _DTYPES:
            raise Failure("MODEL_LOAD_FAILED", f"weight {name} is {entry['dtype']}, which NumPy cannot hold")
        start, end = (header_end + offset for offset in entry["data_offsets"])
        tensors[name] = content[start:end].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
    return tensors
