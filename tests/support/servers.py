"""`modelscope serve` as a real process."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import requests


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return outcome


class Server:
    def __init__(self, process, log_path):
        self.process = process
        self._log_path = log_path
        announcement = process.stdout.readline()
        assert announcement.startswith(b'{"url"'), log_path.read_text()
        self.port = int(json.loads(announcement)["url"].rpartition(":")[2])
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"

    def get(self, path, **options):
        return requests.get(self.url + path, timeout=120, **options)

    def post(self, path, **options):
        return requests.post(self.url + path, timeout=120, **options)

    def predict(self, model="sample", **options):
        return self.post(f"/v1/models/{model}/predict", **options)

    def result(self, model="sample", **options):
        reply = self.predict(model, **options)
        assert reply.status_code == 200, reply.text
        return reply.json()["result"]

    def is_ready(self, model=None):
        assert self.process.poll() is None, self.log()
        return self.get(f"/v2/models/{model}/ready" if model else "/v2/health/ready").status_code == 200

    def log(self):
        return self._log_path.read_text()

    def events(self):
        return [json.loads(line) for line in self.log().splitlines() if line.startswith("{")]


@contextmanager
def run_server(log_path, *arguments, wait=True, environment=None):
    command = [sys.executable, "-m", "mlmodelscope", "serve", "--port=0", "--json", "--drain-seconds=0"]
    with (
        log_path.open("wb") as log,
        subprocess.Popen(
            [*command, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | (environment or {}),
        ) as process,
    ):
        try:
            server = Server(process, log_path)
            if wait:
                wait_until(server.is_ready)
            yield server
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(15)
            process.kill()
