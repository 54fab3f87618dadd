"""Reads an input file by its suffix."""

from pathlib import Path

from mlmodelscope.errors import InputError
from mlmodelscope.predictor.payloads import check_size, parse_arrays, parse_json, parse_text

MAX_INPUT_BYTES = 1 << 30


def read_input_file(path: Path, takes_text: bool) -> object:
    """Arrays, JSON, text, or else the file's content."""
    try:
        check_size(path.stat().st_size, MAX_INPUT_BYTES)
        content = path.read_bytes()
    except OSError as error:
        raise unreadable(error) from None
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        return parse_arrays(content, MAX_INPUT_BYTES)
    if suffix in (".json", ".jsonl"):
        return parse_json(content)
    return parse_text(content) if takes_text else content


def unreadable(error: OSError) -> InputError:
    return InputError(f"the file cannot be read: {error.strerror}", code="UNREADABLE_INPUT")
