"""What decoders have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mlmodelscope.manifests.model import Manifest
from mlmodelscope.predictor.feeds import Feed
from mlmodelscope.predictor.signature import Array, Signature

Result = Any
"""Lists, dicts, numbers, text and NumPy arrays; the form depends on the output type."""


@dataclass(frozen=True, slots=True)
class Options:
    """What a caller may choose for each input."""

    top_k: int | None = None
    """Keep this many of the best. By default 5 classes, and every detection."""
    raw: bool = False
    """Give the graph's outputs by name, undecoded."""


@dataclass(frozen=True, slots=True)
class Item:
    """One input of a batch."""

    feed: Feed
    options: Options


class Decoder(ABC):
    """Made once for each model. Raises ModelError where the manifest and the graph disagree."""

    def __init__(self, manifest: Manifest, signature: Signature, labels: Sequence[str] | None) -> None:
        self._parameters = manifest.outputs[0].parameters
        self._signature = signature
        self._labels = labels

    def check_against_graph(self) -> None:  # noqa: B027
        """Called at load when the graph's outputs come straight here."""

    @abstractmethod
    def decode(self, outputs: Sequence[Array], items: Sequence[Item]) -> list[Result]:
        """From every output of the graph, with the batch axis."""

    @abstractmethod
    def adopt(self, returned: Any, items: Sequence[Item]) -> list[Result]:
        """From what a `postprocess` hook returned in the modality's form."""
