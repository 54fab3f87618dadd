"""Mistakes in how text is tokenized and embeddings are pooled."""

from mlmodelscope.manifests.documents import Hooks
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.report import Report

_TOKENIZER = ("model", "tokenizer_path")


def check_text(manifest: Manifest, hooks: Hooks, report: Report) -> None:
    if manifest.model.tokenizer_path and manifest.inputs[0].type != "text":
        report.error("UNUSED_KEY", _TOKENIZER, "the tokenizer would not be applied", "write `type: text`")
