"""Tells which framework a model file is for, and which file goes with it. Nothing is loaded."""

import re
from dataclasses import dataclass
from pathlib import Path

from mlmodelscope.errors import InputError
from mlmodelscope.worker.file_formats import params_beside, torch_format

_FRAMEWORKS_BY_SUFFIX = {
    ".onnx": "Onnxruntime",
    ".pb": "TensorFlow",
    ".pbtxt": "TensorFlow",
    ".json": "MXNet",
    ".params": "MXNet",
    ".pt": "PyTorch",
    ".pt2": "PyTorch",
    ".pth": "PyTorch",
    ".torchscript": "PyTorch",
    ".safetensors": "PyTorch",
    ".bin": "PyTorch",
    ".pte": "ExecuTorch",
    ".tflite": "LiteRT",
    ".xml": "OpenVINO",
}


@dataclass(frozen=True)
class ModelFile:
    framework: str
    graph: Path
    weights: Path | None = None
    needs_load_hook: bool = False
    """It holds weights alone."""


def identify(path: Path) -> ModelFile:
    """`path` may be either file of a pair, or a SavedModel's folder."""
    suffix = path.suffix.lower()
    if path.is_dir() and any(path.glob("saved_model.pb*")):
        return ModelFile("TensorFlow", path)
    if suffix not in _FRAMEWORKS_BY_SUFFIX or path.is_dir():
        formats = ", ".join(_FRAMEWORKS_BY_SUFFIX)
        cause = f"this is not a known model format ({formats}, or a SavedModel's folder)"
        raise InputError(cause, code="UNSUPPORTED_FORMAT", place=str(path))
    _require(path, "there is no such file")
    if suffix == ".bin" and path.with_suffix(".xml").exists():
        return ModelFile("OpenVINO", path.with_suffix(".xml"), path)
    if suffix == ".params":
        symbol = path.with_name(re.sub(r"-\d+$", "", path.stem) + "-symbol.json")
        return ModelFile("MXNet", _require(symbol, "the params need this symbol file"), path)
    framework = _FRAMEWORKS_BY_SUFFIX[suffix]
    if framework == "MXNet":
        return ModelFile(framework, path, _require(params_beside(path), "an MXNet symbol needs its params"))
    if framework == "PyTorch":
        return ModelFile(framework, path, needs_load_hook=torch_format(str(path)) == "weights")
    if framework == "TensorFlow" and path.stem == "saved_model":
        return ModelFile(framework, path.parent)
    weights = path.with_suffix({"OpenVINO": ".bin", "ExecuTorch": ".ptd"}.get(framework, suffix))
    return ModelFile(framework, path, weights if weights != path and weights.exists() else None)


def _require(path: Path, cause: str) -> Path:
    if not path.exists():
        raise InputError(cause, code="UNREADABLE_INPUT", place=str(path))
    return path
