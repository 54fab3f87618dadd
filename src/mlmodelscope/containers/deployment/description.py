"""What should be running, in terms that belong to neither engine."""

import re
from typing import Literal

from mlmodelscope.containers.needs import short_digest
from mlmodelscope.errors import InputError
from mlmodelscope.manifests.entries import normalize_name
from mlmodelscope.manifests.node import Node
from mlmodelscope.platforms import Device
from mlmodelscope.predictor.serving.config import ServerConfig

OFFICIAL_GATEWAY_IMAGE = "haproxy:3.2"
SECRET_FILES = {"token": ("token",), "link": ("link",), "tls": ("tls.crt", "tls.key")}
"""The gateway's secrets. Callers send the token; the gateway sends replicas the link key in its place."""
Secrets = dict[str, dict[str, str]]
"""The content of each file of each secret."""

_MAX_NAME = 30
_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")
_SERVER = ServerConfig()


class Deployment(Node):
    """The replicas of one model."""

    format: Literal[1] = 1
    name: str
    model: str
    version: str
    framework: str
    """With its version."""
    image: str
    arch: str
    device: Device = "cpu"
    node: str = ""
    """The one node that has the image, where there is no registry."""
    replicas: int = 1
    max_replicas: int = 0
    """Above `replicas`, the engine scales between the two."""
    cpus: float | None = None
    memory_mib: int | None = None
    timeout: int = int(_SERVER.timeout)
    max_queue: int = _SERVER.max_queue
    max_body_mib: int = _SERVER.max_body_mib
    hook_workers: int | None = None

    @property
    def autoscales(self) -> bool:
        return self.max_replicas > self.replicas

    @property
    def image_repo(self) -> str | None:
        repository, by_digest, _ = self.image.partition("@")
        return repository if by_digest else None

    @property
    def request_seconds(self) -> int:
        """The longest that a replica may keep a request."""
        return int(ServerConfig(timeout=self.timeout).queue_seconds + self.timeout) + 5

    def scaled_like(self, other: "Deployment") -> "Deployment":
        return self.model_copy(update={"replicas": other.replicas, "max_replicas": other.max_replicas})


class Gateway(Node):
    """The proxy in front of a group of deployments. Its name starts the name of all that they are made of."""

    format: Literal[1] = 1
    name: str
    source: str = OFFICIAL_GATEWAY_IMAGE
    """The image as it was asked for."""
    image: str = OFFICIAL_GATEWAY_IMAGE
    arch: str = ""
    node: str = ""
    port: int = _SERVER.port
    retry_mib: int = 2
    replicas: int = 2
    service_type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = "ClusterIP"
    dns_seconds: int = 30
    link_sha256: str = ""
    secrets: dict[str, str]
    """A fingerprint of each secret that it has. Empty for one that the user makes."""

    def secret_name(self, kind: str) -> str:
        return f"{self.name}-{kind}-{self.secrets[kind]}".rstrip("-")


def deployment_name(model: str) -> str:
    """A name that both engines accept. Different models never get the same one."""
    name = normalize_name(model).replace("_", "-")
    if _NAME.fullmatch(name) and len(name) <= _MAX_NAME:
        return name
    readable = "-".join(re.findall(r"[a-z0-9]+", name))[: _MAX_NAME - 9].rstrip("-")
    return f"{readable or 'model'}-{short_digest(name)[:8]}"


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name) or len(name) > _MAX_NAME:
        raise InputError(
            f"{name!r} cannot name a deployment",
            code="BAD_NAME",
            hint=f"Use up to {_MAX_NAME} lower-case letters, digits and inner hyphens.",
        )


def check_gateway_name(name: str) -> None:
    # Without hyphens, no two pairs of a gateway and a deployment make the same service name.
    if not re.fullmatch(r"[a-z][a-z0-9]{0,19}", name):
        raise InputError(
            f"{name!r} cannot name a gateway",
            code="BAD_NAME",
            hint="Use up to 20 lower-case letters and digits, with a letter first.",
        )
