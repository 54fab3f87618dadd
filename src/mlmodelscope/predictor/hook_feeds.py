"""The way in, through hooks. The image is followed through each, so that results can be mapped back."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any

from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.predictor.feeds import Feed, TensorFeeder
from mlmodelscope.predictor.geometry import Geometry, Size, Window, region_windows
from mlmodelscope.predictor.image_feeds import ImageFeeder, check_region_sizes, with_own_geometry
from mlmodelscope.predictor.images import EncodedImage, plain_png
from mlmodelscope.predictor.workers import Lane

INPUT_HOOKS = frozenset({"before_preprocess", "preprocess", "after_preprocess"})


@dataclass(frozen=True, slots=True)
class HookInput:
    data: Any
    suffix: str | None = None
    """Set where `data` is a file's content."""
    frame: Geometry | None = None
    """For an image: the part of the source that `data` holds."""


class HookFeeder:
    def __init__(
        self,
        manifest: Manifest,
        hooks: frozenset[str],
        tensors: TensorFeeder,
        images: ImageFeeder | None,
        in_thread: Callable[..., Awaitable[Any]],
    ) -> None:
        self._manifest = manifest
        self._hooks = hooks
        self._tensors = tensors
        self._images = images
        self._in_thread = in_thread
        self._takes_images = manifest.inputs[0].type == "image"

    def accept(self, data: object) -> HookInput:
        """The part of the work that needs no worker."""
        if not isinstance(data, bytes):
            return HookInput(data)
        if not self._takes_images:
            return HookInput(data, suffix="")
        image = EncodedImage(data, self._manifest)
        if self._hooks.isdisjoint({"before_preprocess", "preprocess"}):
            return HookInput(data, frame=Geometry.unscaled(image.size))
        return HookInput(*image.to_plain_file(), Geometry.unscaled(image.size))

    def accept_regions(
        self, data: bytes, regions: Sequence[Sequence[float]]
    ) -> list[tuple[Window, HookInput]]:
        image = EncodedImage(data, self._manifest)
        windows = region_windows(regions, image.size)
        frames = [Geometry.unscaled(image.size, window) for window in windows]
        check_region_sizes([frame.network_size for frame in frames], self._manifest)
        return [
            (window, HookInput(plain_png(crop), ".png", frame))
            for window, crop, frame in zip(windows, image.crops(windows, "RGB"), frames, strict=True)
        ]

    async def feed(self, lane: Lane, given: HookInput) -> Feed:
        source = frame = given.frame
        unplaced_by = None
        if "before_preprocess" in self._hooks:
            replaced, moved = await self._call(lane, "before_preprocess", given)
            given = await self._in_thread(self.accept, replaced)
            size = given.frame and given.frame.source_size
            if frame and moved and size == moved.network_size:
                frame = frame.then(moved)
            elif frame and size != frame.network_size:
                unplaced_by = "before_preprocess"
        geometry, last_hook = None, "preprocess"
        if "preprocess" in self._hooks:
            tensors, geometry = await self._call(lane, "preprocess", given)
        elif self._images and isinstance(given.data, bytes):
            tensors, geometry = await self._in_thread(self._images.tensor, given.data)
        elif "after_preprocess" in self._hooks:
            tensors = given.data
        else:
            return self._placed(self._tensors.feed(given.data), source, "before_preprocess")
        inherited = geometry
        if "after_preprocess" in self._hooks:
            plain = replace(given, data=tensors, suffix=None)
            tensors, geometry = await self._call(lane, "after_preprocess", plain, geometry)
        feed = self._tensors.feed_from_hook(tensors)
        if geometry and not _holds(feed, geometry.network_size):
            if "after_preprocess" in self._hooks and geometry == inherited:
                geometry, last_hook = None, "after_preprocess"
            elif _holds(feed, geometry.network_size[::-1]):
                raise _hook_failed(
                    f"the geometry's network_size is {geometry.network_size}, but x comes first"
                )
        if unplaced_by or not geometry:
            return self._placed(feed, source, unplaced_by or last_hook)
        feed.geometry = frame.then(geometry) if frame else geometry
        return feed

    def _placed(self, feed: Feed, source: Geometry | None, unplaced_by: str) -> Feed:
        if source:
            return replace(feed, geometry=source, unplaced_by=unplaced_by)
        if self._takes_images and "preprocess" not in self._hooks:
            return with_own_geometry(feed, self._manifest.inputs[0].parameters)
        return feed

    async def _call(
        self, lane: Lane, name: str, given: HookInput, geometry: Geometry | None = None
    ) -> tuple[Any, Geometry | None]:
        known = asdict(geometry) if geometry else given.frame and {"source_size": given.frame.network_size}
        reply = await call_hook(lane, name, given.data, [known], given.suffix)
        if reply["data"] is None:
            raise _hook_failed(f"{name} returned nothing")
        return reply["data"], _geometry_from_hook(name, reply["geometry"])


async def call_hook(
    lane: Lane, name: str, data: Any, geometries: list[Any], suffix: str | None = None
) -> Any:
    try:
        return await lane.call("call_hook", name=name, data=data, geometries=geometries, suffix=suffix)
    except ModelError as error:
        if error.code != InputError.code:
            raise
        raise InputError(error.cause) from None


def _holds(feed: Feed, size: Size) -> bool:
    """Whether a tensor has an image's height and width side by side."""
    return any(size[::-1] in pairwise(tensor.shape) for tensor in feed.tensors)


def _geometry_from_hook(name: str, described: Any) -> Geometry | None:
    if not isinstance(described, dict) or "network_size" not in described:
        return None
    try:
        source, network, scaled, offset = (
            _whole_pair(described[key]) for key in ("source_size", "network_size", "scaled_size", "offset")
        )
        geometry = Geometry(source, network, scaled, offset, (0, 0, *source))
        left, top, right, bottom = geometry.covered_box
        if min(*source, right - left, bottom - top) > 0:
            return geometry
    except (KeyError, TypeError, ValueError, OverflowError):
        pass
    raise ModelError(
        f"{name} set an unusable geometry: {described}",
        code="HOOK_FAILED",
        hint="Give pairs of whole numbers, x first, and source_size too if the input is no image file.",
    )


def _whole_pair(pair: Sequence[float]) -> Size:
    x, y = pair
    if (int(x), int(y)) != (x, y):
        raise ValueError
    return int(x), int(y)


def _hook_failed(cause: str) -> ModelError:
    return ModelError(cause, code="HOOK_FAILED")
