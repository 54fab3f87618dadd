"""Checks that the files and images which manifests name exist. Each is asked for once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal

from mlmodelscope.errors import InputError, ModelscopeError
from mlmodelscope.manifests.findings import Finding
from mlmodelscope.manifests.framework import DeviceImages
from mlmodelscope.manifests.report import KeyPath, Report
from mlmodelscope.manifests.resources import Resource
from mlmodelscope.progress import Reporter
from mlmodelscope.settings import Settings

_AT_ONCE = 16

_Target = tuple[Literal["file", "image"], str]


class OnlineChecks:
    def __init__(self, settings: Settings) -> None:
        if settings.offline:
            hint = "Leave out --online, or --offline and MLMODELSCOPE_OFFLINE."
            raise InputError("online checks cannot run in offline mode", code="OFFLINE", hint=hint)
        self._settings = settings
        self._mentions: dict[_Target, list[Finding]] = defaultdict(list)
        """Each with the findings that it gets if it is missing, less their code and cause."""

    def add(
        self, resources: list[tuple[KeyPath, Resource]], container: Mapping[str, DeviceImages], report: Report
    ) -> None:
        for path, resource in resources:
            mention = report.finding("error", "", path, resource.url, "check the path or URL")
            self._mentions["file", resource.private_url or resource.url].append(mention)
        for arch, images in container.items():
            for device, image in (("cpu", images.cpu), ("gpu", images.gpu)):
                if image:
                    mention = report.finding("error", "", ("container", arch, device), image)
                    self._mentions["image", image].append(mention)

    def run(self, reporter: Reporter) -> Iterator[Finding]:
        from multiprocessing.pool import ThreadPool  # Its threads do not hold up exit after Ctrl-C.

        check = partial(_failure, settings=self._settings)
        with reporter.task("Checking", len(self._mentions), "files") as advance, ThreadPool(_AT_ONCE) as pool:
            for mentions, error in zip(
                self._mentions.values(), pool.imap(check, self._mentions), strict=True
            ):
                advance(1)
                for each in mentions:
                    if error:
                        message = f"{each.message}: {error.cause}"
                        yield replace(each, code=error.code, message=message, hint=error.hint or each.hint)


def _failure(target: _Target, settings: Settings) -> ModelscopeError | None:
    from mlmodelscope.containers.image_lookup import check_image
    from mlmodelscope.resources.probe import check_url

    kind, name = target
    try:
        if kind == "image":
            check_image(name)
        else:
            check_url(name, settings)
    except ModelscopeError as error:
        return error
    except OSError as error:
        return ModelscopeError(str(error.strerror), code="UNREADABLE")
    return None
