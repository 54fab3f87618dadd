"""A `Cluster` on Kubernetes, through the user's own `kubectl`. It finds its own by label."""

import json
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from mlmodelscope.containers.deployment import kubernetes_objects as objects
from mlmodelscope.containers.deployment.cluster import Goal, Machine, Record, Replica, name_taken, read_note
from mlmodelscope.containers.deployment.description import Deployment, Gateway, Secrets
from mlmodelscope.containers.deployment.kubernetes_objects import Object
from mlmodelscope.containers.deployment.workloads import (
    GATEWAY_PART,
    OWNER,
    PART,
    REVISION,
    VERSION,
    part_of,
    replica_workload,
)
from mlmodelscope.errors import SetupError

_MODEL_KINDS = "horizontalpodautoscalers,deployments,services,poddisruptionbudgets,networkpolicies"
_HOPELESS = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError"}
_RESTARTED = "@"


class Kubernetes:
    def __init__(self, owner: str, context: str | None, namespace: str | None, seconds: float) -> None:
        kubectl = shutil.which("kubectl")
        if not kubectl:
            raise SetupError(
                "kubectl is not on PATH",
                code="NO_KUBECTL",
                hint="Install it, or apply what `modelscope deploy render` prints in some other way.",
            )
        chosen = {"context": context, "namespace": namespace}
        self._command = [kubectl, *(f"--{name}={value}" for name, value in chosen.items() if value)]
        self._owner = owner
        self._seconds = seconds
        self._files = ""

    def close(self) -> None:
        """Each call is a process of its own."""

    def machines(self) -> list[Machine]:
        return [
            Machine(
                node["metadata"]["name"],
                node["status"]["nodeInfo"]["architecture"],
                node["status"]["allocatable"].get("nvidia.com/gpu", "0") != "0",
            )
            for node in self._working_nodes()
        ]

    def gateway(self) -> Gateway | None:
        found = self._ours("deployments", GATEWAY_PART)
        return read_note(Gateway, found[0]["metadata"]["annotations"]) if found else None

    def records(self) -> list[Record]:
        return [
            Record.from_notes(each["metadata"]["annotations"], each["spec"]["replicas"])
            for each in self._ours("deployments")
            if each["metadata"]["labels"][PART] != GATEWAY_PART
        ]

    def replicas(self, part: str) -> list[Replica]:
        found = sorted(
            self._ours("pods,deployments", part), key=lambda each: each["metadata"]["creationTimestamp"]
        )
        return [
            replica
            for each in found
            for replica in (_from_pod(each) if each["kind"] == "Pod" else _refused_by_cluster(each))
        ]

    def urls(self, gateway: Gateway) -> list[str]:
        scheme = "https" if "tls" in gateway.secrets else "http"
        places = []
        for service in self._ours("services", GATEWAY_PART):
            for ingress in service["status"].get("loadBalancer", {}).get("ingress", []):
                places.append((ingress.get("hostname") or ingress["ip"], gateway.port))
            if not places and (port := service["spec"]["ports"][0].get("nodePort")):
                addresses = (each for node in self._working_nodes() for each in node["status"]["addresses"])
                places += [(each["address"], port) for each in addresses if each["type"].endswith("IP")]
            metadata = service["metadata"]
            places = places or [(f"{metadata['name']}.{metadata['namespace']}", gateway.port)]
        return [f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}" for host, port in places]

    def log_lines(self, replica: Replica, tail: int, follow: bool = False) -> Iterator[str]:
        pod, has_failed, restarts = replica.id.partition(_RESTARTED)
        command = [*self._command, "logs", pod, f"--tail={tail}", f"--follow={follow and not has_failed}"]
        command.append(f"--container={objects.CONTAINER}")
        if restarts:
            command.append("--previous")
        output: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
        with subprocess.Popen(command, **output) as process:
            assert process.stdout and process.stderr
            try:
                yield from (line.rstrip("\n") for line in process.stdout)
                complaint = process.stderr.read().strip()
                if process.wait():
                    raise SetupError(f"the log of {pod} could not be read: {complaint}")
            finally:
                process.kill()

    def apply_gateway(self, gateway: Gateway, secrets: Secrets, deployments: Sequence[Deployment]) -> Goal:
        workload = objects.gateway_workload(gateway, deployments)
        self._files = objects.files_name(workload)
        self._apply([*objects.secret_objects(gateway, secrets), *objects.gateway_objects(gateway, workload)])
        return Goal(GATEWAY_PART, workload.revision, gateway.replicas, gateway.replicas)

    def settle_gateway(self, gateway: Gateway) -> None:
        used = {self._files, *map(gateway.secret_name, gateway.secrets)}
        names = self._run("get", "configmaps,secrets", self._selector(), "--output=name").split()
        if unused := [name for name in names if name.partition("/")[2] not in used]:
            self._run("delete", "--ignore-not-found", *unused)

    def apply(self, gateway: Gateway, record: Record) -> Goal:
        described = record.deployment
        workload = replica_workload(self._owner, described)
        wanted = objects.replica_objects(gateway, record)
        most = max(described.replicas, described.max_replicas)
        running = self._ours("deployments", workload.part)
        if described.autoscales:
            # Left out, the count would fall to one until the autoscaler next looked.
            counts = [each["spec"]["replicas"] for each in running]
            deployment = next(each for each in wanted if each["kind"] == "Deployment")
            deployment["spec"]["replicas"] = min(max([described.replicas, *counts]), most)
        else:
            self._run("delete", "horizontalpodautoscalers", self._selector(workload.part))
        self._apply(wanted)
        # DNS also caches the answer that there is no replica.
        is_known = any(each["status"].get("readyReplicas") for each in running)
        unseen_seconds = 0 if is_known else gateway.dns_seconds + 1
        return Goal(workload.part, workload.revision, described.replicas, most, unseen_seconds)

    def remove(self, name: str) -> None:
        self._run("delete", _MODEL_KINDS, self._selector(part_of(name)))

    def remove_all(self) -> None:
        self._run("delete", f"{_MODEL_KINDS},configmaps,secrets", self._selector())

    def _working_nodes(self) -> list[Object]:
        try:
            nodes = json.loads(self._run("get", "nodes", "--output=json"))["items"]
        except SetupError as error:
            if "Forbidden" in error.cause:
                return []
            raise
        return [
            node
            for node in nodes
            if node["status"]["nodeInfo"]["operatingSystem"] == "linux"
            and _condition(node, "Ready").get("status") == "True"
            and not node["spec"].get("unschedulable")
        ]

    def _apply(self, wanted: Sequence[Object]) -> None:
        listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": wanted})
        found = self._run("get", "--filename=-", "--ignore-not-found", "--output=json", stdin=listing)
        existing = json.loads(found or '{"items": []}')
        for each in existing.get("items", [existing]):
            if each["metadata"].get("labels", {}).get(OWNER) != self._owner:
                raise name_taken(f"the {each['kind']} {each['metadata']['name']}")
        applying = ("--server-side", "--field-manager=mlmodelscope", "--force-conflicts", "--validate=strict")
        self._run("apply", *applying, "--filename=-", stdin=listing)

    def _selector(self, part: str = "") -> str:
        return f"--selector={OWNER}={self._owner}" + (f",{PART}={part}" if part else "")

    def _ours(self, kinds: str, part: str = "") -> list[Object]:
        return list(json.loads(self._run("get", kinds, self._selector(part), "--output=json"))["items"])

    def _run(self, *arguments: str, stdin: str = "") -> str:
        command = [*self._command, *arguments]
        try:
            # kubectl has no limit by default, and its own option turns off the settings that a pod is given.
            finished = subprocess.run(
                command, input=stdin, capture_output=True, text=True, timeout=self._seconds
            )
        except subprocess.TimeoutExpired:
            cause = f"kubectl {arguments[0]} had no answer after {self._seconds:.0f} s"
            raise SetupError(cause, code="DEPLOY_TIMEOUT", hint="Allow longer with --wait.") from None
        if finished.returncode:
            # When it cannot connect, kubectl logs each try before it says so.
            said = [line for line in finished.stderr.strip().splitlines() if "memcache.go" not in line]
            raise SetupError(f"kubectl {arguments[0]} failed: " + "\n".join(said), code="DEPLOY_FAILED")
        return finished.stdout


def _from_pod(pod: Object) -> Iterator[Replica]:
    """The pod, and before it the run that failed if it has been restarted."""
    metadata, status = pod["metadata"], pod["status"]
    facts = metadata.get("annotations", {})

    def replica(state: Any, detail: str = "", suffix: str = "") -> Replica:
        node = pod["spec"].get("nodeName", "")
        return Replica(metadata["name"] + suffix, node, state, facts[VERSION], facts[REVISION], detail)

    is_ready = _condition(pod, "Ready").get("status") == "True"
    if deadline := metadata.get("deletionTimestamp"):
        if is_ready and datetime.fromisoformat(deadline) > datetime.now(UTC):
            yield replica("stopping")
        return
    containers = status.get("containerStatuses", [])
    container: Object = next((each for each in containers if each["name"] == objects.CONTAINER), {})
    now, before = container.get("state", {}), container.get("lastState", {})
    waiting = now.get("waiting", {})
    if ended := now.get("terminated"):
        yield replica("failed", f"{ended.get('reason')}, exit code {ended['exitCode']}", _RESTARTED)
        return
    if ended := before.get("terminated"):
        detail = f"{ended.get('reason')}, exit code {ended['exitCode']}"
        yield replica("failed", detail, f"{_RESTARTED}{container['restartCount']}")
    if waiting.get("reason") in _HOPELESS or status.get("phase") == "Failed":
        yield replica("failed", waiting.get("message") or status.get("message", ""))
    elif (scheduled := _condition(pod, "PodScheduled")).get("status") == "False":
        yield replica("waiting", scheduled.get("message", ""))
    else:
        yield replica("ready" if is_ready else "starting")


def _refused_by_cluster(deployment: Object) -> Iterator[Replica]:
    """A quota or a policy refuses pods before they exist."""
    if failure := _condition(deployment, "ReplicaFailure"):
        facts = deployment["spec"]["template"]["metadata"]["annotations"]
        yield Replica("-", "", "waiting", facts[VERSION], facts[REVISION], failure.get("message", ""))


def _condition(subject: Object, kind: str) -> Object:
    return next((each for each in subject["status"].get("conditions", []) if each["type"] == kind), {})
