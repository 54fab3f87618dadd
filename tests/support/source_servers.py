"""Real servers for model files, on loopback: nginx, MinIO and sshd. The benchmarks use them too."""

import getpass
import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

S3_KEY, S3_SECRET = "test-key", "test-secret-for-minio"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(command, port, log, **options):
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        wait_until(lambda: process.poll() is not None or is_listening(port), command[0])
        assert process.poll() is None, log.read_text()
        yield
    finally:
        process.terminate()
        process.wait()


@dataclass
class Nginx:
    root: Path
    url: str
    slow_url: str
    """The same files, or the upstream's, with each connection's rate limited."""
    log: Path

    def put(self, name, data):
        """Publishes a file that was written a while ago, as real ones were, and returns its URL."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        written = path.stat().st_mtime + 1 if path.exists() else time.time() - 3600
        path.write_bytes(data)
        os.utime(path, (written, written))
        return f"{self.url}/{name}"

    def requests(self):
        """The method, path, status and body size of each finished request."""
        with urllib.request.urlopen(f"{self.url}/.flush"):
            rows = [line.split() for line in self.log.read_text().splitlines()]
        return [(method, path, int(status), int(size)) for method, path, status, size in rows]

    def bytes_sent(self):
        return sum(size for _, _, status, size in self.requests() if status < 300)


@contextmanager
def run_nginx(folder, rate="4m", upstream=None, program="nginx"):
    root, port, slow_port = folder / "files", free_port(), free_port()
    root.mkdir(parents=True, exist_ok=True)
    proxy = (
        (
            f"proxy_pass {upstream}; proxy_set_header Host $http_host; proxy_http_version 1.1; "
            "proxy_max_temp_file_size 0; proxy_buffers 16 256k; proxy_buffer_size 256k;"
        )
        if upstream
        else ""
    )
    temporary = " ".join(
        f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid;
        events {{ worker_connections 1024; }}
        http {{
            {temporary}
            log_format short '$request_method $uri $status $body_bytes_sent';
            access_log access.log short;
            default_type application/octet-stream;
            sendfile on; root files;
            server {{ listen 127.0.0.1:{port}; location = /.flush {{ access_log off; return 204; }} }}
            server {{ listen 127.0.0.1:{slow_port}; limit_rate {rate}; location / {{ {proxy} }} }}
        }}
    """)
    with serving(
        [program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], slow_port, folder / "error.log"
    ):
        yield Nginx(root, f"http://127.0.0.1:{port}", f"http://127.0.0.1:{slow_port}", folder / "access.log")


@dataclass
class Minio:
    url: str
    client: object
    """A boto3 client with full rights."""

    @property
    def environment(self):
        """What a user of this store would set, and none of the developer's own AWS settings."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": S3_KEY,
            "AWS_SECRET_ACCESS_KEY": S3_SECRET,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
        }


@contextmanager
def run_minio(folder, program="minio"):
    import boto3

    port = free_port()
    url = f"http://127.0.0.1:{port}"
    environment = os.environ | {
        "MINIO_ROOT_USER": S3_KEY,
        "MINIO_ROOT_PASSWORD": S3_SECRET,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CI_CD": "1",
    }
    command = [
        program,
        "server",
        "--address",
        f"127.0.0.1:{port}",
        "--certs-dir",
        folder / "certs",
        folder / "data",
    ]

    def is_ready():
        try:
            with urllib.request.urlopen(f"{url}/minio/health/cluster"):
                return True
        except urllib.error.URLError:
            return False

    (folder / "data").mkdir(parents=True)
    with serving(command, port, folder / "minio.log", env=environment):
        wait_until(is_ready, "MinIO")
        session = boto3.Session(S3_KEY, S3_SECRET, region_name="us-east-1")
        yield Minio(url, session.client("s3", endpoint_url=url))


@contextmanager
def run_sshd(folder, program):
    """Yields the `user@host:port` and the ssh command that logs in there with a key made for the test."""
    port = free_port()
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    options = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": folder / "host",
        "AuthorizedKeysFile": folder / "user.pub",
        "PidFile": "none",
        "StrictModes": "no",
        "PasswordAuthentication": "no",
        "KbdInteractiveAuthentication": "no",
    }
    command = [program, "-D", "-e", "-f", os.devnull, *(f"-o{key}={value}" for key, value in options.items())]
    with serving(command, port, folder / "sshd.log"):
        ssh = f"ssh -F none -i {folder}/user -o IdentitiesOnly=yes -o UserKnownHostsFile={folder}/known_hosts"
        yield f"{getpass.getuser()}@127.0.0.1:{port}", ssh
