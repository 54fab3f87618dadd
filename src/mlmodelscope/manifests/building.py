"""Validates bound data into a model, and turns what pydantic refuses into findings."""

from contextlib import suppress
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from mlmodelscope.manifests.binding import Data, current_keys, expected_form
from mlmodelscope.manifests.node import Node
from mlmodelscope.manifests.report import KeyPath, Report
from mlmodelscope.manifests.shapes import Shape, field_shapes
from mlmodelscope.manifests.suggestions import listed

Model = TypeVar("Model", bound=Node)

_ATTEMPTS = 6


def build(data: Data, model: type[Model], report: Report) -> Model | None:
    """The validated model.

    Each value that is refused gives way to its default or to a stand-in, so that the later checks can
    still report on all the rest. None where even that fails.
    """
    for _ in range(_ATTEMPTS):
        try:
            return model.model_validate(data)
        except ValidationError as failure:
            errors = [error for error in failure.errors(include_url=False) if not _is_consequence(error)]
        for error in errors:
            _describe(error, model, report)
        for error in errors:
            _replace(data, model, error, report)
    return None


def _is_consequence(error: ErrorDetails) -> bool:
    """A list counts as too short when its items are refused, which says nothing new."""
    return error["type"] == "too_short" and len(error["input"]) >= error["ctx"]["min_length"]


def _describe(error: ErrorDetails, model: type[Node], report: Report) -> None:
    path, shape = _locate(error["loc"], model)
    key = report.spelling(path)
    if error["type"] == "missing" or (error["type"] == "too_short" and not error["input"]):
        state = "empty" if path in report.written else "missing"
        within = f" in `{report.spelling(path[:-1])}`" if len(path) > 1 else ""
        hint = f"add `{key}`: {expected_form(shape.item or shape)}"
        if shape.section:
            hint += f", with the keys {listed(current_keys(shape.section)[:8])}"
        report.refuse("MISSING_KEY", path, f"`{key}` is {state}{within}", hint)
    elif error["type"].endswith("_parsing") and shape.kind == "scalar":
        hint = "write a list in brackets, and decimals with a point" if "," in error["input"] else ""
        message = f"`{key}` must be {expected_form(shape)}, not `{error['input']}`"
        report.refuse("WRONG_TYPE", path, message, hint or f"write {expected_form(shape)}")
    elif not report.is_refused(path):
        reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        report.refuse("BAD_VALUE", path, f"`{key}` is not valid", reason)


def _locate(location: KeyPath, model: type[Node]) -> tuple[KeyPath, Shape]:
    """The part of pydantic's location that names keys and items, and the shape of the value there."""
    shape = Shape("section", model)
    for length, step in enumerate(location):
        inner = field_shapes(shape.type).get(str(step)) if shape.kind == "section" else shape.item
        if inner is None:
            return location[:length], shape
        shape = inner
    return location, shape


def _replace(data: Data, model: type[Node], error: ErrorDetails, report: Report) -> None:
    path, shape = _locate(error["loc"], model)
    while path and isinstance(path[-1], int):
        path = path[:-1]
    report.silence(path)
    holder: Any = data
    with suppress(LookupError, TypeError):  # An earlier error has already removed it.
        for step in path[:-1]:
            holder = holder[step]
        if error["type"] == "missing":
            holder[path[-1]] = _stand_in(shape)
        else:
            del holder[path[-1]]


def _stand_in(shape: Shape) -> object:
    if shape.kind == "list" and shape.item:
        return [_stand_in(shape.item)]
    if shape.kind in ("section", "map"):
        return {}
    return shape.choices[-1] if shape.choices else "1"
