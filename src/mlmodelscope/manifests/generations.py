"""Brings each generation of the format to the one internal form, keeping the meaning that it had.

The first generation calls its output `feature`. The second has one `output` of any other type. The third has
`outputs`, and is otherwise read like the second.
"""

from mlmodelscope.manifests.binding import Data
from mlmodelscope.manifests.report import KeyPath, Report
from mlmodelscope.manifests.tree import Mapping, Scalar

_DEFAULT_IMAGE_ORDER = ("RGB", "HWC")
_FIRST_GENERATION_IMAGE_ORDER = {
    "mxnet": ("RGB", "CHW"),
    "caffe": ("BGR", "CHW"),
    "caffe2": ("BGR", "CHW"),
    "tensorrt": ("BGR", "CHW"),
    "cntk": ("BGR", "HWC"),
    # These two came later. Their graphs take channels first, as the format page's example does.
    "onnxruntime": ("RGB", "CHW"),
    "pytorch": ("RGB", "CHW"),
}
_PYTORCH_POSITIONS = {
    "classification": {"probabilities_layer": "0"},
    "boundingbox": {"probabilities_layer": "0", "boxes_layer": "1"},
    "semanticsegment": {"masks_layer": "0"},
    "image": {"output_layer": "0"},
}


def is_prototype(root: Mapping) -> bool:
    """Whether this is the form that came before the first generation, which nothing ever ran."""
    framework = root.entries.get("framework")
    named_only = framework is not None and isinstance(framework[1], Scalar)
    return named_only and "model" not in root.entries and "inputs" not in root.entries


def upgrade(data: Data, report: Report) -> None:
    framework = data.get("framework", {}).get("name", "").lower()
    outputs = data.get("outputs", [])
    for output in outputs:
        if "type" in output:
            output["type"] = output["type"].lower()
    first_generation = bool(outputs) and outputs[0].get("type") in ("feature", "coordinates")
    order = _FIRST_GENERATION_IMAGE_ORDER.get(framework) if first_generation else None
    for index, entry in enumerate(data.get("inputs", [])):
        _upgrade_input(entry, order or _DEFAULT_IMAGE_ORDER, ("inputs", index, "parameters"), report)
    for index, output in enumerate(outputs):
        path = ("outputs", index, "parameters")
        _upgrade_output(output, path, report)
        _move_labels(output["parameters"], data, path, report)
        if framework == "pytorch" and report.spelling(("outputs",)) == "output":
            _fix_pytorch_outputs(output, path, report)


def _upgrade_input(entry: Data, order: tuple[str, str], path: KeyPath, report: Report) -> None:
    parameters = entry.setdefault("parameters", {})
    for key in ("crop_method", "crop_ratio", "crop_dimensions"):
        if parameters.pop(key, None) is not None:
            hint = "to crop, write `resize: center_crop` and `shorter_side`"
            report.doubt("IGNORED_KEY", (*path, key), f"`{key}` has no effect", hint)
    if parameters.get("mean_order") == "BGR":
        parameters.update({key: parameters[key][::-1] for key in ("mean", "scale") if key in parameters})
    if entry.get("type") != "image":
        return
    parameters.setdefault("color_mode", order[0])
    parameters.setdefault("layout", order[1])
    dimensions = parameters.get("dimensions", [])
    if len(dimensions) == 1:
        parameters["dimensions"] = ["3", *dimensions * 2]
    elif len(dimensions) == 4:
        parameters["dimensions"] = dimensions[1:]
        for axis in range(3):
            report.written[*path, "dimensions", axis] = report.written[*path, "dimensions", axis + 1]
        # Without a batch size first, this is some other shape, and dropping an item would hide that.
        if dimensions[0] == "3" and dimensions[1] not in ("1", "3"):
            parameters["dimensions"] = dimensions


def _upgrade_output(output: Data, path: KeyPath, report: Report) -> None:
    parameters = output.setdefault("parameters", {})
    if output.get("type") == "feature":
        output["type"] = "classification"
    if output.get("type") == "image" and "masks_layer" in parameters:
        layer = parameters.pop("masks_layer")
        if parameters.setdefault("output_layer", layer) != layer:
            message = "`masks_layer` and `output_layer` each name the image"
            report.error("CONFLICTING_KEY", (*path, "masks_layer"), message, "keep `output_layer`")
    named = report.spelling((*path, "probabilities_layer")) == "layer_name"
    if named and output.get("type") in ("image", "raw") and "probabilities_layer" in parameters:
        parameters.setdefault("output_layer", parameters.pop("probabilities_layer"))


def _move_labels(parameters: Data, data: Data, path: KeyPath, report: Report) -> None:
    for old, new in (("features_url", "features_path"), ("features_checksum", "features_checksum")):
        value = parameters.pop(old, None)
        if value is None or "model" not in data:
            continue
        if data["model"].setdefault(new, value) == value:
            report.written["model", new] = report.written[*path, old]
        else:
            line = report.written["model", new][1].line
            message = f"`{old}` differs from the one on line {line}, and a model has one label file"
            report.error("CONFLICTING_KEY", (*path, old), message, "keep the one that is right")


def _fix_pytorch_outputs(output: Data, path: KeyPath, report: Report) -> None:
    """Under `output`, PyTorch's tensors have usual positions; the original's manifests give false names."""
    parameters = output["parameters"]
    if "head" in parameters:
        return
    for key, position in _PYTORCH_POSITIONS.get(output.get("type", ""), {}).items():
        if position == "0" and key != "output_layer" and "output_layer" in parameters:
            continue
        if not parameters.setdefault(key, position).isdecimal() and report.is_for_original:
            message = f"under `output`, a PyTorch model's tensors have no names; position {position} is used"
            hint = "write a position, or use `outputs` for a model that returns a dictionary"
            report.warning("IGNORED_KEY", (*path, key), message, hint)
            parameters[key] = position
    if output.get("type") == "image":
        parameters.setdefault("layout", "CHW")
