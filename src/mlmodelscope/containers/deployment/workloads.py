"""The containers of a deployment and of its gateway. Each engine translates these."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib import resources

from mlmodelscope.containers.deployment.description import Deployment, Gateway
from mlmodelscope.containers.docker_engine import LABEL
from mlmodelscope.containers.needs import short_digest
from mlmodelscope.predictor.serving.config import ServerConfig

OWNER, PART, REVISION = f"{LABEL}.gateway", f"{LABEL}.part", f"{LABEL}.revision"
DESCRIPTION, PREVIOUS, VERSION = f"{LABEL}.description", f"{LABEL}.previous", f"{LABEL}.version"
GATEWAY_PART = "gateway"

PORT = ServerConfig().port
STATUS_PORT = 8404
FILES_FOLDER, SECRETS_FOLDER = "/etc/gateway", "/run/secrets"
DEFAULT_CPUS = 2
_DEFAULT_MEMORY_MIB = 4096
_TOKEN_CPUS, _TOKEN_MEMORY_MIB = 0.1, 256
# The gateway needs two failed checks, a second apart, to learn that a replica is leaving.
_DRAIN_SECONDS = 4
_GATEWAY_MIB_PER_RETRY_MIB = 2048


@dataclass(frozen=True)
class Workload:
    owner: str
    part: str
    image: str
    arch: str
    node: str
    memory_mib: int
    stop_seconds: int
    cpus: float | None = None
    reserved_cpus: float = _TOKEN_CPUS
    reserved_mib: int = _TOKEN_MEMORY_MIB
    needs_gpu: bool = False
    command: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    """The content of each file in `FILES_FOLDER`."""
    secrets: Mapping[str, str] = field(default_factory=dict)
    """The name of each secret whose files are in `SECRETS_FOLDER`, by kind."""
    version: str = ""

    @property
    def name(self) -> str:
        return f"{self.owner}-{self.part}"

    @property
    def labels(self) -> dict[str, str]:
        return {OWNER: self.owner, PART: self.part}

    @property
    def revision(self) -> str:
        return short_digest(asdict(self))


def part_of(deployment: str) -> str:
    return f"model-{deployment}"


def replica_workload(owner: str, deployment: Deployment, most_cpus: float = DEFAULT_CPUS) -> Workload:
    """A size that the user gives is reserved. A default is only a limit, so that small clusters have room."""
    options = deployment.model_dump(include={"timeout", "max_queue", "max_body_mib", "hook_workers"})
    options["drain_seconds"] = _DRAIN_SECONDS
    return Workload(
        owner,
        part_of(deployment.name),
        deployment.image,
        deployment.arch,
        deployment.node,
        memory_mib=deployment.memory_mib or _DEFAULT_MEMORY_MIB,
        stop_seconds=_DRAIN_SECONDS + deployment.request_seconds,
        cpus=deployment.cpus or min(DEFAULT_CPUS, most_cpus),
        reserved_cpus=deployment.cpus or _TOKEN_CPUS,
        reserved_mib=deployment.memory_mib or _TOKEN_MEMORY_MIB,
        needs_gpu=deployment.device == "gpu",
        arguments=tuple(f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value),
        version=deployment.version,
    )


def gateway_workload(
    gateway: Gateway, arguments: tuple[str, ...], files: Mapping[str, str], stop_seconds: int
) -> Workload:
    scripts = {
        name: (resources.files(__package__) / name).read_text() for name in ("gateway.sh", "gateway.lua")
    }
    return Workload(
        gateway.name,
        GATEWAY_PART,
        gateway.image,
        gateway.arch,
        gateway.node,
        memory_mib=gateway.retry_mib * _GATEWAY_MIB_PER_RETRY_MIB,
        stop_seconds=stop_seconds,
        command=("bash", f"{FILES_FOLDER}/gateway.sh"),
        arguments=arguments,
        files=scripts | dict(files),
        secrets={kind: gateway.secret_name(kind) for kind in gateway.secrets},
    )


def notes_on(described: Deployment | Gateway, previous: Deployment | None = None) -> dict[str, str]:
    """The engine keeps these with what it runs, so that any machine can carry on where another stopped."""
    notes = {DESCRIPTION: described, PREVIOUS: previous}
    # Compact and in ASCII, whatever a model is called.
    return {key: json.dumps(note.model_dump(), separators=(",", ":")) for key, note in notes.items() if note}
