"""The model behind every peer, with the usual Pillow and NumPy code. WORK names the workload."""

import io
import os

import numpy as np
import onnxruntime
from PIL import Image

WORK = os.environ["WORK"]
PORT = int(os.environ["PORT"])
IS_TINY = WORK == "tiny"
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def preprocess(content):
    image = Image.open(io.BytesIO(content)).convert("RGB")
    width, height = (256 * side // min(image.size) for side in image.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    image = image.resize((width, height), Image.BILINEAR).crop((left, top, left + 224, top + 224))
    return ((np.asarray(image, np.float32) / 255 - MEAN) / STD).transpose(2, 0, 1)


class Model:
    def __init__(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(os.environ["GRAPH"], options)

    def predict(self, inputs):
        """A result for each row of numbers, or for each image file."""
        if IS_TINY:
            return [{"y": row} for row in self._session.run(None, {"x": np.float32(inputs)})[0].tolist()]
        [logits] = self._session.run(None, {"x": np.stack([preprocess(content) for content in inputs])})
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return [
            [{"index": int(index), "probability": float(row[index])} for index in np.argsort(-row)[:5]]
            for row in weights / weights.sum(axis=1, keepdims=True)
        ]
