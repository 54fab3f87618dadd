"""A Docker engine: its images, and the limits that its containers are given."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
from docker.errors import APIError, DockerException, NotFound
from docker.types import DeviceRequest, Mount

from mlmodelscope.containers.docker_client import connect, follow, reporting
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
