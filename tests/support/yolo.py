"""YOLO heads, and a decoder of them in plain loops that shares nothing with the product."""

import math

import numpy as np

SIDE = 64


def random_head(head, seed, count=400, classes=3, extras=0):
    """One row for each candidate, crowded round a few objects."""
    random = np.random.default_rng(seed)
    objects = np.hstack([random.uniform(22, 42, (6, 2)), random.uniform(6, 20, (6, 2))])
    boxes = objects[random.integers(6, size=count)] + random.normal(0, 1.5, (count, 4))
    scores = random.uniform(0, 1, (count, classes + (head == "yolov5"))) ** 2
    return np.hstack([np.abs(boxes), scores, random.normal(size=(count, extras))]).astype(np.float32)


def as_output(head, rows):
    return np.ascontiguousarray((rows if head == "yolov5" else rows.T)[None], np.float32)


def overlap(one, other):
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    shared = max(width, 0) * max(height, 0)
    return shared / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other)) - shared)


def decode(head, rows, classes=3, score_threshold=0.25, nms_iou_threshold=0.45, top_k=300):
    """Each kept candidate's score, class, box in the tensor, and further values."""
    found = []
    for x, y, width, height, *rest in rows.tolist():
        objectness = rest.pop(0) if head == "yolov5" else 1
        best = max(range(classes), key=rest.__getitem__)
        box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        if rest[best] * objectness > score_threshold:
            found.append((rest[best] * objectness, best, box, rest[classes:]))
    kept = []
    for each in sorted(found, key=lambda each: -each[0]):
        if all(other[1] != each[1] or overlap(other[2], each[2]) <= nms_iou_threshold for other in kept):
            kept.append(each)
    return kept[:top_k]


class Letterbox:
    """For a window of the source whose sides, once scaled, are whole and even."""

    def __init__(self, window):
        self.window = left, top, right, bottom = window
        self.gain = SIDE / max(right - left, bottom - top)
        self.pads = (SIDE - (right - left) * self.gain) / 2, (SIDE - (bottom - top) * self.gain) / 2

    def point(self, *pair):
        return [(pair[axis] - self.pads[axis]) / self.gain + self.window[axis] for axis in (0, 1)]

    def box(self, box):
        edges = self.point(*box[:2]) + self.point(*box[2:])
        return [min(max(edge, self.window[at % 2]), self.window[at % 2 + 2]) for at, edge in enumerate(edges)]

    def mask(self, box, logits):
        """The source pixels of the box under which the logits, taken bilinearly, are positive."""
        left, top, right, bottom = self.box(box)
        return {
            (x, y)
            for x in range(math.ceil(left - 0.5), math.ceil(right - 0.5))
            for y in range(math.ceil(top - 0.5), math.ceil(bottom - 0.5))
            if self._sample(logits, x, y) > 0
        }

    def _sample(self, cells, *pixel):
        last = len(cells) - 1
        x, y = (
            min(max(((at + 0.5 - start) * self.gain + pad) * len(cells) / SIDE - 0.5, 0), last)
            for at, start, pad in zip(pixel, self.window, self.pads, strict=False)
        )
        return sum(
            cells[min(int(y) + down, last)][min(int(x) + across, last)] * across_weight * down_weight
            for across, across_weight in enumerate((1 - x % 1, x % 1))
            for down, down_weight in enumerate((1 - y % 1, y % 1))
        )
