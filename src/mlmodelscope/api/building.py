"""Builds an image that serves one model and needs nothing else."""

from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from typing import Any

from mlmodelscope.api.finding import PathLike
from mlmodelscope.api.resolving import resolve
from mlmodelscope.containers import image_transfer
from mlmodelscope.containers.docker_engine import Engine
from mlmodelscope.containers.layers import Builder
from mlmodelscope.containers.model_image import model_image, tag_part
from mlmodelscope.errors import InputError
from mlmodelscope.platforms import normalize_arch
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.resolver.resolution import BUILT_IMAGE_PREFIX, Resolution
from mlmodelscope.resources.model_folder import fetch_model
from mlmodelscope.settings import Settings


@dataclass(frozen=True)
class BuiltImage:
    image: str
    """What to run: the name by digest if it was pushed, and else `tag`."""
    tag: str
    id: str
    model: str
    version: str
    platform: str

    def to_json(self) -> dict[str, str]:
        return asdict(self)


def build(
    model: PathLike,
    *,
    tag: str | None = None,
    image_repo: str | None = None,
    push: bool = False,
    arch: str | None = None,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
    **resolving: Any,
) -> BuiltImage:
    """Builds an image that serves `model` with no network. None of the manifest's code runs.

    Args:
        model: A manifest's path or URL, or `[framework/]name[@range]`.
        tag: The image's whole name.
        image_repo: A repository, in which the image is tagged by model, version and content.
        push: Send it to the registry that `tag` or `image_repo` names.
        arch: By default, the Docker engine's. Another needs emulation.
        resolving: `device`, `frameworks`, `framework_container` and `locked`, as for `load`.

    Raises:
        ModelscopeError: The model cannot be resolved or fetched, or Docker fails.
    """
    settings = settings or Settings.from_environment()
    if tag and image_repo:
        raise InputError("give a tag or an image repository, not both")
    if push and not (tag or image_repo):
        raise InputError("there is nowhere to push to", hint="Pass --image-repo REPO or --tag NAME.")
    if name := tag or image_repo:
        image_transfer.check_image_name(name, may_have=("tag",) if tag else ())
    with closing(image_transfer.engine_for(arch and normalize_arch(arch))) as engine:
        resolution = resolve(model, arch=engine.arch, settings=settings, reporter=reporter, **resolving)
        return build_resolved(engine, resolution, tag, image_repo, push, settings, reporter)


def build_resolved(
    engine: Engine,
    resolution: Resolution,
    tag: str | None,
    image_repo: str | None,
    push: bool,
    settings: Settings,
    reporter: Reporter,
) -> BuiltImage:
    if push and settings.offline:
        raise InputError("an image cannot be pushed offline", code="PUSH_FAILED")
    manifest = resolution.model.manifest
    name, version = tag_part(manifest.name), tag_part(manifest.version)
    with (
        fetch_model(resolution.resources, settings, reporter, reader="product") as files,
        ExitStack() as held,
    ):
        image = model_image(Builder(engine, settings, reporter, held), resolution, files)
        if image_repo:
            tag = f"{image_repo}:{name}-{version}-{image.id.partition(':')[2][:12]}"
        tag = tag or f"{BUILT_IMAGE_PREFIX}models/{name}:{version}"
        image_transfer.add_name(engine, image.id, tag)
    to_run = image_transfer.push(engine, tag, reporter) if push else tag
    return BuiltImage(to_run, tag, image.id, manifest.name, manifest.version, str(resolution.platform))
