"""What a manifest is found by: its identity, and the few facts that listings and choices need."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from mlmodelscope.errors import InputError, ManifestError
from mlmodelscope.manifests.documents import FrameworkDocument, ModelDocument
from mlmodelscope.manifests.framework import DeviceImages
from mlmodelscope.manifests.loading import Kind
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.platforms import normalize_arch
from mlmodelscope.versions import LATEST, parse_model_version, parse_range

_TASK_OF_MODALITY = {
    "image_classification": "classification",
    "image_object_detection": "detection",
    "image_semantic_segmentation": "semantic-segmentation",
    "image_instance_segmentation": "instance-segmentation",
    "image_instance_segmentation_raw": "instance-segmentation",
    "image_enhancement": "enhancement",
}
_TASK_OF_OUTPUT = {
    "boundingbox": "detection",
    "semanticsegment": "semantic-segmentation",
    "instancesegment": "instance-segmentation",
    "image": "enhancement",
}


def normalize_name(name: str) -> str:
    """As in the original: case is ignored, and a space, `-` and `_` are the same."""
    return name.strip().lower().replace(" ", "_").replace("-", "_")


def images_by_slot(container: Mapping[str, DeviceImages]) -> dict[str, str]:
    """The images that a `container` map names, by `architecture/device`."""
    return {
        f"{normalize_arch(arch)}/{device}": image
        for arch, images in sorted(container.items())
        for device, image in (("cpu", images.cpu), ("gpu", images.gpu))
        if image
    }


class Entry(NamedTuple):
    """One manifest in a listing. A framework is its own `framework`, and has no `constraint` or `task`."""

    kind: Kind
    name: str
    version: str
    framework: str
    constraint: str
    task: str
    description: str
    hidden: bool
    overrides: str
    """Each `architecture/device` for which a model names its own image, with spaces between."""
    sha256: str
    """Of the manifest's text."""
    origin: str

    @classmethod
    def of(cls, document: ModelDocument | FrameworkDocument) -> Self:
        name, version = document.manifest.name, document.manifest.version
        digest, origin = hashlib.sha256(document.text).hexdigest(), document.origin.kind
        if isinstance(document, FrameworkDocument):
            return cls("framework", name, version, name, "", "", "", False, "", digest, origin)
        manifest = document.manifest
        return cls(
            "model",
            name,
            version,
            manifest.framework.name,
            manifest.framework.version,
            _task_of(manifest),
            manifest.description,
            manifest.hidden,
            " ".join(images_by_slot(manifest.container)),
            digest,
            origin,
        )

    @property
    def identity(self) -> tuple[str, str, str, str, str]:
        """Equal for all spellings of one kind, name, framework, version and framework range."""
        return (
            self.kind,
            normalize_name(self.name),
            normalize_name(self.framework),
            _canonical_version(self.version),
            self.constraint and str(parse_range(self.constraint)),
        )

    @property
    def reference(self) -> str:
        prefix = f"{self.framework}/" if self.kind == "model" else ""
        return f"{prefix}{self.name}@{self.version}"

    def to_json(self) -> dict[str, object]:
        return {key: value for key, value in zip(self._fields, self, strict=True) if key != "overrides"}

    def __str__(self) -> str:
        return f"{self.reference} (for {self.constraint})" if self.constraint else self.reference


@dataclass(frozen=True)
class Reference:
    """`[framework/]name[@range]`."""

    name: str
    framework: str = ""
    range: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        path, at, versions = text.partition("@")
        framework, _, name = path.rpartition("/")
        if not name.strip():
            raise InputError(f"{text!r} names no model", hint="Write [framework/]name[@range].")
        if at:
            try:
                parse_range(versions)
            except ManifestError as error:
                raise InputError(error.cause, code=error.code, place=text, hint=error.hint) from None
        return cls(name, framework, versions)

    def __str__(self) -> str:
        return f"{self.framework and self.framework + '/'}{self.name}{self.range and '@' + self.range}"


@dataclass(frozen=True)
class Query:
    """A filter on entries. An empty part accepts everything."""

    kind: Kind | None = None
    name: str = ""
    framework: str = ""
    task: str = ""
    text: str = ""
    """Words that must all occur in the name, framework, task or description."""
    hidden: bool = True
    """Accept hidden models too."""

    def accepts(self, entry: Entry) -> bool:
        return (
            (self.hidden or not entry.hidden)
            and self.kind in (None, entry.kind)
            and (not self.name or normalize_name(self.name) == normalize_name(entry.name))
            and (not self.framework or normalize_name(self.framework) == normalize_name(entry.framework))
            and (not self.task or f"_{self._task}_" in f"_{normalize_name(entry.task)}_")
            and (not self._words or self._mentioned_in(entry))
        )

    @cached_property
    def _task(self) -> str:
        spelling = normalize_name(self.task)
        return normalize_name(_TASK_OF_MODALITY.get(spelling) or _TASK_OF_OUTPUT.get(spelling, spelling))

    @cached_property
    def _words(self) -> list[str]:
        return [normalize_name(word) for word in self.text.split()]

    def _mentioned_in(self, entry: Entry) -> bool:
        text = normalize_name(f"{entry.name}\n{entry.framework}\n{entry.task}\n{entry.description}")
        return all(word in text for word in self._words)


def _canonical_version(text: str) -> str:
    return LATEST if text.strip().lower() == LATEST else str(parse_model_version(text)).partition("+")[0]


def _task_of(manifest: Manifest) -> str:
    if manifest.modality:
        return _TASK_OF_MODALITY.get(manifest.modality, manifest.modality)
    output_type = "".join(filter(str.isprintable, manifest.outputs[0].type.lower()))
    return _TASK_OF_OUTPUT.get(output_type, output_type)
