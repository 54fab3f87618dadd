"""Greedy non-maximum suppression, within each class."""

import numpy as np

from mlmodelscope.predictor.signature import Array

# Boxes are compared a block at a time, so that work stops once enough are kept.
_BLOCK = 128


def suppress(boxes: Array, classes: Array, threshold: float, limit: int) -> Array:
    """The positions of the first `limit` boxes that no earlier kept one overlaps by more than `threshold`."""
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    columns = np.vstack([boxes.T, areas, classes]).astype(np.float32, order="C")
    waiting = np.arange(len(boxes))
    kept: list[int] = []
    while len(waiting) and len(kept) < limit:
        if kept:
            ahead = waiting[: 2 * _BLOCK]
            block = ahead[~_overlaps(columns[:, kept], columns[:, ahead], threshold).any(axis=0)]
        else:
            block = ahead = waiting[:_BLOCK]
        waiting = waiting[len(ahead) :]
        rivals = columns[:, block]
        beats = np.packbits(_overlaps(rivals, rivals, threshold), axis=1, bitorder="little")
        beaten = 0
        for place, position in enumerate(block.tolist()):
            if not beaten >> place & 1:
                kept.append(position)
                beaten |= int.from_bytes(beats[place].tobytes(), "little")
    return np.array(kept[:limit], np.intp)


def _overlaps(some: Array, others: Array, threshold: float) -> Array:
    """For each pair: whether they share a class, and their intersection over union is past the threshold."""
    some, others = np.ascontiguousarray(some)[:, :, None], np.ascontiguousarray(others)
    sides = np.minimum(some[2:4], others[2:4, None])
    sides -= np.maximum(some[:2], others[:2, None])
    # One negative side already makes the product negative.
    shared = np.maximum(sides[0], 0, out=sides[0])
    shared *= sides[1]
    overlap: Array = (shared > threshold * (some[4] + others[4] - shared)) & (some[5] == others[5])
    return overlap
