"""A user at a test cluster: their command line, their models and their callers."""

import base64
import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import requests

import mlmodelscope
from support.cluster import LOGIN, PRIVATE_REGISTRY, REGISTRY, Host, Network, add_worker, run, start_manager
from support.models import ROOT, write_graph, write_model

GATEWAY_IMAGE = "mlmodelscope.invalid/gateway:bookworm"
IMAGE_REPO, PRIVATE_REPO = f"{REGISTRY}/models", f"{PRIVATE_REGISTRY}/models"
_SCALING = "(float[n, 3] x) => (float[n, 3] y) <float w = {%d}> { y = Mul(x, w) }"
_HOOK = """
import socket
import time

def postprocess(ctx, data):
    time.sleep(%r)
    release = ctx["version"]
    return [{"y": row, "replica": socket.gethostname(), "release": release} for row in data[0]]
"""


def make_gateway_image():
    if run("docker", "image", "inspect", GATEWAY_IMAGE, check=False).returncode:
        run(ROOT / "scripts/make-gateway-image", GATEWAY_IMAGE)
    return GATEWAY_IMAGE


@dataclass
class Site:
    hosts: Network
    manager: Host
    environment: dict[str, str]
    cluster_options: tuple[str, ...] = ()
    up_options: tuple[str, ...] = ()
    workers: list[Host] = field(default_factory=list)

    @classmethod
    def open(cls, hosts, base_image):
        """With a swarm of one node. The product is copied, so that its images stay the same throughout."""
        manager = start_manager(hosts, [base_image, make_gateway_image()])
        shutil.copytree(Path(mlmodelscope.__file__).parent, hosts.folder / "product/mlmodelscope")
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("MLMODELSCOPE_")
        }
        own = {
            "DOCKER_HOST": manager.docker_host,
            "DOCKER_CONFIG": str(manager.folder),
            "PYTHONPATH": str(hosts.folder / "product"),
            "MLMODELSCOPE_HOME": str(hosts.folder / "home"),
            "MLMODELSCOPE_BASE_IMAGE": base_image,
            "MLMODELSCOPE_GATEWAY_IMAGE": GATEWAY_IMAGE,
            "MLMODELSCOPE_TOKEN": secrets.token_hex(),
        }
        return cls(hosts, manager, inherited | own)

    def grow(self):
        """Makes it a swarm of three, which pulls from a registry that only the user has logged in to."""
        if not self.workers:
            self.workers += [add_worker(self.hosts, self.manager, name) for name in ("worker1", "worker2")]
            self.up_options = (f"--image-repo={PRIVATE_REPO}",)
            login = {"auths": {PRIVATE_REGISTRY: {"auth": base64.b64encode(LOGIN.encode()).decode()}}}
            self.manager.write("config.json", login)

    def on(self, kubernetes, dns_seconds):
        return replace(
            self,
            environment=self.environment | {"PATH": f"{kubernetes.programs}:{os.environ['PATH']}"},
            cluster_options=("--engine=kubernetes",),
            up_options=(
                "--service-type=NodePort",
                f"--dns-seconds={dns_seconds}",
                f"--image-repo={IMAGE_REPO}",
            ),
        )

    @property
    def token(self):
        return self.environment["MLMODELSCOPE_TOKEN"]

    def modelscope(self, *arguments, expect=0, **variables):
        command = [sys.executable, "-m", "mlmodelscope", *arguments]
        finished = run(*command, check=False, env=self.environment | variables)
        assert finished.returncode == expect, finished.stdout + finished.stderr
        return finished

    def deploy(self, action, *arguments, **options):
        """Returns what the command prints as JSON."""
        usual = self.cluster_options + self.up_options * (action == "up")
        return json.loads(self.modelscope("deploy", action, "--json", *usual, *arguments, **options).stdout)

    def doubler(self, version, name="sample", factor=2, seconds=0.02):
        """A model whose golden case holds it to doubling, and whose answers say where they came from."""
        folder = self.hosts.folder / "models" / secrets.token_hex(4)
        goldens = [{"name": "ones", "input": "ones.npy", "compare": "outputs"}]
        manifest = write_model(
            folder, _SCALING % 2, name=name, version=version, postprocess=_HOOK % seconds, goldens=goldens
        )
        np.save(folder / "ones.npy", np.ones(3, np.float32))
        self.modelscope("test", manifest, "--record", "--runtime=local", "--trust-code")
        write_graph(folder / "graph.onnx", _SCALING % factor)
        return manifest

    def request(self, method, url, token=True, **options):
        def send():
            with requests.Session() as session:
                session.trust_env = False
                if token:
                    session.headers["Authorization"] = f"Bearer {self.token if token is True else token}"
                return session.request(method, url, timeout=60, **options)

        return self.hosts.call(send)

    def python(self, *arguments, **options):
        """Runs on the test network."""
        command = ["nsenter", f"--target={self.hosts.hub.pid}", "--net", sys.executable, *map(str, arguments)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)

    @contextmanager
    def calling(self, callers, **plan):
        """`callers` are pairs of a protocol and a URL. The tally is filled in at the end."""
        plan = {"callers": callers, "token": self.token, "model": "sample"} | plan
        tally = {}
        with self.python(Path(__file__).with_name("cluster_load.py"), json.dumps(plan)) as process:
            assert process.stdout.readline() == "calling\n"
            yield tally
            if not plan.keys() & {"requests", "seconds"}:
                process.stdin.close()
            tally |= json.loads(process.stdout.readline())

    def steady_load(self, urls):
        return self.calling([(protocol, url) for url in urls for protocol in ("http", "grpc")], pause=0.02)

    def tally(self, callers, **plan):
        with self.calling(callers, **plan) as tally:
            pass
        return tally
