"""Turns what a caller names (files, folders, arrays, text) into single inputs. Only this side reads paths."""

import codecs
import io
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import orjson
from PIL import Image

from mlmodelscope.errors import InputError
from mlmodelscope.predictor.signature import Array

Input: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | Array | Sequence[Any] | Mapping[str, Any]
MAX_INPUT_BYTES = 1 << 30


@dataclass(frozen=True)
class NamedInput:
    name: str
    read: Callable[[], object]
    """Gives a file's content, text, a tensor or named tensors. Raises InputError."""


def text_input(text: str) -> NamedInput:
    return NamedInput(text, lambda: text)


def expand_inputs(inputs: Iterable[Input | NamedInput], takes_text: bool) -> Iterator[NamedInput]:
    if isinstance(inputs, (str, bytes, os.PathLike)):
        inputs = [inputs]
    for position, given in enumerate(inputs):
        if isinstance(given, NamedInput):
            yield given
        elif isinstance(given, str) and takes_text:
            yield text_input(given)
        elif isinstance(given, (str, os.PathLike)):
            yield from _expand_path(os.fspath(given), takes_text, ())
        else:
            yield NamedInput(str(position), partial(_in_memory, given))


def _expand_path(name: str, takes_text: bool, parents: tuple[Path, ...]) -> Iterator[NamedInput]:
    path = Path(name)
    try:
        if name and path.is_dir():
            yield from _expand_folder(name, takes_text, parents)
        elif path.suffix.lower() == ".jsonl":
            with path.open("rb") as lines:
                for number, line in enumerate(lines, 1):
                    if line.removeprefix(codecs.BOM_UTF8).strip():
                        yield NamedInput(f"{name}:{number}", partial(_parse_json, line))
        else:
            yield NamedInput(name, partial(_read_file, path, takes_text))
    except OSError as error:
        yield _failing(name, _unreadable(error))


def _expand_folder(name: str, takes_text: bool, parents: tuple[Path, ...]) -> Iterator[NamedInput]:
    real = Path(name).resolve()
    if real in parents:
        return
    found = False
    for entry in sorted(Path(name).iterdir()):
        if not entry.name.startswith("."):
            for named in _expand_path(str(entry), takes_text, (*parents, real)):
                found = True
                yield named
    if not found and not parents:
        yield _failing(name, InputError("the folder holds no files", code="NO_INPUTS"))


def _read_file(path: Path, takes_text: bool) -> object:
    try:
        _check_size(path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise _unreadable(error) from None
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        return _parse_arrays(content)
    if suffix == ".json":
        return _parse_json(content)
    if not takes_text:
        return content
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read().removesuffix("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"the file is not UTF-8 text ({error.reason} at byte {error.start})") from None


def _parse_arrays(content: bytes) -> Array | dict[str, Array]:
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        _check_size(sum(member.file_size for member in loaded.zip.infolist()))
        return dict(loaded)
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise InputError(f"the file does not hold plain NumPy arrays: {error}") from None


def _parse_json(content: bytes) -> object:
    try:
        return orjson.loads(content.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise InputError(f"this is not JSON: {error}") from None


def _in_memory(given: object) -> object:
    if isinstance(given, Image.Image):
        # Through the one decoder, so that it is turned and coloured as its file would be.
        encoded = io.BytesIO()
        picture = (
            given if given.mode in ("1", "L", "LA", "P", "I;16", "RGB", "RGBA") else given.convert("RGB")
        )
        picture.save(encoded, "PNG", compress_level=0, exif=given.getexif())
        return encoded.getvalue()
    # Copied, since a caller may refill its array while this input waits in the queue.
    if isinstance(given, Mapping):
        return {name: _in_memory(value) for name, value in given.items()}
    return np.array(given) if hasattr(given, "__array__") else given


def _check_size(size: int) -> None:
    if size > MAX_INPUT_BYTES:
        raise InputError(f"{size:,} bytes is past the limit of {MAX_INPUT_BYTES:,}", code="INPUT_TOO_LARGE")


def _unreadable(error: OSError) -> InputError:
    return InputError(f"the file cannot be read: {error.strerror}", code="UNREADABLE_INPUT")


def _failing(name: str, error: InputError) -> NamedInput:
    def fail() -> object:
        raise error

    return NamedInput(name, fail)
