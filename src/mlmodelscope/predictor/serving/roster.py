"""The models of one server, by name and version."""

import asyncio
from collections.abc import Iterator, Sequence
from time import monotonic

from mlmodelscope.errors import InputError, ManifestError
from mlmodelscope.manifests.entries import normalize_name
from mlmodelscope.predictor.serving.config import ServerConfig
from mlmodelscope.predictor.serving.faults import overloaded
from mlmodelscope.predictor.serving.slots import Live, Offer, Slot
from mlmodelscope.versions import parse_model_version, parse_range

_MAX_NAMES_LISTED = 20


class Roster:
    def __init__(self, offers: Sequence[Offer], config: ServerConfig) -> None:
        self.draining = False
        self._config = config
        self._by_name: dict[str, list[Slot]] = {}
        for offer in sorted(offers, key=lambda offer: parse_model_version(offer.version), reverse=True):
            versions = self._by_name.setdefault(normalize_name(offer.name), [])
            if versions and parse_model_version(versions[-1].version) == parse_model_version(offer.version):
                raise InputError(
                    f"two models are both {offer.name} {offer.version}",
                    code="AMBIGUOUS_MODEL",
                    hint="Give one another name or version.",
                )
            versions.append(Slot(offer, config))
        self._named = [slot for slot in self if not slot.on_demand]
        self._on_demand = [slot for slot in self if slot.on_demand]

    def __iter__(self) -> Iterator[Slot]:
        return (slot for name in sorted(self._by_name) for slot in self._by_name[name])

    @property
    def is_ready(self) -> bool:
        """Every named model has passed its checks. One that fails later leaves the others in service."""
        if self.draining or not all(slot.has_been_ready for slot in self._named):
            return False
        return any(slot.is_ready for slot in self)

    def versions_of(self, slot: Slot) -> list[Slot]:
        return self._by_name[normalize_name(slot.name)]

    def find(self, name: str, version: str = "") -> Slot:
        """The highest version that fits, whether or not it is ready: another would give other answers."""
        if not version and "@" in name:
            name, _, version = name.partition("@")
        versions = self._by_name.get(normalize_name(name))
        if not versions:
            names = [slots[0].name for slots in self._by_name.values()]
            listed = ", ".join(sorted(names)[:_MAX_NAMES_LISTED]) + ", ..." * (len(names) > _MAX_NAMES_LISTED)
            raise InputError(
                f"there is no model {name!r}; these are served: {listed}", code="MODEL_NOT_FOUND"
            )
        if not version:
            return versions[0]
        if slot := next((slot for slot in versions if slot.version == version), None) or _in_range(
            versions, version
        ):
            return slot
        listed = ", ".join(slot.version for slot in versions)
        raise InputError(
            f"{name} has no version {version!r}; these are served: {listed}", code="MODEL_NOT_FOUND"
        )

    def has_ready(self, name: str, version: str) -> bool:
        try:
            return self.find(name, version).is_ready and not self.draining
        except InputError:
            return False

    async def wake(self, slot: Slot) -> Live:
        """The slot's running model, which is loaded first if need be."""
        if slot.on_demand and slot.state == "unloaded":
            self._make_room()
            slot.load()
        return await slot.when_live()

    async def load_named(self) -> None:
        """Raises if nothing can be served at all."""
        await asyncio.gather(*(asyncio.shield(slot.load()) for slot in self._named))
        if self._named and not any(slot.is_ready for slot in self) and self._named[0].failure:
            raise self._named[0].failure

    async def unload_idle(self) -> None:
        """Runs until it is cancelled."""
        while True:
            await asyncio.sleep(min(self._config.idle_seconds / 2, 10))
            for slot in self._idle():
                if monotonic() - slot.last_used > self._config.idle_seconds:
                    slot.unload()

    async def close(self) -> None:
        await asyncio.gather(*(slot.close() for slot in self))

    def _idle(self) -> list[Slot]:
        return [slot for slot in self._on_demand if slot.live and not slot.in_flight]

    def _make_room(self) -> None:
        if sum(slot.state in ("ready", "loading") for slot in self._on_demand) < self._config.max_models:
            return
        if not (idle := self._idle()):
            raise overloaded(f"{self._config.max_models} models are loaded on demand, and all are busy")
        min(idle, key=lambda slot: slot.last_used).unload()


def _in_range(versions: Sequence[Slot], text: str) -> Slot | None:
    try:
        wanted = parse_range(text)
    except ManifestError:
        return None
    return next((slot for slot in versions if parse_model_version(slot.version) in wanted), None)
