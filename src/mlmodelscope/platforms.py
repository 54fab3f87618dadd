"""The system, architecture and device that a model is resolved for."""

import platform
import sys
from dataclasses import dataclass
from typing import Literal

Device = Literal["cpu", "gpu"]

_ARCH_ALIASES = {"x86_64": "amd64", "x86-64": "amd64", "x64": "amd64", "aarch64": "arm64", "arm64v8": "arm64"}


def normalize_arch(name: str) -> str:
    """Docker's name for an architecture."""
    return _ARCH_ALIASES.get(name.lower(), name.lower())


@dataclass(frozen=True)
class Platform:
    system: str
    arch: str
    device: Device = "cpu"

    def __str__(self) -> str:
        return f"{self.system}/{self.arch}/{self.device}"


def host_platform(device: Device = "cpu") -> Platform:
    return Platform(sys.platform, normalize_arch(platform.machine()), device)
