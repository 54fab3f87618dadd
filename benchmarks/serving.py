"""`modelscope serve` with its defaults, beside tuned peers, under 16 keep-alive clients.

    python benchmarks/serving.py [--work tiny photo 12mp] [--servers ours mosec ...] [--rounds 3]

Needs Linux, wrk, h2load and root: the servers run in a network namespace that has only loopback, so that no
peer can send a usage report. Peers are installed under .tools/ on first use.
"""

import argparse
import base64
import json
import os
import statistics
import struct
import subprocess
import sys
import time
from collections import defaultdict

import grpc
from loading import PORT, Call, requests_per_second, running
from memory import family_mib
from resolve import MODELSCOPE, compile_bytecode
from uv import find_uv_bin
from workloads import (
    KEPT,
    ROOT,
    USUAL_HOOK,
    jpeg,
    resnet18_graph,
    resnet18_manifest,
    tiny_graph,
    tiny_manifest,
)

from mlmodelscope.predictor.serving.v2_messages import MESSAGES

PEERS = {
    "mosec": ["mosec"],
    "fastapi": ["fastapi", "uvicorn[standard]"],
    # Its workers crash with a later uvloop.
    "mlserver": ["mlserver", "uvloop==0.21.0"],
    "bentoml": ["bentoml"],
    "litserve": ["litserve", "python-multipart"],
}
OURS = {
    "ours": ["tiny", "photo", "12mp"],
    "ours-docker": ["tiny", "photo"],
    "ours-v2-binary": ["tiny", "photo"],
    "ours-grpc": ["tiny", "photo"],
    "ours-hooks": ["photo"],
    "ours-openvino-bf16": ["photo"],
}
PEERS_BY_GRPC = {"mlserver-grpc": ["tiny"]}
SECONDS = {"tiny": 3, "photo": 5, "12mp": 8}
ROW = [1.0, 2.0, 3.0, 4.0]
QUIET = {"ORT_DISABLE_TELEMETRY": 1, "BENTOML_DO_NOT_TRACK": True, "PYTHONDONTWRITEBYTECODE": ""}


def install(peer):
    folder = KEPT / "peers" / peer
    if not (folder / "complete").exists():
        uv = [find_uv_bin(), "--quiet", "--no-config"]
        subprocess.run([*uv, "venv", "--clear", f"--python={sys.executable}", folder], check=True)
        packages = [*PEERS[peer], "onnxruntime==1.32.0", "pillow"]
        subprocess.run(
            [*uv, "pip", "install", "--compile-bytecode", f"--python={folder}", *packages], check=True
        )
        (folder / "complete").touch()
    return folder / "bin"


def command_of(server, work):
    server = server.removesuffix("-grpc")
    if server == "bentoml":
        return [
            install(server) / "bentoml",
            "serve",
            "with_bentoml:Service",
            "--host=127.0.0.1",
            f"--port={PORT}",
        ]
    if server in PEERS:
        mosec = ["--address=127.0.0.1", f"--port={PORT}", "--timeout=30000", "--log-level=error"]
        return [
            install(server) / "python",
            ROOT / f"benchmarks/peers/with_{server}.py",
            *mosec * (server == "mosec"),
        ]
    keys = {
        "ours-hooks": {"preprocess": USUAL_HOOK, "postprocess": "auto"},
        "ours-openvino-bf16": {"framework": {"name": "OpenVINO", "version": "latest", "precision": "bf16"}},
    }
    manifest = tiny_manifest() if work == "tiny" else resnet18_manifest(server, **keys.get(server, {}))
    runtime = "docker" if server == "ours-docker" else "local"
    return [MODELSCOPE, "serve", manifest, f"--port={PORT}", f"--runtime={runtime}", "--trust-code"]


def tensor_of(image):
    """Protocol v2's description of the input, and its bytes."""
    if image is None:
        return {"name": "x", "datatype": "FP32", "shape": [1, 4]}, struct.pack("<4f", *ROW)
    return {"name": "image", "datatype": "BYTES", "shape": [1]}, struct.pack("<I", len(image)) + image


def call_of(server, image):
    tensor, content = tensor_of(image)
    if server.startswith("mlserver"):
        data = ROW if image is None else [base64.b64encode(image).decode()]
        return Call("/v2/models/model/infer", json.dumps({"inputs": [tensor | {"data": data}]}).encode())
    if server == "ours-v2-binary":
        inputs = [tensor | {"parameters": {"binary_data_size": len(content)}}]
        head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
        return Call("/v2/models/model/infer", head + content, {"Inference-Header-Content-Length": len(head)})
    path = "/v1/models/model/predict" if server in OURS else "/inference" if server == "mosec" else "/predict"
    if image is None:
        return Call(path, json.dumps({"x": ROW}).encode())
    if server in ("bentoml", "litserve"):
        head = b'--edge\r\nContent-Disposition: form-data; name="request"; filename="a.jpg"\r\n\r\n'
        return Call(
            path, head + image + b"\r\n--edge--\r\n", {"Content-Type": "multipart/form-data; boundary=edge"}
        )
    return Call(path, image, {"Content-Type": "image/jpeg"})


def grpc_call_of(image, port):
    tensor, content = tensor_of(image)
    message = MESSAGES["InferRequest"](
        model_name="model", inputs=[tensor], raw_contents=[content]
    ).SerializeToString()
    path = "/inference.GRPCInferenceService/ModelInfer"
    # h2load does not read gRPC's status, so a real client tries the call first.
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        channel.unary_unary(path)(message, timeout=30, wait_for_ready=True)
    body = struct.pack(">BI", 0, len(message)) + message
    return Call(path, body, {"content-type": "application/grpc", "te": "trailers"}, port=port)


def start(server, work, call):
    graph = tiny_graph() if work == "tiny" else resnet18_graph()
    variables = {"WORK": work, "PORT": PORT, "GRAPH": graph, "PYTHONPATH": ROOT / "benchmarks/peers"}
    homes = {"MLMODELSCOPE_HOME": KEPT / "home", "BENTOML_HOME": KEPT / "bentoml"}
    return running(command_of(server, work), call, **variables, **homes, **QUIET)


def measure(server, work, image):
    call, by_grpc = call_of(server, image), server.endswith("-grpc")
    with start(server, work, call) as process:
        time.sleep(1)
        idle = family_mib(process.pid)
        load = grpc_call_of(image, PORT + (server in PEERS_BY_GRPC)) if by_grpc else call
        requests_per_second(load, 1, grpc=by_grpc)
        return requests_per_second(load, SECONDS[work], grpc=by_grpc), process.seconds_to_answer, idle


def bare_rate():
    command = [sys.executable, ROOT / "benchmarks/bare_runtime.py", resnet18_graph(), "600", "1"]
    return float(subprocess.check_output(command))


def report(work, figures):
    print(
        f"\n{work:20} {'req/s':>8} {'range':>15} {'vs best peer':>13} {'first answer':>13} {'idle RSS':>10}"
    )
    medians = {
        server: list(map(statistics.median, zip(*rounds, strict=True))) for server, rounds in figures.items()
    }
    best = max((rate for server, (rate, *_) in medians.items() if server in PEERS), default=0)
    for server, (rate, *others) in medians.items():
        rates = [rate for rate, *_ in figures[server]]
        spread, ratio = f"{min(rates):.0f}-{max(rates):.0f}", f"{rate / best:.2f}x" if best else ""
        start_and_memory = "{:11.2f} s {:6.0f} MiB".format(*others) if others else ""
        print(f"{server:20} {rate:8.1f} {spread:>15} {ratio:>13} {start_and_memory}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", nargs="+", choices=SECONDS, default=list(SECONDS))
    servers = [*OURS, *PEERS, *PEERS_BY_GRPC]
    parser.add_argument("--servers", nargs="+", choices=servers, default=servers)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    images = {"tiny": None, "photo": jpeg((500, 375)), "12mp": jpeg((4000, 3000))}
    pairs = [
        (server, work)
        for work in arguments.work
        for server in arguments.servers
        if work in (OURS | PEERS_BY_GRPC).get(server, SECONDS)
    ]
    if not arguments.isolated:
        compile_bytecode()
        for server, work in pairs:
            command_of(server, work)
            if server in OURS:
                with start(server, work, call_of(server, images[work])):
                    pass
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv, "--isolated"]
        os.execlp("unshare", "unshare", "--net", *inside)
    for work in arguments.work:
        figures = defaultdict(list)
        for _ in range(arguments.rounds):
            for server in (server for server, other in pairs if other == work):
                figures[server].append(measure(server, work, images[work]))
            if work == "photo":
                figures["bare ONNX Runtime"].append([bare_rate()])
        report(work, figures)


if __name__ == "__main__":
    main()
