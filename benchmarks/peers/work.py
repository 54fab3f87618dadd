"""The model behind every peer, with the usual Pillow and NumPy code. WORK names the workload."""

import os

import numpy as np
import onnxruntime
from usual import preprocess

WORK = os.environ["WORK"]
PORT = int(os.environ["PORT"])
IS_TINY = WORK == "tiny"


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
