"""All that a predictor is handed. It is plain JSON, so that it can cross into a container."""

from pathlib import Path

from mlmodelscope.manifests.documents import Hooks
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.node import Node
from mlmodelscope.platforms import Device


class Interpreter(Node):
    """How to start the Python that holds the framework."""

    command: tuple[str, ...]
    packages: tuple[str, ...] = ()
    """Folders to import from, ahead of its own."""


class Framework(Node):
    name: str
    version: str
    """The version that the worker must find."""
    adapter: str
    adapter_code: str = ""
    """A third party's adapter, in place of a built-in one."""
    needs_gpu: bool = False
    precision: str = "f32"


class Bundle(Node):
    manifest: Manifest
    hooks: Hooks
    framework: Framework
    device: Device
    interpreter: Interpreter
    folder: Path
    files: dict[str, str]
    """Paths within `folder`: `graph`, `weights`, `features`, and each extra file under its name."""

    def file(self, name: str) -> Path | None:
        return self.folder / self.files[name] if name in self.files else None
