"""How far a model's answer to a golden case has moved from its baseline."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlmodelscope.manifests.goldens import GoldenCase
from mlmodelscope.predictor.decoders.rasters import Raster, is_raster, raster_to_array
from mlmodelscope.predictor.signature import Array
from mlmodelscope.worker.contract import dtype_name, format_shape

# Rounding to 8 bits can turn any difference at all into one level.
_IMAGE_LEVELS = 1


@dataclass(frozen=True)
class Answer:
    outputs: Mapping[str, Array]
    result: Any
    """As JSON holds it; None where it is only the outputs again."""


@dataclass(frozen=True)
class Drift:
    tensor: str
    """An output's name, or a field of the result such as `result.box`."""
    message: str
    max_error: float | None = None

    def __str__(self) -> str:
        return f"{self.tensor}: {self.message}"


def find_drift(expected: Answer, found: Answer, case: GoldenCase) -> list[Drift]:
    comparison = _Comparison(case)
    comparison.walk("result", expected.result, found.result)
    drift = list(comparison.finish()) if case.compare != "outputs" or expected.result is None else []
    if case.compare == "result" and expected.result is not None:
        return drift
    return [*_output_drift(expected.outputs, found.outputs, case, comparison.saw_raster), *drift]


def _output_drift(
    expected: Mapping[str, Array], found: Mapping[str, Array], case: GoldenCase, has_masks: bool
) -> Iterator[Drift]:
    for name in dict.fromkeys([*expected, *found]):
        if name not in expected or name not in found:
            yield Drift(name, "this output is new" if name in found else "this output is gone")
            continue
        old, new = expected[name], found[name]
        forms = [f"{dtype_name(each.dtype)}{format_shape(each.shape)}" for each in (old, new)]
        if forms[0] != forms[1]:
            yield Drift(name, f"it was {forms[0]} and is {forms[1]}")
        elif old.dtype.kind == "f":
            yield from _number_drift(name, old, new, case.atol, case.rtol)
        elif old.dtype.kind in "biu":
            share = case.mask_tolerance if has_masks and old.ndim >= 2 else 0
            yield from _number_drift(name, old, new, case.atol, 0, share)
        elif changed := np.count_nonzero(old.astype(str) != new.astype(str)):
            yield Drift(name, f"{changed} of {old.size} texts differ")


def _number_drift(
    name: str, old: Array, new: Array, atol: float, rtol: float, share: float = 0
) -> Iterator[Drift]:
    is_whole = old.dtype.kind != "f" and new.dtype.kind != "f"
    before, after = (np.atleast_1d(each).astype(np.float64) for each in (old, new))
    beyond = ~np.isclose(after, before, rtol=rtol, atol=atol, equal_nan=True)
    if is_whole and atol < 1:
        beyond = np.atleast_1d(old != new)  # Floats cannot tell large integers apart.
    count = np.count_nonzero(beyond)
    if count <= share * old.size:
        return
    with np.errstate(all="ignore"):
        errors = np.where(beyond, np.abs(after - before), -1)
    worst = np.unravel_index(np.nan_to_num(errors, nan=np.inf).argmax(), errors.shape)
    yield Drift(
        name,
        f"{count} of {old.size} values are past the tolerance; "
        f"the furthest was {before[worst]:.6g} and is {after[worst]:.6g}",
        float(errors[worst]) if np.isfinite(errors[worst]) else None,
    )


class _Comparison:
    """Walks two results side by side. The numbers of one field are judged together, as one tensor."""

    def __init__(self, case: GoldenCase) -> None:
        self.saw_raster = False
        self._case = case
        self._numbers: dict[str, list[tuple[float, float]]] = {}
        self._changes: dict[str, str] = {}

    def walk(self, field: str, old: Any, new: Any) -> None:
        if is_raster(old) and is_raster(new):
            self._compare_rasters(field, old, new)
        elif isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
            # A mask's pixel counts only repeat the mask.
            for key in (key for key in old if not (key == "classes" and is_raster(old.get("mask")))):
                self.walk(f"{field}.{key}", _by_meaning(key, old[key]), _by_meaning(key, new[key]))
            if is_raster(old.get("mask")) and "classes" in old:
                self._compare_labels(f"{field}.classes", old["classes"], new["classes"])
        elif isinstance(old, list) and isinstance(new, list):
            if len(old) != len(new):
                self._changes.setdefault(field, f"it had {len(old)} items and has {len(new)}")
                return
            for pair in zip(old, _in_order_of(old, new), strict=True):
                self.walk(field, *pair)
        elif _is_number(old) and _is_number(new) and not (isinstance(old, int) and isinstance(new, int)):
            self._numbers.setdefault(field, []).append((old, new))
        elif old != new:
            if isinstance(old, str) and isinstance(new, str) and (parsed := _as_json(old, new)):
                self.walk(field, *parsed)
            else:
                self._changes.setdefault(field, f"it was {_brief(old)} and is {_brief(new)}")

    def finish(self) -> Iterator[Drift]:
        case = self._case
        for field, message in self._changes.items():
            yield Drift(field, message)
        for field, pairs in self._numbers.items():
            old, new = np.array(pairs, np.float64).T
            tolerances = (
                (case.box_tolerance, 0)
                if field.endswith((".box", ".keypoints.position"))
                else (case.atol, case.rtol)
            )
            yield from _number_drift(field, old, new, *tolerances)

    def _compare_labels(self, field: str, old: Any, new: Any) -> None:
        if not (_are_ranked(old) and _are_ranked(new)):
            self.walk(field, old, new)
            return
        labels = {entry["index"]: entry["label"] for entry in new}
        for entry in old:
            self.walk(f"{field}.label", entry["label"], labels.get(entry["index"], entry["label"]))

    def _compare_rasters(self, field: str, old: Raster, new: Raster) -> None:
        self.saw_raster = True
        if old == new:
            return
        before, after = raster_to_array(old), raster_to_array(new)
        if before.dtype == bool == after.dtype and np.abs(np.subtract(old["box"], new["box"])).max() <= 1:
            # An instance's window follows its box, which may move a little.
            before, after = (_on_shared_canvas(each, old, new) for each in (old, new))
        elif old["box"] != new["box"] or before.shape != after.shape:
            forms = [f"{each['width']}x{each['height']} at {each['box']}" for each in (old, new)]
            self._changes.setdefault(field, f"it was {forms[0]} and is {forms[1]}")
            return
        allowed = _IMAGE_LEVELS if field.endswith(".image") else 0
        changed = np.count_nonzero(np.abs(before.astype(np.int32) - after) > allowed)
        if changed > self._case.mask_tolerance * before.size:
            self._changes.setdefault(field, f"{changed / before.size:.2%} of its pixels have changed")


def _by_meaning(key: str, value: Any) -> Any:
    """A keypoint's position and its score have different tolerances."""
    if key == "keypoints" and isinstance(value, list) and all(isinstance(each, list) for each in value):
        return [{"position": point[:2], "score": point[2:]} for point in value]
    return value


def _on_shared_canvas(raster: Raster, one: Raster, other: Raster) -> Array:
    left, top = np.minimum(one["box"], other["box"])[:2]
    right, bottom = np.maximum(one["box"], other["box"])[2:]
    x1, y1, x2, y2 = raster["box"]
    return np.pad(raster_to_array(raster), ((y1 - top, bottom - y2), (x1 - left, right - x2)))


def _are_ranked(entries: Any) -> bool:
    return isinstance(entries, list) and all(
        isinstance(entry, dict) and isinstance(entry.get("index"), int) and "label" in entry
        for entry in entries
    )


def _in_order_of(old: list[Any], new: list[Any]) -> list[Any]:
    """Entries with nearly equal scores may change places, so they are paired by class and by box."""
    if not (_are_ranked(old) and _are_ranked(new)):
        return new
    by_class: dict[int, list[Any]] = {}
    for entry in new:
        by_class.setdefault(entry["index"], []).append(entry)
    if sorted(entry["index"] for entry in old) != sorted(entry["index"] for entry in new):
        return new
    paired: dict[int, Any] = {}
    for index, positions in _positions_by_class(old).items():
        rivals = by_class[index]
        boxes = np.array([_box_of(entry) for entry in rivals])
        for position in positions:
            nearest = int(np.abs(boxes - _box_of(old[position])).sum(axis=1).argmin())
            paired[position], boxes[nearest] = rivals[nearest], np.inf
    return [paired[position] for position in range(len(old))]


def _positions_by_class(entries: list[Any]) -> dict[int, list[int]]:
    positions: dict[int, list[int]] = {}
    for position, entry in enumerate(entries):
        positions.setdefault(entry["index"], []).append(position)
    return positions


def _box_of(entry: dict[str, Any]) -> list[float]:
    box = entry.get("box")
    is_box = isinstance(box, list) and len(box) == 4 and all(map(_is_number, box))
    return [float(edge) for edge in entry["box"]] if is_box else [0.0] * 4


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _as_json(old: str, new: str) -> tuple[Any, Any] | None:
    """Published hooks give their results as JSON text."""
    try:
        return (json.loads(old), json.loads(new)) if old.startswith(("{", "[")) else None
    except ValueError:
        return None


def _brief(value: object) -> str:
    text = (
        f"an object with {', '.join(value)}"
        if isinstance(value, dict)
        else json.dumps(value, ensure_ascii=False)
    )
    return text if len(text) <= 60 else text[:57] + "..."
