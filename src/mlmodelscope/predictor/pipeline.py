"""The steps between an input and its result, in order, with the hooks in their places."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import numpy as np

from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.decoders.base import Item, Options, Result
from mlmodelscope.predictor.decoders.choice import choose_decoder
from mlmodelscope.predictor.decoders.raw import RawDecoder
from mlmodelscope.predictor.feeds import Feed, ImageFeeder, TensorFeeder
from mlmodelscope.predictor.geometry import Geometry
from mlmodelscope.predictor.images import EncodedImage
from mlmodelscope.predictor.inference import Inference
from mlmodelscope.predictor.labels import read_labels
from mlmodelscope.predictor.startup import Loaded
from mlmodelscope.predictor.workers import Lane

T = TypeVar("T")
_INPUT_HOOKS = frozenset({"before_preprocess", "preprocess", "after_preprocess"})
_IMAGE_BATCH, _TENSOR_BATCH = 4, 32


@dataclass(frozen=True, slots=True)
class HookInput:
    data: Any
    suffix: str | None = None
    """Set where `data` is a file's content."""
    source_size: tuple[int, int] | None = None


@dataclass(frozen=True, slots=True)
class Request:
    """An input that has come as far as it can without a worker."""

    content: Feed | HookInput
    options: Options

    @property
    def kind(self) -> Hashable:
        """Only requests of one kind share a batch."""
        return self.options.raw, self.content.kind if isinstance(self.content, Feed) else None


class Pipeline:
    def __init__(self, bundle: Bundle, loaded: Loaded, decode_threads: Executor) -> None:
        manifest, signature = bundle.manifest, loaded.signature
        self._manifest = manifest
        self._hooks = loaded.request_hooks
        self._has_input_hooks = bool(self._hooks & _INPUT_HOOKS)
        self._decode_threads = decode_threads
        self._takes_images = manifest.inputs[0].type == "image"
        self._tensors = TensorFeeder(manifest, signature)
        self._images = None
        if self._takes_images and "preprocess" not in self._hooks:
            self._images = ImageFeeder(manifest, signature, bundle.hooks.automatic_preprocess)
            if "after_preprocess" not in self._hooks:
                self._images.check_against_graph()
        self._inference = Inference(signature, self._images.normalization if self._images else None)
        label_file = bundle.file("features")
        labels = read_labels(label_file) if label_file else None
        self._raw = RawDecoder(manifest, signature, labels)
        self._decoder = choose_decoder(manifest, bundle.hooks)(manifest, signature, labels)
        if not self._hooks & {"before_postprocess", "postprocess"}:
            self._decoder.check_against_graph()
        usual_batch = 1 if bundle.hooks.names else _IMAGE_BATCH if self._takes_images else _TENSOR_BATCH
        self._max_batch = manifest.max_batch or usual_batch
        if not signature.has_free_batch_axis and (signature.inputs or not manifest.max_batch):
            self._max_batch = 1

    @property
    def max_batch(self) -> int:
        return 1 if self._inference.mixes_rows else self._max_batch

    async def prepare(self, data: object, options: Options) -> Request:
        """`data` is a file's content, text, a tensor, or a map from names to tensors."""
        is_image = self._takes_images and isinstance(data, bytes)
        if self._has_input_hooks:
            content = await self._in_thread(self._for_hook, data) if is_image else self._for_hook(data)
            return Request(content, options)
        if self._images and is_image:
            return Request(await self._in_thread(self._images.feed, data), options)
        return Request(self._tensors.feed(data), options)

    async def run(self, lane: Lane, requests: Sequence[Request]) -> list[Result]:
        try:
            items = [Item(await self._feed(lane, request.content), request.options) for request in requests]
            outputs = await self._inference.run(lane, [item.feed for item in items])
            if items[0].options.raw:
                return self._raw.decode(outputs, items)
            return await self._postprocess(lane, outputs, items)
        finally:
            if self._has_input_hooks and not lane.worker.killed:
                await lane.call("forget_inputs")

    async def _feed(self, lane: Lane, content: Feed | HookInput) -> Feed:
        if isinstance(content, Feed):
            return content
        if "before_preprocess" in self._hooks:
            replaced, _ = await self._call_input_hook(lane, "before_preprocess", content)
            content = await self._in_thread(self._for_hook, replaced)
        geometry = None
        if "preprocess" in self._hooks:
            tensors, geometry = await self._call_input_hook(lane, "preprocess", content)
        elif self._images and isinstance(content.data, bytes):
            tensors, geometry = await self._in_thread(self._images.tensor, content.data)
        elif "after_preprocess" in self._hooks:
            tensors = content.data
        else:
            return self._tensors.feed(content.data)
        if "after_preprocess" in self._hooks:
            tensors, geometry = await self._call_input_hook(
                lane, "after_preprocess", HookInput(tensors), geometry
            )
        try:
            return self._tensors.feed_from_hook(tensors, geometry)
        except InputError as error:
            raise ModelError(
                f"what the hooks made does not fit the graph: {error.cause}", code="HOOK_FAILED"
            ) from None

    async def _postprocess(self, lane: Lane, outputs: list[Any], items: Sequence[Item]) -> list[Result]:
        if "before_postprocess" in self._hooks:
            returned = await self._call_output_hook(lane, "before_postprocess", outputs, items)
            outputs = [
                np.asarray(output) for output in (returned if isinstance(returned, list) else [returned])
            ]
        if "postprocess" in self._hooks:
            results = self._decoder.adopt(
                await self._call_output_hook(lane, "postprocess", outputs, items), items
            )
        else:
            results = self._decoder.decode(outputs, items)
        if "after_postprocess" in self._hooks:
            return self._raw.adopt(
                await self._call_output_hook(lane, "after_postprocess", results, items), items
            )
        return results

    def _for_hook(self, data: object) -> HookInput:
        if not isinstance(data, bytes):
            return HookInput(data)
        if not self._takes_images:
            return HookInput(data, suffix="")
        image = EncodedImage(data, self._manifest)
        if not self._hooks & {"before_preprocess", "preprocess"}:
            return HookInput(data)
        return HookInput(*image.to_plain_file(), image.size)

    async def _call_input_hook(
        self, lane: Lane, name: str, given: HookInput, geometry: Geometry | None = None
    ) -> tuple[Any, Geometry | None]:
        known = asdict(geometry) if geometry else given.source_size and {"source_size": given.source_size}
        reply = await lane.call(
            "call_hook", name=name, data=given.data, geometries=[known], suffix=given.suffix
        )
        if reply["data"] is None:
            raise ModelError(f"{name} returned nothing", code="HOOK_FAILED")
        return reply["data"], _geometry_from_hook(name, reply["geometry"])

    async def _call_output_hook(self, lane: Lane, name: str, data: Any, items: Sequence[Item]) -> Any:
        geometries = [item.feed.geometry and asdict(item.feed.geometry) for item in items]
        reply = await lane.call("call_hook", name=name, data=data, geometries=geometries)
        if reply["data"] is None:
            raise ModelError(f"{name} returned nothing", code="MODEL_EMPTY_OUTPUT")
        return reply["data"]

    def _in_thread(self, function: Callable[[Any], T], argument: object) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._decode_threads, function, argument)


def _geometry_from_hook(name: str, described: dict[str, Any] | None) -> Geometry | None:
    if not described or "network_size" not in described:
        return None
    try:
        geometry = Geometry(**{key: (int(x), int(y)) for key, (x, y) in described.items()})
    except (TypeError, ValueError):
        geometry = None
    if geometry is None or min(*geometry.network_size, *geometry.scaled_size) < 1:
        raise ModelError(f"{name} set an unusable geometry: {described}", code="HOOK_FAILED")
    return geometry
