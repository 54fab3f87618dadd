"""The limit: ONNX Runtime alone on ready tensors, a single-threaded run on each core.

    python bare_runtime.py GRAPH IMAGES BATCH [WEIGHTS.safetensors]

Prints images a second, without its start-up.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

from mlmodelscope.worker.safetensors import read_safetensors

graph, images, batch = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
if sys.argv[4:]:
    tensors = {name: array for name, array in read_safetensors(sys.argv[4]).items() if array.ndim}
    weights = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in tensors.values()]
    options.add_external_initializers(list(tensors), weights)
session = onnxruntime.InferenceSession(graph, options)
feed = {
    session.get_inputs()[0].name: np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
}
started = time.perf_counter()
with ThreadPoolExecutor(os.cpu_count()) as threads:
    list(threads.map(lambda _: session.run(None, feed), range(images // batch)))
print(images / (time.perf_counter() - started))
