"""Outputs as they are."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

from mlmodelscope.predictor.decoders.base import Decoder, Item, Result, Step
from mlmodelscope.predictor.signature import Array, broken_output
from mlmodelscope.worker.contract import is_finite

_MAX_DEPTH = 100


class RawDecoder(Decoder):
    """Each output by name. It has the batch axis if the caller's input had."""

    result_type = "raw"
    result_form = "{output name: tensor}"

    def steps(self, *, after_hook: bool) -> list[Step]:
        return [{"step": "check_json"}] if after_hook else []

    def decode(self, outputs: Sequence[Array], items: Sequence[Item]) -> list[Result]:
        infos = self._signature.outputs or ()
        results: list[Result] = [{} for _ in items]
        for position, output in enumerate(outputs):
            name = infos[position].name if len(infos) == len(outputs) else str(position)
            if len(items) == 1:
                has_one_row = items[0].feed.added_batch_axis and output.shape[:1] == (1,)
                results[0][name] = output[0, ...] if has_one_row else output
                continue
            start = 0
            if output.shape[:1] != (sum([item.feed.rows for item in items]),):
                raise broken_output(f"{name} does not have a row for each input")
            for result, item in zip(results, items, strict=True):
                end = start + item.feed.rows
                result[name] = output[start, ...] if item.feed.added_batch_axis else output[start:end]
                start = end
        return results

    def adopt(self, returned: Any, items: Sequence[Item]) -> list[Result]:
        """Anything that JSON can hold, for each input."""
        is_sequence = isinstance(returned, list) or np.ndim(returned)
        if not is_sequence or len(returned) != len(items):
            what = f"{len(returned)} items" if is_sequence else f"a {type(returned).__name__}"
            raise broken_output(
                f"a hook returned {what}; it must return a list of {len(items)}, one for each input"
            )
        self._check_fits_json(returned, 0)
        return list(returned)

    def _check_fits_json(self, value: Any, depth: int) -> None:
        if isinstance(value, np.ndarray) and value.dtype.kind == "O":
            value = value.tolist()
        if isinstance(value, list | dict):
            if depth > _MAX_DEPTH:
                raise broken_output(f"a hook returned a value nested more than {_MAX_DEPTH} deep")
            for part in value.values() if isinstance(value, dict) else value:
                self._check_fits_json(part, depth + 1)
        elif isinstance(value, bytes):
            raise broken_output("a hook returned bytes, which JSON cannot hold")
        elif isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
            raise broken_output("a hook returned an integer of more than 64 bits")
        elif not (self._parameters.allow_non_finite or _is_finite(value)):
            raise broken_output("a hook returned NaN or infinity")


def _is_finite(value: object) -> bool:
    return (
        is_finite(value) if isinstance(value, np.ndarray) else not isinstance(value, float) or isfinite(value)
    )
