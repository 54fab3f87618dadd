"""What a deployment needs of an engine. One object stands for one gateway and all that is behind it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, Self, TypeVar

from pydantic import ValidationError

from mlmodelscope.containers.deployment.description import Deployment, Gateway, Secrets
from mlmodelscope.containers.deployment.workloads import DESCRIPTION, PREVIOUS
from mlmodelscope.errors import SetupError

Noted = TypeVar("Noted", Deployment, Gateway)


@dataclass(frozen=True)
class Machine:
    """A node that takes work."""

    id: str
    arch: str
    has_gpu: bool
    builds: bool = False
    """Whether it runs the engine that builds the images."""


@dataclass(frozen=True)
class Replica:
    id: str
    node: str
    state: Literal["waiting", "starting", "ready", "stopping", "failed"]
    version: str
    revision: str
    detail: str = ""
    """The engine's reason, for one that waits or has failed."""


@dataclass(frozen=True)
class Record:
    """A deployment as the engine remembers it."""

    deployment: Deployment
    previous: Deployment | None = None

    @classmethod
    def from_notes(cls, notes: Mapping[str, str], replicas: int | None) -> Self:
        """`replicas` is the engine's count, which its own tools may have changed."""
        deployment = read_note(Deployment, notes)
        if replicas is not None and not deployment.autoscales:
            deployment = deployment.model_copy(update={"replicas": replicas, "max_replicas": 0})
        return cls(deployment, read_note(Deployment, notes, PREVIOUS) if PREVIOUS in notes else None)


@dataclass(frozen=True)
class Goal:
    """How to tell that a change has been carried out."""

    part: str
    revision: str
    fewest: int
    most: int
    unseen_seconds: int = 0
    """How long the gateway may take to find replicas that are ready."""
    patience_seconds: float = math.inf
    """How long replicas may all wait for a node. Only a cluster that can grow is worth waiting for."""


class Cluster(Protocol):
    def machines(self) -> list[Machine]:
        """Empty if the user may not list them."""

    def gateway(self) -> Gateway | None: ...

    def records(self) -> list[Record]: ...

    def replicas(self, part: str) -> list[Replica]:
        """With those that have failed lately."""

    def urls(self, gateway: Gateway) -> list[str]: ...

    def log_lines(self, replica: Replica, tail: int, follow: bool = False) -> Iterator[str]: ...

    def apply_gateway(self, gateway: Gateway, secrets: Secrets, deployments: Sequence[Deployment]) -> Goal:
        """`secrets` holds those that are new."""

    def settle_gateway(self, gateway: Gateway) -> None:
        """Once its replicas are ready: waits for the routes to be in force, and removes what it has left."""

    def apply(self, gateway: Gateway, record: Record) -> Goal: ...

    def remove(self, name: str) -> None: ...

    def remove_all(self) -> None: ...

    def close(self) -> None: ...


def read_note(kind: type[Noted], notes: Mapping[str, str], key: str = DESCRIPTION) -> Noted:
    try:
        return kind.model_validate_json(notes.get(key, ""))
    except ValidationError:
        raise SetupError(
            f"the cluster's {key} cannot be read; it was edited, or written by a later release",
            code="DEPLOY_FAILED",
        ) from None


def name_taken(what: str) -> SetupError:
    return SetupError(
        f"{what} exists, and was not made by modelscope deploy",
        code="NAME_TAKEN",
        hint="Choose another --gateway.",
    )
