"""What a user may choose. None keeps what is deployed, or else takes the default."""

from typing import Literal, NamedTuple


class Target(NamedTuple):
    """Which cluster, and which gateway in it."""

    engine: Literal["swarm", "kubernetes"] = "swarm"
    gateway: str = "mlmodelscope"
    """Deployments with the same gateway share its address and token."""
    context: str | None = None
    namespace: str | None = None


class ReplicaOptions(NamedTuple):
    """Each field is the option of `modelscope deploy up` with the same name."""

    replicas: int | None = None
    max_replicas: int | None = None
    cpus: float | None = None
    memory_mib: int | None = None
    timeout: int | None = None
    max_queue: int | None = None
    max_body_mib: int | None = None
    hook_workers: int | None = None


class GatewayOptions(NamedTuple):
    """Each field is the option of `modelscope deploy up` with the same name."""

    port: int | None = None
    retry_mib: int | None = None
    gateway_replicas: int | None = None
    service_type: Literal["ClusterIP", "NodePort", "LoadBalancer"] | None = None
    dns_seconds: int | None = None


WAIT_SECONDS = 600
MAX_REPLICAS = 100
RANGES = {
    "replicas": (1, MAX_REPLICAS),
    "max_replicas": (0, MAX_REPLICAS),
    "cpus": (0.01, 1024),
    "memory_mib": (64, 1 << 24),
    "timeout": (1, 86400),
    "max_queue": (1, 1 << 20),
    "max_body_mib": (1, 2047),
    "hook_workers": (1, 1024),
    "port": (1, 65535),
    "retry_mib": (1, 16),
    "gateway_replicas": (1, 100),
    "dns_seconds": (0, 3600),
}
