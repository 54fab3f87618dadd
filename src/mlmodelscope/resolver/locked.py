"""Resolves as a lock says, and names whatever has drifted from it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mlmodelscope.errors import ResolutionError
from mlmodelscope.manifests.documents import FrameworkDocument, ModelDocument
from mlmodelscope.manifests.entries import Entry, Reference, images_by_slot, normalize_name
from mlmodelscope.manifests.resources import Resource
from mlmodelscope.platforms import Platform
from mlmodelscope.resolver.frameworks import Candidate, Target, choose_framework
from mlmodelscope.resolver.lock import Lock, LockedModel, LockedPlatform, hooks_digest
from mlmodelscope.resolver.models import highest_variants, judge_models
from mlmodelscope.resolver.resolution import Container, Resolution, resolve_document
from mlmodelscope.versions import parse_model_version


@dataclass(frozen=True)
class LockedResolver:
    lock: Lock
    place: str

    def choose_model(self, reference: Reference, entries: Sequence[Entry], platform: Platform) -> Entry:
        """The published entry for the highest locked version that the reference fits."""
        pins = {pin.entry: pin for pin in self._pins_named(reference.name)}
        verdicts = judge_models(reference, list(pins))
        if not any(verdict == "lower" for verdict, _ in verdicts.values()):
            raise self._absent(str(reference))
        pin = self._for_platform([pins[entry] for entry in highest_variants(reference, verdicts)], platform)
        for entry in entries:
            if entry.sha256 == pin.manifest_sha256:
                return entry
        for entry in entries:
            if entry.identity[:4] == pin.entry.identity[:4]:
                raise self._manifest_drift(pin, entry)
        raise self._drift(f"{pin.entry} is locked, but the registry does not have it")

    def resolve(
        self, model: ModelDocument, versions: Sequence[FrameworkDocument], target: Target
    ) -> Resolution:
        pin = self._pin_of(model, target.platform)
        pinned = pin.platforms[str(target.platform)]
        framework = self._framework(pin, pinned, versions)
        if pinned.container and pinned.container.source == "framework":
            target = replace(target, framework_container=True)
        resolution = resolve_document(model, [framework], target)
        overridden = target.takes_override(images_by_slot(model.manifest.container))
        free = choose_framework(pin.framework, pin.constraint, versions, target, overridden=overridden)
        notes = resolution.notes
        if free.winner and free.winner.text != framework.text:
            higher = free.winner.manifest.version
            notes += (f"{pin.framework} {higher} matches too, but the lock keeps {pinned.framework.version}",)
        container = self._container(resolution.container, pinned, target)
        if container.locked_id == "":
            notes += (
                f"the lock has no digest for {container.image}, so that image is not pinned and will not run",
            )
        return replace(
            resolution,
            container=container,
            resources=self._resources(resolution.resources, pin),
            packages=pinned.packages,
            candidates=tuple(_under_lock(candidate, pinned) for candidate in free.candidates),
            notes=notes,
        )

    def _pins_named(self, name: str) -> list[LockedModel]:
        return self._pins_by_name.get(normalize_name(name), [])

    @cached_property
    def _pins_by_name(self) -> dict[str, list[LockedModel]]:
        pins: dict[str, list[LockedModel]] = {}
        for pin in self.lock.models:
            pins.setdefault(normalize_name(pin.name), []).append(pin)
        return pins

    def _pin_of(self, model: ModelDocument, platform: Platform) -> LockedModel:
        entry = Entry.of(model)
        namesakes = self._pins_named(entry.name)
        pins = [pin for pin in namesakes if pin.manifest_sha256 == entry.sha256]
        if not pins:
            if not namesakes:
                raise self._absent(entry.reference)
            closest = max(namesakes, key=lambda pin: pin.entry.identity[:4] == entry.identity[:4])
            raise self._manifest_drift(closest, entry)
        pin = self._for_platform(pins, platform)
        if hooks_digest(model) != pin.hooks_sha256:
            raise self._drift(f"the hooks of {entry.reference}, in {model.manifest.hooks}, have changed")
        return pin

    def _for_platform(self, pins: Sequence[LockedModel], platform: Platform) -> LockedModel:
        for pin in pins:
            if str(platform) in pin.platforms:
                return pin
        locked = sorted({name for pin in pins for name in pin.platforms})
        options = " ".join(f"--platform {name}" for name in [*locked, platform])
        raise ResolutionError(
            f"{pins[0].entry.reference} is locked for {', '.join(locked)}, but not for {platform}",
            code="NOT_LOCKED",
            place=self.place,
            hint=f"Run `modelscope lock {pins[0].requested} {options}`.",
        )

    def _framework(
        self, pin: LockedModel, pinned: LockedPlatform, versions: Sequence[FrameworkDocument]
    ) -> FrameworkDocument:
        name, wanted = f"{pin.framework} {pinned.framework.version}", pinned.framework.manifest_sha256
        version = parse_model_version(pinned.framework.version)
        same = [each for each in versions if parse_model_version(each.manifest.version) == version]
        by_hash = {hashlib.sha256(each.text).hexdigest(): each for each in same}
        if wanted in by_hash:
            return by_hash[wanted]
        if same:
            raise self._drift(
                f"the manifest of {name} has the SHA-256 {min(by_hash)}, and the lock has {wanted}"
            )
        known = ", ".join(sorted((each.manifest.version for each in versions), key=parse_model_version))
        raise self._drift(f"{name} is locked, but is no longer known; there is {known or 'no other version'}")

    def _container(self, container: Container, pinned: LockedPlatform, target: Target) -> Container:
        if not (target.runs_images and pinned.container):
            return container
        if container.image != pinned.container.image:
            raise self._drift(
                f"the image would be {container.image}, and the lock has {pinned.container.image}"
            )
        if digest := pinned.container.digest:
            return replace(container, image=f"{image_repository(container.image)}@{digest}")
        if container.is_from_recipe:
            return container
        return replace(container, locked_id=pinned.container.image_id)

    def _resources(self, resources: Sequence[Resource], pin: LockedModel) -> tuple[Resource, ...]:
        named, locked = [(r.role, r.name) for r in resources], [(f.role, f.name) for f in pin.files]
        if named != locked:
            differing = ", ".join(sorted({name for _, name in set(named) ^ set(locked)})) or "their order"
            raise self._drift(f"the files of {pin.entry.reference} differ from the lock's in {differing}")
        return tuple(
            replace(resource, sha256=file.sha256, commit=file.commit)
            for resource, file in zip(resources, pin.files, strict=True)
        )

    def _manifest_drift(self, pin: LockedModel, entry: Entry) -> ResolutionError:
        change = f"; it was {pin.entry}" if pin.entry.identity != entry.identity else ""
        return self._drift(
            f"the manifest of {entry} has the SHA-256 {entry.sha256}, "
            f"and the lock has {pin.manifest_sha256}{change}"
        )

    def _drift(self, cause: str) -> ResolutionError:
        hint = "If the change is meant, run `modelscope lock` again."
        return ResolutionError(cause, code="LOCK_DRIFT", place=self.place, hint=hint)

    def _absent(self, reference: str) -> ResolutionError:
        return ResolutionError(
            "\n  ".join(
                [f"{reference} is not locked; these are", *(str(pin.entry) for pin in self.lock.models)]
            ),
            code="NOT_LOCKED",
            place=self.place,
            hint="Add it with `modelscope lock`.",
        )


def image_repository(image: str) -> str:
    """An image's name without its tag or digest."""
    host, slash, last = image.partition("@")[0].rpartition("/")
    return host + slash + last.partition(":")[0]


def _under_lock(candidate: Candidate, pinned: LockedPlatform) -> Candidate:
    if candidate.version == pinned.framework.version:
        return replace(candidate, verdict="chosen", reason="pinned by the lock")
    if candidate.verdict in ("chosen", "lower", "tie"):
        return replace(
            candidate, verdict="lock", reason=f"matches, but the lock has {pinned.framework.version}"
        )
    return candidate
