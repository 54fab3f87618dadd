"""Turns a user's choices, and what the cluster has, into descriptions."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from mlmodelscope.containers import image_transfer
from mlmodelscope.containers.deployment.cluster import Machine
from mlmodelscope.containers.deployment.description import Deployment, Gateway
from mlmodelscope.containers.deployment.options import RANGES, GatewayOptions, ReplicaOptions
from mlmodelscope.containers.docker_engine import Engine
from mlmodelscope.errors import InputError, SetupError
from mlmodelscope.manifests.entries import normalize_name
from mlmodelscope.progress import Reporter
from mlmodelscope.resolver.resolution import BUILT_IMAGE_PREFIX, Resolution
from mlmodelscope.versions import parse_model_version


def chosen(options: ReplicaOptions | GatewayOptions) -> dict[str, Any]:
    """The fields of a description that the user has set."""
    given = {name: value for name, value in options._asdict().items() if value is not None}
    for name in given.keys() & RANGES.keys():
        low, high = RANGES[name]
        if not low <= given[name] <= high:
            raise InputError(f"--{name.replace('_', '-')} must be from {low} to {high}, not {given[name]}")
    if 0 < given.get("max_replicas", 0) < given.get("replicas", 0):
        raise InputError("--max-replicas is below --replicas")
    return {name.removeprefix("gateway_"): value for name, value in given.items()}


def facts_of(resolution: Resolution) -> dict[str, Any]:
    """The fields of a description that the model decides."""
    model, framework = resolution.model.manifest, resolution.framework.manifest
    return {
        "model": model.name,
        "version": model.version,
        "framework": f"{framework.name} {framework.version}",
        "arch": resolution.platform.arch,
        "device": resolution.platform.device,
    }


def choose_arch(machines: Sequence[Machine], device: str, asked: str | None) -> str:
    """By default, the architecture of most of the nodes that have the device."""
    if not machines:
        if asked:
            return asked
        raise SetupError(
            "no working node can be seen", code="NO_NODE", hint="If they are hidden, pass --arch."
        )
    fitting = Counter(sorted(each.arch for each in machines if each.has_gpu or device == "cpu"))
    arch = asked or next((arch for arch, _ in fitting.most_common()), "")
    if arch not in fitting:
        kinds = sorted({f"{each.arch}/{'gpu' if each.has_gpu else 'cpu'}" for each in machines})
        raise SetupError(
            f"no node is {arch or 'any'}/{device}; the nodes are {', '.join(kinds)}",
            code="NO_NODE",
            hint="A node must advertise its GPUs to the engine." if device == "gpu" else "",
        )
    return arch


def only_node(machines: Sequence[Machine]) -> str:
    """The node that can run an image without a registry, since it is the whole cluster and has built it."""
    if len(machines) == 1 and machines[0].builds:
        return machines[0].id
    raise InputError(
        "the cluster's nodes need a registry to pull the image from",
        code="NO_IMAGE_REPO",
        hint="Pass --image-repo REPO, such as registry.example.com/team/models.",
    )


def check_place(name: str, model: str, version: str, deployed: Sequence[Deployment]) -> None:
    """A deployment never changes its model, and no two serve the same version."""
    for other in deployed:
        is_same_model = normalize_name(other.model) == normalize_name(model)
        if other.name == name and not is_same_model:
            raise InputError(
                f"the deployment {name} serves {other.model}",
                code="NAME_TAKEN",
                hint="Choose another --name.",
            )
        if other.name != name and is_same_model and _is_same_version(other.version, version):
            raise InputError(
                f"{model} {version} is already deployed, as {other.name}",
                code="AMBIGUOUS_MODEL",
                hint=f"Pass --name {other.name} to update it.",
            )


def with_image(
    gateway: Gateway, source: str, engine: Engine, image_repo: str | None, node: str, reporter: Reporter
) -> Gateway:
    """Pins the gateway's image. One that only this engine has travels as the model's does."""
    image_transfer.check_image_name(source, may_have=("tag", "digest"))
    pinned = {"image": image_transfer.name_by_digest(engine, source), "arch": "", "node": ""}
    if not pinned["image"] and (local := Engine.find_image(engine, source)):
        pinned = {"image": local.id, "arch": local.arch, "node": node}
        if image_repo:
            tag = f"{image_repo}:gateway-{local.id.partition(':')[2][:12]}"
            image_transfer.add_name(engine, local.id, tag)
            pinned["image"] = image_transfer.push(engine, tag, reporter)
    if not pinned["image"]:
        where = "is not on this engine" + " or in its registry" * (not source.startswith(BUILT_IMAGE_PREFIX))
        raise SetupError(
            f"the gateway's image, {source}, {where}",
            code="PULL_FAILED",
            hint="On a machine that cannot pull, make one with the project's scripts/make-gateway-image, "
            "and name it in MLMODELSCOPE_GATEWAY_IMAGE.",
        )
    return gateway.model_copy(update={"source": source, **pinned})


def _is_same_version(one: str, other: str) -> bool:
    return parse_model_version(one) == parse_model_version(other)
