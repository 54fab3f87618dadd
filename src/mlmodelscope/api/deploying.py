"""Runs models on Docker Swarm or Kubernetes, behind a gateway."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from mlmodelscope.api.building import build_resolved
from mlmodelscope.api.finding import PathLike
from mlmodelscope.api.resolving import find_model, resolve
from mlmodelscope.containers import image_transfer
from mlmodelscope.containers.deployment import planning
from mlmodelscope.containers.deployment.cluster import Cluster, Record, Replica
from mlmodelscope.containers.deployment.credentials import with_credentials
from mlmodelscope.containers.deployment.description import (
    Deployment,
    Gateway,
    check_gateway_name,
    check_name,
    deployment_name,
)
from mlmodelscope.containers.deployment.kubernetes import Kubernetes
from mlmodelscope.containers.deployment.logs import replica_logs
from mlmodelscope.containers.deployment.options import WAIT_SECONDS, GatewayOptions, ReplicaOptions, Target
from mlmodelscope.containers.deployment.rollout import Rollout
from mlmodelscope.containers.deployment.status import ClusterStatus, DeploymentStatus
from mlmodelscope.containers.deployment.swarm import Swarm
from mlmodelscope.containers.deployment.workloads import GATEWAY_PART, part_of
from mlmodelscope.errors import InputError, ModelscopeError
from mlmodelscope.manifests.entries import normalize_name
from mlmodelscope.platforms import normalize_arch
from mlmodelscope.predictor.serving.config import TOKEN_SETTING
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.settings import Settings


class Deployments:
    """The models behind one gateway. A change returns once it has been carried out, or raises and is undone.

    Where a method takes `which`, that is a deployment's name, its model's name, or its manifest.

    Args:
        target: The cluster. By default, the swarm that Docker's own settings lead to.
        wait: The seconds that the engine is given for each step of a change.
    """

    def __init__(
        self,
        target: Target | None = None,
        *,
        wait: float = WAIT_SECONDS,
        settings: Settings | None = None,
        reporter: Reporter = SILENT,
    ) -> None:
        self._target = target or Target()
        self._settings = settings or Settings.from_environment()
        self._reporter = reporter
        self._cluster = _connect(self._target, wait)
        self._rollout = Rollout(self._cluster, wait, reporter)

    def __enter__(self) -> "Deployments":
        return self

    def __exit__(self, *error: object) -> None:
        self._cluster.close()

    def up(
        self,
        model: PathLike,
        replicas: ReplicaOptions | None = None,
        gateway: GatewayOptions | None = None,
        *,
        name: str | None = None,
        image_repo: str | None = None,
        arch: str | None = None,
        device: str | None = None,
        token: str | None = None,
        replace_token: bool = False,
        tls_cert: PathLike | None = None,
        tls_key: PathLike | None = None,
        **resolving: Any,
    ) -> ClusterStatus:
        """Builds `model` for the nodes and runs it, in place of the version that is running.

        What is left out keeps the value that is deployed.

        Args:
            name: The deployment's, by default the model's. Under another, a version runs beside the first.
            image_repo: Where the image is pushed. A swarm of one node needs none.
            arch: By default, that of most nodes.
            token: What callers must send. By default `MLMODELSCOPE_TOKEN`; needed for a new gateway.
            device: `cpu` by default, or `gpu`.
            resolving: `frameworks`, `framework_container` and `locked`, as for `load`.

        Raises:
            ModelscopeError: With the replica's own code and reason, if the model fails its checks.
        """
        sizing = planning.chosen(replicas or ReplicaOptions())
        fronting = planning.chosen(gateway or GatewayOptions())
        if self._target.engine == "swarm":
            _refuse_on_swarm(sizing | (gateway or GatewayOptions())._asdict())
        if name:
            check_name(name)
        if image_repo:
            image_transfer.check_image_name(image_repo)
        old_gateway, machines = self._cluster.gateway(), self._cluster.machines()
        front, secrets = with_credentials(
            (old_gateway or Gateway(name=self._target.gateway, secrets={})).model_copy(update=fronting),
            token or os.environ.get(TOKEN_SETTING, "").strip(),
            replace_token,
            *(Path(path) if path else None for path in (tls_cert, tls_key)),
        )
        if running := self._updated_by(model, name):
            device, arch = device or running.device, arch or running.arch
            image_repo = image_repo or running.image_repo
        resolving["device"] = device or "cpu"
        arch = planning.choose_arch(machines, resolving["device"], arch and normalize_arch(arch))
        node = "" if image_repo else planning.only_node(machines)
        resolution = resolve(model, arch=arch, settings=self._settings, reporter=self._reporter, **resolving)
        manifest = resolution.model.manifest
        name = name or deployment_name(manifest.name)
        planning.check_place(name, manifest.name, manifest.version, self._deployed())
        with closing(image_transfer.engine_for(arch)) as engine:
            source = self._settings.gateway_image or front.source
            if not old_gateway or source != front.source or (front.node and image_repo):
                front = planning.with_image(front, source, engine, image_repo, node, self._reporter)
            built = build_resolved(
                engine, resolution, None, image_repo, bool(image_repo), self._settings, self._reporter
            )
        before = next((each for each in self._cluster.records() if each.deployment.name == name), None)
        facts = planning.facts_of(resolution)
        facts |= {"name": name, "node": node, "image": built.id if node else built.image}
        wanted = Deployment(**(before.deployment.model_dump() if before else {}) | facts | sizing)
        if before and (wanted, front) == (before.deployment, old_gateway):
            self._reporter.note(f"{name} is already deployed like this.")
        if before and wanted.framework != before.deployment.framework:
            self._reporter.note(f"{name} moves from {before.deployment.framework} to {wanted.framework}.")
        try:
            if front != old_gateway:
                self._rollout.route(front, self._deployed() or [wanted], secrets, old_gateway)
            if not old_gateway:
                # Any that have outlived their gateway need the new one's key.
                for record in self._cluster.records():
                    self._cluster.apply(front, record)
            self._change(front, wanted, before)
        except ModelscopeError:
            if not self._deployed():
                self._cluster.remove_all()
            raise
        return self.status(name)

    def scale(self, which: PathLike, replicas: int) -> ClusterStatus:
        """Sets the number of replicas, or the fewest under an autoscaler."""
        sizing = planning.chosen(ReplicaOptions(replicas))
        record = self._find(which)
        self._change(self._gateway(), record.deployment.model_copy(update=sizing), record)
        return self.status(record.deployment.name)

    def rollback(self, which: PathLike) -> ClusterStatus:
        """Returns to what ran before the last update, with today's number of replicas."""
        record = self._find(which)
        if record.previous is None:
            raise InputError(f"{record.deployment.name} has never been updated", code="NOTHING_TO_ROLL_BACK")
        wanted = record.previous.scaled_like(record.deployment)
        planning.check_place(wanted.name, wanted.model, wanted.version, self._deployed())
        self._change(self._gateway(), wanted, record)
        return self.status(wanted.name)

    def down(self, which: PathLike | None) -> list[str]:
        """Removes one deployment, or all for None, and with the last the gateway. Returns their names."""
        deployed = self._deployed()
        leaving = deployed if which is None else [self._find(which).deployment]
        if staying := [each for each in deployed if each.name != leaving[0].name and which is not None]:
            self._rollout.route(self._gateway(), staying)
            self._cluster.remove(leaving[0].name)
        else:
            self._cluster.remove_all()
        return [each.name for each in leaving]

    def status(self, which: PathLike | None = None) -> ClusterStatus:
        records = self._cluster.records() if which is None else self._matching(which)
        deployments = tuple(
            DeploymentStatus(
                record.deployment,
                record.previous,
                self._of_interest(part_of(record.deployment.name), record.deployment.replicas),
            )
            for record in sorted(records, key=lambda record: record.deployment.name)
        )
        gateway = self._cluster.gateway()
        urls = tuple(self._cluster.urls(gateway)) if gateway else ()
        return ClusterStatus(urls, self._of_interest(GATEWAY_PART, 1), deployments)

    def logs(
        self, which: PathLike | None, *, tail: int = 100, follow: bool = False
    ) -> Iterator[tuple[Replica, str]]:
        """The last `tail` lines of each replica, failed ones included. None stands for the gateway."""
        part = GATEWAY_PART if which is None else part_of(self._find(which).deployment.name)
        return replica_logs(self._cluster, part, tail, follow)

    def _change(self, gateway: Gateway, wanted: Deployment, before: Record | None) -> None:
        previous = None
        if before:
            is_only_scaled = wanted.scaled_like(before.deployment) == before.deployment
            previous = before.previous if is_only_scaled else before.deployment
        self._rollout.change(gateway, Record(wanted, previous), before)
        # Only now, so that a new version beside an old one gets no request before it has passed its checks.
        self._rollout.route(gateway, self._deployed())

    def _updated_by(self, model: PathLike, name: str | None) -> Deployment | None:
        deployed = self._deployed()
        if deployed and not name:
            # A model that cannot be found is reported when it is resolved.
            with suppress(ModelscopeError):
                name = deployment_name(find_model(model, self._settings).manifest.name)
        return next((each for each in deployed if each.name == name), None)

    def _of_interest(self, part: str, wanted: int) -> tuple[Replica, ...]:
        """Past failures matter only while replicas are missing."""
        replicas = self._cluster.replicas(part)
        is_whole = sum(each.state == "ready" for each in replicas) >= wanted
        return tuple(each for each in replicas if each.state != "failed" or not is_whole)

    def _deployed(self) -> list[Deployment]:
        return [record.deployment for record in self._cluster.records()]

    def _gateway(self) -> Gateway:
        if gateway := self._cluster.gateway():
            return gateway
        raise InputError(
            "the gateway is gone", code="NOT_DEPLOYED", hint="`modelscope deploy up` makes it anew."
        )

    def _find(self, which: PathLike) -> Record:
        first, *others = self._matching(which)
        if others:
            names = ", ".join(sorted(record.deployment.name for record in (first, *others)))
            raise InputError(f"{which} is deployed as {names}", code="AMBIGUOUS_MODEL", hint="Name one.")
        return first

    def _matching(self, which: PathLike) -> Sequence[Record]:
        records = self._cluster.records()

        def serving(model: str) -> list[Record]:
            return [
                each for each in records if normalize_name(each.deployment.model) == normalize_name(model)
            ]

        found = [each for each in records if each.deployment.name == which] or serving(str(which))
        if not found:
            with suppress(ModelscopeError):
                manifest = find_model(which, self._settings).manifest
                found = serving(manifest.name)
                found = [each for each in found if each.deployment.version == manifest.version] or found
        if not found:
            names = ", ".join(sorted(each.deployment.name for each in records)) or "none"
            raise InputError(f"{which} is not deployed; the deployments are: {names}", code="NOT_DEPLOYED")
        return found


def _connect(target: Target, wait: float) -> Cluster:
    check_gateway_name(target.gateway)
    if target.engine == "kubernetes":
        return Kubernetes(target.gateway, target.context, target.namespace, wait)
    if target.engine != "swarm":
        raise InputError(f"the engine must be swarm or kubernetes, not {target.engine!r}")
    _refuse_on_swarm(target._asdict())
    return Swarm(target.gateway)


def _refuse_on_swarm(options: dict[str, Any]) -> None:
    for name in ("context", "namespace", "max_replicas", "gateway_replicas", "service_type", "dns_seconds"):
        if options.get(name):
            raise InputError(f"--{name.replace('_', '-')} needs --engine kubernetes")
