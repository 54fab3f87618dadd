"""Writes docs/manifest-reference.md from the manifest models."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic.fields import FieldInfo

from mlmodelscope.manifests.framework import FrameworkManifest
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.node import Node
from mlmodelscope.manifests.shapes import Shape, field_shapes, sections

INTRODUCTION = """\
# Manifest reference

<!-- Generated from the models by scripts/generate_manifest_reference.py. -->

Every key of a manifest. [Writing manifests](manifests.md) explains how they work together.
An empty or null value means the default, a choice may be in any case, and one item may stand for a list.
"""
SCALARS = {str: "text", int: "whole number", float: "number", bool: "`true` or `false`"}


def render() -> str:
    lines = [INTRODUCTION]
    for title, root in (("Model manifest", Manifest), ("Framework manifest", FrameworkManifest)):
        for path, model in sections(root):
            lines += [f"### `{path}`" if path else f"## {title}", "", *table(model), ""]
    return "\n".join(lines)


def table(model: type[Node]) -> Iterator[str]:
    yield "| Key | Value | Default | Meaning |"
    yield "|---|---|---|---|"
    for name, shape in field_shapes(model).items():
        field = model.model_fields[name]
        others = [f"`{key}`" for key, meant in model.spellings.items() if meant == name]
        meaning = (field.description or "") + (f" Also written {' or '.join(others)}." if others else "")
        cells = (f"`{name}`", kind(shape), default(field), meaning)
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def kind(shape: Shape) -> str:
    if shape.item:
        plural = "s" if shape.item.section or shape.item.type in (int, float) else ""
        return f"{shape.kind} of {kind(shape.item)}{plural}"
    if shape.kind == "scalar":
        return SCALARS[shape.type]
    return ", ".join(f"`{choice}`" for choice in shape.choices) or ("section" if shape.section else "value")


def default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, "", ()):
        return ""
    return f"`{field.default if isinstance(field.default, str) else json.dumps(field.default)}`"


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs/manifest-reference.md").write_text(render())
