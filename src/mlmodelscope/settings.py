"""The user's settings, read from `MLMODELSCOPE_*` environment variables."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from mlmodelscope.errors import SetupError

_SWITCH_VALUES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}


@dataclass(frozen=True)
class Settings:
    home: Path
    """Holds the registry, the cache and the environments."""
    base_image: str = "python:3.11-slim"
    """The image that predictor images are built on."""
    gateway_image: str | None = None
    """HAProxy's image for deployments, in place of the official one."""
    offline: bool = False
    """Never touch the network."""
    mirrors: tuple[tuple[str, str], ...] = ()
    """URL prefixes, each with its replacement."""
    stall_seconds: float = 20
    """A connection that is silent for this long is given up and tried again."""
    unpack_gib: float = 2
    """An archive may unpack to this size, or to 100 times its own if that is more."""
    registry: str | None = None
    """The URL of a team's registry, used in place of the local one."""
    registry_token: str | None = field(default=None, repr=False)

    @classmethod
    def from_environment(cls) -> Self:
        return cls(
            home=Path(_variable("HOME") or "~/.mlmodelscope").expanduser().absolute(),
            base_image=_variable("BASE_IMAGE") or cls.base_image,
            gateway_image=_variable("GATEWAY_IMAGE") or None,
            offline=_switch("OFFLINE"),
            mirrors=tuple(_mirror(pair) for pair in _variable("MIRRORS").split()),
            stall_seconds=_amount("STALL_SECONDS", cls.stall_seconds),
            unpack_gib=_amount("UNPACK_GIB", cls.unpack_gib),
            registry=_variable("REGISTRY") or None,
            registry_token=_variable("REGISTRY_TOKEN") or None,
        )


def _variable(name: str) -> str:
    return os.environ.get(f"MLMODELSCOPE_{name}", "").strip()


def _switch(name: str) -> bool:
    value = _variable(name)
    if value.lower() not in _SWITCH_VALUES:
        raise SetupError(f"{value!r} is neither 1 nor 0", code="BAD_SETTING", place=f"MLMODELSCOPE_{name}")
    return _SWITCH_VALUES[value.lower()]


def _amount(name: str, default: float) -> float:
    value = _variable(name)
    if not value:
        return default
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", value) or not float(value):
        raise SetupError(
            f"{value!r} is not a number above 0 and below a million",
            code="BAD_SETTING",
            place=f"MLMODELSCOPE_{name}",
        )
    return float(value)


def _mirror(pair: str) -> tuple[str, str]:
    prefix, _, replacement = pair.partition("=")
    if not (prefix and replacement):
        raise SetupError(
            "each mirror must be written PREFIX=REPLACEMENT, with spaces between mirrors",
            code="BAD_SETTING",
            place="MLMODELSCOPE_MIRRORS",
        )
    return prefix, replacement
