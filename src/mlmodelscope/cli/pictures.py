"""Writes masks, images and drawn pictures, each named after its input. No file is replaced."""

import base64
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from PIL import Image

from mlmodelscope.api.model import Prediction
from mlmodelscope.predictor.decoders.base import Result
from mlmodelscope.predictor.decoders.rasters import Raster, is_raster


class PictureFolder:
    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._tried = Counter[tuple[str, str]]()

    def save_rasters(self, prediction: Prediction) -> Iterator[Path]:
        for kind, raster in _rasters("", prediction.result):
            yield self._write(prediction.input, kind, ".png", base64.b64decode(raster["png"]))

    def save_drawn(self, picture: Image.Image, name: str) -> Path:
        """As a JPEG for a JPEG input, and else as a PNG."""
        is_jpeg = Path(name).suffix.lower() in (".jpg", ".jpeg")
        # The source's metadata would have viewers turn the picture again.
        picture.info.clear()
        encoded = BytesIO()
        picture.save(encoded, "JPEG" if is_jpeg else "PNG", quality=90, subsampling=0, compress_level=1)
        return self._write(name, "drawn", ".jpg" if is_jpeg else ".png", encoded.getvalue())

    def _write(self, name: str, kind: str, suffix: str, content: bytes) -> Path:
        # A file's name may have 255 bytes, and a letter takes up to 4.
        stem = re.sub(r"[^\w.-]", "_", Path(name).stem).encode()[:200].decode(errors="ignore") + f"-{kind}"
        self._path.mkdir(parents=True, exist_ok=True)
        while True:
            number = self._tried[stem, suffix]
            self._tried[stem, suffix] += 1
            path = self._path / f"{stem}{f'-{number}' if number else ''}{suffix}"
            with suppress(FileExistsError), path.open("xb") as file:
                file.write(content)
                return path


def _rasters(key: str, value: Result) -> Iterator[tuple[str, Raster]]:
    if key in ("mask", "image") and is_raster(value):
        if value["png"]:
            yield key, value
    elif isinstance(value, dict | list):
        for inner, part in (
            value.items() if isinstance(value, dict) else ((key.removesuffix("s"), each) for each in value)
        ):
            yield from _rasters(inner, part)
