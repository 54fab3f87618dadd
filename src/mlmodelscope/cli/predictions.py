"""Prints predictions: a line of JSON each, or a few lines for people."""

import base64
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from PIL import Image

from mlmodelscope.api.model import Prediction
from mlmodelscope.cli.bars import bars_hidden
from mlmodelscope.predictor.decoders.base import Result
from mlmodelscope.predictor.decoders.rasters import Raster, is_raster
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


def save_rasters(prediction: Prediction, folder: Path) -> Iterator[Path]:
    """Writes each mask and image as a PNG file named after the input. No file is replaced."""
    paths = {kind: _free_paths(folder, prediction.input, kind, ".png") for kind in ("mask", "image")}
    for kind, raster in _rasters("", prediction.result):
        path = next(paths[kind])
        path.write_bytes(base64.b64decode(raster["png"]))
        yield path


def save_picture(picture: Image.Image, name: str, folder: Path) -> Path:
    """Writes a JPEG for a JPEG input, and else a PNG. No file is replaced."""
    is_jpeg = Path(name).suffix.lower() in (".jpg", ".jpeg")
    path = next(_free_paths(folder, name, "drawn", ".jpg" if is_jpeg else ".png"))
    # The source's metadata would have viewers turn the picture again.
    picture.info.clear()
    picture.save(path, quality=90, subsampling=0, compress_level=1)
    return path


def _free_paths(folder: Path, name: str, kind: str, suffix: str) -> Iterator[Path]:
    stem = re.sub(r"[^\w.-]", "_", Path(name).stem)[:100]
    folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / f"{stem}-{kind}{f'-{number}' if number else ''}{suffix}" for number in count())
    yield from (path for path in paths if not path.exists())


def _rasters(key: str, value: Result) -> Iterator[tuple[str, Raster]]:
    if key in ("mask", "image") and is_raster(value):
        if value["png"]:
            yield key, value
    elif isinstance(value, dict | list):
        for inner, part in (
            value.items() if isinstance(value, dict) else ((key.removesuffix("s"), each) for each in value)
        ):
            yield from _rasters(inner, part)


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
