"""Matches the layers that a manifest names to the tensors of a format that lists no shapes."""

from typing import Any, List, Sequence

from .failures import Failure


def in_model_order(values: Sequence[Any], layers: Sequence[str], names: Sequence[str]) -> List[Any]:
    """`values` come in the order of `layers`, which are the model's input `names` or their positions."""
    positions = [_position(layer, names) for layer in layers]
    if len(layers) != len(values):
        return list(values)
    if sorted(positions) != list(range(len(values))):
        message = f"the manifest's inputs are {', '.join(layers)}, but the model takes {_listed(names)}"
        raise Failure("SCHEMA_MISMATCH", message)
    return [values[positions.index(position)] for position in range(len(values))]


def _position(layer: str, names: Sequence[str]) -> int:
    if layer.isdecimal() and int(layer) < len(names):
        return int(layer)
    if layer not in names:
        raise Failure("SCHEMA_MISMATCH", f"input_layer is {layer!r}, but the model takes {_listed(names)}")
    return names.index(layer)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + ", ..." * (len(names) > 8)
