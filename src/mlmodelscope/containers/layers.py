"""Adds a layer to an image, unless that has been done before.

The files are streamed into a container, which is then committed. Docker's builder would copy them twice more.
"""

import shutil
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from docker.errors import DockerException
from docker.types import LogConfig
from docker.utils import parse_repository_tag

from mlmodelscope.containers.docker_client import reporting
from mlmodelscope.containers.docker_engine import LABEL, Engine, Image
from mlmodelscope.containers.layer_archive import Content, archive, size_of
from mlmodelscope.containers.needs import short_digest
from mlmodelscope.containers.usage import Entry, images_folder
from mlmodelscope.printing import printable_lines
from mlmodelscope.progress import Reporter
from mlmodelscope.settings import Settings

EMPTY_GROUP = 65533
"""Has no members. A layer's command may give a file to it."""
_DISK_HINT = "If the engine's disk is full, `modelscope cache prune` frees what has gone unused."


@dataclass(frozen=True)
class Layer:
    title: str
    key: object
    """Equal for equal content."""
    collect: Callable[[Path], Content] = lambda scratch: {}
    """Is given an empty folder, which lasts until the layer is built."""
    command: Sequence[str] = ()
    """Runs as root once the files are in place."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """The image's settings, as the Engine API names them."""


@dataclass(frozen=True)
class Builder:
    engine: Engine
    settings: Settings
    reporter: Reporter
    held: ExitStack
    """Until it closes, pruning leaves the layers alone."""

    def add(self, parent: Image, layer: Layer, name: str) -> Image:
        """`name` is a repository and the start of a tag."""
        digest = short_digest(parent.id, layer.key, layer.command, layer.config)
        tag, entry = f"{name}-{digest}", Entry(images_folder(self.settings) / short_digest(name, digest))
        entry.hold(self.held, self.reporter)
        # Before the build, so that pruning finds what a killed one leaves.
        entry.write(title=layer.title, tag=tag, parent_size=parent.size)
        if image := self.engine.find_image(tag):
            return image
        with entry.building(layer.title, self.reporter):
            return self.engine.find_image(tag) or self._build(parent, layer, tag, entry)

    def _build(self, parent: Image, layer: Layer, tag: str, entry: Entry) -> Image:
        self.reporter.note(f"Building the image layer for {layer.title}; later runs reuse it.")
        api, container = self.engine.api, _container_name(entry)
        failure = f"the image layer for {layer.title} could not be built"
        with _workplace(self.engine, entry), reporting(failure, "BUILD_FAILED", _DISK_HINT):
            with self.reporter.task(f"Collecting {layer.title}"):
                content = layer.collect(entry.staging)
            self._create(container, parent, layer.command)
            if content:
                with self.reporter.task(f"Copying {layer.title}", size_of(content), "B") as advance:
                    api.put_archive(container, "/", archive(content, advance))
            with self.reporter.task(f"Storing {layer.title}"):
                if layer.command:
                    self._run(container)
                # What is not set here is taken from the container.
                config = {"Entrypoint": [], "Labels": {LABEL: "layer"}} if layer.command else {}
                api.commit(container, *parse_repository_tag(tag), conf=config | dict(layer.config))
        return self.engine.image(tag)

    def _create(self, container: str, parent: Image, command: Sequence[str]) -> None:
        api = self.engine.api
        api.create_container(
            parent.id,
            name=container,
            platform=self.engine.platform,
            entrypoint=list(command) or None,
            user="0" if command else None,
            use_config_proxy=False,
            host_config=api.create_host_config(
                **self.engine.restrictions(),
                network_mode="none",
                group_add=[EMPTY_GROUP],
                log_config=LogConfig(type="json-file"),
            ),
        )

    def _run(self, container: str) -> None:
        api = self.engine.api
        api.start(container)
        if code := api.wait(container)["StatusCode"]:
            output = printable_lines(api.logs(container, tail=10).decode(errors="replace"))
            raise DockerException(f"its command ended with code {code}\n{output}".strip())


def clear_leftovers(engine: Engine, entry: Entry) -> None:
    engine.remove_container(_container_name(entry))
    shutil.rmtree(entry.staging, ignore_errors=True)


@contextmanager
def _workplace(engine: Engine, entry: Entry) -> Iterator[None]:
    """The folder is in the home, where uv can link to its cache. The system's may be in memory."""
    with engine.without_time_limit():
        clear_leftovers(engine, entry)
        try:
            entry.staging.mkdir()
            yield
        finally:
            clear_leftovers(engine, entry)


def _container_name(entry: Entry) -> str:
    """Differs between machines and homes that share an engine."""
    return f"mlmodelscope-layer-{short_digest(socket.gethostname(), str(entry.path.resolve()))}"
