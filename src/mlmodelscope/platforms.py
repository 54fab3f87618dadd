"""The system, architecture and device that a model is resolved for."""

import platform
import re
import sys
from dataclasses import dataclass
from typing import Literal

from mlmodelscope.errors import InputError

Device = Literal["cpu", "gpu"]

CONTAINER_SYSTEM = "linux"

_ARCH_ALIASES = {
    "x86_64": "amd64",
    "x86-64": "amd64",
    "x64": "amd64",
    "aarch64": "arm64",
    "arm64v8": "arm64",
    "ppc64el": "ppc64le",
}
_SYSTEM_ALIASES = {"macos": "darwin", "osx": "darwin", "win32": "windows"}
_PLATFORM = re.compile(r"(?P<system>\w+)/(?P<arch>[\w-]+)(?:/(?P<device>cpu|gpu))?")


def normalize_arch(name: str) -> str:
    """Docker's name for an architecture."""
    return _ARCH_ALIASES.get(name.lower(), name.lower())


def normalize_system(name: str) -> str:
    """Docker's name for an operating system."""
    return _SYSTEM_ALIASES.get(name.lower(), name.lower())


@dataclass(frozen=True)
class Platform:
    system: str
    arch: str
    device: Device = "cpu"

    def __str__(self) -> str:
        return f"{self.system}/{self.arch}/{self.device}"


def host_platform(device: Device = "cpu") -> Platform:
    return Platform(normalize_system(sys.platform), normalize_arch(platform.machine()), device)


def parse_platform(text: str) -> Platform:
    """Reads `system/architecture` or `system/architecture/device`, in any of their spellings."""
    match = _PLATFORM.fullmatch(text.strip().lower())
    if not match:
        raise InputError(
            f"{text!r} is not a platform",
            hint="Write system/architecture, then /cpu or /gpu if you like: linux/amd64/gpu, darwin/arm64.",
        )
    device: Device = "gpu" if match["device"] == "gpu" else "cpu"
    return Platform(normalize_system(match["system"]), normalize_arch(match["arch"]), device)


def target_platform(system: str | None = None, arch: str | None = None, device: str = "cpu") -> Platform:
    """A container's platform on this machine, but for the parts that are given."""
    return parse_platform(f"{system or CONTAINER_SYSTEM}/{arch or platform.machine()}/{device}")
