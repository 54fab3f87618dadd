"""Reads what Swarm says of its tasks and nodes."""

from typing import Any

from mlmodelscope.containers.deployment.cluster import Replica
from mlmodelscope.containers.deployment.swarm_services import Spec
from mlmodelscope.containers.deployment.workloads import REVISION, VERSION
from mlmodelscope.platforms import normalize_arch


def replica_of(task: Spec, node: Spec | None) -> Replica | None:
    status, labels = task["Status"], task["Spec"]["ContainerSpec"]["Labels"]
    wanted = task["DesiredState"] in ("ready", "running")
    state: Any
    if node and node["Status"]["State"] != "ready":
        return None
    if status["State"] in ("failed", "rejected"):
        state = "failed"
    elif status["State"] == "running":
        state = "ready" if wanted else "stopping"
    elif wanted and status["State"] not in ("complete", "shutdown"):
        state = "waiting" if status["State"] in ("new", "pending") else "starting"
    else:
        return None
    host = node["Description"]["Hostname"] if node else ""
    return Replica(task["ID"], host, state, labels[VERSION], labels[REVISION], status.get("Err", ""))


def creation_of(task: Spec) -> str:
    return str(task["CreatedAt"])


def arch_of(node: Spec) -> str:
    return normalize_arch(node["Description"]["Platform"]["Architecture"])


def gpu_kind_of(node: Spec) -> str:
    """Each site names the resource itself, as `gpu` or `NVIDIA-GPU`."""
    resources = node["Description"]["Resources"].get("GenericResources", [])
    kinds = (described["Kind"] for resource in resources for described in resource.values())
    return next((kind for kind in kinds if "gpu" in kind.lower()), "")


def address_of(node: Spec) -> str:
    address = node["Status"]["Addr"]
    if address == "0.0.0.0":
        return str(node["ManagerStatus"]["Addr"].rpartition(":")[0])
    return f"[{address}]" if ":" in address else str(address)
