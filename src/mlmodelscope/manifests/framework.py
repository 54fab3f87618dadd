"""A framework manifest: one version of one framework, and where it runs. Also what a model asks of one."""

from typing import ClassVar, Literal

from pydantic import Field

from mlmodelscope.manifests.node import Node


class FrameworkRequirement(Node):
    name: str = Field(description="The framework's name.")
    version: str = Field(description="A range, as in npm. The highest matching version is used.")
    precision: Literal["f32", "bf16"] = Field(
        "f32", description="`bf16` lets OpenVINO compute with fewer bits, which changes the outputs."
    )


class DeviceImages(Node):
    cpu: str = Field("", description="The image for CPUs.")
    gpu: str = Field("", description="The image for GPUs.")


class Recipe(Node):
    closed = True
    spellings: ClassVar[dict[str, str]] = {
        "exclude-newer": "exclude_newer",
        "gpu-packages": "gpu_packages",
        "base-image": "base_image",
    }

    adapter: str = Field(description="The name of the adapter that drives the framework.")
    python: str = Field(description="The Pythons that the packages run on: `3.8`, or `>=3.11,<3.15`.")
    packages: tuple[str, ...] = Field(description="Requirements that install the framework for CPUs.")
    gpu_packages: tuple[str, ...] = Field((), description="The same for GPUs. Without them, CPUs only.")
    without: tuple[str, ...] = Field(
        (),
        description="Dependencies of those packages that are left out, "
        "unless the device's own list names them.",
    )
    exclude_newer: str = Field("", description="Ignore packages published after this date.")
    index: str = Field("", description="A package index to use besides PyPI.")
    platforms: tuple[str, ...] = Field(
        ("linux/amd64",), description="Where the packages install, each as `system/architecture`."
    )
    substitute: str = Field("", description="The version really installed, where the index lacks this one.")
    base_image: str = Field(
        "", description="What its image is built on, unless `MLMODELSCOPE_BASE_IMAGE` names a base."
    )


class FrameworkManifest(Node):
    name: str = Field(description="The framework's name.")
    version: str = Field(description="The framework's version.")
    container: dict[str, DeviceImages] = Field(default_factory=dict, description="Images by architecture.")
    recipe: Recipe | None = Field(None, description="How to build an environment or an image for it.")
    adapter_code: str = Field(
        "", description="Python that defines `ADAPTER`, in place of a built-in adapter."
    )
