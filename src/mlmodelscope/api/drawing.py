"""Pictures of results: the source image with its boxes, masks or keypoints."""

import colorsys
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mlmodelscope.predictor.decoders.base import Result
from mlmodelscope.predictor.decoders.rasters import Raster, is_raster, raster_to_array

# The serving page draws with the same numbers.
_MASK_OPACITY = 115
_VISIBLE = 0.5
_HUE_STEP = 0.618
_COCO_KEYPOINTS = 17
_COCO_LIMBS = (
    (0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8), (8, 10),
    (5, 11), (6, 12), (11, 12), (11, 13), (13, 15), (12, 14), (14, 16),
)  # fmt: skip

Color = tuple[int, int, int]


def draw_result(upright: Image.Image, result: Result) -> Image.Image:
    """Draws on `upright`, which is RGB, and returns it. What has no place is listed in the corner."""
    _Painter(upright).paint(result, (0, 0))
    return upright


class _Painter:
    def __init__(self, picture: Image.Image) -> None:
        self._picture = picture
        self._pen = ImageDraw.Draw(picture)
        self._line = max(2, round(max(picture.size) / 320))
        self._font = ImageFont.load_default(max(13, max(picture.size) // 45))

    def paint(self, result: Result, corner: tuple[float, float]) -> None:
        if isinstance(result, dict) and is_raster(result.get("image")):
            left, top, right, bottom = result["image"]["box"]
            made = Image.fromarray(raster_to_array(result["image"]))
            self._picture.paste(made.resize((right - left, bottom - top)), (left, top))
        elif isinstance(result, dict) and is_raster(result.get("mask")):
            self._paint_classes(result["mask"])
            self._list(_ranked(result.get("classes")), corner)
        for entry in _entries(result):
            if entry.keys() == {"region", "result"}:
                self._pen.rectangle(entry["region"], outline="white", width=self._line // 2)
                self.paint(entry["result"], entry["region"][:2])
        ranked = _ranked(result)
        self._list([entry for entry in ranked if "box" not in entry], corner)
        # The best is drawn last, on top.
        placed = [entry for entry in reversed(ranked) if _is_box(entry.get("box")) and entry["index"] >= 0]
        for entry in placed:
            if is_raster(mask := entry.get("mask")) and mask["png"]:
                opacity = Image.fromarray(raster_to_array(mask).astype(np.uint8) * _MASK_OPACITY)
                self._picture.paste(_color(entry["index"]), (*mask["box"],), opacity)  # type: ignore[arg-type]
        for entry in placed:
            self._paint_detection(entry)

    def _paint_classes(self, mask: Raster) -> None:
        indexes = raster_to_array(mask).astype(np.uint16)
        palette = np.array([_color(index) for index in range(int(indexes.max()) + 1)], np.uint8)
        opacity = Image.new("L", indexes.shape[::-1], _MASK_OPACITY)
        self._picture.paste(Image.fromarray(palette[indexes]), (mask["box"][0], mask["box"][1]), opacity)

    def _paint_detection(self, entry: dict[str, Any]) -> None:
        color, size = _color(entry["index"]), self._picture.size
        edges = np.clip(np.reshape(entry["box"], (2, 2)), 0, np.subtract(size, 1))
        left, top, right, bottom = np.sort(edges, axis=0).ravel().tolist()
        self._pen.rectangle((left, top, right, bottom), outline=color, width=self._line)
        points = entry.get("keypoints", ())
        seen = {
            at: (x, y)
            for at, (x, y, score) in enumerate(points)
            if score >= _VISIBLE and 0 <= x <= size[0] and 0 <= y <= size[1]
        }
        for one, other in _COCO_LIMBS if len(points) == _COCO_KEYPOINTS else ():
            if one in seen and other in seen:
                self._pen.line((seen[one], seen[other]), color, self._line)
        for point in seen.values():
            self._pen.circle(point, 2 * self._line, color, "white")
        self._tag(entry, left, top - self._tag_height)

    def _list(self, entries: list[dict[str, Any]], corner: tuple[float, float]) -> None:
        for row, entry in enumerate(entries[: self._picture.height // self._tag_height]):
            self._tag(entry, corner[0], corner[1] + row * self._tag_height)

    @property
    def _tag_height(self) -> int:
        return int(self._font.getbbox("Ag")[3]) + 2 * self._line

    def _tag(self, entry: dict[str, Any], left: float, top: float) -> None:
        text = " ".join(str(entry["label"]).split())[:60]
        if isinstance(entry.get("probability"), float):
            text += f" {entry['probability']:.0%}"
        width = self._font.getlength(text) + 2 * self._line
        left, top = max(min(left, self._picture.width - width), 0), max(top, 0)
        self._pen.rectangle((left, top, left + width, top + self._tag_height), _color(entry["index"]))
        self._pen.text((left + self._line, top + self._line // 2), text, "black", self._font)


def _entries(result: Result) -> Iterator[dict[str, Any]]:
    return (entry for entry in (result if isinstance(result, list) else ()) if isinstance(entry, dict))


def _ranked(result: Result) -> list[dict[str, Any]]:
    return [entry for entry in _entries(result) if isinstance(entry.get("index"), int) and "label" in entry]


def _is_box(value: object) -> bool:
    return (
        isinstance(value, list) and len(value) == 4 and all(isinstance(edge, int | float) for edge in value)
    )


def _color(index: int) -> Color:
    red, green, blue = (round(255 * part) for part in colorsys.hls_to_rgb(index * _HUE_STEP % 1, 0.6, 0.9))
    return red, green, blue
