"""The way in, for tensors, where a route stands before the graph."""

from dataclasses import replace

import numpy as np

from mlmodelscope.errors import InputError
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.predictor.feeds import Feed, TensorFeeder
from mlmodelscope.predictor.image_feeds import ImageFeeder, with_own_geometry
from mlmodelscope.predictor.routes import Route
from mlmodelscope.predictor.signature import schema_mismatch

# Calibration may leave out the brightest pixels, but not all except this share of their range.
_LEAST_KEPT = 0.25


class RoutedFeeder(TensorFeeder):
    """Takes natural tensors, or else ready ones that have the graph's own types and tiles."""

    def __init__(self, manifest: Manifest, route: Route) -> None:
        super().__init__(manifest, route.natural)
        self._ready = TensorFeeder(manifest, route.native)

    def feed(self, data: object) -> Feed:
        try:
            return super().feed(data)
        except InputError as error:
            try:
                feed = self._ready.feed(data)
            except InputError:
                ready = ", ".join(map(str, self._ready.inputs))
                raise InputError(error.cause, hint=f"A ready {ready} would do too.") from None
        declared, shape = self._manifest.inputs[0], self.inputs[0].shape
        if declared.type == "image" and self._ready.inputs[0].tiling and shape:
            untiled = np.broadcast_to(0, [int(size or 0) for size in shape[1:]])
            feed.geometry = with_own_geometry(replace(feed, tensors=[untiled]), declared.parameters).geometry
        return feed


def check_pixels_survive(images: ImageFeeder, route: Route) -> None:
    """Pixels in other units than the graph was calibrated for would saturate, with no other sign."""
    step = next((step for steps in route.way_in for step in steps if step["step"] == "quantize"), None)
    if step is None:
        return
    mean, scale = (np.array(images.normalization[key]) for key in ("mean", "scale"))
    made = np.array([-mean / scale, (255 - mean) / scale])
    limits = np.iinfo(step["to"])
    held = (np.array([[limits.min], [limits.max]]) - step["zero_point"]) * step["scale"]
    if min(made.max(), held.max()) - max(made.min(), held.min()) < _LEAST_KEPT * np.ptp(made):
        raise schema_mismatch(
            f"pixels become {made.min():.4g} to {made.max():.4g}, "
            f"but {step['tensor']} is quantised for {held.min():.4g} to {held.max():.4g}",
            "Check the input's mean, scale and pixel_range.",
        )
