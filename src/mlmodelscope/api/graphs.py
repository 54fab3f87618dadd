"""Reads a model file's inputs and outputs, in its own framework."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from mlmodelscope.api.finding import known_versions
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
    interpreter = local_interpreter(needs, settings, reporter)
    signature = asyncio.run(
        read_signature(interpreter, framework_for_worker(framework), file.graph.absolute())
    )
    return GraphDescription(
        file, framework.name, framework.version, signature.inputs or (), signature.outputs or ()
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
