"""Runs uv, which resolves and installs every environment."""

import os
import subprocess
import tempfile
from pathlib import Path

from mlmodelscope.errors import SetupError
from mlmodelscope.settings import Settings

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


def machine_name(arch: str) -> str:
    """uv's name for one of Docker's architectures."""
    return _MACHINES.get(arch, arch)


def run_uv(arguments: list[str], settings: Settings, *, failure: str, hint: str = "") -> None:
    """Paths must be absolute. The user's own settings for uv hold, but not those of any project."""
    from uv import find_uv_bin

    environment = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    if index := environment.get("PIP_INDEX_URL"):
        environment.setdefault("UV_DEFAULT_INDEX", index)
    # uv assumes macOS 13, which current frameworks have left behind.
    environment.setdefault("MACOSX_DEPLOYMENT_TARGET", "14.0")
    command = [find_uv_bin(), "--quiet", "--color=never", *["--offline"] * settings.offline, *arguments]
    with tempfile.TemporaryDirectory() as folder:
        # uv would look for one in each folder above, and anyone can write to /tmp.
        Path(folder, "uv.toml").touch()
        finished = subprocess.run(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    if finished.returncode:
        raise SetupError(f"{failure}:\n{finished.stderr.strip()}", code="ENVIRONMENT_FAILED", hint=hint)
