"""Workloads as Kubernetes objects."""

from collections.abc import Mapping, Sequence
from typing import Any

from mlmodelscope.containers.deployment import workloads
from mlmodelscope.containers.deployment.cluster import Record
from mlmodelscope.containers.deployment.description import SECRET_FILES, Deployment, Gateway, Secrets
from mlmodelscope.containers.deployment.haproxy import IDLE_SECONDS, haproxy_config
from mlmodelscope.containers.deployment.workloads import (
    GATEWAY_PART,
    OWNER,
    PART,
    PORT,
    STATUS_PORT,
    Workload,
)
from mlmodelscope.containers.docker_engine import NOBODY
from mlmodelscope.predictor.serving.image_layout import HASH_SETTING

Object = dict[str, Any]
LINK_HASH_KEY = "link-sha256"
CONTAINER = "server"
"""Ours among a pod's containers, to which a service mesh may add its own."""

# Time for a removed endpoint to reach every node, or every gateway once DNS has it.
_SPREAD_SECONDS = 5
_START_SECONDS = 900
_BUSY_SHARE = 0.7


def gateway_workload(gateway: Gateway, deployments: Sequence[Deployment]) -> Workload:
    config = haproxy_config(
        gateway, deployments, lambda name: f"{gateway.name}-{workloads.part_of(name)}.${{DOMAIN}}"
    )
    longest = max(each.request_seconds for each in deployments)
    return workloads.gateway_workload(gateway, (), {"haproxy.cfg": config}, IDLE_SECONDS + longest)


def gateway_objects(gateway: Gateway, workload: Workload) -> list[Object]:
    # Named by content, so that new routes replace the pods one by one and old pods keep theirs.
    files = _object("v1", "ConfigMap", workload, immutable=True, data=dict(workload.files))
    files["metadata"]["name"] = files_name(workload)
    sources = [
        {"secret": {"name": name, "items": [{"key": file, "path": file} for file in SECRET_FILES[kind]]}}
        for kind, name in workload.secrets.items()
    ]
    volumes: dict[tuple[str, str], Object] = {
        ("files", workloads.FILES_FOLDER): {"configMap": {"name": files_name(workload)}},
        ("secrets", workloads.SECRETS_FOLDER): {"projected": {"sources": sources}},
    }
    live = {"httpGet": {"path": "/live", "port": STATUS_PORT}}
    probes = {
        "readinessProbe": _probe(live, 2, 3) | {"initialDelaySeconds": 2},
        "livenessProbe": _probe(live, 10, 6),
    }
    deployment = _deployment(workload, probes, _SPREAD_SECONDS, volumes, workloads.notes_on(gateway))
    deployment["spec"]["replicas"] = gateway.replicas
    service = _service(workload, gateway.port, type=gateway.service_type)
    return [files, service, _disruption_budget(workload), deployment]


def replica_objects(gateway: Gateway, record: Record) -> list[Object]:
    described = record.deployment
    workload = workloads.replica_workload(gateway.name, described)
    ready, live = ({"httpGet": {"path": f"/v2/health/{what}", "port": PORT}} for what in ("ready", "live"))
    link_hash = {"secretKeyRef": {"name": gateway.secret_name("link"), "key": LINK_HASH_KEY}}
    container = {
        "env": [{"name": HASH_SETTING, "valueFrom": link_hash}],
        "startupProbe": _probe(ready, 1, _START_SECONDS),
        "readinessProbe": _probe(ready, 2, 3),
        "livenessProbe": _probe(live, 10, 6),
    }
    # An old replica keeps serving until the cluster's DNS cache has shown gateways the new ones.
    linger = gateway.dns_seconds + _SPREAD_SECONDS
    deployment = _deployment(workload, container, linger, {}, workloads.notes_on(described, record.previous))
    callers = {"podSelector": {"matchLabels": {OWNER: gateway.name, PART: GATEWAY_PART}}}
    isolation = {
        "podSelector": {"matchLabels": workload.labels},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": [{"from": [callers], "ports": [{"protocol": "TCP", "port": PORT}]}],
    }
    objects = [
        _service(workload, PORT, clusterIP="None"),
        _object("networking.k8s.io/v1", "NetworkPolicy", workload, spec=isolation),
        _disruption_budget(workload),
        deployment,
    ]
    if described.autoscales:
        return [*objects, _autoscaler(workload, described)]
    deployment["spec"]["replicas"] = described.replicas
    return objects


def secret_objects(gateway: Gateway, secrets: Secrets) -> list[Object]:
    return [
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": gateway.secret_name(kind), "labels": {OWNER: gateway.name}},
            "immutable": True,
            "stringData": files | ({LINK_HASH_KEY: gateway.link_sha256} if kind == "link" else {}),
        }
        for kind, files in secrets.items()
    ]


def files_name(workload: Workload) -> str:
    return f"{workload.name}-{workload.revision}"


def _object(api_version: str, kind: str, workload: Workload, **body: Any) -> Object:
    labels = workload.labels | {"app.kubernetes.io/managed-by": "mlmodelscope"}
    metadata = {"name": workload.name, "labels": labels}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def _deployment(
    workload: Workload,
    particulars: Object,
    linger_seconds: int,
    volumes: Mapping[tuple[str, str], Object],
    notes: Mapping[str, str],
) -> Object:
    """`particulars` go into the container, and `volumes` are keyed by name and path."""
    volumes = {("scratch", "/tmp"): {"emptyDir": {"sizeLimit": f"{workload.memory_mib}Mi"}}, **volumes}
    limits = _amounts(workload.cpus, workload.memory_mib) | (
        {"nvidia.com/gpu": "1"} if workload.needs_gpu else {}
    )
    container = {
        "name": CONTAINER,
        "image": workload.image,
        **({"command": list(workload.command)} if workload.command else {"args": list(workload.arguments)}),
        "ports": [{"name": "http", "containerPort": PORT}],
        "resources": {"requests": _amounts(workload.reserved_cpus, workload.reserved_mib), "limits": limits},
        **particulars,
        "lifecycle": {"preStop": {"sleep": {"seconds": linger_seconds}}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in volumes],
    }
    pod = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": linger_seconds + workload.stop_seconds,
        "nodeSelector": {"kubernetes.io/os": "linux"}
        | ({"kubernetes.io/arch": workload.arch} if workload.arch else {}),
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": NOBODY,
            "runAsGroup": NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [
            {
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": workload.labels},
                "matchLabelKeys": ["pod-template-hash"],
            }
        ],
        "containers": [container],
        "volumes": [{"name": name, **source} for (name, _), source in volumes.items()],
    }
    facts = {workloads.REVISION: workload.revision, workloads.VERSION: workload.version}
    spec = {
        "selector": {"matchLabels": workload.labels},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "100%"}},
        "revisionHistoryLimit": 2,
        "template": {"metadata": {"labels": workload.labels, "annotations": facts}, "spec": pod},
    }
    deployment = _object("apps/v1", "Deployment", workload, spec=spec)
    deployment["metadata"]["annotations"] = dict(notes)
    return deployment


def _service(workload: Workload, port: int, **kind: str) -> Object:
    ports = [{"name": "http", "protocol": "TCP", "port": port, "targetPort": PORT}]
    return _object("v1", "Service", workload, spec={**kind, "selector": workload.labels, "ports": ports})


def _disruption_budget(workload: Workload) -> Object:
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": workload.labels}}
    return _object("policy/v1", "PodDisruptionBudget", workload, spec=spec)


def _autoscaler(workload: Workload, described: Deployment) -> Object:
    # Of the limit, since by default far less than that is requested.
    busy = {"type": "AverageValue", "averageValue": f"{round(1000 * _BUSY_SHARE * (workload.cpus or 1))}m"}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": workload.name},
        "minReplicas": described.replicas,
        "maxReplicas": described.max_replicas,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": busy}}],
    }
    return _object("autoscaling/v2", "HorizontalPodAutoscaler", workload, spec=spec)


def _probe(action: Object, period: int, failures: int) -> Object:
    return action | {"periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}


def _amounts(cpus: float | None, mib: int) -> dict[str, str]:
    return {"memory": f"{mib}Mi"} | ({"cpu": f"{round(1000 * cpus)}m"} if cpus else {})
