"""What a model gives, and how automatic processing decodes it."""

from typing import ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from mlmodelscope.manifests.inputs import ElementType, Layout
from mlmodelscope.manifests.node import Node

Modality = Literal[
    "image_classification",
    "image_object_detection",
    "image_semantic_segmentation",
    "image_instance_segmentation",
    "image_instance_segmentation_raw",
    "image_enhancement",
    "general",
    "raw",
]

DECODED_TYPES = (
    "classification", "boundingbox", "semanticsegment", "instancesegment", "pose", "image", "embedding",
    "raw",
)  # fmt: skip


class OutputParameters(Node):
    closed = True
    spellings: ClassVar[dict[str, str]] = {"layer_name": "probabilities_layer", "normalise": "normalize"}

    output_layer: str | None = Field(
        None, description="The graph's output: a name, or digits for a position."
    )
    probabilities_layer: str | None = Field(None, description="The output that holds scores.")
    boxes_layer: str | None = Field(None, description="The output that holds boxes.")
    classes_layer: str | None = Field(None, description="The output that holds each box's class.")
    masks_layer: str | None = Field(None, description="The output that holds masks.")
    probabilities_transform: Literal["none", "softmax", "sigmoid"] = Field(
        "none", description="What turns the scores into probabilities."
    )
    label_offset: int = Field(0, description="Added to a class index to find its line in the label file.")
    element_type: ElementType | None = Field(None, description="For readers.")
    dimensions: tuple[int, ...] | None = Field(None, description="For readers.")
    layout: Layout | None = Field(
        None, description="The axes of an image, or of a mask's class scores. By default, read off the shape."
    )
    ymin_index: int = Field(0, ge=0, le=3, description="Where a box holds its top edge.")
    xmin_index: int = Field(1, ge=0, le=3, description="Where a box holds its left edge.")
    ymax_index: int = Field(2, ge=0, le=3, description="Where a box holds its bottom edge.")
    xmax_index: int = Field(3, ge=0, le=3, description="Where a box holds its right edge.")
    scale_width: PositiveFloat = Field(1, description="Divides x, to give a fraction of the tensor's width.")
    scale_height: PositiveFloat = Field(
        1, description="Divides y, to give a fraction of the tensor's height."
    )
    background_index: int | None = Field(None, description="Boxes of this class are dropped.")
    head: Literal["yolov5", "yolov8", "detr"] | None = Field(
        None,
        description="The family of detection head to decode. Without one, the graph gives finished boxes.",
    )
    box_units: Literal["pixels", "fractions"] = Field(
        "pixels", description="What a YOLO head's boxes and keypoints measure the tensor in."
    )
    class_count: PositiveInt | None = Field(
        None, description="How many classes the `head` scores. By default as many as there are labels."
    )
    keypoints: PositiveInt | None = Field(None, description="How many points each pose has.")
    keypoint_values: int = Field(
        3, ge=2, le=3, description="3 if a keypoint is x, y and a score; 2 if it has no score."
    )
    score_threshold: float | None = Field(
        None,
        ge=0,
        le=1,
        description="Keep boxes that score above this. By default 0.25 for YOLO, 0.5 for DETR, and else all.",
    )
    nms_iou_threshold: float | None = Field(
        None,
        ge=0,
        le=1,
        description="Drop a box that overlaps a better one of its class by more. "
        "By default 0.45 for YOLO, and else none.",
    )
    top_k: PositiveInt | None = Field(
        None, description="Keep this many of the best boxes. By default 300 for YOLO, and else all."
    )
    mask_threshold: float = Field(0.5, description="A mask's pixel above this belongs to the object.")
    mask_extent: Literal["box", "image"] | None = Field(
        None,
        description="What an instance's mask spans. By default its box, unless it has the tensor's size.",
    )
    pooling: Literal["mean", "cls", "max", "last"] | None = Field(
        None, description="How a vector for each token becomes one embedding. Padding is left out."
    )
    normalize: bool = Field(False, description="Scale an embedding to length 1.")
    allow_non_finite: bool = Field(False, description="A raw output may hold NaN and infinity.")

    features_url: str = Field("", exclude=True, description="The same as `model.features_path`.")
    features_checksum: str = Field("", exclude=True, description="The same as `model.features_checksum`.")


class Output(Node):
    closed = True

    type: str = Field(
        description="The first output's type picks the decoder: `classification`, `boundingbox`, "
        "`semanticsegment`, `instancesegment`, `pose`, `image`, `embedding` or `raw`. "
        "With a `postprocess` hook it is for readers."
    )
    description: str = Field("", description="For readers.")
    parameters: OutputParameters = Field(default_factory=OutputParameters, description="How it is decoded.")
