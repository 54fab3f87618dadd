"""Keys that are set although nothing would apply them."""

from collections.abc import Iterable

from mlmodelscope.manifests.node import Node
from mlmodelscope.manifests.report import KeyPath, Report


def set_keys(node: Node, keys: Iterable[str]) -> list[str]:
    """Those that are written with another value than their default."""
    stated = node.model_fields_set
    return [
        key for key in keys if key in stated and getattr(node, key) != type(node).model_fields[key].default
    ]


def refuse_unused(node: Node, keys: Iterable[str], path: KeyPath, hint: str, report: Report) -> None:
    for key in set_keys(node, keys):
        message = f"`{report.spelling((*path, key))}` would not be applied"
        report.error("UNUSED_KEY", (*path, key), message, hint)
