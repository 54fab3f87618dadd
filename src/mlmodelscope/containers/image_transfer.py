"""Moves images between an engine and registries, for the engine's own architecture or another."""

from contextlib import suppress
from dataclasses import replace

from docker.errors import APIError, NotFound
from docker.utils import parse_repository_tag

from mlmodelscope.containers.docker_client import follow, reporting
from mlmodelscope.containers.docker_engine import Engine, Image
from mlmodelscope.containers.needs import short_digest
from mlmodelscope.errors import InputError, SetupError
from mlmodelscope.manifests.image_checks import IMAGE_NAME
from mlmodelscope.progress import Reporter
from mlmodelscope.resolver.resolution import BUILT_IMAGE_PREFIX

_PUSH_HINT = "Check the name, and run `docker login` if the registry needs it."


class CrossEngine(Engine):
    """Builds for another architecture, which the engine must be able to emulate."""

    def __init__(self, arch: str) -> None:
        super().__init__()
        self.arch = arch
        self.platform = f"linux/{arch}"

    def find_image(self, name: str, hint: str = "") -> Image | None:
        found = (Engine.find_image(self, each, hint) for each in (name, self._kept_as(name)))
        return next((replace(image, arch=self.arch) for image in found if image and self._fits(image)), None)

    def pull(self, name: str, reporter: Reporter, hint: str) -> Image:
        """Leaves `name` meaning what it meant, so that this machine's own models still get their base."""
        native = Engine.find_image(self, name)
        pulled = super().pull(name, reporter, hint)
        if self._fits(pulled):
            pulled = replace(pulled, arch=self.arch)
            add_name(self, pulled.id, self._kept_as(name))
        if "@" not in name:
            if native:
                add_name(self, native.id, name)
            else:
                with suppress(APIError):
                    self.api.remove_image(name)
        return pulled

    def _fits(self, image: Image) -> bool:
        """In containerd's store one image has several platforms, and only the engine's own is described."""
        if image.arch == self.arch:
            return True
        with reporting("the image's platform could not be checked"):
            try:
                probe = self.api.create_container(image.id, entrypoint=["true"], platform=self.platform)
            except NotFound:
                return False
        self.remove_container(probe["Id"])
        return True

    def _kept_as(self, name: str) -> str:
        return f"{BUILT_IMAGE_PREFIX}base:{self.arch}-{short_digest(name)}"


def engine_for(arch: str | None) -> Engine:
    engine = Engine()
    if arch in (None, engine.arch):
        return engine
    engine.close()
    return CrossEngine(str(arch))


def check_image_name(name: str, *, may_have: tuple[str, ...] = ()) -> None:
    """`may_have` holds `tag`, `digest` or both."""
    parts = IMAGE_NAME.fullmatch(name)
    if not parts:
        raise InputError(
            f"{name!r} is not an image name",
            code="BAD_IMAGE_NAME",
            hint="Write it in lower case and without a scheme, as in registry.example.com/team/models.",
        )
    for part in ("tag", "digest"):
        if parts[part] and part not in may_have:
            raise InputError(f"{name} has a {part}; leave that out", code="BAD_IMAGE_NAME")


def add_name(engine: Engine, image_id: str, name: str) -> None:
    with reporting(f"the image could not be named {name}"):
        engine.api.tag(image_id, *parse_repository_tag(name))


def push(engine: Engine, name: str, reporter: Reporter) -> str:
    """Returns the name by digest."""
    repository, tag = parse_repository_tag(name)
    failure = f"the image {name} could not be pushed"
    with reporter.task(f"Pushing {name}"), reporting(failure, "PUSH_FAILED", _PUSH_HINT):
        events = follow(engine.api.push(repository, tag or "latest", stream=True, decode=True))
    for event in reversed(events):
        # Only some engines repeat the digest as data.
        words = event.get("status", "").split()
        if "digest:" in words:
            return f"{repository}@{words[words.index('digest:') + 1]}"
    raise SetupError(f"{failure}: the engine named no digest", code="PUSH_FAILED")


def name_by_digest(engine: Engine, name: str) -> str | None:
    """What the registry says that `name` is now, for every architecture. None if it has no answer."""
    if name.startswith(BUILT_IMAGE_PREFIX):
        return None
    with reporting(f"the image {name} could not be looked up"), suppress(APIError):
        digest = engine.api.inspect_distribution(name)["Descriptor"]["digest"]
        return f"{name.partition('@')[0]}@{digest}"
    return None
