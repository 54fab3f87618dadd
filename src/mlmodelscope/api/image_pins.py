"""Asks Docker what an image's name means now, so that a lock can keep it meaning that."""

from contextlib import closing
from typing import NamedTuple

from mlmodelscope.errors import SetupError
from mlmodelscope.progress import Reporter
from mlmodelscope.resolver.locked import image_repository
from mlmodelscope.resolver.resolution import Container
from mlmodelscope.settings import Settings


class ImagePin(NamedTuple):
    digest: str = ""
    image_id: str = ""
    """For an image that was never pushed, and so has no digest."""


def pin_image(container: Container, settings: Settings, reporter: Reporter) -> ImagePin:
    image = container.image
    if container.is_from_recipe or "@" in image:
        return ImagePin(image.partition("@")[2])
    from mlmodelscope.containers.docker_client import reporting
    from mlmodelscope.containers.docker_engine import Engine

    try:
        with closing(Engine()) as engine, reporting("its registry did not give one"):
            # The copy on this machine is what runs here, even if its tag has since moved.
            if found := engine.find_image(image):
                for known in engine.api.inspect_image(image)["RepoDigests"] or []:
                    if _short_name(known) == _short_name(image):
                        return ImagePin(known.partition("@")[2])
                reporter.note(f"{image} was never pushed, so other machines need a copy of this very image.")
                return ImagePin(image_id=found.id)
            if not settings.offline:
                return ImagePin(engine.api.inspect_distribution(image)["Descriptor"]["digest"])
            reason = "it is not on this machine, and offline mode is on"
    except SetupError as error:
        reason = error.cause
    reporter.note(f"The lock names the image {image} without a digest, so --locked will not run it: {reason}")
    return ImagePin()


def _short_name(image: str) -> str:
    """Docker leaves its default registry out of the names that it reports."""
    return image_repository(image).removeprefix("docker.io/").removeprefix("library/")
