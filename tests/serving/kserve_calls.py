"""Calls a server with KServe's clients, and prints what they got.

A process of its own, since KServe and tritonclient register the same protobuf names.
"""

import asyncio
import json
import sys

import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig


def request(name, binary):
    tensor = InferInput(name, [2, 3], "FP32")
    tensor.set_data_from_numpy(np.arange(6, dtype=np.float32).reshape(2, 3), binary_data=binary)
    return InferRequest("sample", [tensor])


async def outcome(call):
    try:
        return (await call).outputs[0].as_numpy().tolist()
    except Exception as error:
        return str(error)


async def main(address):
    url = f"http://{address}"
    rest, grpc = InferenceRESTClient(RESTConfig(protocol="v2")), InferenceGRPCClient(address)
    health = [rest.is_server_live(url), rest.is_server_ready(url), rest.is_model_ready(url, "sample")]
    health += [grpc.is_server_live(), grpc.is_server_ready(), grpc.is_model_ready("sample")]

    async def both(name, binary):
        return [
            await outcome(rest.infer(url, request(name, binary), "sample")),
            await outcome(grpc.infer(request(name, binary))),
        ]

    answers = await both("x", True) + await both("x", False)
    print(
        json.dumps(
            {
                "health": [await probe for probe in health],
                "answers": answers,
                "errors": await both("z", False),
            }
        )
    )


asyncio.run(main(sys.argv[1]))
