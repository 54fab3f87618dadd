"""What a lock file holds: the whole answer for each model, on each of its platforms."""

import hashlib
import json
from collections.abc import Hashable, Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationError

from mlmodelscope.errors import ManifestError, ResolutionError
from mlmodelscope.manifests.documents import ModelDocument
from mlmodelscope.manifests.entries import Entry
from mlmodelscope.manifests.files import Role
from mlmodelscope.manifests.node import Node
from mlmodelscope.versions import parse_model_version, parse_range

FORMAT_VERSION = 1

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
# A package becomes a line of a requirements file, where anything else could be an option.
Package = Annotated[str, Field(pattern=r"^[A-Za-z0-9][^\r\n]*$")]


def _version(text: str) -> str:
    parse_model_version(text)
    return text


def _range(text: str) -> str:
    parse_range(text)
    return text


class LockedFile(Node):
    role: Role
    name: str
    url: str = ""
    """For readers. Left out for a file on this machine, whose path is the manifest's business."""
    commit: str = Field("", pattern=r"^([0-9a-f]{40}|[0-9a-f]{64}|)$")
    sha256: Sha256


class LockedFramework(Node):
    version: Annotated[str, AfterValidator(_version)]
    manifest_sha256: Sha256


class LockedContainer(Node):
    image: str
    source: Literal["manifest", "framework"]
    digest: str = Field("", pattern=r"^(sha256:[0-9a-f]{64}|)$")
    image_id: str = Field("", pattern=r"^(sha256:[0-9a-f]{64}|)$")
    """For an image that was never pushed, and so has no digest."""


class LockedPlatform(Node):
    framework: LockedFramework
    container: LockedContainer | None = None
    packages: tuple[Package, ...] | None = None


class LockedModel(Node):
    requested: str
    """What was asked for. Locking the same again replaces this."""
    name: str
    version: Annotated[str, AfterValidator(_version)]
    framework: str
    constraint: Annotated[str, AfterValidator(_range)]
    manifest_sha256: Sha256
    hooks_sha256: str = ""
    files: tuple[LockedFile, ...]
    platforms: dict[str, LockedPlatform]

    @property
    def entry(self) -> Entry:
        identity = self.name, self.version, self.framework, self.constraint
        return Entry("model", *identity, "", "", False, "", self.manifest_sha256, "lock")

    @property
    def claims(self) -> tuple[Hashable, Hashable]:
        """A later pin that shares one of these replaces this one."""
        return self.requested, self.entry.identity[:4]


class Lock(Node):
    format: int
    models: tuple[LockedModel, ...]

    @classmethod
    def of(cls, models: Iterable[LockedModel]) -> Self:
        ordered = sorted(models, key=lambda model: (model.entry.identity, model.requested))
        return cls(format=FORMAT_VERSION, models=tuple(ordered))

    @classmethod
    def parse(cls, text: bytes, place: str) -> Self:
        try:
            content = json.loads(text)
            version = content.get("format") if isinstance(content, dict) else None
            if isinstance(version, int) and version > FORMAT_VERSION:
                raise ResolutionError.newer_format(version, FORMAT_VERSION, place)
            return cls.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc'])) or 'the top level'}: {first['msg']}"
        except ManifestError as error:
            cause = error.cause
        except (ValueError, RecursionError) as error:
            cause = f"not JSON: {error}"
        raise ResolutionError(
            f"not a valid lock; {cause}",
            code="BAD_LOCK",
            place=place,
            hint="Restore it, or delete it and run `modelscope lock` again.",
        )

    def to_json(self) -> dict[str, object]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def updated(self, models: Sequence[LockedModel]) -> Self:
        """With these models in place of earlier answers to the same request or for the same version."""
        taken = {claim for model in models for claim in model.claims}
        return self.of([*models, *(old for old in self.models if taken.isdisjoint(old.claims))])


def hooks_digest(model: ModelDocument) -> str:
    """Of the code in a hooks file, which the manifest's own hash does not cover."""
    code = "".join(source.code for source in model.hooks.sources)
    return hashlib.sha256(code.encode()).hexdigest() if model.manifest.hooks else ""
