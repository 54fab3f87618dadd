"""Workloads as Swarm services."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mlmodelscope.containers.deployment import workloads
from mlmodelscope.containers.deployment.description import SECRET_FILES, Gateway
from mlmodelscope.containers.deployment.workloads import FILES_FOLDER, PORT, STATUS_PORT, Workload
from mlmodelscope.containers.docker_engine import MAX_PROCESSES, NOBODY
from mlmodelscope.containers.needs import short_digest

Spec = dict[str, Any]
ROUTES_PART = "routes"

_SECOND = 10**9
# A host port is free for the next gateway only once this one has gone.
_GATEWAY_STOP_SECONDS = 10
_GATEWAY_CHECK = {
    "Test": ["CMD", "bash", "-c", f": </dev/tcp/127.0.0.1/{STATUS_PORT}"],
    "Interval": 3 * _SECOND,
    "Timeout": 10 * _SECOND,
    "StartPeriod": 600 * _SECOND,
    "Retries": 5,
}
_ROUTES_SERVER = f"""\
global
  maxconn 200
  tune.bufsize 600000
frontend routes
  mode http
  timeout client 5s
  bind :{PORT}
  http-request return status 200 content-type text/plain file {FILES_FOLDER}/routes.cfg
"""


def gateway_workload(gateway: Gateway) -> Workload:
    return workloads.gateway_workload(
        gateway, (f"tasks.{gateway.name}-{ROUTES_PART}",), {}, _GATEWAY_STOP_SECONDS
    )


def routes_workload(gateway: Gateway, config: str) -> Workload:
    """Swarm restarts a service to change its files, so gateways fetch their routes from this one."""
    return replace(
        gateway_workload(gateway),
        part=ROUTES_PART,
        memory_mib=256,
        reserved_cpus=0,
        reserved_mib=0,
        stop_seconds=1,
        command=("haproxy", "-db", "-f", f"{FILES_FOLDER}/haproxy.cfg"),
        arguments=(),
        files={"haproxy.cfg": _ROUTES_SERVER, "routes.cfg": config},
        secrets={},
    )


def config_name(owner: str, content: str) -> str:
    return f"{owner}-file-{short_digest(content)}"


def secret_file_name(secret: str, file: str) -> str:
    """A Swarm secret is one file."""
    return secret + "".join(file.partition(".")[1:])


def replica_service(
    workload: Workload, count: int, network: str, environment: Sequence[str], gpu_kind: str
) -> Spec:
    # All new replicas start together, which spreads them evenly. Each old one stays until its own is healthy.
    spec = _service(workload, [network], {}, {"Order": "start-first", "Parallelism": 0})
    spec["mode"] = {"Replicated": {"Replicas": count}}
    spec["task_template"]["ContainerSpec"]["Env"] = list(environment)
    if workload.needs_gpu:
        gpu = {"DiscreteResourceSpec": {"Kind": gpu_kind, "Value": 1}}
        spec["task_template"]["Resources"]["Reservations"]["GenericResources"] = [gpu]
    return spec


def gateway_service(workload: Workload, port: int, networks: Sequence[str], ids: Mapping[str, str]) -> Spec:
    spec = _service(workload, networks, ids, {"Order": "stop-first", "Parallelism": 1})
    spec["mode"] = {"Global": {}}
    spec["task_template"]["ContainerSpec"]["Healthcheck"] = _GATEWAY_CHECK
    spec["endpoint_spec"]["Ports"] = [{"TargetPort": PORT, "PublishedPort": port, "PublishMode": "host"}]
    return spec


def routes_service(workload: Workload, network: str, ids: Mapping[str, str]) -> Spec:
    # Old and new never overlap, or gateways would change back and forth.
    spec = _service(workload, [network], ids, {"Order": "stop-first", "Parallelism": 0})
    return spec | {"mode": {"Replicated": {"Replicas": 1}}}


def _service(workload: Workload, networks: Sequence[str], ids: Mapping[str, str], update: Spec) -> Spec:
    """The arguments of the SDK's `create_service`. `ids` are those of secrets and configs, by name."""

    def mounted(kind: str, name: str, path: str) -> Spec:
        file = {"Name": path, "UID": str(NOBODY), "GID": str(NOBODY), "Mode": 0o400}
        return {f"{kind}ID": ids[name], f"{kind}Name": name, "File": file}

    scratch = {"SizeBytes": workload.memory_mib << 18, "Mode": 0o1777}
    container = {
        "Image": workload.image,
        "Command": list(workload.command),
        "Args": list(workload.arguments),
        "Labels": workload.labels
        | {workloads.REVISION: workload.revision, workloads.VERSION: workload.version},
        "User": f"{NOBODY}:{NOBODY}",
        "ReadOnly": True,
        "CapabilityDrop": ["ALL"],
        "Privileges": {"NoNewPrivileges": True},
        "StopGracePeriod": workload.stop_seconds * _SECOND,
        "Mounts": [{"Type": "tmpfs", "Target": "/tmp", "TmpfsOptions": scratch}],
        "Configs": [
            mounted("Config", config_name(workload.owner, content), f"{FILES_FOLDER}/{file}")
            for file, content in workload.files.items()
        ],
        "Secrets": [
            mounted("Secret", secret_file_name(name, file), file)
            for kind, name in workload.secrets.items()
            for file in SECRET_FILES[kind]
        ],
    }
    template = {
        "ContainerSpec": container,
        "Resources": {
            "Limits": _amounts(workload.cpus or 0, workload.memory_mib) | {"Pids": MAX_PROCESSES},
            "Reservations": _amounts(workload.reserved_cpus, workload.reserved_mib),
        },
        "Placement": {
            "Platforms": [{"OS": "linux", "Architecture": workload.arch}],
            "Constraints": [f"node.id=={workload.node}"] if workload.node else [],
        },
        "RestartPolicy": {"Condition": "any", "Delay": 2 * _SECOND},
        "Networks": [{"Target": network} for network in networks],
    }
    return {
        "name": workload.name,
        "labels": workload.labels,
        "task_template": template,
        "update_config": update | {"FailureAction": "rollback", "Monitor": 5 * _SECOND},
        "rollback_config": update | {"FailureAction": "continue"},
        # The gateway needs each replica's own address, not one that the engine balances by connection.
        "endpoint_spec": {"Mode": "dnsrr"},
    }


def _amounts(cpus: float, mib: int) -> Spec:
    return {"NanoCPUs": round(cpus * 10**9), "MemoryBytes": mib << 20}
