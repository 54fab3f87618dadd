"""Golden cases, and where their baselines are kept."""

from typing import Literal

from pydantic import Field, NonNegativeFloat

from mlmodelscope.manifests import urls
from mlmodelscope.manifests.node import Node

HASHES_FILE = "hashes.json"
BASELINE_SUFFIX = ".npz"


class GoldenCase(Node):
    closed = True

    name: str = Field("", description="Names the baseline file. By default, the input's name.")
    input: str = Field("", description="A file to predict on. Never joined to `base_url`.")
    checksum: str = Field("", description="The input's MD5 or SHA-256, in hex.")
    text: str = Field("", description="Text to predict on, in place of `input`.")
    compare: Literal["all", "outputs", "result"] = Field(
        "all", description="Whether the graph's outputs are compared, the decoded result, or both."
    )
    atol: NonNegativeFloat = Field(1e-4, description="How far a number may move, whatever its size.")
    rtol: NonNegativeFloat = Field(1e-4, description="How much further, as a share of its size.")
    box_tolerance: NonNegativeFloat = Field(0.5, description="How far a box's edge may move, in pixels.")
    mask_tolerance: float = Field(
        0.001, ge=0, le=1, description="The share of a mask's or an image's pixels that may change."
    )

    @property
    def input_suffix(self) -> str:
        stem, dot, suffix = urls.last_segment(self.input).rpartition(".")
        return (dot + suffix).lower() if stem and suffix.isalnum() else ""
