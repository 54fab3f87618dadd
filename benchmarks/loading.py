"""Starts a server, and puts it under load from wrk or h2load on loopback."""

import http.client
import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

PORT = 18080
CLIENTS = 16
START_SECONDS = 300


@dataclass(frozen=True)
class Call:
    path: str
    body: bytes
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})
    method: str = "POST"
    port: int = PORT

    def send(self):
        """The reply's body, or None unless it succeeded."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=START_SECONDS)
        with suppress(OSError, http.client.HTTPException):
            connection.request(self.method, self.path, self.body, self.headers)
            reply = connection.getresponse()
            return reply.read() if reply.status == 200 else None
        return None


@dataclass(frozen=True)
class Running:
    pid: int
    seconds_to_answer: float
    answer: bytes


@contextmanager
def running(command, first_call, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        started = time.perf_counter()
        server = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            while (answer := first_call.send()) is None:
                if server.poll() is not None or time.perf_counter() - started > START_SECONDS:
                    raise SystemExit(f"{command} did not answer:\n{Path(log.name).read_text()}")
                time.sleep(0.005)
            yield Running(server.pid, time.perf_counter() - started, answer)
        finally:
            os.killpg(server.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                server.wait(3)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def requests_per_second(call, seconds, *, grpc=False):
    with tempfile.TemporaryDirectory() as folder:
        body, script = Path(folder, "body"), Path(folder, "post.lua")
        body.write_bytes(call.body)
        script.write_text(f'wrk.method = "POST"; wrk.body = io.open("{body}", "rb"):read("*a")')
        headers = [f"-H{name}: {value}" for name, value in call.headers.items()]
        if grpc:
            command = ["h2load", f"-c{CLIENTS}", f"-D{seconds}", f"-d{body}"]
        else:
            command = ["wrk", "-t1", f"-c{CLIENTS}", f"-d{seconds}s", "--timeout=30s", f"-s{script}"]
        report = subprocess.check_output(
            [*command, *headers, f"http://127.0.0.1:{call.port}{call.path}"], text=True
        )
    if re.search(r"Non-2xx|Socket errors|[1-9]\d* (failed|errored)", report):
        raise SystemExit(f"some requests failed:\n{report}")
    return float(re.search(r"Requests/sec:\s*([\d.]+)|([\d.]+) req/s", report).expand(r"\1\2"))
