"""A real registry server, and a way to run one test against both kinds of registry."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from mlmodelscope.cli.main import main

TOKEN = "a-test-token"


@dataclass
class RegistryServer:
    url: str
    home: Path
    process: subprocess.Popen
    token: str = TOKEN


@contextmanager
def running_registry(home, *arguments, token=TOKEN):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLMODELSCOPE_")}
    environment |= {"MLMODELSCOPE_HOME": str(home), "MLMODELSCOPE_REGISTRY_TOKEN": token}
    command = [sys.executable, "-m", "mlmodelscope", "registry", "serve", "--port=0", "--json", *arguments]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            yield RegistryServer(json.loads(process.stdout.readline())["url"], home, process, token)
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def _shared_registry_server(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def registry_server(_shared_registry_server, monkeypatch):
    """An empty team registry, which commands now use."""
    shutil.rmtree(_shared_registry_server.home / "registry", ignore_errors=True)
    monkeypatch.setenv("MLMODELSCOPE_REGISTRY", _shared_registry_server.url)
    monkeypatch.setenv("MLMODELSCOPE_REGISTRY_TOKEN", TOKEN)
    return _shared_registry_server


@pytest.fixture(params=["local", "remote"])
def either_registry(request, home):
    """Runs the test with the local registry and again with a team's. Gives the store's folder."""
    return (
        request.getfixturevalue("registry_server").home if request.param == "remote" else home
    ) / "registry"


@dataclass
class Output:
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(capsys):
    """Like `cli`, but in this process, for suites that run hundreds of commands."""
    handler = signal.getsignal(signal.SIGTERM)

    def run(*arguments, expect=0):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        output = Output(*capsys.readouterr())
        assert code == expect, output.out + output.err
        return output

    yield run
    signal.signal(signal.SIGTERM, handler)


class _QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        self.server.requests.append(self.path)


@pytest.fixture
def shelf_requests():
    """The paths that `shelf_server` has been asked for."""
    return []


@pytest.fixture
def shelf_server(tmp_path, shelf_requests):
    """The URL at which the test's own folder is served."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietFiles, directory=tmp_path)) as server:
        server.requests = shelf_requests
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
