import base64
import gzip
import io
import json
import re
import socket
import subprocess

import numpy as np
import pytest
from openapi_spec_validator import validate
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from support.models import CAT
from support.needs import program


def png(color):
    encoded = io.BytesIO()
    Image.new("RGB", (9, 7), color).save(encoded, "PNG")
    return encoded.getvalue()


def npy(array):
    encoded = io.BytesIO()
    np.save(encoded, array)
    return encoded.getvalue()


def curl(server, model, *arguments):
    command = [
        program("curl"),
        "-sS",
        "--fail-with-body",
        *arguments,
        f"{server.url}/v1/models/{model}/predict",
    ]
    return json.loads(subprocess.check_output(command))


def test_plain_curl_works(zoo, tmp_path):
    (tmp_path / "green.png").write_bytes(png((1, 200, 3)))
    best = {"index": 1, "label": "green", "score": 200}
    assert curl(zoo, "main-channel", "--data-binary", f"@{tmp_path}/green.png")["result"][0] == best
    assert curl(zoo, "main_channel", "-F", f"file=@{tmp_path}/green.png")["result"][0] == best
    assert curl(zoo, "sample", "-d", '{"x": [1, 2, 3]}') == {
        "model": "sample",
        "version": "1.10.0",
        "result": {"y": [3, 6, 9]},
    }
    assert curl(zoo, "words", "-d", "héllo there")["result"] == {"letters": 11}
    assert curl(zoo, "words", "-F", "text=abc")["result"] == {"letters": 3}
    assert curl(zoo, "words", "--json", '{"text": "abcd"}')["result"] == {"letters": 4}


def test_an_offer_of_http2_keeps_the_body(zoo, tmp_path):
    (tmp_path / "long.txt").write_text("a" * 1_500_000)
    assert curl(zoo, "words", "--http2", "-d", "hello")["result"] == {"letters": 5}
    assert curl(zoo, "words", "--http2", "-d", f"@{tmp_path}/long.txt")["result"] == {"letters": 1_500_000}


def test_pipelined_requests_are_answered_in_order(zoo):
    head = "POST /v1/models/words/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n{}\r\n"
    lines = ["", "Connection: Upgrade\r\nUpgrade: h2c\r\n", "Connection: close\r\n"]
    calls = "".join(head.format(count, line) + "a" * count for count, line in enumerate(lines, 1))
    with socket.create_connection(("127.0.0.1", zoo.port), timeout=60) as connection:
        connection.sendall(calls.encode())
        assert re.findall(rb'"letters":(\d)', connection.makefile("rb").read()) == [b"1", b"2", b"3"]


def test_a_head_that_never_ends_is_cut_off(zoo):
    with socket.create_connection(("127.0.0.1", zoo.port), timeout=60) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nCookie: ")
        with pytest.raises(ConnectionError):
            for _ in range(64):
                connection.sendall(b"a" * (1 << 20))


@pytest.mark.parametrize(
    "options",
    [
        {"json": [1, 2, 3]},
        {"json": {"inputs": [1, 2, 3]}},
        {"data": npy(np.array([1, 2, 3], np.float32))},
        {"data": gzip.compress(b"[1, 2, 3]"), "headers": {"Content-Encoding": "gzip"}},
        {"data": iter([b"[1, 2", b", 3]"])},
    ],
)
def test_tensors_come_in_many_forms(zoo, options):
    assert zoo.result(**options) == {"y": [3, 6, 9]}


def test_an_image_may_be_base64_and_options_go_in_the_query(zoo):
    body = {"image": base64.b64encode(png((9, 0, 50))).decode()}
    assert zoo.result("Main Channel", json=body, params={"top_k": 1}) == [
        {"index": 2, "label": "blue", "score": 50}
    ]
    assert zoo.result("Main Channel", json=body, params={"raw": "true"}) == {"y": [9, 0, 50]}


def test_each_file_of_a_form_succeeds_or_fails_alone(zoo):
    files = [("file", (f"{n}.png", png((0, n, 0)))) for n in range(2, 40)] + [("file", ("bad.png", b"oops"))]
    *good, bad = zoo.predict("main-channel", files=files).json()["results"]
    assert [(each["input"], each["result"][0]["score"]) for each in good] == [
        (f"{n}.png", n) for n in range(2, 40)
    ]
    assert bad["error"]["code"] == "UNSUPPORTED_FORMAT"


@pytest.mark.parametrize(
    ("model", "factor"),
    [("sample", 3), ("sample/versions/1.2.0", 2), ("sample@~1.2", 2), ("sample/versions/1", 3)],
)
def test_versions_are_chosen_by_range(zoo, model, factor):
    assert zoo.result(model, json=[1, 1, 1]) == {"y": [factor] * 3}


def test_a_request_never_makes_the_server_read_a_path_or_fetch_a_url(zoo, nginx):
    url = nginx.put("cat.jpg", CAT.read_bytes())
    for place in (str(CAT), CAT.as_uri(), url):
        for options in (
            {"data": place},
            {"json": place},
            {"json": {"image": place}},
            {"json": {"url": place}},
        ):
            assert zoo.predict("main-channel", **options).status_code == 400
    assert zoo.result("words", data=str(CAT)) == {"letters": len(str(CAT))}
    assert not nginx.requests()


@pytest.mark.parametrize(
    ("model", "options", "status", "words"),
    [
        ("sample", {"data": "{oops"}, 400, "not JSON"),
        ("sample", {"data": ""}, 400, "not JSON"),
        ("sample", {"json": [1, 2]}, 400, "axis 1"),
        ("sample", {"json": [1, "2", 3]}, 400, "must hold"),
        ("sample", {"json": [1, 2, 1e300]}, 400, "infinity"),
        ("sample", {"json": [1, 2, 3], "params": {"topk": 1}}, 400, "top_k"),
        ("sample", {"json": [1, 2, 3], "params": {"top_k": 0}}, 400, "top_k"),
        ("sample", {"json": [1, 2, 3], "params": {"timeout": "soon"}}, 400, "seconds"),
        (
            "sample",
            {"data": b"--x\r\n", "headers": {"Content-Type": "multipart/form-data; boundary=x"}},
            400,
            "multipart",
        ),
        ("sample", {"data": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "multipart"),
        ("sample", {"data": b"x", "headers": {"Content-Encoding": "gzip"}}, 400, "compressed"),
        ("sample", {"data": bytes(3 << 20)}, 413, "2 MiB"),
        (
            "sample",
            {"data": gzip.compress(bytes(50 << 20)), "headers": {"Content-Encoding": "gzip"}},
            413,
            "2 MiB",
        ),
        ("sample", {"json": [1, 2, 3], "headers": {"Host": "rebound.example"}}, 403, "loopback"),
        ("words", {"data": b"\xff"}, 400, "UTF-8"),
        ("main-channel", {"data": CAT.read_bytes()[:900]}, 400, "damaged"),
        ("nothing", {"json": [1]}, 404, "Main Channel, sample"),
        ("sample@3", {"json": [1]}, 404, "1.10.0, 1.2.0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(zoo, model, options, status, words):
    reply = zoo.predict(model, **options)
    assert reply.status_code == status
    assert words in reply.json()["error"]["message"]


def test_unknown_paths_and_methods(zoo):
    assert zoo.get("/v1/models/sample/predict").status_code == 405
    assert zoo.get("/v3").status_code == 404


def test_the_openapi_description_is_valid_and_true(zoo):
    description = zoo.get("/openapi.json").json()
    validate(description)
    for path, methods in description["paths"].items():
        url = path.format(name="sample", version="1.2.0")
        assert zoo.get(url).status_code == (200 if "get" in methods else 405)


def test_metrics_count_requests_and_time_each_stage(zoo):
    def samples():
        families = text_string_to_metric_families(zoo.get("/metrics").text)
        return {
            (
                sample.name.removeprefix("mlmodelscope_"),
                sample.labels.get("stage") or sample.labels.get("code"),
            ): sample.value
            for family in families
            for sample in family.samples
            if sample.labels.get("model") == "words"
        }

    before = samples()
    for _ in range(3):
        zoo.result("words", data="a")
    after = samples()
    assert after["requests_total", "OK"] - before["requests_total", "OK"] == 3
    for stage in ("preprocess", "queue", "hooks", "inference", "postprocess"):
        assert after["stage_seconds_count", stage] - before["stage_seconds_count", stage] == 3
        assert after["stage_seconds_sum", stage] > before["stage_seconds_sum", stage]
