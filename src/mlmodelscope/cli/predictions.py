"""Prints predictions: a line of JSON each, or a few lines for people."""

import sys
from collections.abc import Iterator
from dataclasses import replace

from mlmodelscope.api.model import Prediction
from mlmodelscope.cli.bars import bars_hidden
from mlmodelscope.predictor.decoders.base import Result
from mlmodelscope.predictor.decoders.rasters import Raster
from mlmodelscope.predictor.serializing import dump_json
from mlmodelscope.printing import printable_lines


def print_prediction(prediction: Prediction, *, as_json: bool) -> None:
    # A file's name need not be valid Unicode.
    name = prediction.input.encode(errors="backslashreplace").decode()
    with bars_hidden():
        if as_json:
            print(dump_json(replace(prediction, input=name).to_json()).decode(), flush=True)
        elif prediction.error:
            print(
                printable_lines(f"{name}: error [{prediction.error.code}] {prediction.error}"),
                file=sys.stderr,
            )
        else:
            lines = [name, *(f"  {line}" for line in _lines(prediction.result))]
            print(printable_lines("\n".join(lines)), flush=True)


def _lines(result: Result) -> list[str]:
    try:
        return list(_decoded_lines(result))
    except (KeyError, TypeError, ValueError):
        # A hook's own JSON, which may look partly like ours.
        return [result if isinstance(result, str) else dump_json(result).decode()]


def _decoded_lines(result: Result) -> Iterator[str]:
    if isinstance(result, dict) and result.keys() == {"image"}:
        yield f"an image of {_size(result['image'])}; --save DIR writes it"
    elif isinstance(result, dict) and result.keys() == {"classes", "mask"}:
        area = result["mask"]["width"] * result["mask"]["height"]
        yield from (f"{each['pixels'] / area:7.2%}  {each['label']}" for each in result["classes"])
        yield f"a mask of {_size(result['mask'])}; --save DIR writes it"
    elif isinstance(result, list) and result and all(isinstance(entry, dict) for entry in result):
        for entry in result:
            if entry.keys() == {"region", "result"}:
                yield f"region {entry['region']}"
                yield from (f"  {line}" for line in _lines(entry["result"]))
            else:
                yield _ranked_line(entry)
    else:
        raise TypeError


def _size(raster: Raster) -> str:
    return f"{raster['width']}x{raster['height']}"


def _ranked_line(entry: dict[str, Result]) -> str:
    if entry.keys() - {"probability", "score", "box", "mask", "keypoints"} != {"index", "label"}:
        raise KeyError
    value = f"{entry['probability']:7.2%}" if "probability" in entry else f"{entry['score']:9.4g}"
    box = f"  [{', '.join(f'{edge:.1f}' for edge in entry['box'])}]" if "box" in entry else ""
    mask = f"  mask {_size(entry['mask'])}" if "mask" in entry else ""
    keypoints = f"  {len(entry['keypoints'])} keypoints" if "keypoints" in entry else ""
    return f"{value}  {entry['label']}{box}{mask}{keypoints}"
