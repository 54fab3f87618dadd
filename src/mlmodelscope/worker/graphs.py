"""A model's graphs and methods, as hooks call them."""

from typing import Any, Dict, List, Optional

import numpy as np

from .adapters import Array, Graph
from .contract import Contract, forms_of
from .failures import Failure, summarize


class CheckedGraph:
    """Called with its tensors in order or by name, batch axis included. Returns the list of outputs."""

    def __init__(self, name: str, graph: Graph) -> None:
        self.name = name
        self.graph = graph
        inputs, outputs = (
            None if tensors is None else [dict(tensor._asdict(), domains=()) for tensor in tensors]
            for tensors in (graph.inputs, graph.outputs)
        )
        self.hold_to({"inputs": inputs, "outputs": outputs, "constraints": []})

    def hold_to(self, signature: Dict[str, Any]) -> None:
        self._input_names = [tensor["name"] for tensor in signature["inputs"] or ()]
        self._contract = Contract(signature)

    def describe(self) -> Dict[str, Any]:
        return {"inputs": self.graph.inputs, "outputs": self.graph.outputs, "schema": self.graph.schema}

    def __call__(self, *in_order: Any, **by_name: Any) -> List[Array]:
        try:
            rest = self._input_names[len(in_order) :]
            if by_name and set(by_name) != set(rest):
                raise Failure("INVALID_ARGUMENT", f"it takes {', '.join(rest)}, not {', '.join(by_name)}")
            values = [*in_order, *(by_name[name] for name in rest if by_name)]
            return self._run([np.asarray(value) for value in values])
        except Failure as failure:
            raise Failure(failure.code, f"the graph {self.name}: {failure}") from None

    def _run(self, tensors: List[Array]) -> List[Array]:
        fault: Optional[str] = self._contract.input_fault(forms_of(tensors))
        if fault:
            raise Failure("INVALID_ARGUMENT", fault)
        self._contract.check_input_values(tensors)
        try:
            outputs = self.graph.run(tensors)
        except Failure:
            raise
        except Exception as error:
            raise Failure("MODEL_FAILED", summarize(error)) from None
        self._contract.check_outputs(tensors, outputs)
        return outputs


class Graphs(Dict[str, CheckedGraph]):
    """`ctx.graphs`."""

    def __missing__(self, name: str) -> CheckedGraph:
        raise KeyError(f"there is no graph {name!r}; there is {', '.join(self) or 'none yet'}")

    def add(self, name: str, graph: Graph, method_prefix: str) -> None:
        methods = {method_prefix + method: each for method, each in graph.methods().items()}
        for key, each in {name: graph, **methods}.items():
            if key in self:
                raise Failure("MODEL_LOAD_FAILED", f"a graph and a method are both named {key}")
            self[key] = CheckedGraph(key, each)
