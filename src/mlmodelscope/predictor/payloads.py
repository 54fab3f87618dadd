"""Reads arrays, JSON and text from the bytes of a file or a request."""

import codecs
import io
import zipfile
import zlib
from typing import Any

import numpy as np
import orjson

from mlmodelscope.errors import InputError
from mlmodelscope.predictor.signature import Array


def parse_arrays(content: bytes, max_bytes: int) -> Array | dict[str, Array]:
    """From `.npy` or `.npz`."""
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        check_size(sum(member.file_size for member in loaded.zip.infolist()), max_bytes)
        return dict(loaded)
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"the file does not hold plain NumPy arrays: {error}") from None


def parse_json(content: bytes) -> Any:
    try:
        return orjson.loads(content.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise InputError(f"this is not JSON: {error}") from None


def parse_text(content: bytes) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read().removesuffix("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"this is not UTF-8 text ({error.reason} at byte {error.start})") from None


def check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(f"{size:,} bytes is past the limit of {max_bytes:,}", code="INPUT_TOO_LARGE")
