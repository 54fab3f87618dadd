"""Which of a graph's inputs takes which part of a tokenized text."""

import re
from collections.abc import Sequence

from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.predictor.signature import TensorInfo, find_layer, schema_mismatch

IDS, MASK, TYPES, POSITIONS = "input_ids", "attention_mask", "token_type_ids", "position_ids"
PLACING_HINT = "Say which is which with the input's input_layer, attention_mask_layer and token_types_layer."

LAYER_KEYS = {IDS: "input_layer", MASK: "attention_mask_layer", TYPES: "token_types_layer"}
# With what TensorFlow's exports put around a name.
_USUAL_NAME = re.compile(
    rf"(?:serving_default_)?(?:(?P<{IDS}>input_ids|input_word_ids|token_ids)"
    rf"|(?P<{MASK}>attention_mask|input_mask)"
    rf"|(?P<{TYPES}>token_type_ids|segment_ids|input_type_ids)"
    rf"|(?P<{POSITIONS}>position_ids))(?::\d+)?"
)


def find_parts(parameters: InputParameters, inputs: Sequence[TensorInfo] | None) -> dict[str, int]:
    """The position of each part that the manifest places, or that an input is named after."""
    stated = {
        part: find_layer(layer, inputs, key)
        for part, key in LAYER_KEYS.items()
        if (layer := getattr(parameters, key))
    }
    if inputs is None:
        stated.setdefault(IDS, 0)
    if len(set(stated.values())) < len(stated):
        raise schema_mismatch("two parts of a text would go to one input of the graph", PLACING_HINT)
    named = {
        str(match.lastgroup): position
        for position, info in enumerate(inputs or ())
        if position not in stated.values() and (match := _USUAL_NAME.fullmatch(info.name))
    }
    parts = named | stated
    if len(left := unplaced(parts, inputs)) == 1:
        parts.setdefault(IDS, left[0])
    return parts


def unplaced(parts: dict[str, int], inputs: Sequence[TensorInfo] | None) -> list[int]:
    count = max(parts.values()) if inputs is None else len(inputs)
    return [position for position in range(count) if position not in parts.values()]
