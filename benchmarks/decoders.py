"""Decoding detection heads, and quantising and tiling images, beside the usual NumPy for each.

python benchmarks/decoders.py
"""

import argparse
import timeit
from functools import partial

import numpy as np

from mlmodelscope.manifests.model import Manifest
from mlmodelscope.predictor.decoders.base import Item, Options
from mlmodelscope.predictor.decoders.choice import BY_HEAD
from mlmodelscope.predictor.feeds import Feed
from mlmodelscope.predictor.geometry import plan_geometry
from mlmodelscope.predictor.signature import Signature
from mlmodelscope.worker.adapters import CallableGraph
from mlmodelscope.worker.routes import RoutedGraph

RANDOM = np.random.default_rng(0)
MEAN, SCALE = np.float32([123.7, 116.3, 103.5]), np.float32([58.4, 57.1, 57.4])


def candidates(count, objects, each, classes=80, extras=0, sizes=(20, 200)):
    """Rows in which `each` candidates see each object, and the rest see nothing."""
    rows = np.hstack([RANDOM.uniform(9, 630, (count, 4)), RANDOM.uniform(0, 0.02, (count, classes + extras))])
    rows[:, 4 + classes :] = RANDOM.uniform(0, 1, (count, extras))
    for seeing in RANDOM.permutation(count)[: objects * each].reshape(objects, each):
        box = [*RANDOM.uniform(100, 540, 2), *RANDOM.uniform(*sizes, 2)]
        rows[seeing, :4] = box + RANDOM.normal(0, 1, (each, 4))
        rows[seeing, 4 + RANDOM.integers(classes)] = RANDOM.uniform(0.3, 0.95, each)
    return rows.astype(np.float32)


def decoding(kind, head, rows, *further, source=(1280, 960), **parameters):
    image = {"dimensions": [3, 640, 640], "resize": "letterbox", "layout": "CHW"}
    manifest = Manifest(
        name="head",
        framework={"name": "Onnxruntime", "version": "1"},
        inputs=[{"type": "image", "parameters": image}],
        outputs=[{"type": kind, "parameters": {"head": head, **parameters}}],
        model={"graph_path": "graph.onnx"},
    )
    decoder = BY_HEAD[kind, head](manifest, Signature(None, None), None)
    feed = Feed([], True, None, geometry=plan_geometry(source, manifest.inputs[0].parameters))
    tensor = rows.T if head == "yolov8" else np.insert(rows, 4, rows[:, 4:].max(axis=1), axis=1)
    outputs = [np.ascontiguousarray(tensor[None]), *further]
    return lambda: decoder.decode(outputs, [Item(feed, Options())])


def usual_decoding(rows):
    head = np.ascontiguousarray(rows.T)

    def decode():
        scores, classes = head[4:].max(axis=0), head[4:].argmax(axis=0)
        order = np.argsort(-scores)[: np.count_nonzero(scores > 0.25)]
        centres, half = head[:2].T + 4096 * classes[:, None], head[2:4].T / 2
        low, high, areas, kept = centres - half, centres + half, 4 * half.prod(axis=1), []
        while len(order) and len(kept) < 300:
            best, order = order[0], order[1:]
            kept.append(best)
            shared = (np.minimum(high[best], high[order]) - np.maximum(low[best], low[order])).clip(0).prod(1)
            order = order[shared <= 0.45 * (areas[best] + areas[order] - shared)]

    return decode


def routed(layout):
    shape, tile = ([3, 640, 640], [3, 32, 32]) if layout == "CHW" else ([640, 640, 3], [32, 32, 3])
    steps = [
        {"step": "quantize", "tensor": "x", "to": "int8", "scale": [0.02], "zero_point": [-14], "axis": 0},
        {"step": "tessellate", "tile": tile, "shape": [1, 400, *tile]},
    ]
    route = {
        "natural": {"inputs": [{"dtype": "float32", "shape": [1, *shape]}]},
        "native": {"inputs": None, "outputs": None, "constraints": []},
        "way_in": [steps],
        "way_out": [],
    }
    return RoutedGraph(CallableGraph(lambda tensor: tensor), route)


def jobs():
    """Each is a name, ours, the usual way or None, and a target in milliseconds or None."""
    for name, objects, each in ("20 objects", 20, 10), ("300 objects", 300, 10), ("all 8,400 pass", 200, 42):
        rows = candidates(8400, objects, each)
        target = 2 if objects == 20 else None
        yield f"YOLOv8, {name}", decoding("boundingbox", "yolov8", rows), usual_decoding(rows), target
    yield "YOLOv5, 25,200 candidates", decoding("boundingbox", "yolov5", candidates(25200, 20, 10)), None, 2
    poses = candidates(8400, 20, 10, classes=1, extras=51)
    yield "20 poses", decoding("pose", "yolov8", poses, keypoints=17), None, None
    prototypes = RANDOM.normal(size=(1, 32, 20, 20)).astype(np.float32).repeat(8, 2).repeat(8, 3)
    for count, source in (20, (1280, 960)), (100, (1280, 960)), (20, (4000, 3000)):
        rows = candidates(8400, count, 10, extras=32)
        masks = decoding("instancesegment", "yolov8", rows, prototypes, source=source)
        yield f"{count} masks at {source[0]}x{source[1]}", masks, None, None

    pixels = RANDOM.integers(0, 256, (1, 640, 640, 3), np.uint8)
    real = np.ascontiguousarray(((pixels - MEAN) / SCALE).transpose(0, 3, 1, 2))

    def usual_route(tensor=None):
        tensor = ((pixels - MEAN) / SCALE).transpose(0, 3, 1, 2) if tensor is None else tensor
        integers = np.clip(np.rint(tensor / 0.02) - 14, -128, 127).astype(np.int8)
        return np.ascontiguousarray(integers.reshape(3, 20, 32, 20, 32).transpose(1, 3, 0, 2, 4))

    for layout in "CHW", "HWC":
        graph, units = routed(layout), {"mean": MEAN, "scale": SCALE, "dtype": "float32"}
        units |= {"layout": layout, "color_mode": "RGB"}
        yield f"quantise, tile: pixels to {layout}", partial(graph.run_pixels, pixels, units), usual_route, 2
    yield "quantise, tile: float32", partial(routed("CHW").run, [real]), partial(usual_route, real), 2


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=31)
    runs = parser.parse_args().runs

    def median(job):
        return f"{1000 * np.median(timeit.repeat(job, number=1, repeat=runs)):.2f}" if job else ""

    print(f"{'milliseconds':32}{'ours':>8}{'NumPy':>8}{'target':>8}")
    for name, ours, usual, target in jobs():
        print(f"{name:32}{median(ours):>8}{median(usual):>8}{target or '':>8}")


if __name__ == "__main__":
    main()
