"""A running model."""

import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Literal, Self

from PIL import Image

from mlmodelscope.api.inputs import Input, NamedInput, expand_inputs
from mlmodelscope.errors import InputError, ModelscopeError
from mlmodelscope.predictor.answers import Answer
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.decoders.base import Options, Result
from mlmodelscope.predictor.handle import Handle
from mlmodelscope.predictor.images import EncodedImage
from mlmodelscope.resolver.resolution import Resolution

Regions = Iterable[Sequence[float]]

# Enough inputs in flight to keep every lane's batch full, and few enough bytes to bound memory.
_WINDOW_BATCHES, _MIN_WINDOW_INPUTS, _WINDOW_BYTES = 8, 64, 128 << 20


@dataclass(frozen=True)
class Prediction:
    """The outcome for one of many inputs: a `result`, or else an `error`."""

    input: str
    result: Result = None
    error: ModelscopeError | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "input": self.input,
            **({"error": self.error.to_json()} if self.error else {"result": self.result}),
        }


class Model:
    """Made by `load`. Several threads may use it at once, and their inputs are batched together."""

    def __init__(
        self, resolution: Resolution, runtime: Literal["local", "docker"], handle: Handle, held: ExitStack
    ) -> None:
        self.resolution = resolution
        self.runtime = runtime
        self._handle = handle
        self._takes_text = resolution.model.manifest.inputs[0].type == "text"
        held.callback(handle.close, run_stop_hooks=False)
        self._release = weakref.finalize(self, held.close)

    @property
    def framework_version(self) -> str:
        """The version that the worker imported."""
        return str(self._handle.description["framework_version"])

    @property
    def bundle(self) -> Bundle:
        """The manifest and the verified files that the model runs from."""
        return self._handle.bundle

    def describe(self) -> dict[str, Any]:
        """As JSON: the `public_contract`, the `model_contract`, the `steps` between, and what runs them."""
        return {"runtime": self.runtime, **self._handle.description}

    def predict(
        self,
        data: Input | NamedInput,
        *,
        top_k: int | None = None,
        raw: bool = False,
        regions: Regions | None = None,
        score_threshold: float | None = None,
        nms_iou_threshold: float | None = None,
        packed: bool = False,
    ) -> Result:
        """The result for one input.

        Args:
            data: A path, a file's bytes, a Pillow image, an array, nested lists, or a map from tensor
                names to arrays. A `str` is text for a text model, and a path for any other.
            top_k: Keep this many of the best. By default 5 classes, and the manifest's number of detections.
            raw: Give the graph's outputs by name, undecoded.
            regions: Parts of the image, each `[x1, y1, x2, y2]`. The result is a `{region, result}` for each.
            score_threshold: Keep the detections that score above this, whatever the manifest says.
            nms_iou_threshold: Drop a detection that overlaps a better one of its class by more than this.
            packed: Give detections as `{boxes}`, which is float32 [N, 6]: x1, y1, x2, y2, score and class.
                Poses add `keypoints`, float32 [N, K, 3], and instances a list of `masks`.

        Raises:
            InputError: The input is wrong.
            ModelError: The model or one of its hooks is.
        """
        options = _options(top_k, raw, regions, score_threshold, nms_iou_threshold, packed)
        return self._handle.submit(self._read_one(data), options).result()

    def predict_many(
        self,
        inputs: Iterable[Input | NamedInput],
        *,
        top_k: int | None = None,
        raw: bool = False,
        regions: Regions | None = None,
        score_threshold: float | None = None,
        nms_iou_threshold: float | None = None,
        packed: bool = False,
    ) -> Iterator[Prediction]:
        """One outcome for each input, in order. Folders and `.jsonl` files stand for the inputs in them."""
        options = _options(top_k, raw, regions, score_threshold, nms_iou_threshold, packed)
        window: deque[tuple[str, int, Answer[Result]]] = deque()
        held_bytes = 0
        most = max(_MIN_WINDOW_INPUTS, _WINDOW_BATCHES * self._handle.description["max_batch"])
        for named in self.expand(inputs):
            window.append(self._submit(named, options))
            held_bytes += window[-1][1]
            while window and (len(window) >= most or held_bytes > _WINDOW_BYTES or window[0][2].done):
                name, size, answer = window.popleft()
                held_bytes -= size
                yield _outcome(name, answer)
        for name, _, answer in window:
            yield _outcome(name, answer)

    def draw(self, data: Input | NamedInput, result: Result) -> Image.Image:
        """The upright image `data`, with the boxes, masks, keypoints or labels of its `result`.

        Raises:
            InputError: `data` is no image.
        """
        from mlmodelscope.api.drawing import draw_result

        content = self._read_one(data)
        if not isinstance(content, bytes):
            raise InputError("only an image can be drawn on")
        return draw_result(EncodedImage(content, self.resolution.model.manifest).upright("RGB"), result)

    def expand(self, inputs: Iterable[Input | NamedInput]) -> Iterator[NamedInput]:
        """The single inputs that `inputs` stand for, named and not yet read."""
        return expand_inputs(inputs, self._takes_text)

    def close(self) -> None:
        """Runs the hooks that belong to the end, and stops the model."""
        try:
            if self._release.alive:
                self._handle.close()
        finally:
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._release()
        else:
            self.close()

    def _read_one(self, data: Input | NamedInput) -> object:
        found = list(self.expand([data]))
        if len(found) != 1:
            raise InputError(f"it holds {len(found)} inputs", place=str(data), hint="Use predict_many.")
        return found[0].read()

    def _submit(self, named: NamedInput, options: Options) -> tuple[str, int, Answer[Result]]:
        try:
            data = named.read()
            return named.name, _size_of(data), self._handle.submit(data, options)
        except ModelscopeError as error:
            failed: Answer[Result] = Answer()
            failed.fail(error)
            return named.name, 0, failed


def _options(
    top_k: int | None,
    raw: bool,
    regions: Regions | None,
    score: float | None,
    overlap: float | None,
    packed: bool,
) -> Options:
    if top_k is not None and top_k < 1:
        raise InputError(f"top_k must be 1 or more, not {top_k}")
    try:
        boxes = None if regions is None else [[float(edge) for edge in region] for region in regions]
    except (TypeError, ValueError):
        raise InputError("regions must be a list of boxes, each [x1, y1, x2, y2]") from None
    return Options(top_k, raw, boxes, score, overlap, packed)


def _size_of(data: object) -> int:
    if isinstance(data, dict):
        return sum(map(_size_of, data.values()))
    return len(data) if isinstance(data, (bytes, str)) else getattr(data, "nbytes", 0)


def _outcome(name: str, answer: Answer[Result]) -> Prediction:
    try:
        return Prediction(name, answer.result())
    except ModelscopeError as error:
        return Prediction(name, error=error)
