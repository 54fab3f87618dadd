"""Places that model files come from, each of them real: nginx, an S3 store and git."""

import json
import os
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import needs
from support.scripted_server import run_scripted_server
from support.source_servers import run_minio, run_nginx


@pytest.fixture
def nginx(tmp_path_factory):
    """`nginx.put(name, data)` returns the file's URL, and `nginx.requests()` lists what was asked."""
    with run_nginx(tmp_path_factory.mktemp("nginx"), program=needs.program("nginx")) as server:
        yield server


@pytest.fixture
def scripted():
    """Like `nginx`, with a `script` that may change each reply."""
    with run_scripted_server() as server:
        yield server


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with run_minio(tmp_path_factory.mktemp("minio"), needs.program("minio")) as server:
        yield server


@dataclass
class Bucket:
    name: str
    endpoint: str
    client: object

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)
        return f"s3://{self.name}/{key}"

    def make_public(self, actions=("s3:GetObject", "s3:ListBucket")):
        resources = [f"arn:aws:s3:::{self.name}", f"arn:aws:s3:::{self.name}/*"]
        statement = {"Effect": "Allow", "Principal": "*", "Action": actions, "Resource": resources}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        self.client.put_bucket_policy(Bucket=self.name, Policy=policy)


@pytest.fixture
def bucket(minio, monkeypatch):
    """An empty private bucket, with the AWS variables set for it. `bucket.put(key, data)` returns a URL."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in minio.environment.items():
        monkeypatch.setenv(name, value)
    name = f"test-{uuid.uuid4().hex}"
    minio.client.create_bucket(Bucket=name)
    return Bucket(name, minio.url, minio.client)


@dataclass
class Repository:
    path: Path

    @property
    def url(self):
        return f"git::file://{self.path}"

    def git(self, *arguments):
        command = ["git", "-C", self.path, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, files):
        """Commits `{path: bytes}` and returns the commit."""
        for name, data in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(data)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", "Change the model")
        return self.git("rev-parse", "HEAD")

    def track_in_lfs(self, pattern):
        needs.program("git-lfs")
        self.git("lfs", "install", "--local")
        self.git("lfs", "track", pattern)


@pytest.fixture
def repository(tmp_path_factory, monkeypatch):
    """An empty git repository on the branch `main`, with none of the developer's own git settings."""
    needs.program("git")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    repository = Repository(tmp_path_factory.mktemp("git") / "models.git")
    repository.path.mkdir()
    repository.git("init", "--quiet", "--initial-branch=main")
    repository.git("config", "user.name", "Test")
    repository.git("config", "user.email", "test@example.invalid")
    return repository
