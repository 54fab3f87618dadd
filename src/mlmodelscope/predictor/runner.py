"""What callers see of a running model, whether it is in this process or in a container."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol

from mlmodelscope.errors import ModelError
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.decoders.base import Options, Result
from mlmodelscope.predictor.limits import Limits


class Runner(Protocol):
    def describe(self) -> dict[str, Any]:
        """Facts about the running model, as JSON."""

    def predict(self, data: object, options: Options) -> Awaitable[Result]:
        """`data` is a file's content, text, a tensor, or a map from names to tensors."""

    async def tallies(self) -> dict[str, Any]:
        """The fields of `Tallies`."""

    async def close(self, run_stop_hooks: bool = True) -> None:
        """Ends every process. Inputs still in flight fail."""


@dataclass(frozen=True)
class Launch:
    """A model whose files and environment are in place."""

    bundle: Bundle
    """With its folder as this process sees it."""
    start: Callable[[Limits], Awaitable[Runner]]
    release: Callable[[], None]
    """Gives up the files, once no runner needs them."""


def closed_error() -> ModelError:
    return ModelError("the model has been closed", code="MODEL_CLOSED")
