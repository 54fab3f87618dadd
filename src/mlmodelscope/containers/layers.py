"""Adds one folder of Python packages to an image, unless that has been done before."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mlmodelscope.containers.docker_engine import LABEL, Engine, Image
from mlmodelscope.containers.needs import short_digest
from mlmodelscope.progress import Reporter


@dataclass(frozen=True)
class Layer:
    title: str
    folder: str
    key: object
    """Equal for equal content."""
    fill: Callable[[Path], None]
    python: str
    """The image's Python that compiles the bytecode."""


def add_layer(engine: Engine, parent: Image, layer: Layer, name: str, reporter: Reporter) -> Image:
    """`name` is a repository and the start of a tag."""
    tag = f"{name}-{short_digest(parent.id, layer.folder, layer.key, layer.python)}"
    if image := engine.find_image(tag):
        return image
    reporter.note(f"Building the image layer for {layer.title}; this happens once.")
    with reporter.task(f"Building {layer.title}"), tempfile.TemporaryDirectory() as scratch:
        context = Path(scratch)
        (context / "content").mkdir()
        layer.fill(context / "content")
        # Packages ship templates and old-syntax files that do not compile, and are none the worse for it.
        compile_all = f"import compileall; compileall.compile_dir({layer.folder!r}, 99, quiet=2, workers=0)"
        lines = [
            f"FROM {parent.id}",
            "USER 0",
            f"LABEL {LABEL}=layer",
            f"COPY {json.dumps(['content', layer.folder])}",
            f"RUN {json.dumps([layer.python, '-I', '-c', compile_all])}",
        ]
        (context / "Dockerfile").write_text("\n".join(lines))
        return engine.build(context, tag)
