"""Brings a worker to the point where it can answer."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mlmodelscope.manifests.contracts import MAIN_GRAPH
from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.manifests.outputs import Output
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
        main = graph_request(bundle, lanes, threads)
        loaded = await worker.lanes[0].call(
            "load", graph=main, further=_further_graphs(bundle, main), hooks=_hook_setup(bundle, worker)
        )
        contracts = {
            name: replace(contract, route=_route(bundle, name, contract.signature))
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
        signature = Signature.from_worker(loaded["graphs"][MAIN_GRAPH])
        route = plan_route(signature, (), (), real_inputs=False, real_outputs=True, makes_pixels=False)
        return route.natural if route else signature
    finally:
        await worker.end()


def _route(bundle: Bundle, graph: str, signature: Signature) -> Route | None:
    manifest, is_main = bundle.manifest, graph == MAIN_GRAPH
    return plan_route(
        signature,
        manifest.inputs if is_main else (),
        manifest.outputs if is_main else (),
        real_inputs=any(_means_real_numbers(entry.parameters) for entry in manifest.inputs),
        real_outputs=not any(_wants_integers(output, bundle) for output in manifest.outputs),
        makes_pixels=is_main
        and manifest.inputs[0].type == "image"
        and "preprocess" not in bundle.hooks.names,
    )


def _means_real_numbers(parameters: InputParameters) -> bool:
    """Never guessed: pixels taken for real numbers would be clipped to the quantised range."""
    if parameters.element_type:
        return parameters.element_type.startswith("float")
    return any(parameters.mean) or set(parameters.scale) != {1} or parameters.pixel_range == "0-1"


def _wants_integers(output: Output, bundle: Bundle) -> bool:
    """Only a caller or a hook can make sense of them. A decoder would take them for scores."""
    is_decoded = output.type != "raw" and "postprocess" not in bundle.hooks.names
    return output.parameters.element_type in ("int8", "uint8", "int16") and not is_decoded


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
