"""Which decoder a manifest gets."""

from mlmodelscope.errors import ModelError
from mlmodelscope.manifests.documents import Hooks
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.predictor.decoders.base import Decoder
from mlmodelscope.predictor.decoders.classification import ClassificationDecoder
from mlmodelscope.predictor.decoders.raw import RawDecoder

_DECODERS: dict[str, type[Decoder]] = {
    "classification": ClassificationDecoder,
    "image_classification": ClassificationDecoder,
    "general": RawDecoder,
    "raw": RawDecoder,
}


def choose_decoder(manifest: Manifest, hooks: Hooks) -> type[Decoder]:
    if "postprocess" in hooks.names:
        task: str = manifest.modality or "general"
    elif hooks.automatic_postprocess:
        task = manifest.outputs[0].type
    else:
        task = "raw"
    if task not in _DECODERS:
        raise ModelError(
            f"there is no decoder for {task}",
            code="NO_DECODER",
            hint="Write a postprocess hook, or set the output's type to raw.",
        )
    return _DECODERS[task]
