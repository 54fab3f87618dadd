"""A Docker engine's images, and the confined containers that run models."""

import socket
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
from docker.errors import APIError, DockerException, NotFound
from docker.types import DeviceRequest, LogConfig, Mount

from mlmodelscope.containers.docker_client import connect, follow, frames, reporting
from mlmodelscope.errors import SetupError
from mlmodelscope.platforms import Device, normalize_arch
from mlmodelscope.progress import Reporter

LABEL = "org.mlmodelscope"
SCRATCH = "/scratch"
NOBODY = 65534
MAX_PROCESSES = 2048
_MEMORY_SHARE = 0.8


@dataclass(frozen=True)
class Image:
    id: str
    arch: str
    size: int
    """In bytes, with the layers below it."""


class Engine:
    platform: str | None = None
    """What it builds for, where that is not its own."""

    def __init__(self) -> None:
        try:
            self.api = connect()
            self._info = self.api.info()
        except (DockerException, requests.RequestException) as error:
            raise SetupError(
                f"Docker cannot be reached: {error}",
                code="NO_DOCKER",
                hint="Start Docker, or set DOCKER_HOST.",
            ) from None
        self.arch = normalize_arch(self._info["Architecture"])

    def close(self) -> None:
        self.api.close()

    def find_image(self, name: str, hint: str = "") -> Image | None:
        with reporting(f"the image {name} could not be looked up", hint=hint):
            try:
                found = self.api.inspect_image(name)
            except NotFound:
                return None
        return Image(found["Id"], found.get("Architecture", ""), found["Size"])

    def pull(self, name: str, reporter: Reporter, hint: str) -> Image:
        failure = f"the image {name} could not be pulled"
        with reporter.task(f"Pulling {name}"), reporting(failure, "PULL_FAILED", hint):
            follow(self.api.pull(name, stream=True, decode=True, platform=self.platform))
        return self.image(name)

    def image(self, name: str) -> Image:
        """One that has just been pulled or made, for whatever platform."""
        if image := Engine.find_image(self, name):
            return image
        raise SetupError(f"the image {name} was removed as soon as it was there", code="DOCKER_FAILED")

    def remove_container(self, name: str) -> None:
        with suppress(DockerException, requests.RequestException):
            try:
                self.api.remove_container(name, v=True, force=True)
            except NotFound:
                return
            except APIError:
                # The engine is already removing it.
                self.api.wait(name, condition="removed")

    @contextmanager
    def without_time_limit(self) -> Iterator[None]:
        """The engine is silent for as long as it takes to store or remove a large layer."""
        limit, self.api.timeout = self.api.timeout, None  # type: ignore[assignment]
        try:
            yield
        finally:
            self.api.timeout = limit

    def restrictions(self) -> dict[str, Any]:
        """The host settings of every container, even one that only builds."""
        return {
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "pids_limit": MAX_PROCESSES,
            "mem_limit": int(self._info["MemTotal"] * _MEMORY_SHARE),
        }

    def confinement(self, mounts: Mapping[str, Path], device: Device) -> dict[str, Any]:
        """The host settings of every container that may run a manifest's code. Mounts are read-only."""
        restrictions = self.restrictions()
        memory = restrictions["mem_limit"]
        return restrictions | {
            "read_only": True,
            "ipc_mode": "none",
            "tmpfs": {SCRATCH: f"uid={NOBODY},exec,size={memory // 4}", "/dev/mqueue": "ro"},
            "mounts": [
                Mount(target, str(source), "bind", read_only=True) for target, source in mounts.items()
            ],
            "device_requests": [DeviceRequest(count=-1, capabilities=[["gpu"]])] if device == "gpu" else None,
        }


class Sandbox:
    """A confined container with no network, reached through its standard streams."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._api = engine.api
        # Named here, so that it can be removed even if Ctrl-C lands before the engine has answered.
        self._name = f"mlmodelscope-{uuid.uuid4().hex[:12]}"

    def open(self, image: Image, command: Sequence[str], mounts: Mapping[str, Path], device: Device) -> None:
        try:
            with reporting("the container did not start", "CONTAINER_FAILED"):
                self._create(image, command, self._engine.confinement(mounts, device))
                streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                # Kept, since the connection closes with it.
                self._attachment = self._api.attach_socket(self._name, streams)
                self._socket: socket.socket = getattr(self._attachment, "_sock", self._attachment)
                self._socket.settimeout(None)
                self._api.start(self._name)
        except BaseException:
            self.remove()
            raise

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._socket.sendall(data)

    def output(self) -> Iterator[tuple[bool, bytes]]:
        """Until the container ends: whether each piece is from stdout, and the piece."""
        # The SDK's own reader polls the socket, and so waits for ever on what TLS has already decrypted.
        return frames(self._socket.makefile("rb"))

    def remove(self) -> None:
        self._engine.remove_container(self._name)

    def _create(self, image: Image, command: Sequence[str], confinement: dict[str, Any]) -> None:
        self._api.create_container(
            image.id,
            name=self._name,
            platform=self._engine.platform,
            entrypoint=list(command),
            user=f"{NOBODY}:{NOBODY}",
            working_dir=SCRATCH,
            environment={"HOME": SCRATCH, "TMPDIR": SCRATCH},
            labels={LABEL: "sandbox"},
            # The input closes with our connection, so the container also ends if this process is killed.
            stdin_open=True,
            healthcheck={"test": ["NONE"]},
            # The user's proxy settings may hold a password.
            use_config_proxy=False,
            host_config=self._api.create_host_config(
                **confinement, network_mode="none", auto_remove=True, log_config=LogConfig(type="none")
            ),
        )
