"""The one internal form of a model manifest, whichever generation it was written in."""

from typing import ClassVar

from pydantic import Field, PositiveInt

from mlmodelscope.manifests.contracts import Variant
from mlmodelscope.manifests.files import ModelFiles
from mlmodelscope.manifests.framework import DeviceImages, FrameworkRequirement
from mlmodelscope.manifests.goldens import GoldenCase
from mlmodelscope.manifests.inputs import Input
from mlmodelscope.manifests.node import Node
from mlmodelscope.manifests.outputs import Modality, Output


class Manifest(Node):
    spellings: ClassVar[dict[str, str]] = {"output": "outputs"}

    name: str = Field(description="The model's name.")
    version: str = Field("latest", description="The model's own version.")
    framework: FrameworkRequirement = Field(description="What runs the model.")
    container: dict[str, DeviceImages] = Field(
        default_factory=dict, description="Images by architecture. They supersede the framework's."
    )
    description: str = Field("", description="For readers.")
    references: tuple[str, ...] = Field((), description="Papers and pages about the model.")
    license: str = Field("", description="The model's licence.")
    attributes: dict[str, str] = Field(default_factory=dict, description="Free-form facts.")
    hidden: bool = Field(False, description="Leave the model out of listings.")
    modality: Modality | None = Field(None, description="The form in which `postprocess` returns results.")
    inputs: tuple[Input, ...] = Field(min_length=1, description="What the model takes.")
    outputs: tuple[Output, ...] = Field(min_length=1, description="What the model gives.")
    model: ModelFiles = Field(description="Where the model's files are.")
    contract: tuple[Variant, ...] = Field((), description="The tensors expected. The first match is used.")
    goldens: tuple[GoldenCase, ...] = Field((), description="Inputs whose answers `test` holds the model to.")
    baselines_path: str = Field("", description="The folder of those answers. By default `goldens/NAME`.")

    load: str = Field("", description="Python that defines `load(ctx)`, which may return the callable model.")
    before_preprocess: str = Field("", description="Python that defines `before_preprocess`.")
    preprocess: str = Field("", description="Python that defines `preprocess(ctx, data)`, `auto` or `none`.")
    after_preprocess: str = Field("", description="Python that defines `after_preprocess`.")
    before_postprocess: str = Field("", description="Python that defines `before_postprocess`.")
    postprocess: str = Field(
        "", description="Python that defines `postprocess(ctx, data)`, `auto` or `none`."
    )
    after_postprocess: str = Field("", description="Python that defines `after_postprocess`.")
    hooks: str = Field("", description="A Python file beside the manifest that defines the hooks.")
    requirements: tuple[str, ...] = Field((), description="Packages that the hooks need.")

    max_batch: PositiveInt | None = Field(None, description="The most inputs that run together.")
    max_image_pixels: PositiveInt = Field(67_108_864, description="Larger images are refused.")
    max_image_side: PositiveInt = Field(16_384, description="Wider or taller images are refused.")
