"""The image layers that a home has on record, and whether anything else on the engine needs them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from docker.errors import NotFound

from mlmodelscope.containers.docker_engine import Engine
from mlmodelscope.containers.layers import clear_leftovers
from mlmodelscope.containers.usage import Entry


@dataclass(frozen=True)
class StoredLayer:
    entry: Entry
    tag: str
    title: str
    size: int
    is_needed: bool
    """By a container, a deployment, or an image with a name of another's, such as one that `build` made."""


def stored_layers(engine: Engine, entries: Sequence[Entry]) -> list[StoredLayer]:
    """Each comes before those that it lies on."""
    api = engine.api
    recorded = {record["tag"]: (entry, record) for entry in entries if (record := entry.read())}
    used = {container["ImageID"] for container in api.containers(all=True)}
    # A deployment on one node names its image by id, as it does the one that a rollback returns to.
    services = json.dumps(api.services()) if api.info()["Swarm"]["ControlAvailable"] else ""
    images: list[Any] = []
    for image_id in {*api.images(quiet=True), *used}:
        with suppress(NotFound):
            images.append(api.inspect_image(image_id))
    needed: set[tuple[str, ...]] = set()
    for image in images:
        if image["Id"] in used or image["Id"] in services or set(_tags(image)) - recorded.keys():
            stack = _stack(image)
            needed.update(stack[:depth] for depth in range(1, len(stack) + 1))
    layers = []
    for image in sorted(images, key=lambda image: len(_stack(image)), reverse=True):
        for tag in recorded.keys() & _tags(image):
            entry, record = recorded[tag]
            size = max(image["Size"] - record["parent_size"], 0)
            layers.append(StoredLayer(entry, tag, record["title"], size, _stack(image) in needed))
    return layers


def clear_unfinished(engine: Engine, entries: Sequence[Entry]) -> None:
    """Removes what killed builds have left."""
    for entry in entries:
        with entry.lease() as lease:
            if entry.staging.exists() and lease.try_acquire():
                clear_leftovers(engine, entry)


def _tags(image: Any) -> list[str]:
    return list(image.get("RepoTags") or ())


def _stack(image: Any) -> tuple[str, ...]:
    return tuple(image["RootFS"].get("Layers") or ())
