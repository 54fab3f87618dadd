"""What each key may hold, read off the models. Key checks, the schema and the reference all use this."""

import types
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from mlmodelscope.manifests.node import Node


@dataclass(frozen=True, slots=True)
class Shape:
    kind: Literal["section", "list", "map", "choice", "scalar", "other"]
    """`other` is any type that is left to pydantic alone, such as a union."""
    type: Any = None
    """A section's model, or a scalar's type."""
    item: "Shape | None" = None
    choices: tuple[str, ...] = ()

    @property
    def section(self) -> "type[Node] | None":
        """The model that this shape holds, directly or as its items."""
        return self.item.section if self.item else self.type if self.kind == "section" else None


@cache
def field_shapes(model: type[Node]) -> dict[str, Shape]:
    return {name: _shape(field.annotation) for name, field in model.model_fields.items()}


@cache
def accepted_keys(model: type[Node]) -> dict[str, str]:
    """Every key that may be written, with the field that it sets."""
    return {**{name: name for name in model.model_fields}, **model.spellings}


@cache
def sections(model: type[Node], prefix: str = "") -> tuple[tuple[str, type[Node]], ...]:
    """The model and every model inside it, each with its dotted path."""
    found = [(prefix, model)]
    for name, shape in field_shapes(model).items():
        if shape.section:
            step = name + {"list": "[]", "map": ".*"}.get(shape.kind, "")
            found += sections(shape.section, f"{prefix}.{step}".lstrip("."))
    return tuple(found)


def _shape(annotation: Any) -> Shape:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _shape(arguments[0])
    if origin in (Union, types.UnionType):
        options = [option for option in arguments if option is not types.NoneType]
        return _shape(options[0]) if len(options) == 1 else Shape("other")
    if origin is Literal and all(isinstance(choice, str) for choice in arguments):
        return Shape("choice", choices=arguments)
    if origin is list or (origin is tuple and arguments[-1] is Ellipsis):
        return Shape("list", item=_shape(arguments[0]))
    if origin is dict:
        return Shape("map", item=_shape(arguments[1]))
    if isinstance(annotation, type) and issubclass(annotation, Node):
        return Shape("section", annotation)
    return Shape("scalar", annotation) if annotation in (str, int, float, bool) else Shape("other")
