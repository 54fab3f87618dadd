"""Makes the calls that it is given with tritonclient, and prints who answered or why nobody did."""

import json
import sys

import numpy as np
from tritonclient.grpc import InferenceServerClient, InferInput
from tritonclient.utils import InferenceServerException

address, token, calls, connection = json.loads(sys.argv[1])
client = InferenceServerClient(address, **connection)
answers = [client.is_server_ready(), client.is_model_ready("sample"), client.is_model_ready("nothing")]
for call in calls:
    rows = np.ones((call.pop("rows", 1), 3), np.float32)
    tensor = InferInput("x", list(rows.shape), "FP32").set_data_from_numpy(rows)
    call["headers"] = {"authorization": f"Bearer {token}"} | call.get("headers", {})
    try:
        reply = client.infer(inputs=[tensor], client_timeout=60, **call).get_response()
        answers.append(f"{reply.model_name} {reply.model_version}")
    except InferenceServerException as error:
        answers.append(f"{error.status().removeprefix('StatusCode.')} {error.message().partition(':')[0]}")
print(json.dumps(answers))
