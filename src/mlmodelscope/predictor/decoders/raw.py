"""Outputs as they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlmodelscope.predictor.decoders.base import Decoder, Item, Result
from mlmodelscope.predictor.signature import Array, broken_output, is_finite


class RawDecoder(Decoder):
    """Each output by name. It has the batch axis if the caller's input had."""

    def decode(self, outputs: Sequence[Array], items: Sequence[Item]) -> list[Result]:
        infos = self._signature.outputs
        names = (
            [info.name for info in infos] if infos else [str(position) for position in range(len(outputs))]
        )
        results: list[Result] = [{} for _ in items]
        for name, output in zip(names, outputs, strict=False):
            if len(items) == 1:
                has_one_row = items[0].feed.added_batch_axis and output.shape[:1] == (1,)
                results[0][name] = output[0, ...] if has_one_row else output
                continue
            start = 0
            for result, item in zip(results, items, strict=True):
                end = start + item.feed.rows
                result[name] = output[start, ...] if item.feed.added_batch_axis else output[start:end]
                start = end
        return results

    def adopt(self, returned: Any, items: Sequence[Item]) -> list[Result]:
        """Anything that JSON can hold, for each input."""
        if not (isinstance(returned, list) or np.ndim(returned)) or len(returned) != len(items):
            what = f"{len(returned)} items" if isinstance(returned, list) else f"a {type(returned).__name__}"
            raise broken_output(
                f"a hook returned {what}; it must return a list of {len(items)}, one for each input"
            )
        _check_fits_json(returned)
        return list(returned)


def _check_fits_json(value: Any) -> None:
    if isinstance(value, (list, dict)):
        for part in value.values() if isinstance(value, dict) else value:
            _check_fits_json(part)
    elif isinstance(value, bytes):
        raise broken_output("a hook returned bytes, which JSON cannot hold")
    elif isinstance(value, (float, np.ndarray)) and not is_finite(np.asarray(value)):
        raise broken_output("a hook returned NaN or infinity")
