"""Which decoder a manifest gets."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mlmodelscope.errors import ModelError
from mlmodelscope.manifests.documents import Hooks
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.predictor.decoders.base import Decoder, FormError, Item, Options, Result, Step
from mlmodelscope.predictor.decoders.classification import ClassificationDecoder
from mlmodelscope.predictor.decoders.detection import DetectionDecoder
from mlmodelscope.predictor.decoders.detr import DetrDecoder
from mlmodelscope.predictor.decoders.embedding import EmbeddingDecoder
from mlmodelscope.predictor.decoders.image import ImageDecoder
from mlmodelscope.predictor.decoders.instances import InstanceDecoder
from mlmodelscope.predictor.decoders.raw import RawDecoder
from mlmodelscope.predictor.decoders.segmentation import SegmentationDecoder
from mlmodelscope.predictor.decoders.yolo import PoseDecoder, YoloDecoder, YoloMaskDecoder
from mlmodelscope.predictor.signature import Signature

MakeDecoder = Callable[[Manifest, Signature, Sequence[str] | None], Decoder]

BY_OUTPUT_TYPE: dict[str, type[Decoder]] = {
    "instancesegment": InstanceDecoder,
    "boundingbox": DetectionDecoder,
    "semanticsegment": SegmentationDecoder,
    "classification": ClassificationDecoder,
    "image": ImageDecoder,
    "embedding": EmbeddingDecoder,
    "raw": RawDecoder,
    "general": RawDecoder,
}
BY_HEAD: dict[tuple[str, str | None], type[Decoder]] = {
    ("boundingbox", "detr"): DetrDecoder,
    ("boundingbox", "yolov5"): YoloDecoder,
    ("boundingbox", "yolov8"): YoloDecoder,
    ("pose", "yolov5"): PoseDecoder,
    ("pose", "yolov8"): PoseDecoder,
    ("instancesegment", "yolov5"): YoloMaskDecoder,
    ("instancesegment", "yolov8"): YoloMaskDecoder,
}
BY_MODALITY: dict[str, type[Decoder]] = {
    "image_classification": ClassificationDecoder,
    "image_object_detection": DetectionDecoder,
    "image_semantic_segmentation": SegmentationDecoder,
    "image_instance_segmentation": InstanceDecoder,
    "image_instance_segmentation_raw": InstanceDecoder,
    "image_enhancement": ImageDecoder,
    "general": RawDecoder,
    "raw": RawDecoder,
}
# How manifests with hooks name the parts of those outputs.
_PARTS = {"masks": "instancesegment", "boundingboxes": "boundingbox", "segmentation": "semanticsegment"}


class _Implied(RawDecoder):
    """For a hook with no `modality`: the form that the output type implies if it fits, and else JSON."""

    result_type = "general"

    def __init__(
        self, likely: type[Decoder], manifest: Manifest, signature: Signature, labels: Sequence[str] | None
    ) -> None:
        super().__init__(manifest, signature, labels)
        self._likely = likely(manifest, signature, labels)
        self.result_form = f"{likely.result_form}; or JSON from a hook"
        self.is_slow = likely.is_slow

    def check_box_options(self, options: Options) -> None:
        self._likely.check_box_options(options)

    def steps(self, *, after_hook: bool) -> list[Step]:
        return self._likely.steps(after_hook=after_hook)

    def adopt(self, returned: Any, items: Sequence[Item]) -> list[Result]:
        try:
            return self._likely.adopt(returned, items)
        except FormError:
            return super().adopt(returned, items)


def choose_decoder(manifest: Manifest, hooks: Hooks) -> MakeDecoder:
    if "postprocess" in hooks.names:
        return BY_MODALITY[manifest.modality] if manifest.modality else _implied_decoder(manifest)
    if not hooks.automatic_postprocess:
        return RawDecoder
    output_type = manifest.outputs[0].type
    if decoder := BY_HEAD.get((output_type, manifest.outputs[0].parameters.head)):
        return decoder
    if output_type not in BY_OUTPUT_TYPE:
        raise ModelError(
            f"there is no decoder for {output_type}",
            code="NO_DECODER",
            hint="Write a postprocess hook, or set the output's type to raw.",
        )
    return BY_OUTPUT_TYPE[output_type]


def _implied_decoder(manifest: Manifest) -> MakeDecoder:
    types = {_PARTS.get(output.type, output.type) for output in manifest.outputs}
    likely = next((decoder for name, decoder in BY_OUTPUT_TYPE.items() if name in types), RawDecoder)
    if manifest.inputs[0].type != "image" or issubclass(likely, RawDecoder):
        return RawDecoder
    return partial(_Implied, likely)
