"""Reads a model file's inputs and outputs, in its own framework."""

import asyncio
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from mlmodelscope.api.finding import known_versions
from mlmodelscope.api.loading import load
from mlmodelscope.api.model_files import ModelFile, identify
from mlmodelscope.api.trust import can_execute, has_untrusted_adapter, is_trusted_path
from mlmodelscope.containers.bundling import framework_for_worker
from mlmodelscope.containers.environments import local_interpreter
from mlmodelscope.containers.needs import Needs
from mlmodelscope.errors import TrustError
from mlmodelscope.manifests.documents import FrameworkDocument
from mlmodelscope.platforms import host_platform
from mlmodelscope.predictor.signature import TensorInfo
from mlmodelscope.predictor.startup import read_signature
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.registry.library import open_library
from mlmodelscope.resolver.frameworks import Target, choose_framework
from mlmodelscope.settings import Settings


@dataclass(frozen=True)
class GraphDescription:
    file: ModelFile
    framework: str
    version: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]


def describe_graph(
    path: Path, settings: Settings, reporter: Reporter = SILENT, *, trust_code: bool = False
) -> GraphDescription:
    """Loads the file in the newest version of its framework that installs on this machine.

    Weights that have no graph are not opened, and are taken to be for one input and one output.
    """
    file = identify(path)
    document = _newest_framework(file, settings, reporter)
    framework = document.manifest
    if file.needs_load_hook:
        unknown = (TensorInfo("0"),)
        return GraphDescription(file, framework.name, framework.version, unknown, unknown)
    if not trust_code:
        _check_trust(file, document, settings)
    assert framework.recipe
    needs = Needs(f"{framework.name} {framework.version}", framework.recipe, "cpu")
    with ExitStack() as held:
        interpreter = local_interpreter(needs, settings, reporter, held)
        signature = asyncio.run(
            read_signature(interpreter, framework_for_worker(framework), file.graph.absolute())
        )
    return GraphDescription(
        file, framework.name, framework.version, signature.inputs or (), signature.outputs or ()
    )


def gives_probabilities(graph: GraphDescription, settings: Settings, shape: Sequence[int]) -> bool:
    """Runs a graph that `describe_graph` has loaded on noise, and looks at its first output."""
    files = {"graph_path": graph.file.graph, "weights_path": graph.file.weights}
    manifest = {
        "name": "draft",
        "framework": {"name": graph.framework, "version": graph.version},
        "inputs": [{"type": "raw", "parameters": {"element_type": "float32"}}],
        "outputs": [{"type": "raw"}],
        "model": {key: str(path.absolute()) for key, path in files.items() if path},
    }
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "draft.yml")
        path.write_text(yaml.safe_dump(manifest))
        with load(path, runtime="local", trust_code=True, settings=settings) as model:
            scores = np.asarray(next(iter(model.predict(noise).values())))
    # A few logits may lie between 0 and 1 by chance. Many quantised probabilities need not add up to 1.
    return bool(
        scores.min() >= 0 and scores.max() <= 1 and (scores.size > 20 or abs(scores.sum() - 1) < 0.05)
    )


def _newest_framework(file: ModelFile, settings: Settings, reporter: Reporter) -> FrameworkDocument:
    with open_library(settings, reporter) as library:
        known = known_versions(library, None)(file.framework)
    versions = [document for document in known if document.origin.kind != "remote"]
    target = Target(host_platform(), needs_recipe=True)
    choice = choose_framework(file.framework, "latest", versions, target, overridden=False)
    if not choice.winner:
        raise choice.error()
    return choice.winner


def _check_trust(file: ModelFile, framework: FrameworkDocument, settings: Settings) -> None:
    if has_untrusted_adapter(framework, settings):
        code = f"the adapter in {framework.origin.location} is code"
    elif can_execute(framework.manifest) and not is_trusted_path(file.graph, settings):
        code = f"a {file.framework} model file can execute"
    else:
        return
    raise TrustError(
        f"drafting loads the file on this machine, and {code}",
        place=str(file.graph),
        hint="If you trust it, pass --trust-code, or run `modelscope trust FOLDER` once for your own files.",
    )
