"""Turns what a caller names (files, folders, arrays, text) into single inputs."""

import codecs
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from mlmodelscope.errors import InputError
from mlmodelscope.predictor.images import as_file
from mlmodelscope.predictor.input_files import read_input_file, unreadable
from mlmodelscope.predictor.payloads import parse_json
from mlmodelscope.predictor.signature import Array

Input: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | Array | Sequence[Any] | Mapping[str, Any]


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
            yield from _expand_lines(name)
        else:
            yield NamedInput(name, partial(read_input_file, path, takes_text))
    except OSError as error:
        yield _failing(name, unreadable(error))


def _expand_lines(name: str) -> Iterator[NamedInput]:
    found = False
    with Path(name).open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if line.removeprefix(codecs.BOM_UTF8).strip():
                found = True
                yield NamedInput(f"{name}:{number}", partial(parse_json, line))
    if not found:
        yield _failing(name, InputError("the file holds no lines", code="NO_INPUTS"))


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


def _in_memory(given: object) -> object:
    if isinstance(given, Image.Image):
        return as_file(given)
    # Copied, since a caller may refill its array while this input waits in the queue.
    if isinstance(given, Mapping):
        return {name: _in_memory(value) for name, value in given.items()}
    return np.array(given) if hasattr(given, "__array__") else given


def _failing(name: str, error: InputError) -> NamedInput:
    def fail() -> object:
        raise error

    return NamedInput(name, fail)
