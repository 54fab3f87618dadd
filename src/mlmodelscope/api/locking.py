"""Pins the whole answer for models in a lock file."""

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from filelock import FileLock

from mlmodelscope.api.finding import PathLike, read_frameworks
from mlmodelscope.api.image_pins import pin_image
from mlmodelscope.api.lock_files import read_lock, write_lock
from mlmodelscope.api.resolving import resolve
from mlmodelscope.containers.packages import compile_packages
from mlmodelscope.errors import InputError
from mlmodelscope.manifests import urls
from mlmodelscope.manifests.entries import Entry, normalize_name
from mlmodelscope.manifests.resources import Resource
from mlmodelscope.platforms import CONTAINER_SYSTEM, host_platform, parse_platform, target_platform
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.resolver.frameworks import recipe_platforms
from mlmodelscope.resolver.lock import (
    Lock,
    LockedContainer,
    LockedFile,
    LockedFramework,
    LockedModel,
    LockedPlatform,
    hooks_digest,
)
from mlmodelscope.resolver.resolution import Resolution
from mlmodelscope.resources.model_folder import fetch_model
from mlmodelscope.settings import Settings


def lock(
    models: PathLike | Sequence[PathLike],
    path: PathLike = "modelscope.lock",
    *,
    platforms: Sequence[str] = (),
    frameworks: PathLike | Sequence[PathLike] | None = None,
    framework_container: bool = False,
    settings: Settings | None = None,
    reporter: Reporter = SILENT,
) -> list[LockedModel]:
    """Resolves and fetches the models, and pins the answers in the file at `path`. Its other models stay.

    Each of `platforms` is `system/architecture[/device]`. Without any, a model keeps those that it was locked
    for, and a new one gets this machine's. The other arguments are `resolve`'s. No manifest's code is run.
    """
    settings = settings or Settings.from_environment()
    path = Path(path)
    if path.is_dir() or not path.parent.is_dir():
        raise InputError("a lock must be a file in a folder that exists", place=str(path))
    earlier = read_lock(path) if path.exists() else Lock.of([])
    locker = _Locker(path, frameworks, framework_container, settings, reporter)
    pins: dict[str, LockedModel] = {}
    earlier_platforms: dict[str, list[str]] = {}
    for pin in earlier.models:
        earlier_platforms.setdefault(pin.requested, []).extend(pin.platforms)
    for model in [models] if isinstance(models, str | os.PathLike) else models:
        for pin in locker.pin_model(model, platforms, earlier_platforms):
            pins.setdefault(pin.manifest_sha256, pin)
    settings.home.mkdir(parents=True, exist_ok=True)
    # Read again, since another process may have locked its own models meanwhile.
    with FileLock(settings.home / "lock-files.lock"):
        current = read_lock(path) if path.exists() else earlier
        write_lock(current.updated(list(pins.values())), path)
    for change in _changes(current, pins.values()):
        reporter.note(change)
    return list(pins.values())


def _changes(earlier: Lock, pins: Iterable[LockedModel]) -> Iterator[str]:
    heirs: dict[Hashable, dict[str, LockedModel]] = {}
    for pin in pins:
        for claim in pin.claims:
            heirs.setdefault(claim, {}).update(dict.fromkeys(pin.platforms, pin))
    for old in earlier.models:
        now = {platform: pin for claim in old.claims for platform, pin in heirs.get(claim, {}).items()}
        if now and (dropped := sorted(old.platforms.keys() - now.keys())):
            yield f"{old.entry.reference} is no longer locked for {', '.join(dropped)}."
        for platform in sorted(old.platforms.keys() & now.keys()):
            before, after = (
                f"{pin.entry.reference} on {pin.framework} {pin.platforms[platform].framework.version}"
                for pin in (old, now[platform])
            )
            if before != after:
                yield f"{platform}: {before} -> {after}"


class _Locker:
    def __init__(
        self,
        path: Path,
        frameworks: PathLike | Sequence[PathLike] | None,
        framework_container: bool,
        settings: Settings,
        reporter: Reporter,
    ) -> None:
        self._path = path
        # Picked out once, since all the models that are being locked may lie among them.
        self._frameworks = frameworks and [each.origin.location for each in read_frameworks(frameworks)]
        self._framework_container = framework_container
        self._settings = settings
        self._reporter = reporter
        self._pin_image = cache(partial(pin_image, settings=settings, reporter=reporter))
        self._packages: dict[object, tuple[str, ...]] = {}

    def pin_model(
        self, model: PathLike, platforms: Sequence[str], earlier: Mapping[str, list[str]]
    ) -> list[LockedModel]:
        """One pin for each variant that wins on some platform."""
        requests = self._requests(model)
        before = [name for request in requests for name in earlier.get(request, ())]
        usual = [str(target_platform()), str(host_platform())]
        pins: dict[bytes, LockedModel] = {}
        for platform in sorted(set(map(parse_platform, platforms or before or usual)), key=str):
            resolution = resolve(
                model,
                system=platform.system,
                arch=platform.arch,
                device=platform.device,
                frameworks=self._frameworks,
                framework_container=self._framework_container,
                settings=self._settings,
                reporter=self._reporter,
            )
            document = resolution.model
            if document.text not in pins:
                requested = requests[document.origin.kind in ("file", "url")]
                pins[document.text] = self._pin_manifest(resolution, requested)
            pins[document.text].platforms[str(platform)] = self._pin_platform(resolution)
        return list(pins.values())

    def _requests(self, model: PathLike) -> tuple[str, str]:
        """How the lock writes this request if it is a name, and if it is a path or URL."""
        text = os.fspath(model)
        if not urls.is_relative(text):
            return "", urls.public_url(text)
        name, at, versions = text.partition("@")
        return normalize_name(name) + at + versions, os.path.relpath(text, self._path.absolute().parent)

    def _pin_manifest(self, resolution: Resolution, requested: str) -> LockedModel:
        entry = Entry.of(resolution.model)
        return LockedModel(
            requested=requested,
            name=entry.name,
            version=entry.version,
            framework=entry.framework,
            constraint=entry.constraint,
            manifest_sha256=entry.sha256,
            hooks_sha256=hooks_digest(resolution.model),
            files=self._pin_files(resolution.resources),
            platforms={},
        )

    def _pin_files(self, resources: Sequence[Resource]) -> tuple[LockedFile, ...]:
        with fetch_model(resources, self._settings, self._reporter, reader="product") as folder:
            return tuple(
                LockedFile(
                    role=resource.role,
                    name=resource.name,
                    url="" if urls.is_on_this_machine(resource.url) else resource.url,
                    commit=file.commit,
                    sha256=file.archive_sha256 or file.sha256,
                )
                for resource, file in zip(resources, folder.files, strict=True)
            )

    def _pin_platform(self, resolution: Resolution) -> LockedPlatform:
        container, framework = resolution.container, Entry.of(resolution.framework)
        pinned = None
        if resolution.platform.system == CONTAINER_SYSTEM:
            pinned = LockedContainer(
                image=container.image, source=container.source, **self._pin_image(container)._asdict()
            )
        return LockedPlatform(
            framework=LockedFramework(version=framework.version, manifest_sha256=framework.sha256),
            container=pinned,
            packages=self._pin_packages(resolution),
        )

    def _pin_packages(self, resolution: Resolution) -> tuple[str, ...] | None:
        framework, platform = resolution.framework.manifest, resolution.platform
        requirements = tuple(sorted(resolution.model.hooks.packages))
        if not framework.recipe or platform not in recipe_platforms(framework):
            if requirements:
                self._reporter.note(
                    f"{framework.name} {framework.version} has no recipe for {platform}, "
                    f"so the lock cannot pin {', '.join(requirements)}."
                )
            return None
        key = framework.recipe, requirements, platform
        if key not in self._packages:
            with self._reporter.task(f"Pinning the packages of {framework.name} {framework.version}"):
                self._packages[key] = compile_packages(
                    framework.recipe, requirements, platform, self._settings
                )
        return self._packages[key]
