import base64
import json
import os
import sys
from pathlib import Path

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.types import InferenceResponse
from work import IS_TINY, PORT, WORK, Model


class Runtime(MLModel):
    async def load(self):
        self.model = Model()
        return True

    async def predict(self, payload):
        [tensor] = payload.inputs
        if IS_TINY:
            results = self.model.predict(NumpyCodec.decode_input(tensor))
            output = NumpyCodec.encode_output("y", np.float32([result["y"] for result in results]))
        else:
            results = self.model.predict([base64.b64decode(text) for text in tensor.data])
            output = StringCodec.encode_output("result", list(map(json.dumps, results)), use_bytes=False)
        return InferenceResponse(model_name=self.name, outputs=[output])


if __name__ == "__main__":
    server = {"host": "127.0.0.1", "http_port": PORT, "grpc_port": PORT + 1, "debug": False}
    server |= {"metrics_endpoint": None, "parallel_workers": 0 if IS_TINY else 2}
    batching = {"max_batch_size": 4, "max_batch_time": 0.002} if WORK == "photo" else {}
    model = {"name": "model", "implementation": "with_mlserver.Runtime", **batching}
    Path("settings.json").write_text(json.dumps(server))
    Path("model-settings.json").write_text(json.dumps(model))
    os.execl(Path(sys.executable).with_name("mlserver"), "mlserver", "start", ".")
