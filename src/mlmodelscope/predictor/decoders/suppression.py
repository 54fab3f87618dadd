"""Greedy non-maximum suppression, within each class."""

import numpy as np

from mlmodelscope.predictor.signature import Array

# Boxes are settled a block at a time, so that work stops once enough are kept.
_BLOCK = 192
_LOOK_AHEAD = 4 * _BLOCK


def suppress(boxes: Array, classes: Array, threshold: float, limit: int) -> Array:
    """The positions of the first `limit` boxes that no earlier kept one overlaps by more than `threshold`."""
    rivals = _Rivals(boxes, classes, threshold)
    kept, waiting = np.empty(0, np.intp), np.arange(len(boxes))
    while len(waiting) and len(kept) < limit:
        ahead = waiting[: _LOOK_AHEAD if len(kept) else _BLOCK]
        unbeaten = ahead[~rivals.overlaps(kept, ahead).any(axis=0)]
        block, waiting = unbeaten[:_BLOCK], np.concatenate([unbeaten[_BLOCK:], waiting[len(ahead) :]])
        beats = np.packbits(rivals.overlaps(block, block), axis=1, bitorder="little")
        beaten, places = 0, []
        for place in range(len(block)):
            if not beaten >> place & 1:
                places.append(place)
                beaten |= int.from_bytes(beats[place].tobytes(), "little")
        kept = np.concatenate([kept, block[places]])
    return kept[:limit]


class _Rivals:
    def __init__(self, boxes: Array, classes: Array, threshold: float) -> None:
        self._threshold = threshold
        areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
        self._exact = np.array([*boxes.T, areas, classes], np.float64)
        # With each class moved aside from the others, few pairs touch. Rounding can only add pairs.
        self._rough = self._exact[:4].astype(np.float32)
        self._rough[::2] = self._exact[0:4:2] + 2 * classes

    def overlaps(self, some: Array, others: Array) -> Array:
        """For each pair: whether they share a class, and their intersection over union is too large."""
        one: Array = self._rough.take(some, axis=1)[..., None]
        other: Array = self._rough.take(others, axis=1)
        overlap: Array = (one[0] <= other[2]) & (other[0] <= one[2])
        overlap &= (one[1] <= other[3]) & (other[1] <= one[3])
        touching = np.flatnonzero(overlap)
        rows, columns = np.divmod(touching, max(len(others), 1))
        one, other = self._exact.take(some[rows], axis=1), self._exact.take(others[columns], axis=1)
        sides = np.maximum(np.minimum(one[2:4], other[2:4]) - np.maximum(one[:2], other[:2]), 0)
        shared = sides[0] * sides[1]
        is_beaten = shared > self._threshold * (one[4] + other[4] - shared)
        overlap.reshape(-1)[touching] = is_beaten & (one[5] == other[5])
        return overlap
