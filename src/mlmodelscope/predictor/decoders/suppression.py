"""Ranking, and greedy non-maximum suppression within each class."""

import numpy as np

from mlmodelscope.predictor.signature import Array

# Boxes are settled a block at a time, so that work stops once enough are kept.
_BLOCK = 192
# Only so many of the next best are held against those that are kept.
_LOOK_AHEAD = 10_000
_FEW_SCORES = 512
_ROUNDING_SLACK = 1.001


def best_first(scores: Array) -> Array:
    """The positions of the scores. Equal ones keep their order."""
    costs = -scores.astype(np.float64)
    if len(costs) <= _FEW_SCORES:
        return np.argsort(costs, kind="stable")
    # NumPy's unstable sorts are vectorised, so two of them take less than a stable one.
    order = np.argsort(costs)
    ranked = costs[order]
    order[1:] += np.cumsum(ranked[1:] != ranked[:-1]) << 32
    order.sort()
    return order & 0xFFFFFFFF


def suppress(boxes: Array, classes: Array, threshold: float, limit: int) -> Array:
    """The positions of the first `limit` boxes that no earlier kept one overlaps by more than `threshold`."""
    rivals = _Rivals(boxes, classes, threshold)
    kept = np.empty(0, np.intp)
    is_open = np.ones(len(boxes), bool)
    for start in range(0, len(boxes), _LOOK_AHEAD):
        waiting = rivals.left_to_right(np.arange(start, min(start + _LOOK_AHEAD, len(boxes))))
        winners = kept
        while len(waiting) and len(kept) < limit:
            for first in range(0, len(winners), _BLOCK):
                _, beaten = rivals.pairs(winners[first : first + _BLOCK], waiting)
                is_open[beaten] = False
            block = start + np.flatnonzero(is_open[start : start + _LOOK_AHEAD])[:_BLOCK]
            winners = _settle(block, rivals)
            kept = np.concatenate([kept, winners])
            is_open[block] = False
            waiting = waiting[is_open[waiting]]
    return kept[:limit]


class _Rivals:
    """Finds the pairs that overlap too much, among those whose top left corners are near enough to.

    A box overlaps one of width `w` by more than `t` only if it starts less than `w * (1 - t)` after it, and
    less than `w * (1 - t) / t` before it. The same holds for heights.
    """

    def __init__(self, boxes: Array, classes: Array, threshold: float) -> None:
        self._edges = np.ascontiguousarray(boxes.T, np.float64)
        self._classes = classes
        self._threshold = threshold
        self._after = (1 - threshold) * _ROUNDING_SLACK
        self._before = self._after / max(threshold, 1e-12)
        self._places = _on_one_line(self._edges[0], classes)

    def left_to_right(self, positions: Array) -> Array:
        return positions[np.argsort(self._places[positions])]

    def pairs(self, some: Array, others: Array) -> tuple[Array, Array]:
        """Each pair's index in `some`, and its item of `others`, which go left to right."""
        own, classes = self._edges.take(some, axis=1), self._classes[some]
        sides = np.maximum(own[2:] - own[:2], 0)
        lowest, highest = own[:2] - sides * self._before, own[:2] + sides * self._after
        places = self._places[others]
        starts = places.searchsorted(_on_one_line(lowest[0], classes))
        counts = places.searchsorted(_on_one_line(highest[0], classes), "right") - starts
        rows = np.arange(len(some)).repeat(counts)
        columns = others[np.arange(len(rows)) + (starts + counts - counts.cumsum()).repeat(counts)]
        tops = self._edges[1][columns]
        near = np.flatnonzero((tops >= lowest[1].repeat(counts)) & (tops <= highest[1].repeat(counts)))
        rows, columns = rows[near], columns[near]
        too_close = _overlap(own.take(rows, axis=1), self._edges.take(columns, axis=1), self._threshold)
        return rows[too_close], columns[too_close]


def _settle(block: Array, rivals: _Rivals) -> Array:
    """Those of the block that no earlier winner in it overlaps."""
    rows, others = rivals.pairs(block, rivals.left_to_right(block))
    overlaps = np.zeros((len(block), len(block)), bool)
    overlaps[rows, block.searchsorted(others)] = True
    beats = np.packbits(overlaps, axis=1, bitorder="little")
    beaten, places = 0, []
    for place in range(len(block)):
        if not beaten >> place & 1:
            places.append(place)
            beaten |= int.from_bytes(beats[place].tobytes(), "little")
    return block[places]


def _on_one_line(x: Array, classes: Array) -> Array:
    """Gives each class a stretch of its own. Boxes are fractions, so few lie beyond it."""
    places: Array = np.minimum(np.maximum(x, -1), 2) + 4.0 * classes
    return places


def _overlap(one: Array, other: Array, threshold: float) -> Array:
    """For each pair of columns: whether their intersection over union is above the threshold."""
    width, height = np.maximum(np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]), 0)
    shared = width * height
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (one, other)]
    is_above: Array = shared > np.maximum(threshold * (areas[0] + areas[1] - shared), 0)
    return is_above
