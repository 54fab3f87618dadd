"""Mistakes in how a detection head is described."""

from mlmodelscope.manifests.outputs import Output
from mlmodelscope.manifests.report import Report
from mlmodelscope.manifests.unused_keys import refuse_unused

_PATH = ("outputs", 0, "parameters")
_BOX_TYPES = ("boundingbox", "instancesegment", "pose")
_BOX_KEYS = ("head", "score_threshold", "nms_iou_threshold", "top_k")
_FINISHED_BOX_KEYS = (
    "ymin_index", "xmin_index", "ymax_index", "xmax_index", "scale_width", "scale_height", "classes_layer",
    "mask_extent",
)  # fmt: skip


def check_head(output: Output, report: Report) -> None:
    if any(report.is_refused((*_PATH, key)) for key in ("head", "keypoints")):
        return
    parameters, is_yolo = output.parameters, output.parameters.head in ("yolov5", "yolov8")
    for keys, applies, hint in (
        (_BOX_KEYS, output.type in _BOX_TYPES, "it is for `boundingbox`, `instancesegment` and `pose`"),
        (_FINISHED_BOX_KEYS, not parameters.head, "the `head` settles how its boxes are read"),
        (("probabilities_layer",), not is_yolo, "a YOLO head is one tensor, which `output_layer` names"),
        (("class_count",), parameters.head, "it needs a `head`"),
        (("box_units",), is_yolo, "it needs a YOLO `head`"),
        (("keypoints", "keypoint_values"), output.type == "pose", "write `type: pose`"),
    ):
        if not applies:
            refuse_unused(parameters, keys, _PATH, hint, report)
    if output.type == "pose" and not (is_yolo and parameters.keypoints):
        message, hint = "a pose needs a YOLO `head` and `keypoints`", "add `head: yolov8` and `keypoints: 17`"
        report.error("MISSING_KEY", ("outputs", 0, "type"), message, hint)
    if output.type == "instancesegment" and parameters.head == "detr":
        report.error(
            "BAD_VALUE", (*_PATH, "head"), "a `detr` head gives no masks", "write `type: boundingbox`"
        )
    if parameters.head and parameters.probabilities_transform == ("softmax" if is_yolo else "sigmoid"):
        message = (
            f"a `{parameters.head}` head's scores do not go through {parameters.probabilities_transform}"
        )
        report.error("BAD_VALUE", (*_PATH, "probabilities_transform"), message, "remove it")
    if is_yolo and not 0 < parameters.mask_threshold < 1:
        message = "`mask_threshold` is a probability here"
        report.error("BAD_VALUE", (*_PATH, "mask_threshold"), message, "give a value between 0 and 1")
