"""Brings a worker to the point where it can answer."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mlmodelscope.errors import ModelError
from mlmodelscope.predictor.bundle import Bundle, Framework, Interpreter
from mlmodelscope.predictor.signature import Signature
from mlmodelscope.predictor.workers import Worker


@dataclass(frozen=True)
class Loaded:
    """What a worker found."""

    framework_version: str
    python_version: str
    signature: Signature
    request_hooks: frozenset[str]
    """The hooks that run for every request, unlike those that run at start or stop."""


async def start_worker(bundle: Bundle, lanes: int, threads: int) -> tuple[Worker, Loaded]:
    worker = await Worker.start(bundle.interpreter, lanes)
    try:
        found = await worker.lanes[0].call("import_framework", adapter=bundle.framework.adapter)
        _check_version(bundle.framework, found["version"])
        loaded = await worker.lanes[0].call(
            "load", graph=_graph_request(bundle, threads), hooks=_hook_setup(bundle, worker)
        )
    except BaseException:
        await worker.end()
        raise
    signature = Signature.from_worker(loaded)
    return worker, Loaded(found["version"], found["python"], signature, frozenset(loaded["hooks"]))


async def read_signature(interpreter: Interpreter, adapter: str, graph: Path) -> Signature:
    """The inputs and outputs of a model file that has no manifest yet."""
    worker = await Worker.start(interpreter, lanes=1)
    try:
        await worker.lanes[0].call("import_framework", adapter=adapter)
        no_hooks: dict[str, Any] = {"sources": [], "names": [], "context": {}}
        return Signature.from_worker(
            await worker.lanes[0].call("load", graph={"graph": str(graph)}, hooks=no_hooks)
        )
    finally:
        await worker.end()


def _check_version(framework: Framework, found: str) -> None:
    wanted_release, found_release = _release(framework.version), _release(found)
    if (found_release + [0] * 3)[: len(wanted_release)] != wanted_release:
        raise ModelError(
            f"the worker imported {framework.name} {found}, but {framework.version} was resolved",
            code="FRAMEWORK_VERSION_MISMATCH",
            hint="Correct the framework manifest's recipe or container.",
        )


def _release(version: str) -> list[int]:
    """The leading numbers, without suffixes such as `+cu117` and `.post2`."""
    match = re.match(r"v?(\d+(?:\.\d+){0,2})", version)
    return [int(part) for part in match[1].split(".")] if match else []


def _graph_request(bundle: Bundle, threads: int) -> dict[str, Any]:
    manifest = bundle.manifest
    output_layers = [
        layer
        for output in manifest.outputs
        for key, layer in output.parameters
        if key.endswith("_layer") and layer
    ]
    paths = {role: bundle.file(role) for role in ("graph", "weights")}
    return {role: path and str(path) for role, path in paths.items()} | {
        "device": bundle.device,
        "threads": threads,
        "input_layers": [
            entry.parameters.input_layer for entry in manifest.inputs if entry.parameters.input_layer
        ],
        "output_layers": list(dict.fromkeys(output_layers)),
    }


def _hook_setup(bundle: Bundle, worker: Worker) -> dict[str, Any]:
    described = bundle.manifest.model_dump(
        mode="json", include={"name", "version", "inputs", "outputs", "attributes"}
    )
    return {
        "sources": [asdict(source) for source in bundle.hooks.sources],
        "names": sorted(bundle.hooks.names),
        "context": described
        | {
            "parameters": described["inputs"][0]["parameters"],
            "files": {name: str(bundle.file(name)) for name in bundle.files},
            "folder": str(bundle.folder),
            "device": bundle.device,
            "scratch": str(worker.scratch),
        },
    }
