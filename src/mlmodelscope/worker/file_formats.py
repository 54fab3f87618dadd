"""What can be told about model files without their frameworks."""

import re
import zipfile
from pathlib import Path

_MARKS = {
    "constants.pkl": "script",
    "model.json": "script",
    "archive_format": "exported",
    "serialized_exported_program.json": "exported",
}


def torch_format(path: str) -> str:
    """`script`, `exported`, or `weights` for anything else. They share suffixes. Nothing is unpickled."""
    if not zipfile.is_zipfile(path):
        return "weights"
    with zipfile.ZipFile(path) as archive:
        # Members lie under one folder, named after the file as it was first saved.
        members = [name.split("/", 1)[-1] for name in archive.namelist()]
    return next((_MARKS[name] for name in members if name in _MARKS), "weights")


def params_beside(symbol: Path) -> Path:
    """The last epoch's params of an MXNet checkpoint, or else where the first would be."""
    prefix = re.sub(r"-symbol$", "", symbol.stem)
    pattern = re.compile(re.escape(prefix) + r"(-\d+)?\.params")
    epochs = [path for path in symbol.parent.iterdir() if pattern.fullmatch(path.name)]
    return max(epochs, default=symbol.with_name(prefix + "-0000.params"))
