"""Open Inference Protocol v2, through the clients that people use."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import grpc
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from support.models import CAT
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype
from uv import find_uv_bin

ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)


class Triton:
    def __init__(self, protocol, address):
        self.module = getattr(tritonclient, protocol)
        self.client = self.module.InferenceServerClient(address)
        self.as_json = {"as_json": True} if protocol == "grpc" else {}

    def infer(self, model, tensors, outputs=(), binary=True, **options):
        inputs = []
        for name, array in tensors.items():
            inputs.append(self.module.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
            inputs[-1].set_data_from_numpy(array, **({} if binary else {"binary_data": False}))
        wanted = [
            self.module.InferRequestedOutput(name, **({} if binary else {"binary_data": False}))
            for name in outputs
        ]
        return self.client.infer(model, inputs, outputs=wanted or None, **options)


@pytest.fixture(params=["http", "grpc"])
def triton(request, zoo):
    connected = Triton(request.param, zoo.address)
    with connected.client:
        yield connected


def test_health_and_metadata(triton):
    client = triton.client
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("sample", "1.2.0")
    assert not client.is_model_ready("nothing")
    assert "binary_tensor_data" in client.get_server_metadata(**triton.as_json)["extensions"]
    metadata = client.get_model_metadata("sample", **triton.as_json)
    assert metadata["versions"] == ["1.10.0", "1.2.0"]
    [tensor] = metadata["inputs"]
    assert (tensor["name"], tensor["datatype"], list(map(int, tensor["shape"]))) == ("x", "FP32", [-1, 3])


def test_tensors_by_version(triton):
    np.testing.assert_array_equal(triton.infer("sample", {"x": ROWS}).as_numpy("y"), ROWS * 3, strict=True)
    older = triton.infer("sample", {"x": ROWS}, model_version="1.2.0", request_id="seven")
    np.testing.assert_array_equal(older.as_numpy("y"), ROWS * 2)
    assert older.get_response(**triton.as_json)["id"] == "seven"


def test_every_kind_of_element_and_a_choice_of_outputs(triton):
    tensors = {
        "word": np.array(["é".encode(), b""], object),
        "ids": np.array([[1, 2**60], [-3, 4]]),
        "half": np.array([0.5, -2], np.float16),
        "flag": np.array([True, False]),
    }
    reply = triton.infer("types", tensors)
    np.testing.assert_array_equal(reply.as_numpy("ids_out"), tensors["ids"] * 2, strict=True)
    np.testing.assert_array_equal(reply.as_numpy("half_out"), tensors["half"], strict=True)
    assert reply.as_numpy("flag_out").tolist() == [False, True]
    assert reply.as_numpy("word_out").tolist() == ["é".encode(), b""]
    assert triton.infer("types", tensors, ["flag_out"]).as_numpy("ids_out") is None


def test_files_go_in_as_bytes_and_results_come_out_as_json(triton, zoo):
    files = {"image": np.array([CAT.read_bytes()] * 2, object)}
    plain = zoo.result("main-channel", data=CAT.read_bytes(), params={"top_k": 2})
    results = triton.infer("main-channel", files, parameters={"top_k": 2}).as_numpy("result")
    assert [json.loads(result) for result in results] == [plain, plain]
    assert triton.infer("main-channel", files, ["y"]).as_numpy("y")[1, 0] == pytest.approx(plain[0]["score"])


def test_an_image_model_also_takes_ready_tensors(triton):
    pixels = np.ones((2, 3, 8, 8), np.float32) * ROWS[:, :, None, None]
    np.testing.assert_array_equal(triton.infer("main-channel", {"x": pixels}).as_numpy("y"), ROWS)
    results = triton.infer("main-channel", {"x": pixels}, ["result"]).as_numpy("result")
    assert [json.loads(result)[0]["score"] for result in results] == [2, 5]


def test_hooks_apply_to_each_item(triton):
    results = triton.infer("words", {"text": np.array(["ab", "c d e"], object)}).as_numpy("result")
    assert [json.loads(result) for result in results] == [{"letters": 2}, {"letters": 5}]


@pytest.mark.parametrize(
    ("model", "tensors", "outputs", "words"),
    [
        ("nothing", {"x": ROWS}, [], "MODEL_NOT_FOUND"),
        ("sample", {"z": ROWS}, [], "takes x, not z"),
        ("sample", {"x": ROWS.astype(np.float64)}, [], "float64"),
        ("sample", {"x": ROWS.T.copy()}, [], "axis 1"),
        ("sample", {"x": ROWS}, ["z"], "no output 'z'"),
    ],
)
def test_errors_reach_the_client(triton, model, tensors, outputs, words):
    with pytest.raises(InferenceServerException, match=words):
        triton.infer(model, tensors, outputs)


@pytest.mark.parametrize(
    "options",
    [
        {"binary": False},
        {"request_compression_algorithm": "gzip"},
        {"request_compression_algorithm": "deflate"},
    ],
)
def test_rest_without_binary_tensors_and_with_compression(zoo, options):
    reply = Triton("http", zoo.address).infer("sample", {"x": ROWS}, ["y"], **options)
    np.testing.assert_array_equal(reply.as_numpy("y"), ROWS * 3)


def test_grpc_takes_typed_contents(zoo):
    request = service_pb2.ModelInferRequest(model_name="sample")
    request.inputs.add(name="x", datatype="FP32", shape=[1, 3]).contents.fp32_contents.extend([1, 2, 3])
    with grpc.insecure_channel(zoo.address) as channel:
        reply = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
    assert np.frombuffer(reply.raw_output_contents[0], np.float32).tolist() == [3, 6, 9]


def test_an_image_in_json_is_base64(zoo):
    tensor = {
        "name": "image",
        "datatype": "BYTES",
        "shape": [1],
        "data": [base64.b64encode(CAT.read_bytes()).decode()],
    }
    [output] = zoo.post("/v2/models/main-channel/infer", json={"inputs": [tensor]}).json()["outputs"]
    assert json.loads(output["data"][0])[0]["index"] == 0


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [2, 3]},
        {"shape": [-1, 3]},
        {"shape": [3, 1], "data": [[1, 2, 3]]},
        {"shape": [0, 10**30], "data": []},
        {"shape": "3"},
        {"datatype": "FP128"},
        {"datatype": "INT8", "data": [1, 2, 300]},
        {"data": ["1", 2, 3]},
        {"data": [[1], [2, 3]]},
        {"data": None},
        {"parameters": {"binary_data_size": 12}},
    ],
    ids=str,
)
def test_a_malformed_tensor_is_refused_in_the_protocols_form(zoo, change):
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [1, 2, 3]} | change
    reply = zoo.post("/v2/models/sample/infer", json={"inputs": [tensor]})
    assert (reply.status_code, reply.headers["content-type"]) == (400, "application/json")
    assert reply.json()["error"].startswith("INVALID_ARGUMENT")


@pytest.mark.slow
def test_kserves_clients(zoo):
    uv_run = [find_uv_bin(), "run", "--quiet", "--no-project", "--isolated", "--python", sys.executable]
    script = Path(__file__).with_name("kserve_calls.py")
    seen = json.loads(
        subprocess.check_output([*uv_run, "--with=kserve==0.21.0", script, zoo.address]).splitlines()[-1]
    )
    assert seen["health"] == [True] * 6
    assert seen["answers"] == [(ROWS * 3).tolist()] * 4
    assert all("takes x, not z" in error for error in seen["errors"])
