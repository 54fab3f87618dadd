"""Mistakes in how inputs are prepared and outputs are decoded."""

from mlmodelscope.manifests.documents import Hooks
from mlmodelscope.manifests.head_checks import check_head
from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.node import Node
from mlmodelscope.manifests.outputs import DECODED_TYPES, Output, OutputParameters
from mlmodelscope.manifests.report import KeyPath, Report
from mlmodelscope.manifests.suggestions import closest, listed
from mlmodelscope.manifests.text_checks import check_text
from mlmodelscope.manifests.tree import Scalar
from mlmodelscope.manifests.unused_keys import refuse_unused

_BOX_INDEXES = ("ymin_index", "xmin_index", "ymax_index", "xmax_index")
_RESIZE_OF_KEY = {"shorter_side": "center_crop", "crop_rounding": "center_crop", "pad_value": "letterbox"}
_PIXEL_KEYS = ("mean", "scale", "resize", "max_dimension", "min_dimension")
_IMAGENET_MEAN = (123.0, 116.5, 103.5)


def check_processing(manifest: Manifest, hooks: Hooks, report: Report) -> None:
    for index, entry in enumerate(manifest.inputs):
        path = ("inputs", index, "parameters")
        if hooks.automatic_preprocess:
            _check_blanks(InputParameters, path, report)
        _check_channel_values(entry.parameters, path, report)
        if entry.type == "image":
            _check_dimensions(entry.parameters, path, report, automatic=hooks.automatic_preprocess)
            if hooks.automatic_preprocess:
                _check_resizing(entry.parameters, manifest, path, report)
                _check_tensor_fits(entry.parameters, path, report)
                _check_units(entry.parameters, path, report)
        elif hooks.automatic_preprocess and not manifest.model.tokenizer_path:
            hint = "it is for `type: image`; an `after_preprocess` hook can change other tensors"
            refuse_unused(entry.parameters, _PIXEL_KEYS, path, hint, report)
    if hooks.automatic_postprocess:
        _check_blanks(OutputParameters, ("outputs", 0, "parameters"), report)
        _check_decoding(manifest.outputs[0], manifest, report)
    check_text(manifest, hooks, report)


def _check_blanks(section: type[Node], path: KeyPath, report: Report) -> None:
    """A key with nothing after it gets its default, which its author can hardly have meant."""
    for name in section.model_fields:
        key, value = report.written.get((*path, name), (None, None))
        if key and isinstance(value, Scalar) and not (value.text or value.style):
            report.doubt("EMPTY_KEY", (*path, name), f"`{key.text}` is empty", "fill it in or remove it")


def _check_channel_values(parameters: InputParameters, path: KeyPath, report: Report) -> None:
    for key, values in (("mean", parameters.mean), ("scale", parameters.scale)):
        if len(values) not in (1, 3):
            message = f"`{report.spelling((*path, key))}` has {len(values)} values"
            hint = "give one, or three in R, G, B order; decimals are written with a point"
            report.refuse("BAD_VALUE", (*path, key), message, hint)
    if 0 in parameters.scale:
        report.refuse(
            "BAD_VALUE", (*path, "scale"), "pixels cannot be divided by 0", "1 leaves them as they are"
        )


def _check_dimensions(parameters: InputParameters, path: KeyPath, report: Report, *, automatic: bool) -> None:
    dimensions = parameters.dimensions
    if dimensions is None or (len(dimensions) == 3 and dimensions[0] in (1, 3) and min(dimensions) > 0):
        return
    if len(dimensions) == 3 and dimensions[2] in (1, 3) and min(dimensions) > 0:
        hint = f"did you mean {[dimensions[2], *dimensions[:2]]}? `layout: HWC` puts the channels last"
    elif len(dimensions) == 2:
        hint = f"did you mean {[3, *dimensions]}?"
    else:
        hint = "write 1 or 3 channels and two sides above 0, or leave it out to keep each image's size"
    message = f"an image's `dimensions` are channels, height and width, which {list(dimensions)} cannot be"
    (report.refuse if automatic else report.warning)("BAD_DIMENSIONS", (*path, "dimensions"), message, hint)


def _check_resizing(parameters: InputParameters, manifest: Manifest, path: KeyPath, report: Report) -> None:
    by_side = parameters.max_dimension or parameters.min_dimension
    if parameters.max_dimension and parameters.min_dimension:
        message = "`min_dimension` and `max_dimension` each set the size"
        report.error("CONFLICTING_KEY", (*path, "min_dimension"), message, "keep one of the two")
    if parameters.longest_side and not 0 < (parameters.min_dimension or 0) <= parameters.longest_side:
        message = "`longest_side` needs a `min_dimension` that is no larger"
        report.error("BAD_VALUE", (*path, "longest_side"), message, "alone, write it as `max_dimension`")
    has_size = parameters.dimensions or report.is_refused((*path, "dimensions"))
    if parameters.resize != "stretch" and (by_side or not has_size):
        message = f"`resize: {parameters.resize}` needs a fixed size"
        hint = "give `dimensions`, and neither `max_dimension` nor `min_dimension`"
        report.error("BAD_VALUE", (*path, "resize"), message, hint)
    for key, mode in _RESIZE_OF_KEY.items():
        if parameters.resize != mode and not report.is_refused((*path, "resize")):
            refuse_unused(parameters, [key], path, f"add `resize: {mode}`", report)
    keeps_ratio = bool(by_side) or parameters.resize != "stretch" or not parameters.dimensions
    if parameters.keep_aspect_ratio not in (None, keeps_ratio):
        hint = "`resize`, `max_dimension` and `min_dimension` decide whether the ratio is kept"
        report.doubt("IGNORED_KEY", (*path, "keep_aspect_ratio"), "`keep_aspect_ratio` has no effect", hint)
    for key in ("dimensions", "shorter_side", "max_dimension", "min_dimension"):
        value = getattr(parameters, key) or 0
        if max(value if isinstance(value, tuple) else [value]) > manifest.max_image_side:
            message = f"`{key}` is above the limit of {manifest.max_image_side} pixels a side"
            report.error("BAD_DIMENSIONS", (*path, key), message, "lower it, or raise `max_image_side`")


def _check_tensor_fits(parameters: InputParameters, path: KeyPath, report: Report) -> None:
    is_grey = parameters.dimensions is not None and parameters.dimensions[:1] == (1,)
    element_type = parameters.element_type or "float32"
    for key, values, neutral in (("mean", parameters.mean, 0), ("scale", parameters.scale, 1)):
        if set(values) == {neutral}:
            continue
        written = report.spelling((*path, key))
        if not element_type.startswith("float"):
            message = f"a tensor of {element_type} cannot hold pixels after `{written}`"
            report.refuse("BAD_VALUE", (*path, key), message, "remove it, or write `element_type: float32`")
        elif is_grey and len(set(values)) > 1:
            message = f"`{written}` differs by channel, but the image has one channel"
            report.refuse("BAD_VALUE", (*path, key), message, "give one value")


def _check_units(parameters: InputParameters, path: KeyPath, report: Report) -> None:
    if report.is_refused((*path, "pixel_range")):
        return
    mean, scale = parameters.mean, parameters.scale
    largest_mean = max(map(abs, mean), default=0)
    if parameters.pixel_range is None and 0 < largest_mean <= 1:
        message = "`mean` looks to be in 0-1 units, but pixels are 0-255"
        hint = "add `pixel_range: 0-1`, or `pixel_range: 0-255` if so small a mean is meant"
        report.error("MEAN_UNITS", (*path, "mean"), message, hint)
    elif parameters.pixel_range == "0-1" and largest_mean > 1:
        message = "`mean` is in 0-255 units, but `pixel_range` is 0-1"
        report.error(
            "MEAN_UNITS", (*path, "mean"), message, "write `pixel_range: 0-255`, or divide it by 255"
        )
    elif parameters.pixel_range is None and max(map(abs, scale), default=1) < 1:
        message = f"`{report.spelling((*path, 'scale'))}` is below 1, and it divides pixels that are 0-255"
        hint = "give it in 0-255 units (255 maps pixels to 0-1), or state `pixel_range`"
        report.doubt("SCALE_UNITS", (*path, "scale"), message, hint)
    elif parameters.pixel_range == "0-1" and max(scale, default=1) > 25:
        message = "pixels are divided by 255 for `pixel_range: 0-1`, and then again by this"
        report.error("SCALE_UNITS", (*path, "scale"), message, "give it in 0-1 units")
    unit = 255 if parameters.pixel_range == "0-1" else 1
    is_unsettled = len(mean) == 3 and parameters.mean_order is None
    if is_unsettled and all(abs(a * unit - b) < 2 for a, b in zip(mean[::-1], _IMAGENET_MEAN, strict=True)):
        message = (
            "`mean` looks like ImageNet's in B, G, R order; it is read as R, G, B whatever `color_mode` is"
        )
        report.doubt("MEAN_ORDER", (*path, "mean"), message, "add `mean_order: BGR`, or `RGB` if it is meant")


def _check_decoding(output: Output, manifest: Manifest, report: Report) -> None:
    path, parameters = ("outputs", 0, "parameters"), output.parameters
    if output.type not in DECODED_TYPES:
        message = f"no decoder reads `{output.type}` outputs"
        close = closest(output.type, DECODED_TYPES, 0.75)
        hint = f"did you mean `{close}`?" if close else f"use one of {listed(DECODED_TYPES)}, or add a hook"
        (report.error if close else report.warning)(
            "UNKNOWN_OUTPUT_TYPE", ("outputs", 0, "type"), message, hint
        )
    if output.type in ("raw", "image") and not report.is_refused(("outputs", 0, "type")):
        hint = "it is for class scores, as with `type: classification`"
        refuse_unused(parameters, ["probabilities_transform"], path, hint, report)
    check_head(output, report)
    if output.type not in ("boundingbox", "instancesegment") or parameters.head:
        return
    written = [key for key in _BOX_INDEXES if key in parameters.model_fields_set]
    positions = [getattr(parameters, key) for key in _BOX_INDEXES]
    if len(set(positions)) < 4 and not any(report.is_refused((*path, key)) for key in _BOX_INDEXES):
        message = "two of a box's edges have the same position"
        report.error("BAD_VALUE", (*path, written[0]), message, f"give {listed(_BOX_INDEXES)} each its own")
    if manifest.framework.name.lower() == "mxnet" and not written:
        message = (
            "boxes will be read as fractions with y first, but MXNet's detectors give pixels with x first"
        )
        hint = f"state {listed(_BOX_INDEXES)}, `scale_width` and `scale_height`"
        report.doubt("BOX_ORDER_UNSTATED", ("outputs", 0, "type"), message, hint)
