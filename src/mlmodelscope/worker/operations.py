"""What the predictor can ask of a worker."""

import platform
from contextlib import contextmanager
from typing import Any, Dict, Iterator, List, Optional

from .adapter_loading import import_adapter
from .adapters import Adapter, Array, Graph, GraphRequest
from .failures import Failure, summarize
from .graphs import Graphs
from .hook_runner import HookRunner
from .memory import return_freed_memory
from .pixels import to_tensor
from .routes import RoutedGraph


class Operations:
    _adapter: Adapter
    _graph: Graph
    _graphs: Graphs
    _hooks: HookRunner
    runs_on_gpu = False

    def import_framework(self, **which: Any) -> Dict[str, str]:
        self._adapter = import_adapter(**which)
        self._needs_gpu = which["needs_gpu"]
        return {"version": self._adapter.version(), "python": platform.python_version()}

    def load(
        self, graph: Dict[str, Any], further: Dict[str, Dict[str, Any]], hooks: Dict[str, Any]
    ) -> Dict[str, Any]:
        self._graphs = Graphs()
        self._hooks = HookRunner(graphs=self._graphs, **hooks)
        for name, request in further.items():
            with _loading(f"the graph {name}: "):
                self._graphs.add(name, self._adapter.load(GraphRequest(**request)), method_prefix=f"{name}.")
        custom_model = self._hooks.load()
        with _loading(""):
            if custom_model is None:
                self._graph = self._adapter.load(GraphRequest(**graph))
            else:
                self._graph = self._adapter.wrap(custom_model, GraphRequest(**graph))
            self._graphs.add("main", self._graph, method_prefix="")
        described = {name: each.describe() for name, each in self._graphs.items()}
        return {"graphs": described, "hooks": self._hooks.per_request}

    def start(self, signatures: Dict[str, Dict[str, Any]], routes: Dict[str, Dict[str, Any]]) -> None:
        """Called once every graph has matched its contract."""
        for name, signature in signatures.items():
            self._graphs[name].hold_to(signature)
        for name, route in routes.items():
            self._graphs[name].graph = RoutedGraph(self._graphs[name].graph, route)
        self._graph = self._graphs["main"].graph
        self._hooks.start()
        self.runs_on_gpu = self._needs_gpu
        return_freed_memory()

    def run(self, tensors: List[Array], pixels: Optional[Dict[str, Any]] = None) -> List[Array]:
        """With `pixels`, the one tensor holds 8-bit pixels, which cross in a quarter of the bytes."""
        if pixels is not None:
            if isinstance(self._graph, RoutedGraph):
                return self._graph.run_pixels(tensors[0], pixels)
            tensors = [to_tensor(tensors[0], **pixels)]
        return self._graph.run(tensors)

    def call_hook(self, **call: Any) -> Dict[str, Any]:
        return self._hooks.call(**call)

    def forget_inputs(self) -> None:
        self._hooks.forget_inputs()

    def stop(self) -> None:
        self._hooks.stop()


@contextmanager
def _loading(subject: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Failure(failure.code, f"{subject}{failure}") from None
    except Exception as error:
        raise Failure("MODEL_LOAD_FAILED", subject + summarize(error)) from None
