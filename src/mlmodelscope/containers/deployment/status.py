"""What is running, as it is reported."""

from dataclasses import asdict, dataclass
from typing import Any

from mlmodelscope.containers.deployment.cluster import Replica
from mlmodelscope.containers.deployment.description import Deployment


@dataclass(frozen=True)
class DeploymentStatus:
    deployment: Deployment
    previous: Deployment | None
    """What `rollback` would return to."""
    replicas: tuple[Replica, ...]

    @property
    def ready(self) -> int:
        return sum(replica.state == "ready" for replica in self.replicas)

    def to_json(self) -> dict[str, Any]:
        shown = {"name", "model", "version", "framework", "image", "arch", "device"}
        return self.deployment.model_dump(include=shown) | {
            "wanted": self.deployment.replicas,
            "ready": self.ready,
            "previous": self.previous and self.previous.model_dump(include={"version", "framework", "image"}),
            "replicas": list(map(asdict, self.replicas)),
        }


@dataclass(frozen=True)
class ClusterStatus:
    urls: tuple[str, ...] = ()
    """Where the gateway answers."""
    gateways: tuple[Replica, ...] = ()
    deployments: tuple[DeploymentStatus, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            "urls": list(self.urls),
            "gateways": list(map(asdict, self.gateways)),
            "deployments": [each.to_json() for each in self.deployments],
        }
