"""Which of a graph's inputs takes which part of a tokenized text."""

import re
from collections.abc import Sequence
from typing import Literal

from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.predictor.signature import TensorInfo, find_layer

Part = Literal["input_ids", "attention_mask", "token_type_ids", "position_ids"]

KEYS: dict[Part, str] = {
    "input_ids": "input_layer",
    "attention_mask": "attention_mask_layer",
    "token_type_ids": "token_types_layer",
}
# With what TensorFlow's exports put around a name.
_USUAL_NAME = re.compile(
    r"(?:serving_default_)?(?:(?P<input_ids>input_ids|input_word_ids|token_ids)"
    r"|(?P<attention_mask>attention_mask|input_mask)"
    r"|(?P<token_type_ids>token_type_ids|segment_ids|input_type_ids)"
    r"|(?P<position_ids>position_ids))(?::\d+)?"
)


def find_parts(parameters: InputParameters, inputs: Sequence[TensorInfo] | None) -> dict[Part, int]:
    """The position of each part that the manifest places, or that an input is named after."""
    stated = {
        part: find_layer(layer, inputs, key)
        for part, key in KEYS.items()
        if (layer := getattr(parameters, key))
    }
    named: dict[Part, int] = {
        match.lastgroup: position  # type: ignore[misc]
        for position, info in enumerate(inputs or ())
        if position not in stated.values() and (match := _USUAL_NAME.fullmatch(info.name))
    }
    return named | stated
