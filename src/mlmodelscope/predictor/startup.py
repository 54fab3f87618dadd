"""Brings a worker to the point where it can answer."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mlmodelscope.predictor.bundle import Bundle, Framework, Interpreter
from mlmodelscope.predictor.frameworks import graph_request, import_framework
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
        found = await import_framework(worker, bundle.framework)
        loaded = await worker.lanes[0].call(
            "load", graph=graph_request(bundle, threads), hooks=_hook_setup(bundle, worker)
        )
    except BaseException:
        await worker.end()
        raise
    signature = Signature.from_worker(loaded)
    return worker, Loaded(found["version"], found["python"], signature, frozenset(loaded["hooks"]))


async def read_signature(interpreter: Interpreter, framework: Framework, graph: Path) -> Signature:
    """The inputs and outputs of a model file that has no manifest yet."""
    worker = await Worker.start(interpreter, lanes=1)
    try:
        await import_framework(worker, framework)
        no_hooks: dict[str, Any] = {"sources": [], "names": [], "context": {}}
        return Signature.from_worker(
            await worker.lanes[0].call("load", graph={"graph": str(graph)}, hooks=no_hooks)
        )
    finally:
        await worker.end()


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
