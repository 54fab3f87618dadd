import ssl
import subprocess

import pytest
from support import needs
from support.scripted_server import run_scripted_server

from mlmodelscope.resources import remote


@pytest.fixture(autouse=True)
def quick_backoff(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_DELAY_SECONDS", 0.002)


@pytest.fixture
def secure(tmp_path, monkeypatch):
    """A scripted server behind TLS, with a certificate that requests and git have been told to trust."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    command = [needs.program("openssl"), *options, "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    for name in ("REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"):
        monkeypatch.setenv(name, str(certificate))
    with run_scripted_server(tls) as server:
        yield server
