"""The way in, for images: decode, resize, normalise and lay out."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from mlmodelscope.errors import InputError
from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.predictor.feeds import Feed
from mlmodelscope.predictor.geometry import Geometry, Size, Window, plan_geometry, region_windows
from mlmodelscope.predictor.images import EncodedImage, check_image_size, resample
from mlmodelscope.predictor.signature import Array, Signature, TensorInfo, find_layer, schema_mismatch
from mlmodelscope.worker.contract import Contract
from mlmodelscope.worker.pixels import to_tensor

# How many images of the largest size the regions of one request may add up to.
_REGION_BUDGET = 4


class ImageFeeder:
    """Without `automatic`, it only decodes and lays out."""

    def __init__(self, manifest: Manifest, signature: Signature, automatic: bool) -> None:
        declared = manifest.inputs[0].parameters
        self.parameters = declared if automatic else _layout_only(declared)
        self.channels = 1 if declared.dimensions and declared.dimensions[0] == 1 else 3
        self.normalization: dict[str, Any] = normalization(self.parameters, self.channels) | {
            "dtype": declared.element_type or "float32"
        }
        self._manifest = manifest
        self._signature = signature
        self._mode = "L" if self.channels == 1 else "RGB"
        self._contract = Contract(asdict(signature))
        shape = signature.inputs[0].shape if signature.inputs else None
        self.has_batch_axis = shape is None or len(shape) != 3
        if self.normalization["dtype"] in ("int8", "bool", "string"):
            raise schema_mismatch(
                f"{self.normalization['dtype']} cannot hold an image's pixels",
                "For a quantised graph, write `element_type: float32` with the model's mean and scale.",
            )

    def check_against_graph(self) -> None:
        inputs: Sequence[TensorInfo] = self._signature.inputs or ()
        if len(inputs) > 1:
            raise schema_mismatch(
                f"automatic processing makes one tensor, but the graph takes {', '.join(map(str, inputs))}",
                "Write a preprocess hook that returns them all.",
            )
        if inputs:
            find_layer(self._manifest.inputs[0].parameters.input_layer or "0", inputs, "input_layer")
        if misfit := self._misfit(*(self.fixed_size or (None, None))):
            raise schema_mismatch(
                f"by the manifest, {misfit}", "Check the input's dimensions, layout and element_type."
            )

    @property
    def fixed_size(self) -> Size | None:
        parameters = self.parameters
        if parameters.max_dimension or parameters.min_dimension or not parameters.dimensions:
            return None
        return parameters.dimensions[2], parameters.dimensions[1]

    def feed(self, content: bytes) -> Feed:
        return self._feed(*self._pixels(content))

    def feed_regions(self, content: bytes, regions: Sequence[Sequence[float]]) -> list[tuple[Window, Feed]]:
        image = EncodedImage(content, self._manifest)
        windows = region_windows(regions, image.size)
        crops = [Geometry.unscaled(image.size, window) for window in windows]
        steps = [self._plan(crop.network_size) for crop in crops]
        check_region_sizes([step.network_size for step in steps], self._manifest)
        return [
            (window, self._feed(resample(picture, step, self.parameters), crop.then(step)))
            for window, picture, crop, step in zip(
                windows, image.crops(windows, self._mode), crops, steps, strict=True
            )
        ]

    def tensor(self, content: bytes) -> tuple[Array, Geometry]:
        """The finished tensor without a batch axis, for a hook to work on."""
        pixels, geometry = self._pixels(content)
        return to_tensor(pixels, **self.normalization), geometry

    def _pixels(self, content: bytes) -> tuple[Array, Geometry]:
        image = EncodedImage(content, self._manifest)
        geometry = self._plan(image.size)
        return image.to_pixels(geometry, self.parameters, self._mode), geometry

    def _plan(self, source: Size) -> Geometry:
        geometry = plan_geometry(source, self.parameters)
        check_image_size(geometry.network_size, self._manifest, "the resized image")
        return geometry

    def _feed(self, pixels: Array, geometry: Geometry) -> Feed:
        if misfit := self._misfit(*geometry.network_size):
            raise InputError(f"for this image, {misfit}")
        tensor = pixels[None] if self.has_batch_axis else pixels
        return Feed([tensor], self.has_batch_axis, pixels.shape, as_pixels=True, geometry=geometry)

    def _misfit(self, width: int | None, height: int | None) -> str | None:
        channels_first = self.normalization["layout"] == "CHW"
        shape = (self.channels, height, width) if channels_first else (height, width, self.channels)
        batch = (None,) * self.has_batch_axis
        return self._contract.input_fault(((self.normalization["dtype"], batch + shape),))


def normalization(parameters: InputParameters, channels: int = 3) -> dict[str, Any]:
    """The layout, the channel order, and `mean` and `scale` in 0-255 units."""
    units = 255 if parameters.pixel_range == "0-1" else 1
    return {
        "layout": parameters.layout or "HWC",
        "color_mode": parameters.color_mode,
        "mean": [value * units for value in parameters.mean[:channels]],
        "scale": [value * units for value in parameters.scale[:channels]],
    }


def with_own_geometry(feed: Feed, parameters: InputParameters) -> Feed:
    """For a ready tensor that stands in for an image, and so is its own source."""
    shape = feed.tensors[0].shape
    if len(shape) < 3 or feed.geometry:
        return feed
    height, width = shape[-2:] if parameters.layout == "CHW" else shape[-3:-1]
    return replace(feed, geometry=Geometry.unscaled((width, height))) if width and height else feed


def check_region_sizes(sizes: Sequence[Size], manifest: Manifest) -> None:
    total = sum(width * height for width, height in sizes)
    if total > _REGION_BUDGET * manifest.max_image_pixels:
        raise InputError(
            f"the regions add up to {total:,} pixels, which is past {_REGION_BUDGET} times max_image_pixels",
            code="IMAGE_TOO_LARGE",
            hint="Send fewer regions at a time.",
        )


def _layout_only(declared: InputParameters) -> InputParameters:
    return InputParameters(layout=declared.layout, color_mode=declared.color_mode)
