"""The interface between the worker and a framework. Each module here defines one `ADAPTER`."""

from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Union

import numpy as np

Array = Any
"""A NumPy array. The oldest NumPy that workers run on has no types."""


class Tensor(NamedTuple):
    name: str
    dtype: Optional[str]
    """NumPy's name for it, or `string`; None where the graph does not say."""
    shape: Optional[Sequence[Union[int, str, None]]]
    """Each axis is a size, the name of a free size, or None. None as a whole for an unknown rank."""
    quantization: Optional[Dict[str, Any]] = None
    """`scale` and `zero_point`, as lists, and the `axis` that they run along, if the format has them."""


class GraphRequest(NamedTuple):
    graph: Optional[str]
    weights: Optional[str] = None
    device: str = "cpu"
    threads: int = 1
    input_layers: Sequence[str] = ()
    """The tensors that the manifest names, for formats that do not mark their own inputs and outputs."""
    output_layers: Sequence[str] = ()


class Graph:
    """A loaded model. Its inputs and outputs are None where the format does not list them."""

    inputs: Optional[List[Tensor]] = None
    outputs: Optional[List[Tensor]] = None
    schema: Optional[str] = None
    """A companion JSON spec that the file itself carries."""

    def methods(self) -> Dict[str, "Graph"]:
        """The file's further entry points, by name."""
        return {}

    def run(self, tensors: List[Array]) -> List[Array]:
        """Takes and returns arrays in the order of `inputs` and `outputs`."""
        raise NotImplementedError


class Adapter:
    def version(self) -> str:
        """The version of the framework that was really imported."""
        raise NotImplementedError

    def load(self, request: GraphRequest) -> Graph:
        raise NotImplementedError

    def wrap(self, model: Callable[..., Any], request: GraphRequest) -> Graph:
        """The graph for a model that a `load` hook returned."""
        return CallableGraph(model)


class CallableGraph(Graph):
    def __init__(self, model: Callable[..., Any]) -> None:
        self._model = model

    def run(self, tensors: List[Array]) -> List[Array]:
        returned = self._model(*tensors)
        outputs = returned if isinstance(returned, (tuple, list)) else [returned]
        return [None if output is None else np.asarray(output) for output in outputs]
