"""The steps between an input and its result, in order, with the hooks in their places."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.decoders.base import Item, Options, Result
from mlmodelscope.predictor.decoders.choice import choose_decoder
from mlmodelscope.predictor.decoders.raw import RawDecoder
from mlmodelscope.predictor.feeds import Feed, TensorFeeder
from mlmodelscope.predictor.geometry import Window
from mlmodelscope.predictor.hook_feeds import INPUT_HOOKS, HookFeeder, HookInput, call_hook
from mlmodelscope.predictor.image_feeds import ImageFeeder, with_own_geometry
from mlmodelscope.predictor.inference import BatchRefusedError, Inference
from mlmodelscope.predictor.labels import read_labels
from mlmodelscope.predictor.plan import describe_plan
from mlmodelscope.predictor.routed_feeds import RoutedFeeder, check_pixels_survive
from mlmodelscope.predictor.signature import Array, Signature, broken_output, find_layer
from mlmodelscope.predictor.startup import Loaded
from mlmodelscope.predictor.text_batches import PaddedInference
from mlmodelscope.predictor.text_feeds import TextFeeder, tokenizes
from mlmodelscope.predictor.text_hook_feeds import TextHookFeeder
from mlmodelscope.predictor.workers import Lane
from mlmodelscope.worker.contract import Contract, is_finite

T = TypeVar("T")
_OUTPUT_HOOKS = frozenset({"before_postprocess", "postprocess", "after_postprocess"})
_IMAGE_BATCH, _TENSOR_BATCH = 4, 32

Regions = list[tuple[Window, Any]]
"""Each region of one image, with its Feed or HookInput."""


@dataclass(slots=True)
class Request:
    """An input that has come as far as it can without a worker."""

    content: Feed | HookInput | Regions
    options: Options
    kind: Hashable
    """Only requests of one kind share a batch."""


class Pipeline:
    def __init__(self, bundle: Bundle, loaded: Loaded, decode_threads: Executor) -> None:
        manifest, signature, hooks = bundle.manifest, loaded.signature, loaded.request_hooks
        self._bundle = bundle
        self._loaded = loaded
        self._hooks = hooks
        self._has_output_hooks = bool(hooks & _OUTPUT_HOOKS)
        self._decode_threads = decode_threads
        self._takes_images = manifest.inputs[0].type == "image"
        route = loaded.route
        self._tensors = (
            RoutedFeeder(manifest, route)
            if route and any(route.way_in)
            else TensorFeeder(manifest, signature)
        )
        self._images = None
        if self._takes_images and "preprocess" not in hooks:
            self._images = ImageFeeder(manifest, signature, bundle.hooks.automatic_preprocess)
        self._texts = (
            TextFeeder(bundle, loaded, self._tensors, self._in_thread) if tokenizes(bundle) else None
        )
        if hooks.isdisjoint({"preprocess", "after_preprocess"}):
            (self._images or self._texts or self._tensors).check_against_graph()
            if self._images and route:
                check_pixels_survive(self._images, route)
        self._input_hooks: HookFeeder | None = None
        if self._texts and hooks & INPUT_HOOKS:
            self._input_hooks = TextHookFeeder(manifest, hooks, self._tensors, self._texts, self._in_thread)
        elif hooks & INPUT_HOOKS:
            self._input_hooks = HookFeeder(manifest, hooks, self._tensors, self._images, self._in_thread)
        self._non_finite_outputs = _non_finite_outputs(manifest, signature)
        contract = Contract(asdict(signature), self._tensors.nan_inputs, self._non_finite_outputs)
        self._inference = Inference(signature, contract, self._images.normalization if self._images else None)
        if self._texts:
            self._inference = PaddedInference(signature, contract, self._texts)
        label_file = bundle.file("features")
        labels = read_labels(label_file) if label_file else None
        self._raw = RawDecoder(manifest, signature, labels)
        self._decoder = choose_decoder(manifest, bundle.hooks)(manifest, signature, labels)
        if hooks.isdisjoint({"before_postprocess", "postprocess"}):
            self._decoder.check_against_graph()
        self._max_batch = self._batch_limit()

    @property
    def max_batch(self) -> int:
        return 1 if self._inference.mixes_rows else self._max_batch

    def describe(self) -> dict[str, Any]:
        """The public contract, the model's contract and the steps between them, as JSON."""
        return describe_plan(
            self._bundle, self._loaded, self._tensors, self._images, self._texts, self._decoder
        )

    async def prepare(self, data: object, options: Options) -> Request:
        """`data` is a file's content, text, a tensor, or a map from names to tensors."""
        if options.packed or options.score_threshold is not None or options.nms_iou_threshold is not None:
            self._decoder.check_box_options(options)
        if options.regions is not None:
            return Request(await self._prepare_regions(data, options.regions), options, "regions")
        is_image = self._takes_images and isinstance(data, bytes)
        if hooked := self._input_hooks:
            given = await self._in_thread(hooked.accept, data) if is_image else hooked.accept(data)
            return Request(given, options, options.raw)
        if self._images is None:
            feed = await self._texts.feed(data, options.raw) if self._texts else self._tensors.feed(data)
        elif is_image:
            feed = await self._in_thread(self._images.feed, data)
        elif isinstance(data, str):
            raise InputError("this model takes an image, not text")
        else:
            feed = with_own_geometry(self._tensors.feed(data), self._images.parameters)
        return Request(feed, options, (options.raw, feed.kind))

    async def run(self, lane: Lane, requests: Sequence[Request]) -> list[Result]:
        if isinstance(requests[0].content, list):
            return [await self._run_regions(lane, request.content, request.options) for request in requests]  # type: ignore[arg-type]
        try:
            items = [
                Item(
                    each.content if isinstance(each.content, Feed) else await self._feed(lane, each.content),
                    each.options,
                )
                for each in requests
            ]
            outputs = await self._inference.run(lane, [item.feed for item in items])
            if items[0].options.raw:
                return self._raw.decode(outputs, items)
            if self._has_output_hooks:
                return await self._postprocess(lane, outputs, items)
            return await self._decode(self._decoder.decode, outputs, items)
        finally:
            if self._input_hooks and not lane.worker.killed:
                await lane.call("forget_inputs")

    def _batch_limit(self) -> int:
        manifest, signature = self._bundle.manifest, self._loaded.signature
        if self._images and not self._images.has_batch_axis:
            return 1
        if not signature.has_free_batch_axis and (signature.inputs or not manifest.max_batch):
            return 1
        usual = 1 if self._bundle.hooks.names else _IMAGE_BATCH if self._takes_images else _TENSOR_BATCH
        sizes = range(manifest.max_batch or usual, 0, -1)
        return next((size for size in sizes if signature.batch_size_for(size)), 1)

    async def _prepare_regions(self, data: object, regions: Sequence[Sequence[float]]) -> Regions:
        if self._takes_images and isinstance(data, bytes):
            if self._input_hooks:
                return await self._in_thread(self._input_hooks.accept_regions, data, regions)
            if self._images:
                return await self._in_thread(self._images.feed_regions, data, regions)
        raise InputError("regions need an image file, and a model that takes one")

    async def _run_regions(self, lane: Lane, regions: Regions, options: Options) -> Result:
        results: list[Result] = []
        parts = [Request(content, options, getattr(content, "kind", None)) for _, content in regions]
        for _, alike in groupby(parts, lambda part: part.kind):
            waiting = list(alike)
            while waiting:
                batch, waiting = waiting[: self.max_batch], waiting[self.max_batch :]
                try:
                    results += await self.run(lane, batch)
                except BatchRefusedError:
                    results += [(await self.run(lane, [part]))[0] for part in batch]
        return [
            {"region": list(window), "result": result}
            for (window, _), result in zip(regions, results, strict=True)
        ]

    async def _feed(self, lane: Lane, content: HookInput | Regions) -> Feed:
        assert self._input_hooks and isinstance(content, HookInput)
        return await self._input_hooks.feed(lane, content)

    async def _postprocess(self, lane: Lane, outputs: list[Array], items: Sequence[Item]) -> list[Result]:
        if "before_postprocess" in self._hooks:
            outputs = self._as_outputs(await self._call_hook(lane, "before_postprocess", outputs, items))
        if "postprocess" in self._hooks:
            returned = await self._call_hook(lane, "postprocess", outputs, items)
            results = await self._decode(self._decoder.adopt, returned, items)
        else:
            results = await self._decode(self._decoder.decode, outputs, items)
        if "after_postprocess" in self._hooks:
            return self._raw.adopt(await self._call_hook(lane, "after_postprocess", results, items), items)
        return results

    async def _decode(
        self, step: Callable[[Any, Sequence[Item]], list[Result]], given: Any, items: Sequence[Item]
    ) -> list[Result]:
        return await self._in_thread(step, given, items) if self._decoder.is_slow else step(given, items)

    def _as_outputs(self, returned: Any) -> list[Array]:
        outputs = []
        for position, value in enumerate(returned if isinstance(returned, list) else [returned]):
            if value is None:
                raise _returned_nothing("before_postprocess")
            try:
                output = np.asarray(value)
            except ValueError:
                output = None
            if output is None or (output.dtype.kind == "O" and not isinstance(value, np.ndarray)):
                raise broken_output(f"output {position} of before_postprocess is not a tensor")
            if not is_finite(output) and position not in self._non_finite_outputs:
                raise broken_output(f"output {position} of before_postprocess holds NaN or infinity")
            outputs.append(output)
        if not outputs:
            raise _returned_nothing("before_postprocess")
        return outputs

    async def _call_hook(self, lane: Lane, name: str, data: Any, items: Sequence[Item]) -> Any:
        reply = await call_hook(lane, name, data, [_geometry_for_hook(item.feed) for item in items])
        if reply["data"] is None:
            raise _returned_nothing(name)
        return reply["data"]

    def _in_thread(self, function: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._decode_threads, function, *arguments)


def _geometry_for_hook(feed: Feed) -> dict[str, Any] | None:
    if feed.geometry and feed.unplaced_by:
        return {"source_size": feed.geometry.source_size, "region": feed.geometry.region}
    return asdict(feed.geometry) if feed.geometry else None


def _returned_nothing(hook: str) -> ModelError:
    return ModelError(f"{hook} returned nothing", code="MODEL_EMPTY_OUTPUT")


def _non_finite_outputs(manifest: Manifest, signature: Signature) -> Sequence[int]:
    positions = []
    for index, output in enumerate(manifest.outputs):
        layer = output.parameters.output_layer
        if not output.parameters.allow_non_finite:
            continue
        if layer is None and len(manifest.outputs) == 1:
            return range(1 << 16)
        positions.append(find_layer(layer or str(index), signature.outputs, "output_layer"))
    return positions
