"""The files that a model is made of."""

from typing import Literal

from pydantic import Field

from mlmodelscope.manifests.node import Node

Role = Literal["graph", "weights", "features", "extra"]


class ExtraFile(Node):
    path: str = Field(description="A file or folder, joined to `base_url` like `graph_path`.")
    checksum: str = Field("", description="MD5 or SHA-256, in hex.")
    name: str = Field("", description="Its name in the model's folder and in `ctx.files`.")


class NamedGraph(Node):
    closed = True

    name: str = Field(description="Its name in `ctx.graphs` and in a contract.")
    path: str = Field(description="The graph, joined to `base_url` like `graph_path`.")
    checksum: str = Field("", description="MD5 or SHA-256, in hex.")
    weights_path: str = Field("", description="Its weights, where they are apart from it.")
    weights_checksum: str = Field("", description="MD5 or SHA-256, in hex.")
    input_layers: tuple[str, ...] = Field((), description="Its inputs, for a format that does not mark them.")
    output_layers: tuple[str, ...] = Field((), description="Its outputs, likewise.")


class ModelFiles(Node):
    base_url: str = Field("", description="Put before the graph's, the weights' and the extra paths.")
    is_archive: bool = Field(False, description="`base_url` is an archive, and the paths name its members.")
    graph_path: str = Field("", description="The graph, or the whole model.")
    graph_checksum: str = Field("", description="MD5 or SHA-256, in hex.")
    weights_path: str = Field("", description="The weights, where they are apart from the graph.")
    weights_checksum: str = Field("", description="MD5 or SHA-256, in hex.")
    features_path: str = Field("", description="The labels. Never joined to `base_url`.")
    features_checksum: str = Field("", description="MD5 or SHA-256, in hex.")
    tokenizer_path: str = Field("", description="A Hugging Face `tokenizer.json`, for a `text` input.")
    tokenizer_checksum: str = Field("", description="MD5 or SHA-256, in hex.")
    spec_path: str = Field("", description="A companion spec: JSON with the graphs' domains and constraints.")
    spec_checksum: str = Field("", description="MD5 or SHA-256, in hex.")
    graphs: tuple[NamedGraph, ...] = Field((), description="Further graphs, which hooks call.")
    extra: tuple[ExtraFile, ...] = Field((), description="Further files and folders that the model needs.")
