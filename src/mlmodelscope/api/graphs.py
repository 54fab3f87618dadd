"""Reads a model file's inputs and outputs, in its own framework."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from mlmodelscope.api.finding import known_versions
from mlmodelscope.containers.bundling import framework_for_worker
from mlmodelscope.containers.environments import local_interpreter
from mlmodelscope.containers.needs import Needs
from mlmodelscope.errors import InputError
from mlmodelscope.platforms import host_platform
from mlmodelscope.predictor.signature import TensorInfo
from mlmodelscope.predictor.startup import read_signature
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.registry.library import open_library
from mlmodelscope.resolver.frameworks import Target, choose_framework
from mlmodelscope.settings import Settings

_FRAMEWORKS_BY_SUFFIX = {".onnx": "Onnxruntime"}


@dataclass(frozen=True)
class GraphDescription:
    framework: str
    version: str
    """The framework version that loaded the file."""
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]


def describe_graph(path: Path, settings: Settings, reporter: Reporter = SILENT) -> GraphDescription:
    """Loads the file in the newest version of its framework that installs on this machine."""
    name = _FRAMEWORKS_BY_SUFFIX.get(path.suffix.lower())
    if name is None:
        formats = ", ".join(_FRAMEWORKS_BY_SUFFIX)
        raise InputError(
            f"this is not a known model format ({formats})", code="UNSUPPORTED_FORMAT", place=str(path)
        )
    if not path.exists():
        raise InputError("there is no such file", code="UNREADABLE_INPUT", place=str(path))
    with open_library(settings, reporter) as library:
        versions = [
            document for document in known_versions(library, None)(name) if document.origin.kind != "remote"
        ]
    choice = choose_framework(
        name, "latest", versions, Target(host_platform(), needs_recipe=True), overridden=False
    )
    if not choice.winner:
        raise choice.error()
    framework = choice.winner.manifest
    assert framework.recipe
    needs = Needs(f"{framework.name} {framework.version}", framework.recipe, "cpu")
    interpreter = local_interpreter(needs, settings, reporter)
    signature = asyncio.run(read_signature(interpreter, framework_for_worker(framework), path.absolute()))
    return GraphDescription(
        framework.name, framework.version, signature.inputs or (), signature.outputs or ()
    )
