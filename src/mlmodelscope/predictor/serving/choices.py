"""The options that a request may carry, in a query or in protocol v2's `parameters`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from functools import cache
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError

from mlmodelscope.errors import InputError
from mlmodelscope.predictor.decoders.base import Options

OPTION_NAMES = frozenset(field.name for field in fields(Options))


def read_options(given: Mapping[str, Any]) -> Options:
    if unknown := given.keys() - OPTION_NAMES:
        known = ", ".join(sorted(OPTION_NAMES))
        raise InputError(f"there is no option {min(unknown)!r}; there are {known}")
    try:
        options = _adapter().validate_python({name: _typed(value) for name, value in given.items()})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]}: {first['msg']}") from None
    if options.top_k is not None and options.top_k < 1:
        raise InputError(f"top_k must be 1 or more, not {options.top_k}")
    return options


def read_seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1e6:
            return float(text)
    raise InputError(f"timeout must be a number of seconds, not {text!r}")


def _typed(value: Any) -> Any:
    """Lists come as JSON text, since neither a query nor gRPC can nest."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(value)
    return value


@cache
def _adapter() -> TypeAdapter[Options]:
    return TypeAdapter(Options)
