"""A `Cluster` on Docker Swarm. It finds its own by label, and touches nothing else."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from docker.errors import APIError, NotFound

from mlmodelscope.containers.deployment import swarm_readings as readings, swarm_services as services
from mlmodelscope.containers.deployment.cluster import Goal, Machine, Record, Replica, name_taken, read_note
from mlmodelscope.containers.deployment.description import Deployment, Gateway, Secrets
from mlmodelscope.containers.deployment.haproxy import haproxy_config
from mlmodelscope.containers.deployment.swarm_services import ROUTES_PART, Spec
from mlmodelscope.containers.deployment.workloads import (
    GATEWAY_PART,
    OWNER,
    PART,
    Workload,
    notes_on,
    part_of,
    replica_workload,
)
from mlmodelscope.containers.docker_client import frames, reporting
from mlmodelscope.containers.docker_engine import LABEL, Engine
from mlmodelscope.containers.needs import short_digest
from mlmodelscope.errors import SetupError
from mlmodelscope.predictor.serving.image_layout import HASH_SETTING

_SPEC_DIGEST = f"{LABEL}.spec"
_SETTLE_SECONDS, _PATIENCE_SECONDS = 60, 20
_swarm_call = reporting("the swarm refused", "DEPLOY_FAILED")


class Swarm:
    def __init__(self, owner: str) -> None:
        self._engine = Engine()
        self._api = self._engine.api
        self._owner = owner
        self._ours = {"label": f"{OWNER}={owner}"}
        self._routes_line = ""
        membership = self._api.info()["Swarm"]
        self._own_node = membership["NodeID"]
        if not membership["ControlAvailable"]:
            self.close()
            raise SetupError(
                "this Docker engine is not the manager of a swarm",
                code="NO_SWARM",
                hint="Run `docker swarm init` to make it a swarm of one, or point DOCKER_HOST at a manager.",
            )

    def close(self) -> None:
        self._engine.close()

    @_swarm_call
    def machines(self) -> list[Machine]:
        return [
            Machine(
                node["ID"],
                readings.arch_of(node),
                bool(readings.gpu_kind_of(node)),
                node["ID"] == self._own_node,
            )
            for node in self._working_nodes()
        ]

    @_swarm_call
    def gateway(self) -> Gateway | None:
        service = self._service(GATEWAY_PART)
        return read_note(Gateway, service["Spec"]["Labels"]) if service else None

    @_swarm_call
    def records(self) -> list[Record]:
        specs = [service["Spec"] for service in self._api.services(self._ours)]
        return [
            Record.from_notes(spec["Labels"], spec["Mode"]["Replicated"]["Replicas"])
            for spec in specs
            if spec["Labels"][PART].startswith(part_of(""))
        ]

    @_swarm_call
    def replicas(self, part: str) -> list[Replica]:
        service = self._service(part)
        nodes = {node["ID"]: node for node in self._api.nodes()}
        tasks = self._api.tasks({"service": service["ID"]}) if service else []
        found = (
            readings.replica_of(task, nodes.get(task.get("NodeID")))
            for task in sorted(tasks, key=readings.creation_of)
        )
        return [replica for replica in found if replica]

    @_swarm_call
    def urls(self, gateway: Gateway) -> list[str]:
        serving = {replica.node for replica in self.replicas(GATEWAY_PART) if replica.state == "ready"}
        scheme = "https" if "tls" in gateway.secrets else "http"
        nodes = (node for node in self._working_nodes() if node["Description"]["Hostname"] in serving)
        return sorted(f"{scheme}://{readings.address_of(node)}:{gateway.port}" for node in nodes)

    def log_lines(self, replica: Replica, tail: int, follow: bool = False) -> Iterator[str]:
        # The SDK has only a whole service's log, which never ends while one of its nodes is down.
        url = f"{self._api.base_url}/v{self._api.api_version}/tasks/{replica.id}/logs"
        query = {"stdout": 1, "stderr": 1, "tail": tail, "follow": int(follow)}
        with (
            reporting(f"the log of {replica.id} could not be read"),
            self._api.get(url, params=query, stream=True, timeout=None if follow else 10) as reply,
        ):
            reply.raise_for_status()
            for _, piece in frames(reply.raw):
                yield from piece.decode(errors="replace").splitlines()

    @_swarm_call
    def apply_gateway(self, gateway: Gateway, secrets: Secrets, deployments: Sequence[Deployment]) -> Goal:
        config = haproxy_config(gateway, deployments, lambda name: f"tasks.{self._owner}-{part_of(name)}")
        self._routes_line = config.splitlines()[-1]
        proxy, routes = services.gateway_workload(gateway), services.routes_workload(gateway, config)
        front, back = self._network("front", internal=False), self._network("back", internal=True)
        ids = self._store([proxy, routes], gateway, secrets)
        self._apply(services.routes_service(routes, front, ids))
        self._apply(services.gateway_service(proxy, gateway.port, [front, back], ids), notes_on(gateway))
        count = sum(
            gateway.arch in ("", machine.arch) and gateway.node in ("", machine.id)
            for machine in self.machines()
        )
        if not count:
            raise SetupError(f"no node can run the gateway's image, {gateway.source}", code="NO_NODE")
        return Goal(GATEWAY_PART, proxy.revision, count, len(self._api.nodes()), 0, _PATIENCE_SECONDS)

    @_swarm_call
    def settle_gateway(self, gateway: Gateway) -> None:
        def has_routes(replica: Replica) -> bool:
            # Some log drivers cannot be read back.
            with suppress(SetupError):
                loaded = [line for line in self.log_lines(replica, 1000) if line.startswith("# routes ")]
                return loaded[-1:] in ([], [self._routes_line])
            return True

        if not _eventually(
            lambda: all(has_routes(each) for each in self.replicas(GATEWAY_PART) if each.state == "ready")
        ):
            raise SetupError(
                "a gateway did not take up the new routes",
                code="DEPLOY_FAILED",
                hint=f"See `docker service ps {self._owner}-{ROUTES_PART}` and `deploy logs --proxy`.",
            )
        self._remove_unused_files()

    @_swarm_call
    def apply(self, gateway: Gateway, record: Record) -> Goal:
        deployment, nodes = record.deployment, self._working_nodes()
        # Some engines refuse a limit above the node's cores.
        cores = min((node["Description"]["Resources"]["NanoCPUs"] / 10**9 for node in nodes), default=1)
        workload = replica_workload(self._owner, deployment, cores)
        spec = services.replica_service(
            workload,
            deployment.replicas,
            self._network("back", internal=True),
            [f"{HASH_SETTING}={gateway.link_sha256}"],
            next(filter(None, map(readings.gpu_kind_of, nodes)), "gpu"),
        )
        self._apply(spec, notes_on(deployment, record.previous))
        return Goal(
            workload.part, workload.revision, deployment.replicas, deployment.replicas, 0, _PATIENCE_SECONDS
        )

    @_swarm_call
    def remove(self, name: str) -> None:
        if service := self._service(part_of(name)):
            self._api.remove_service(service["ID"])

    @_swarm_call
    def remove_all(self) -> None:
        for service in self._api.services(self._ours):
            self._api.remove_service(service["ID"])
        self._remove_unused_files()

        def remove_networks() -> bool:
            # Each is refused until its last container has stopped.
            for network in self._api.networks(filters=self._ours):
                with suppress(APIError):
                    self._api.remove_network(network["Id"])
            return not self._api.networks(filters=self._ours)

        if not _eventually(remove_networks):
            raise SetupError("the gateway's networks are still in use", hint="Run `deploy down --all` again.")

    def _working_nodes(self) -> list[Spec]:
        return [
            node
            for node in self._api.nodes()
            if (node["Status"]["State"], node["Spec"]["Availability"]) == ("ready", "active")
            and node["Description"]["Platform"]["OS"] == "linux"
        ]

    def _service(self, part: str) -> Spec | None:
        with suppress(NotFound):
            service: Spec = self._api.inspect_service(f"{self._owner}-{part}")
            if service["Spec"]["Labels"].get(OWNER) == self._owner:
                return service
        return None

    def _apply(self, spec: Spec, notes: dict[str, str] | None = None) -> None:
        spec["labels"] |= notes or {}
        spec["labels"][_SPEC_DIGEST] = short_digest(spec)

        def write() -> bool:
            service = self._service(spec["labels"][PART])
            try:
                if service is None:
                    self._api.create_service(**spec)
                elif (service["Spec"]["Labels"], service["Spec"]["Mode"]) != (spec["labels"], spec["mode"]):
                    self._api.update_service(service["ID"], service["Version"]["Index"], **spec)
            except APIError as error:
                if error.status_code == 409:
                    raise name_taken(f"the service {spec['name']}") from None
                # The engine wrote to it between our reading and writing.
                if "out of sequence" in str(error):
                    return False
                raise
            return True

        if not _eventually(write):
            raise SetupError(f"{spec['name']} keeps being changed by someone else", code="DEPLOY_FAILED")

    def _network(self, side: str, internal: bool) -> str:
        name = f"{self._owner}-{side}"
        for network in self._api.networks(names=[name]):
            if network["Name"] == name:
                if (network["Labels"] or {}).get(OWNER) != self._owner:
                    raise name_taken(f"the network {name}")
                return str(network["Id"])
        labels = {OWNER: self._owner}
        return str(self._api.create_network(name, "overlay", internal=internal, labels=labels)["Id"])

    def _store(self, workloads: Sequence[Workload], gateway: Gateway, secrets: Secrets) -> dict[str, str]:
        """Creates the configs and secrets that are missing, and returns the ids of all, by name."""
        stored = [*self._api.configs(self._ours), *self._api.secrets(self._ours)]
        ids = {each["Spec"]["Name"]: each["ID"] for each in stored}
        wanted = [
            (self._api.create_config, services.config_name(self._owner, content), content)
            for workload in workloads
            for content in workload.files.values()
        ] + [
            (self._api.create_secret, services.secret_file_name(gateway.secret_name(kind), file), content)
            for kind, files in secrets.items()
            for file, content in files.items()
        ]
        for create, name, content in wanted:
            if name not in ids:
                ids[name] = create(name, content.encode(), {OWNER: self._owner})["ID"]
        return ids

    def _remove_unused_files(self) -> None:
        for listing, remove in (
            (self._api.configs, self._api.remove_config),
            (self._api.secrets, self._api.remove_secret),
        ):
            for each in listing(self._ours):
                # The engine refuses those that a service uses.
                with suppress(APIError):
                    remove(each["ID"])


def _eventually(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _SETTLE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.5)
    return True
