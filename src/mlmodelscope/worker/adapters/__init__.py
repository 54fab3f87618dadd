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
    lanes: int = 1
    """How many threads may call `run` at once."""
    precision: str = "f32"
    drafting: bool = True
    """There is no manifest yet, so inputs should be listed even if only their names are known."""

    @property
    def cores(self) -> int:
        """For a framework whose one pool of threads does the work of every lane."""
        return self.threads + self.lanes - 1

    @property
    def cores_per_lane(self) -> int:
        """For a framework that starts a pool of threads for each lane."""
        return max(1, self.cores // self.lanes)


class Graph:
    """A loaded model. Its inputs and outputs are None where the format does not list them."""

    inputs: Optional[List[Tensor]] = None
    outputs: Optional[List[Tensor]] = None
    schema: Optional[str] = None
    """A companion JSON spec that the file itself carries."""
    carries_bfloat16_bits = False
    """`run` takes and gives a bfloat16 tensor as the uint16 of its bits."""

    def methods(self) -> Dict[str, "Graph"]:
        """The file's further entry points, by name."""
        return {}

    def run(self, tensors: List[Array]) -> List[Array]:
        """Takes and returns arrays in the order of `inputs` and `outputs`.

        Several threads may call it at once, and a later call must not overwrite what it returned.
        """
        raise NotImplementedError


class Adapter:
    precisions: Sequence[str] = ("f32",)

    def version(self) -> str:
        """The version of the framework that was really imported."""
        raise NotImplementedError

    def has_gpu(self) -> bool:
        """Whether `load` can really put a model on a GPU."""
        return False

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
