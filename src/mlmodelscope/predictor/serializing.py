"""Results as JSON."""

from typing import Any

import orjson

from mlmodelscope.predictor.signature import Array


def dump_json(value: object) -> bytes:
    return orjson.dumps(value, default=_as_lists, option=orjson.OPT_SERIALIZE_NUMPY)


def _as_lists(array: Array) -> Any:
    """For the arrays that orjson leaves: text, scalars and strided views."""
    return array.tolist()
