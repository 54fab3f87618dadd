"""Brings a worker to the point where it can answer."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mlmodelscope.manifests.contracts import MAIN_GRAPH
from mlmodelscope.manifests.resources import GOLDENS_FOLDER, graph_file_names
from mlmodelscope.predictor.bundle import Bundle, Framework, Interpreter
from mlmodelscope.predictor.contracts import GraphContract, settle_contracts
from mlmodelscope.predictor.frameworks import graph_request, import_framework
from mlmodelscope.predictor.routes import Route, plan_route
from mlmodelscope.predictor.signature import Signature
from mlmodelscope.predictor.workers import Worker


@dataclass(frozen=True)
class Loaded:
    """What a worker found."""

    framework_version: str
    python_version: str
    contracts: dict[str, GraphContract]
    """Of every graph and method."""
    request_hooks: frozenset[str]
    """The hooks that run for every request, unlike those that run at start or stop."""

    @property
    def signature(self) -> Signature:
        return self.contracts[MAIN_GRAPH].natural

    @property
    def route(self) -> Route | None:
        return self.contracts[MAIN_GRAPH].route


async def start_worker(bundle: Bundle, lanes: int, threads: int) -> tuple[Worker, Loaded]:
    worker = await Worker.start(bundle.interpreter, lanes)
    try:
        found = await import_framework(worker, bundle.framework)
        request = graph_request(bundle, threads)
        # Contracts are matched against the graph's own integers, and the route converts them.
        main = request | {"real_inputs": False, "real_outputs": False}
        loaded = await worker.lanes[0].call(
            "load", graph=main, further=_further_graphs(bundle, main), hooks=_hook_setup(bundle, worker)
        )
        contracts = {
            name: replace(contract, route=_route(bundle, name, contract.signature, request))
            for name, contract in settle_contracts(bundle, loaded["graphs"]).items()
        }
        await worker.lanes[0].call(
            "start",
            signatures={name: asdict(contract.natural) for name, contract in contracts.items()},
            routes={name: asdict(contract.route) for name, contract in contracts.items() if contract.route},
        )
    except BaseException:
        await worker.end()
        raise
    return worker, Loaded(found["version"], found["python"], contracts, frozenset(loaded["hooks"]))


async def read_signature(interpreter: Interpreter, framework: Framework, graph: Path) -> Signature:
    """The inputs and outputs of a model file that has no manifest yet."""
    worker = await Worker.start(interpreter, lanes=1)
    try:
        await import_framework(worker, framework)
        no_hooks: dict[str, Any] = {"sources": [], "names": [], "context": {}}
        loaded = await worker.lanes[0].call("load", graph={"graph": str(graph)}, further={}, hooks=no_hooks)
        return Signature.from_worker(loaded["graphs"][MAIN_GRAPH])
    finally:
        await worker.end()


def _route(bundle: Bundle, graph: str, signature: Signature, request: dict[str, Any]) -> Route | None:
    manifest, is_main = bundle.manifest, graph == MAIN_GRAPH
    return plan_route(
        signature,
        manifest.inputs if is_main else (),
        manifest.outputs if is_main else (),
        real_inputs=request["real_inputs"],
        real_outputs=request["real_outputs"],
        makes_pixels=is_main
        and manifest.inputs[0].type == "image"
        and "preprocess" not in bundle.hooks.names,
    )


def _further_graphs(bundle: Bundle, main: dict[str, Any]) -> dict[str, dict[str, Any]]:
    files = bundle.manifest.model
    names = graph_file_names(files)
    return {
        graph.name: main
        | {
            "graph": str(bundle.file(names[graph.name, "graph"])),
            "weights": str(bundle.file(names[graph.name, "weights"])) if graph.weights_path else None,
            "input_layers": graph.input_layers,
            "output_layers": graph.output_layers,
        }
        for graph in files.graphs
    }


def _hook_setup(bundle: Bundle, worker: Worker) -> dict[str, Any]:
    described = bundle.manifest.model_dump(
        mode="json", include={"name", "version", "inputs", "outputs", "attributes"}
    )
    files = [name for name in bundle.files if not name.startswith(f"{GOLDENS_FOLDER}/")]
    return {
        "sources": [asdict(source) for source in bundle.hooks.sources],
        "names": sorted(bundle.hooks.names),
        "context": described
        | {
            "parameters": described["inputs"][0]["parameters"],
            "files": {name: str(bundle.file(name)) for name in files},
            "folder": str(bundle.folder),
            "device": bundle.device,
            "scratch": str(worker.scratch),
        },
    }
