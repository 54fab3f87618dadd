"""Good and bad requests for ten minutes, while workers are killed. Every answer is checked.

    python benchmarks/soak.py [--seconds 600]

Fails on a wrong answer, an unclear error, or memory that grows.
"""

import argparse
import http.client
import io
import json
import os
import random
import signal
import statistics
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import onnx
import yaml
from loading import CLIENTS, PORT, Call, running
from memory import family_mib
from PIL import Image
from resolve import MODELSCOPE
from workloads import KEPT

GRAPHS = {
    "numbers": "(float[n, 3] x) => (float[n, 3] y) { y = Add(x, x) }",
    "images": "(float[n, 3, 8, 8] x) => (float[n, 3] y) { y = ReduceMean<axes = [2, 3], keepdims = 0>(x) }",
}
MOODY_HOOK = """
import os, time
def preprocess(ctx, data):
    if data[1] == 1: os._exit(1)
    if data[1] == 2: time.sleep(999)
    if data[1] == 3: raise ValueError("as asked")
    return data
"""
# What an innocent request may get when its worker is killed twice, or the machine is overloaded.
CLEAR_ERRORS = ("WORKER_DIED", "OVERLOADED", "DEADLINE_EXCEEDED")
ALLOWED_GROWTH = 1.1


def write_models():
    KEPT.mkdir(parents=True, exist_ok=True)
    image = {"type": "image", "parameters": {"dimensions": [3, 8, 8], "layout": "CHW"}}
    for name, graph, keys in [
        ("numbers", "numbers", {}),
        ("images", "images", {"inputs": [image]}),
        ("hooks", "numbers", {"preprocess": MOODY_HOOK}),
    ]:
        text = f'<ir_version: 7, opset_import: ["" : 13]> main {GRAPHS[graph]}'
        onnx.save(onnx.parser.parse_model(text), KEPT / f"soak-{name}.onnx")
        manifest = {"name": name, "version": "1.0.0", "framework": {"name": "Onnxruntime", "version": "^1"}}
        manifest |= {
            "inputs": [{"type": "raw"}],
            "output": {"type": "raw"},
            "model": {"graph_path": f"soak-{name}.onnx"},
        }
        (KEPT / f"soak-{name}.yml").write_text(yaml.safe_dump(manifest | keys))
        yield KEPT / f"soak-{name}.yml"


def next_request(chance):
    """The model, the body, and the right answer or error code."""
    number, luck = chance.randrange(1 << 20), chance.random()
    model = chance.choice(["numbers", "images", "hooks"])
    if model == "images":
        color, encoded = list(number.to_bytes(3)), io.BytesIO()
        Image.new("RGB", (chance.randrange(1, 99), 40), tuple(color)).save(encoded, "PNG")
        return (
            (model, encoded.getvalue()[:45], "BAD_IMAGE")
            if luck < 0.1
            else (model, encoded.getvalue(), color)
        )
    if model == "hooks" and luck < 0.05:
        mood, code = (
            (2, "DEADLINE_EXCEEDED")
            if luck < 0.0001
            else (1, "WORKER_DIED")
            if luck < 0.0005
            else (3, "HOOK_FAILED")
        )
        return model, json.dumps([number, mood, 0]), code
    if luck > 0.9:
        return model, "{oops", "INVALID_ARGUMENT"
    return model, json.dumps([number, 0, 1]), [2 * number, 0, 2]


def client(seed, deadline):
    chance, outcomes = random.Random(seed), Counter()
    connection = http.client.HTTPConnection("127.0.0.1", PORT, timeout=60)
    while time.monotonic() < deadline:
        model, body, expected = next_request(chance)
        connection.request("POST", f"/v1/models/{model}/predict", body)
        reply = json.load(connection.getresponse())
        got = reply["result"]["y"] if "result" in reply else reply["error"]["code"]
        if got == expected:
            outcomes["the expected error" if isinstance(got, str) else "the right answer"] += 1
        else:
            outcomes[
                got if got in CLEAR_ERRORS else f"WRONG: {got if isinstance(got, str) else 'answer'}"
            ] += 1
    return outcomes


def kill_a_worker(server_pid, chance):
    listing = subprocess.check_output(["ps", "-o", "pid=,args=", "--ppid", str(server_pid)], text=True)
    workers = [int(line.split()[0]) for line in listing.splitlines() if "worker/__main__.py" in line]
    with suppress(ProcessLookupError, IndexError):
        os.kill(chance.choice(workers), signal.SIGKILL)
        return 1
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=int, default=600)
    seconds = parser.parse_args().seconds
    command = [MODELSCOPE, "serve", *write_models(), f"--port={PORT}", "--trust-code", "--timeout=3"]
    first = Call("/v1/models/hooks/predict", b"[1, 0, 1]")
    chance, memory, kills = random.Random(0), [], 0
    with (
        running(command, first, MLMODELSCOPE_HOME=KEPT / "home") as server,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        deadline = time.monotonic() + seconds
        clients = [pool.submit(client, seed, deadline) for seed in range(CLIENTS)]
        while time.monotonic() < deadline:
            time.sleep(3)
            memory.append(family_mib(server.pid))
            kills += kill_a_worker(server.pid, chance)
        outcomes = sum((each.result() for each in clients), Counter())
    fifth = len(memory) // 5
    early, late = statistics.median(memory[fifth : 2 * fifth]), statistics.median(memory[-fifth:])
    for outcome, count in outcomes.most_common():
        print(f"{count:10,}  {outcome}")
    print(f"{kills:10,}  workers killed")
    print(f"memory: {early:.0f} MiB in the second fifth, {late:.0f} MiB in the last")
    raise SystemExit(
        any(outcome.startswith("WRONG") for outcome in outcomes) or late > ALLOWED_GROWTH * early
    )


if __name__ == "__main__":
    main()
