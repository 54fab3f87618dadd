"""Describes deployments as Kubernetes objects, with neither Docker nor a cluster."""

import json
import shlex
from collections.abc import Sequence
from typing import Any

import yaml

from mlmodelscope.api.finding import PathLike
from mlmodelscope.api.resolving import resolve
from mlmodelscope.containers.deployment import kubernetes_objects, planning
from mlmodelscope.containers.deployment.cluster import Record
from mlmodelscope.containers.deployment.description import (
    OFFICIAL_GATEWAY_IMAGE,
    Deployment,
    Gateway,
    check_gateway_name,
    check_name,
    deployment_name,
)
from mlmodelscope.containers.deployment.options import GatewayOptions, ReplicaOptions, Target
from mlmodelscope.containers.image_transfer import check_image_name
from mlmodelscope.errors import InputError
from mlmodelscope.predictor.serving.config import TOKEN_SETTING
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.settings import Settings


def render(
    models: Sequence[tuple[PathLike, str]],
    replicas: ReplicaOptions | None = None,
    gateway: GatewayOptions | None = None,
    *,
    target: Target | None = None,
    name: str | None = None,
    arch: str | None = None,
    tls: bool = False,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
    **resolving: Any,
) -> list[dict[str, Any]]:
    """The objects that `deploy up` would apply, but for the Secrets. A note says how to make those.

    Args:
        models: Each model, with the image that `build` made of it. They share one gateway.
        target: Gives the gateway's name and the namespace.
        name: The deployment's, where there is one model.
        arch: The images' architecture, this machine's by default.
        tls: Serve TLS, from the Secret `GATEWAY-tls`.
        resolving: `device`, `frameworks`, `framework_container` and `locked`, as for `load`.
    """
    settings, target = settings or Settings.from_environment(), target or Target()
    check_gateway_name(target.gateway)
    if not models or (name and len(models) > 1):
        raise InputError("--name is for one model" if models else "there is nothing to render")
    sizing = planning.chosen(replicas or ReplicaOptions())
    proxy = settings.gateway_image or OFFICIAL_GATEWAY_IMAGE
    check_image_name(proxy, may_have=("tag", "digest"))
    secrets = dict.fromkeys(["link", "token"] + ["tls"] * tls, "")
    front = Gateway(
        name=target.gateway,
        source=proxy,
        image=proxy,
        secrets=secrets,
        **planning.chosen(gateway or GatewayOptions()),
    )
    deployments: list[Deployment] = []
    for model, image in models:
        check_image_name(image, may_have=("tag", "digest"))
        if "@" not in image:
            reporter.note(
                f"{image} can change under its tag. `modelscope build --push` prints a name that cannot."
            )
        resolution = resolve(
            model, arch=arch, stored_files=False, settings=settings, reporter=reporter, **resolving
        )
        manifest = resolution.model.manifest
        own_name = name or deployment_name(manifest.name)
        if any(each.name == own_name for each in deployments):
            own_name = deployment_name(f"{manifest.name} {manifest.version}")
        check_name(own_name)
        planning.check_place(own_name, manifest.name, manifest.version, deployments)
        deployments.append(Deployment(name=own_name, image=image, **planning.facts_of(resolution) | sizing))
    objects = [each for one in deployments for each in kubernetes_objects.replica_objects(front, Record(one))]
    objects += kubernetes_objects.gateway_objects(
        front, kubernetes_objects.gateway_workload(front, deployments)
    )
    if target.namespace:
        for each in objects:
            each["metadata"]["namespace"] = target.namespace
    reporter.note(_how_to_make_secrets(front, target.namespace))
    # Through JSON, so that no two objects share a part.
    return list(json.loads(json.dumps(objects)))


def to_yaml(objects: Sequence[dict[str, Any]]) -> str:
    """One document for each object, with files as blocks, for readable differences."""
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=1 << 16)


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "|" if "\n" in text else None
    ),
)


def _how_to_make_secrets(gateway: Gateway, namespace: str | None) -> str:
    create = f"kubectl{f' --namespace {shlex.quote(namespace)}' if namespace else ''} create secret"
    link_hash = "$(printf %s $link | openssl sha256 -r | cut -c-64)"
    commands = [
        f'{create} generic {gateway.secret_name("token")} --from-literal=token="${TOKEN_SETTING}"',
        "link=$(openssl rand -hex 32)",
        f"{create} generic {gateway.secret_name('link')} --from-literal=link=$link "
        f"--from-literal={kubernetes_objects.LINK_HASH_KEY}={link_hash}",
    ]
    if "tls" in gateway.secrets:
        commands.append(f"{create} tls {gateway.secret_name('tls')} --cert=tls.crt --key=tls.key")
    return "\n  ".join(["These objects need Secrets, which do not belong in git. Make them once:", *commands])
