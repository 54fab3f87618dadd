"""Models that give chosen tensors, for testing what is made of them."""

import asyncio
import io
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import yaml
from PIL import Image

from mlmodelscope.manifests.documents import Origin
from mlmodelscope.manifests.loading import load_model
from mlmodelscope.predictor.bundle import Bundle, Framework, Interpreter
from mlmodelscope.predictor.contracts import GraphContract
from mlmodelscope.predictor.decoders.base import Options
from mlmodelscope.predictor.pipeline import Pipeline
from mlmodelscope.predictor.signature import Signature, TensorInfo
from mlmodelscope.predictor.startup import Loaded
from mlmodelscope.predictor.workers import Lane
from mlmodelscope.worker import wire
from mlmodelscope.worker.pixels import to_tensor

PAINTS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}

# Finds the red part of its input: the box as fractions, y first, and each pixel's strongest channel.
FIND_RED = """(float[n, 3, 64, 64] x) => (float[n, 1, 4] boxes, float[n, 1] scores, float[n, 1] classes) {
    one = Constant<value = int64[1] {1}>() two = Constant<value = int64[1] {2}>()
    zero = Constant<value = int64[1] {0}>() half = Constant<value = float {127}>()
    side = Constant<value = float {64}>() unit = Constant<value = float {1}>()
    red = Slice(x, zero, one, one) green = Slice(x, one, two, one)
    excess = Sub(red, green) is_red = Greater(excess, half) mask = Cast<to = 1>(is_red)
    rows = ReduceMax<axes = [3], keepdims = 0>(mask) columns = ReduceMax<axes = [2], keepdims = 0>(mask)
    top_index = ArgMax<axis = 2>(rows) left_index = ArgMax<axis = 2>(columns)
    top = Cast<to = 1>(top_index) left = Cast<to = 1>(left_index)
    height = ReduceSum<axes = [2]>(rows) width = ReduceSum<axes = [2]>(columns)
    bottom = Add(top, height) right = Add(left, width)
    edges = Concat<axis = 2>(top, left, bottom, right) boxes = Div(edges, side)
    scores = ReduceMax<axes = [2], keepdims = 0>(rows) classes = Mul(scores, unit)
}"""
BOX_LAYERS = {"boxes_layer": "boxes", "probabilities_layer": "scores", "classes_layer": "classes"}


def encoded(image, kind="PNG", **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def scene(size, box):
    """A blue PNG with a red box."""
    image = Image.new("RGB", size, PAINTS["blue"])
    image.paste(PAINTS["red"], box)
    return encoded(image)


class ScriptedModel:
    """The real pipeline and wire, with a function in the place of the worker's graph and hook."""

    def __init__(self, folder, answer, *, image=None, outputs=None, labels=None, returns=None, **keys):
        parameters = {"dimensions": [3, 8, 8], "layout": "CHW"} if image is None else image
        manifest = {
            "name": "sample",
            "framework": {"name": "Onnxruntime", "version": "1"},
            "inputs": [{"type": "image", "parameters": parameters}],
            "model": {"graph_path": "graph.onnx"},
            "output": {"type": "raw"},
            **(
                {"preprocess": "auto", "postprocess": "def postprocess(ctx, data): return 0"}
                if returns
                else {}
            ),
            **keys,
        }
        document = load_model(yaml.safe_dump(manifest).encode(), Origin("file", "sample.yml"))
        (folder / "labels.txt").write_text("\n".join(labels or ()))
        bundle = Bundle(
            manifest=document.manifest,
            hooks=document.hooks,
            framework=Framework(name="Onnxruntime", version="1", adapter="onnxruntime"),
            device="cpu",
            interpreter=Interpreter(command=()),
            folder=folder,
            files={"features": "labels.txt"} if labels else {},
        )
        signature = Signature(None, outputs and tuple(TensorInfo(*each) for each in outputs))
        loaded = Loaded("1", "3", {"main": GraphContract(signature)}, document.hooks.names)
        self.pipeline = Pipeline(bundle, loaded, ThreadPoolExecutor(1))
        self.lost_bytes = 0
        self._answer = answer if callable(answer) else lambda _: answer
        self._returns = returns

    def predict(self, *images, **options):
        async def run():
            lane = self._lane = Lane(SimpleNamespace(kill=lambda: None, killed=False))
            lane.connection_made(SimpleNamespace(is_closing=lambda: False, writelines=self._reply))
            requests = [await self.pipeline.prepare(image, Options(**options)) for image in images]
            return await self.pipeline.run(lane, requests)

        results = asyncio.run(run())
        return results if len(images) > 1 else results[0]

    def _reply(self, frame):
        [call] = wire.Decoder().feed(b"".join(frame))
        if call["operation"] == "run":
            tensor = call["tensors"][0]
            value = self._answer(to_tensor(tensor, **call["pixels"]) if call["pixels"] else tensor)
        else:
            value = {"data": self._returns(call["data"])}
        reply = b"".join(wire.Encoder().encode({"value": value, "peak_memory": 0, "seconds": 0}))
        marker, text_size, size = wire.HEADER.unpack(reply[: wire.HEADER.size])
        header = wire.HEADER.pack(marker, text_size, size - self.lost_bytes)
        self._lane.data_received(header + reply[wire.HEADER.size : len(reply) - self.lost_bytes])


def floats(*values):
    return [np.array(value, np.float32) for value in values]
