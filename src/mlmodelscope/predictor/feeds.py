"""The way in: from what a caller passes to the tensors that the graph takes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.predictor.geometry import Geometry, plan_geometry
from mlmodelscope.predictor.images import EncodedImage, check_image_size
from mlmodelscope.predictor.signature import Array, Axis, Signature, TensorInfo, dtype_name, find_layer
from mlmodelscope.worker.pixels import to_tensor


@dataclass(frozen=True, slots=True)
class Feed:
    """One input, ready to run. Its tensors are in the graph's order and have the graph's rank."""

    tensors: Sequence[Array]
    added_batch_axis: bool
    geometry: Geometry | None = None
    as_pixels: bool = False
    """The one tensor holds 8-bit pixels, which the worker normalises."""

    @property
    def rows(self) -> int:
        return len(self.tensors[0]) if self.tensors[0].ndim else 1

    @property
    def kind(self) -> Hashable:
        """Equal for feeds that can be joined along the batch axis."""
        return self.as_pixels, *[(tensor.dtype, tensor.shape[1:]) for tensor in self.tensors]


class ImageFeeder:
    """Decodes, resizes and normalises. Without `automatic`, it only decodes and lays out."""

    def __init__(self, manifest: Manifest, signature: Signature, automatic: bool) -> None:
        declared = manifest.inputs[0].parameters
        self._manifest = manifest
        self._parameters = declared if automatic else _layout_only(declared)
        self._channels = declared.dimensions[0] if declared.dimensions else 3
        self._input = _only_input(signature, declared)
        self._has_batch_axis = self._input.shape is None or len(self._input.shape) != 3
        units = 255 if self._parameters.pixel_range == "0-1" else 1
        self.normalization: dict[str, Any] = {
            "layout": declared.layout or "HWC",
            "color_mode": declared.color_mode,
            "mean": [value * units for value in self._parameters.mean],
            "scale": [value * units for value in self._parameters.scale],
            "dtype": declared.element_type or "float32",
        }
        self._check_parameters()

    def check_against_graph(self) -> None:
        parameters = self._parameters
        varies = parameters.max_dimension or parameters.min_dimension
        height, width = (None, None) if varies or not parameters.dimensions else parameters.dimensions[1:]
        if misfit := self._misfit(width, height):
            raise ModelError(
                f"by the manifest, {misfit}",
                code="SCHEMA_MISMATCH",
                hint="Check the input's dimensions, layout and element_type.",
            )

    def feed(self, content: bytes) -> Feed:
        pixels, geometry = self._pixels(content)
        if misfit := self._misfit(*geometry.network_size):
            raise InputError(f"for this image, {misfit}")
        return Feed([pixels[None] if self._has_batch_axis else pixels], self._has_batch_axis, geometry, True)

    def tensor(self, content: bytes) -> tuple[Array, Geometry]:
        """The finished tensor without a batch axis, for a hook to work on."""
        pixels, geometry = self._pixels(content)
        return to_tensor(pixels, **self.normalization), geometry

    def _pixels(self, content: bytes) -> tuple[Array, Geometry]:
        image = EncodedImage(content, self._manifest)
        geometry = plan_geometry(image.size, self._parameters)
        check_image_size(geometry.network_size, self._manifest, "the resized image")
        return image.to_pixels(geometry, self._parameters, "L" if self._channels == 1 else "RGB"), geometry

    def _misfit(self, width: int | None, height: int | None) -> str | None:
        channels_first = self.normalization["layout"] == "CHW"
        shape: list[Axis] = (
            [self._channels, height, width] if channels_first else [height, width, self._channels]
        )
        return self._input.misfit(self.normalization["dtype"], [None] * self._has_batch_axis + shape)

    def _check_parameters(self) -> None:
        mean, scale, dtype = (self.normalization[key] for key in ("mean", "scale", "dtype"))
        if self._channels not in (1, 3):
            fault = f"dimensions has {self._channels} channels, but an image has 1 or 3"
        elif self._channels == 1 and len(set(mean)) + len(set(scale)) > 2:
            fault = "mean and scale differ by channel, but the image has one"
        elif not dtype.startswith("float") and (
            any(mean) or set(scale) != {1} or dtype in ("int8", "bool", "string")
        ):
            fault = f"{dtype} cannot hold the pixels as mean and scale leave them"
        else:
            self.normalization.update(mean=mean[: self._channels], scale=scale[: self._channels])
            return
        raise ModelError(fault, code="SCHEMA_MISMATCH")


class TensorFeeder:
    """Takes ready tensors, with or without the batch axis. Arrays are never cast; JSON numbers are."""

    def __init__(self, manifest: Manifest, signature: Signature) -> None:
        self._listed = signature.inputs is not None
        self._inputs = signature.inputs or tuple(
            TensorInfo(declared.parameters.input_layer or str(position), declared.parameters.element_type)
            for position, declared in enumerate(manifest.inputs)
        )

    def feed(self, data: object) -> Feed:
        """`data` is one tensor, or a map from names to tensors."""
        if not isinstance(data, Mapping):
            return self._feed([data], from_hook=False)
        return self._feed(self._in_order(data), from_hook=False)

    def feed_from_hook(self, returned: object, geometry: Geometry | None) -> Feed:
        """`returned` is an array, several of them, or a map from names; none has the batch axis."""
        if isinstance(returned, Mapping):
            values = self._in_order(returned)
        elif isinstance(returned, list) and any(isinstance(item, np.ndarray) for item in returned):
            values = returned
        else:
            values = [returned]
        return replace(self._feed(values, from_hook=True), geometry=geometry)

    def _in_order(self, named: Mapping[str, object]) -> list[object]:
        names = [info.name for info in self._inputs]
        if named.keys() != set(names):
            raise InputError(
                f"the model takes {', '.join(names)}, not {', '.join(map(str, named)) or 'nothing'}"
            )
        return [named[name] for name in names]

    def _feed(self, values: Sequence[object], from_hook: bool) -> Feed:
        infos = self._inputs
        if from_hook and not self._listed:
            infos = tuple(TensorInfo(str(position)) for position in range(len(values)))
        if len(values) != len(infos):
            raise InputError(
                f"the model takes {len(infos)} tensors ({', '.join(map(str, infos))}), not {len(values)}"
            )
        tensors = [_as_array(value, info) for value, info in zip(values, infos, strict=True)]
        shape = infos[0].shape
        add_axis = shape is None or tensors[0].ndim == len(shape) - 1
        if add_axis:
            tensors = [tensor[None] for tensor in tensors]
        for tensor, info in zip(tensors, infos, strict=True):
            given: tuple[Axis, ...] = (None, *tensor.shape[1:]) if add_axis else tensor.shape
            if misfit := info.misfit(dtype_name(tensor), given):
                raise InputError(misfit)
        return Feed(tensors, add_axis)


def _as_array(value: object, info: TensorInfo) -> Array:
    if isinstance(value, np.ndarray):
        return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder("="))
    if value is None or isinstance(value, bytes):
        raise InputError(f"{info.name} must be a tensor, not {'nothing' if value is None else 'a file'}")
    try:
        given = np.array(value)
    except ValueError:
        raise InputError(f"the rows of {info.name} differ in length") from None
    if info.dtype == "string" and given.dtype.kind == "U":
        return given.astype(object)
    if given.dtype.kind not in "biuf" or info.dtype == "string":
        raise InputError(f"{info.name} must hold {info.dtype or 'numbers'}")
    dtype = info.dtype or ("float32" if given.dtype.kind == "f" else given.dtype.name)
    with np.errstate(all="ignore"):
        converted = given.astype(dtype)
    if converted.dtype.kind != "f" and not np.array_equal(converted, given):
        raise InputError(f"{info.name} holds values that {dtype} cannot")
    return converted


def _layout_only(declared: InputParameters) -> InputParameters:
    return InputParameters(decode="exact", layout=declared.layout, color_mode=declared.color_mode)


def _only_input(signature: Signature, declared: InputParameters) -> TensorInfo:
    if signature.inputs is None:
        return TensorInfo(declared.input_layer or "the input")
    if len(signature.inputs) != 1:
        wanted = ", ".join(map(str, signature.inputs))
        raise ModelError(
            f"automatic processing makes one tensor, but the graph takes {wanted}",
            code="SCHEMA_MISMATCH",
            hint="Write a preprocess hook that returns them all.",
        )
    return signature.inputs[find_layer(declared.input_layer or "0", signature.inputs, "input_layer")]
