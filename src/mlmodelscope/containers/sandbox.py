"""The container that runs a model for this process."""

import socket
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from docker.types import LogConfig

from mlmodelscope.containers.docker_client import frames, reporting
from mlmodelscope.containers.docker_engine import LABEL, NOBODY, SCRATCH, Engine, Image
from mlmodelscope.platforms import Device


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
