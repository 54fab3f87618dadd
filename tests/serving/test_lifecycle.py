import http.client
import json
import os
import resource
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import tritonclient.grpc
from support.models import write_graph, write_model
from support.needs import program
from support.servers import wait_until
from tritonclient.utils import InferenceServerException

# The first value says how to behave, and the second how long to take.
MOODY = """
    import os, time
    def preprocess(ctx, data):
        print("working on", data[0])
        time.sleep(data[1])
        if data[0] == -1:
            os._exit(9)
        return data
"""


@pytest.fixture
def moody(tmp_path):
    return write_model(tmp_path / "moody", name="moody", preprocess=MOODY)


@pytest.fixture
def plain(tmp_path):
    return write_model(tmp_path / "plain")


@pytest.fixture
def clients():
    with ThreadPoolExecutor(16) as pool:
        yield pool


def code_of(reply):
    return reply.status_code, reply.json().get("error", {}).get("code")


def test_concurrent_requests_get_their_own_answers(runtime, serve, plain, moody, clients):
    server = serve(plain, moody, "--trust-code", "--runtime", runtime)

    def ask(number):
        body = [number, 0] if number % 7 == 0 else [number, 0, 1]
        reply = server.predict("moody" if number % 2 else "sample", json=body)
        return reply.json()["result"]["y"][0] if reply.ok else "refused"

    assert list(clients.map(ask, range(400))) == ["refused" if n % 7 == 0 else 2 * n for n in range(400)]
    assert 'mlmodelscope_stage_seconds_count{model="moody",stage="hooks"' in server.get("/metrics").text


def test_live_at_once_but_ready_only_when_loaded(serve, tmp_path, clients):
    gate = tmp_path / "open"
    hook = f"import os, time\ndef load(ctx):\n    while not os.path.exists({str(gate)!r}): time.sleep(0.01)"
    server = serve(write_model(tmp_path, load=hook), "--trust-code", wait=False)
    assert server.get("/v2/health/live").json() == {"live": True}
    assert server.get("/v2/health/ready").json() == {"ready": False}
    assert not server.is_ready("sample")
    early = clients.submit(server.result, json=[1, 2, 3])
    gate.touch()
    assert early.result() == {"y": [2, 4, 6]}
    assert server.is_ready()


def test_a_model_that_fails_its_checks_gets_no_traffic(serve, plain, tmp_path):
    wrong = write_model(
        tmp_path / "wrong", name="wrong", labels=["a", "b"], output={"type": "classification"}
    )
    server = serve(plain, wrong, wait=False)
    refused = server.predict("wrong", json=[1, 2, 3])
    assert code_of(refused) == (503, "MODEL_UNAVAILABLE")
    assert "2 labels" in refused.text
    assert server.result(json=[1, 2, 3]) == {"y": [2, 4, 6]}
    assert not server.is_ready()
    alone = serve(wrong, wait=False)
    assert alone.process.wait(60) == 1
    assert "LABEL_COUNT_MISMATCH" in alone.log()


def test_a_full_queue_answers_503_with_retry_after(serve, moody, clients):
    server = serve(moody, "--trust-code", "--max-queue=2")
    slow = [clients.submit(server.result, "moody", json=[1, 1.5, 0]) for _ in range(2)]
    wait_until(lambda: 'in_flight{model="moody",version="1.0.0"} 2' in server.get("/metrics").text)
    refused = server.predict("moody", json=[2, 0, 0])
    assert (code_of(refused), refused.headers["Retry-After"]) == ((503, "OVERLOADED"), "1")
    assert [each.result()["y"][0] for each in slow] == [2, 2]
    assert server.result("moody", json=[2, 0, 0])["y"][0] == 4


def test_a_hang_or_a_crash_fails_only_its_own_request(runtime, serve, moody, clients):
    server = serve(moody, "--trust-code", "--timeout=3", "--runtime", runtime)
    hung = clients.submit(server.predict, "moody", json=[7, 999, 0])
    wait_until(lambda: "working on 7" in server.log())
    others = list(clients.map(lambda first: server.predict("moody", json=[first, 0, 0]), [1, 2, -1, 3, 4]))
    assert [code_of(reply) for reply in others] == [(200, None)] * 2 + [(500, "WORKER_DIED")] + [
        (200, None)
    ] * 2
    assert code_of(hung.result()) == (504, "DEADLINE_EXCEEDED")
    assert server.result("moody", json=[5, 0, 0])["y"][0] == 10
    assert {"WORKER_DIED", "DEADLINE_EXCEEDED"} == {
        e["code"] for e in server.events() if e["event"] == "request_failed"
    }


def test_a_request_may_set_its_own_deadline(runtime, serve, moody):
    server = serve(moody, "--trust-code", "--runtime", runtime)
    assert code_of(server.predict("moody", json=[1, 2, 0], params={"timeout": 0.1})) == (
        504,
        "DEADLINE_EXCEEDED",
    )
    assert server.result("moody", json=[2, 0, 0])["y"][0] == 4


def test_a_model_that_keeps_dying_goes_unready_alone_and_recovers(serve, plain, moody):
    server = serve(plain, moody, "--trust-code")
    assert [code_of(server.predict("moody", json=[-1, 0, 0])) for _ in range(6)] == [
        *[(500, "WORKER_DIED")] * 5,
        (503, "MODEL_UNAVAILABLE"),
    ]
    assert (server.is_ready("moody"), server.is_ready("sample"), server.is_ready()) == (False, True, True)
    assert server.result(json=[1, 2, 3]) == {"y": [2, 4, 6]}
    wait_until(lambda: server.is_ready("moody"))
    assert server.result("moody", json=[1, 0, 0])["y"][0] == 2


def test_a_killed_container_is_replaced(docker, serve, tmp_path):
    hook = "import socket\ndef postprocess(ctx, data): return [socket.gethostname()]"
    server = serve(write_model(tmp_path, postprocess=hook))
    first = server.result(json=[1, 2, 3])
    docker("kill", first)
    second = server.result(json=[1, 2, 3])
    assert second != first
    server.process.terminate()
    assert server.process.wait(60) == 0
    assert not docker("ps", "--all", "--quiet", f"--filter=id={second}")


def test_sigterm_drains(serve, moody, tmp_path, clients):
    moody.write_text(
        moody.read_text() + "after_postprocess: |\n  def after_postprocess(): print('goodbye')\n"
    )
    server = serve(moody, "--trust-code", "--drain-seconds=2")
    in_flight = clients.submit(server.result, "moody", json=[1, 3, 0])
    wait_until(lambda: "working on 1" in server.log())
    server.process.terminate()
    wait_until(lambda: not server.is_ready())
    assert server.result("moody", json=[2, 0, 0])["y"][0] == 4
    assert in_flight.result()["y"][0] == 2
    assert server.process.wait(60) == 0
    assert "goodbye" in server.log()
    assert server.events()[-1]["event"] == "stopped"


def test_workers_end_with_a_killed_server(serve, tmp_path):
    hook = "import os\ndef postprocess(ctx, data): return [os.getpid()]"
    server = serve(write_model(tmp_path, postprocess=hook), "--trust-code")
    worker = server.result(json=[1, 2, 3])
    server.process.send_signal(signal.SIGKILL)
    assert wait_until(
        lambda: os.popen(f"{program('ps')} -o stat= -p {worker}").read().strip()[:1] in ("", "Z")
    )


@pytest.mark.slow
def test_an_idle_connection_outlasts_a_proxys_patience(serve, plain):
    connection = http.client.HTTPConnection(serve(plain).address)
    connection.auto_open = False
    connection.connect()
    for pause in (0, 66):
        time.sleep(pause)
        connection.request("POST", "/v1/models/sample/predict", "[1, 2, 3]")
        assert json.load(connection.getresponse())["result"] == {"y": [2, 4, 6]}


def test_a_shells_limit_on_open_files_does_not_turn_callers_away(serve, plain):
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, most))
    try:
        server = serve(plain)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, most))
    with ExitStack() as idle_callers:
        for _ in range(120):
            idle_callers.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        assert server.result(json=[1, 2, 3]) == {"y": [2, 4, 6]}


def test_all_loads_on_first_use_under_a_cap_and_unloads_when_idle(serve, cli, tmp_path):
    cli("add", *(write_model(tmp_path / name, name=name, version="1.0") for name in "abc"))
    cli(
        "add",
        write_model(
            tmp_path / "a2", name="a", version="1.0.1", postprocess="def postprocess(ctx, data): return [0]"
        ),
    )
    server = serve("--all", "--max-models=2", "--idle-seconds=4", "--runtime=local")

    def loaded():
        return {
            model["name"] for model in server.get("/v1/models").json()["models"] if model["state"] == "ready"
        }

    assert loaded() == set()
    for name in ("a/versions/1.0", "b", "a/versions/1.0", "c"):
        assert server.result(name, json=[1, 2, 3]) == {"y": [2, 4, 6]}
    assert loaded() == {"a", "c"}
    wait_until(lambda: not loaded())
    assert "untrusted code" in server.predict("a", json=[1, 2, 3]).text
    assert server.result("b", json=[1, 1, 1]) == {"y": [2, 2, 2]}


def test_beyond_loopback_a_token_is_needed(cli, plain):
    assert "MLMODELSCOPE_TOKEN" in cli("serve", plain, "--host=0.0.0.0", expect=1).stderr


def test_a_token_guards_all_but_the_probes(serve, tmp_path):
    hook = "import os\ndef postprocess(ctx, data): return [str(os.environ)]"
    with socket.create_server(("127.0.0.1", 0)) as spare:
        grpc_port = spare.getsockname()[1]
    options = ["--trust-code", "--access-log", f"--grpc-port={grpc_port}"]
    server = serve(
        write_model(tmp_path, postprocess=hook), *options, environment={"MLMODELSCOPE_TOKEN": "s3cret"}
    )
    right = {"authorization": "Bearer s3cret"}
    assert "s3cret" not in server.result(json=[1, 2, 3], headers=right)
    for headers in ({}, {"authorization": "Bearer wrong"}):
        assert server.predict(json=[1, 2, 3], headers=headers).status_code == 401
        for path in ("/v1/models", "/v2/models/sample", "/v2/models/nothing", "/metrics"):
            assert server.get(path, headers=headers).status_code == 401
    assert server.is_ready("sample")
    for address in (server.address, f"127.0.0.1:{grpc_port}"):
        with tritonclient.grpc.InferenceServerClient(address) as client:
            assert client.is_server_ready()
            assert client.get_model_metadata("sample", headers=right).name == "sample"
            with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
                client.get_model_metadata("sample")
    assert "s3cret" not in server.log()
    assert {200, 401} <= {event["status"] for event in server.events() if event["event"] == "request"}


def test_two_models_with_one_name_and_version_are_refused(warm, cli, plain):
    assert "AMBIGUOUS_MODEL" in cli("serve", plain, plain, "--port=0", expect=1).stderr


def test_a_model_whose_golden_cases_drift_never_gets_ready(runtime, serve, cli, tmp_path):
    (tmp_path / "case.json").write_text("[1, 2, 3]")
    manifest = write_model(tmp_path, goldens=[{"input": "case.json"}])
    cli("test", manifest, "--record")
    assert serve(manifest, "--runtime", runtime).result(json=[1, 1, 1]) == {"y": [2, 2, 2]}

    write_graph(tmp_path / "graph.onnx", "(float[n, 3] x) => (float[n, 3] y) { y = Mul(x, x) }")
    drifted = serve(manifest, "--runtime", runtime, wait=False)
    assert drifted.process.wait(60) == 1
    assert [event.get("code") for event in drifted.events() if "model_" in event["event"]] == ["GOLDEN_DRIFT"]


def test_a_worker_that_is_killed_as_it_loads_fails_no_request(serve, tmp_path):
    doomed = tmp_path / "doomed"
    hook = f"""
        import os
        if os.path.exists({str(doomed)!r}):
            os.remove({str(doomed)!r})
            os._exit(9)
        def postprocess(ctx, data): return [os.getpid()]
    """
    server = serve(write_model(tmp_path, postprocess=hook), "--trust-code", "--hook-workers=1")
    first = server.result(json=[1, 2, 3])
    doomed.touch()
    os.kill(first, signal.SIGKILL)
    assert server.result(json=[1, 2, 3]) != first
    assert not doomed.exists()
