"""What the predictor can ask of a worker."""

import ctypes
import platform
import sys
from typing import Any, Dict, List, Optional

from .adapter_loading import import_adapter
from .adapters import Adapter, Array, Graph, GraphRequest
from .failures import Failure, summarize
from .hook_runner import HookRunner
from .pixels import to_tensor


class Operations:
    _adapter: Adapter
    _graph: Graph
    _hooks: HookRunner

    def import_framework(self, **which: Any) -> Dict[str, str]:
        self._adapter = import_adapter(**which)
        return {"version": self._adapter.version(), "python": platform.python_version()}

    def load(self, graph: Dict[str, Any], hooks: Dict[str, Any]) -> Dict[str, Any]:
        self._hooks = HookRunner(**hooks)
        custom_model = self._hooks.load()
        request = GraphRequest(**graph)
        try:
            if custom_model is None:
                self._graph = self._adapter.load(request)
            else:
                self._graph = self._adapter.wrap(custom_model, request)
        except Failure:
            raise
        except Exception as error:
            raise Failure("MODEL_LOAD_FAILED", summarize(error)) from None
        self._hooks.start()
        _return_freed_memory()
        return {
            "inputs": self._graph.inputs,
            "outputs": self._graph.outputs,
            "hooks": self._hooks.per_request,
        }

    def run(self, tensors: List[Array], pixels: Optional[Dict[str, Any]] = None) -> List[Array]:
        """With `pixels`, the one tensor holds 8-bit pixels, which cross in a quarter of the bytes."""
        if pixels is not None:
            tensors = [to_tensor(tensors[0], **pixels)]
        return self._graph.run(tensors)

    def call_hook(self, **call: Any) -> Dict[str, Any]:
        return self._hooks.call(**call)

    def forget_inputs(self) -> None:
        self._hooks.forget_inputs()

    def stop(self) -> None:
        self._hooks.stop()


def _return_freed_memory() -> None:
    """Loading leaves as much freed memory in glibc's heap as the weights take."""
    if sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
