"""Small JSON files in the home, which carry their format's version and are written whole or not at all."""

import json
from pathlib import Path
from typing import Any

from mlmodelscope.errors import SetupError
from mlmodelscope.whole_files import write_whole

_FORMAT = 1


def read_record(path: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        is_later = record["format"] > _FORMAT
    except (FileNotFoundError, ValueError, TypeError, KeyError):
        return {}
    if is_later:
        raise SetupError.newer_format(record["format"], _FORMAT, path)
    return record


def write_record(path: Path, facts: dict[str, object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, json.dumps({"format": _FORMAT, **facts}).encode())
