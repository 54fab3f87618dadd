"""What decoders have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.predictor.feeds import Feed
from mlmodelscope.predictor.geometry import Geometry
from mlmodelscope.predictor.signature import Array, Signature, broken_output, find_layer, schema_mismatch
from mlmodelscope.worker.contract import format_shape, is_finite

Result = Any
"""Lists, dicts, numbers, text and NumPy arrays; the form depends on the output type."""
Step = dict[str, Any]
"""One step of the plan, as JSON: its name under `step`, and its settings."""


@dataclass(frozen=True, slots=True)
class Options:
    """What a caller may choose for each input."""

    top_k: int | None = None
    """Keep this many of the best. By default 5 classes, and the manifest's number of detections."""
    raw: bool = False
    """Give the graph's outputs by name, undecoded."""
    regions: Sequence[Sequence[float]] | None = None
    """Run the model on each of these parts of an image: x1, y1, x2 and y2 in source pixels."""
    score_threshold: float | None = None
    """Keep the detections that score above this."""
    nms_iou_threshold: float | None = None
    """Drop a detection that overlaps a better one of its class by more than this."""
    packed: bool = False
    """Give detections as `{boxes}`, which is float32 [N, 6]: x1, y1, x2, y2, score and class."""


DEFAULT_OPTIONS = Options()


@dataclass(slots=True)
class Item:
    """One input of a batch."""

    feed: Feed
    options: Options

    def geometry(self, *, after_hook: bool) -> Geometry | None:
        """How results map to the source; None where the input was no image.

        What a `postprocess` hook returns spans the whole source, if `preprocess` set no geometry.
        """
        hook = self.feed.unplaced_by
        if hook and not (after_hook and hook == "preprocess"):
            raise ModelError(
                f"the {hook} hook did not say where it put the image, so results cannot be mapped back",
                code="NO_GEOMETRY",
                hint="Call ctx.set_geometry(network_size, scaled_size, offset) in the hook.",
            )
        return self.feed.geometry


class FormError(ModelError):
    """Outputs lack the structure that a decoder reads, whatever their values."""

    code = "MODEL_OUTPUT_CONTRACT_FAILED"


class Decoder(ABC):
    """Made once for each model. Raises ModelError where the manifest and the graph disagree."""

    result_type: ClassVar[str]
    result_form: str
    is_slow = False
    """Its work grows with the image, so it runs off the event loop."""

    def __init__(self, manifest: Manifest, signature: Signature, labels: Sequence[str] | None) -> None:
        self._manifest = manifest
        self._parameters = manifest.outputs[0].parameters
        self._signature = signature
        self._labels = labels

    def check_against_graph(self) -> None:  # noqa: B027
        """Called at load when the graph's outputs come straight here."""

    def check_box_options(self, options: Options) -> None:
        """Called for a request that has a threshold or asks for packed boxes."""
        raise InputError(
            f"thresholds and packed results are for boxes, but the model gives {self.result_type}"
        )

    @abstractmethod
    def steps(self, *, after_hook: bool) -> list[Step]:
        """What `adopt` does if `after_hook`, and else what `decode` does."""

    @abstractmethod
    def decode(self, outputs: Sequence[Array], items: Sequence[Item]) -> list[Result]:
        """From every output of the graph, with the batch axis."""

    @abstractmethod
    def adopt(self, returned: Any, items: Sequence[Item]) -> list[Result]:
        """From what a `postprocess` hook returned in the modality's form."""

    def _position(self, key: str, usual: str | None = None) -> int:
        layer = getattr(self._parameters, key) or usual or self._parameters.output_layer or "0"
        return find_layer(layer, self._signature.outputs, key)

    def _output(self, outputs: Sequence[Array], key: str) -> Array:
        position = self._position(key)
        if position >= len(outputs):
            raise ModelError(
                f"{key} is output {position}, but the model gave {len(outputs)}", code="MODEL_EMPTY_OUTPUT"
            )
        return outputs[position]

    def _expect(self, key: str, ranks: Sequence[int], form: str, last_axis: int | None = None) -> None:
        """At load: the output that `key` names can be read as `form`."""
        position = self._position(key)
        if not self._signature.outputs:
            return
        info = self._signature.outputs[position]
        shape = info.shape
        misfits = shape is not None and (
            len(shape) not in ranks or (isinstance(shape[-1], int) and last_axis not in (None, shape[-1]))
        )
        if misfits or info.dtype == "string":
            raise schema_mismatch(
                f"{key} must be {form}, but the graph has {info}", f"Check the output's type and {key}."
            )

    def _transformed(self, scores: Array) -> Array:
        """`probabilities_transform`, along the last axis."""
        scores = scores.astype(np.float64)
        if self._parameters.probabilities_transform == "softmax":
            scores = np.exp(scores - scores.max(axis=-1, keepdims=True))
            scores /= scores.sum(axis=-1, keepdims=True)
        elif self._parameters.probabilities_transform == "sigmoid":
            scores = np.exp(-np.logaddexp(0, -scores))
        return scores

    def _label(self, index: int) -> str:
        if self._labels is None:
            return str(index)
        line = index + self._parameters.label_offset
        if line >= len(self._labels):
            raise ModelError(
                f"the model gave class {index}, but the label file has {len(self._labels)} labels",
                code="LABEL_COUNT_MISMATCH",
                hint="Use this model's label file, or set the output's label_offset.",
            )
        return self._labels[line] if line >= 0 else "background"


def numbers(value: Any, subject: str, kinds: str = "iuf") -> Array:
    """`value` as an array of finite numbers."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise FormError(f"the rows of {subject} differ in length") from None
    if array.dtype.kind not in kinds:
        raise FormError(
            f"{subject} must be numbers, not {'text' if array.dtype.kind in 'SU' else array.dtype}"
        )
    if not is_finite(array):
        raise broken_output(f"{subject} hold NaN or infinity")
    return array


def whole_numbers(array: Array, subject: str) -> Array:
    """Class indexes, which many graphs give as floats."""
    if array.dtype.kind != "f":
        return array
    if not (np.abs(array) < 1 << 31).all() or (array != np.rint(array)).any():
        raise broken_output(f"{subject} must be whole numbers")
    return array.astype(np.int32)


def per_input(value: Any, items: Sequence[Item], subject: str) -> Sequence[Any]:
    """The rows of an array, or the items of a list, which must be one for each input."""
    is_sequence = isinstance(value, list) or np.ndim(value) > 0
    if is_sequence and len(value) == len(items):
        return value  # type: ignore[no-any-return]
    if is_sequence and len(items) == 1 and len(value) == items[0].feed.rows:
        raise InputError(f"the tensor holds {len(value)} inputs; pass each on its own")
    found = f"{len(value)}" if is_sequence else f"a {type(value).__name__}"
    raise FormError(f"there must be {len(items)} of {subject}, one for each input, not {found}")


def wrong_shape(subject: str, array: Array, form: str) -> FormError:
    return FormError(f"{subject} are {format_shape(array.shape)} for one input, not {form}")
