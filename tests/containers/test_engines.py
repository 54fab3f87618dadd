"""The ways of reaching a Docker engine."""

import pytest
from support.cluster_kubernetes import make_certificate
from support.models import write_model
from support.needs import program
from support.source_servers import free_port, serving

TLS_DOOR = """
listen engine
  bind 127.0.0.1:{port} ssl crt {folder}/both.pem verify required ca-file {folder}/cert.pem
  timeout client 5m
  timeout server 5m
  timeout connect 5s
  server docker unix@{socket}
"""


def test_a_misspelt_context_is_not_taken_for_this_machine(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("DOCKER_CONTEXT", "prodution")
    assert "no context named prodution" in cli("deploy", "status", expect=1).stderr


def test_a_model_runs_through_a_context_with_tls(docker, cli, tmp_path, monkeypatch):
    host = docker("context", "inspect", "--format={{.Endpoints.docker.Host}}")
    if not host.startswith("unix://"):
        pytest.skip("the engine is not on a Unix socket")
    key, certificate, port = tmp_path / "key.pem", tmp_path / "cert.pem", free_port()
    make_certificate(key, certificate, "127.0.0.1")
    (tmp_path / "both.pem").write_text(certificate.read_text() + key.read_text())
    config = tmp_path / "haproxy.cfg"
    config.write_text(TLS_DOOR.format(port=port, folder=tmp_path, socket=host.removeprefix("unix://")))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    endpoint = f"host=tcp://127.0.0.1:{port},ca={certificate},cert={certificate},key={key}"
    docker("context", "create", "secure", f"--docker={endpoint}")
    docker("context", "use", "secure")
    (tmp_path / "input.json").write_text("[1, 2, 3]")
    with serving([program("haproxy"), "-db", "-f", config], port, tmp_path / "haproxy.log"):
        arguments = write_model(tmp_path), tmp_path / "input.json", "--runtime=docker", "--json"
        assert "[2.0,4.0,6.0]" in cli("predict", *arguments, timeout=300).stdout
