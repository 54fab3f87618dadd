"""Prints predictions: a line of JSON each, or a few lines for people."""

import sys
from dataclasses import replace

from mlmodelscope.api.model import Prediction
from mlmodelscope.cli.bars import bars_hidden
from mlmodelscope.predictor.decoders.base import Result
from mlmodelscope.predictor.serializing import dump_json


def print_prediction(prediction: Prediction, *, as_json: bool) -> None:
    # A file's name need not be valid Unicode.
    name = prediction.input.encode(errors="backslashreplace").decode()
    with bars_hidden():
        if as_json:
            print(dump_json(replace(prediction, input=name).to_json()).decode(), flush=True)
        elif prediction.error:
            print(f"{name}: error [{prediction.error.code}] {prediction.error}", file=sys.stderr)
        else:
            print(name, *(f"  {line}" for line in _lines(prediction.result)), sep="\n", flush=True)


def _lines(result: Result) -> list[str]:
    if isinstance(result, list) and result and all(map(_is_ranked, result)):
        return [_ranked_line(entry) for entry in result]
    return [result if isinstance(result, str) else dump_json(result).decode()]


def _is_ranked(entry: Result) -> bool:
    if not isinstance(entry, dict) or entry.keys() - {"probability", "score"} != {"index", "label"}:
        return False
    return isinstance(entry.get("probability", entry.get("score")), float)


def _ranked_line(entry: Result) -> str:
    value = f"{entry['probability']:7.2%}" if "probability" in entry else f"{entry['score']:9.4g}"
    return f"{value}  {entry['label']}"
