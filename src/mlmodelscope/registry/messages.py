"""The JSON that a registry's server and client exchange."""

import base64
from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, field_validator

from mlmodelscope.manifests.loading import Kind
from mlmodelscope.registry.blobs import SHA256
from mlmodelscope.registry.records import Outcome, Record

MAX_PAGE_SIZE = 5000

Sha256 = Annotated[str, Field(pattern=f"^{SHA256}$")]


class Message(BaseModel):
    # Unknown keys are ignored, so that a server may be newer than its clients.
    model_config = ConfigDict(frozen=True, defer_build=True)


class ListParameters(Message):
    kind: Kind | None = Field(None, description="Only models, or only frameworks.")
    name: str = Field("", description="Only this name, however it is spelt.")
    framework: str = Field("", description="Only this framework and its models.")
    task: str = Field("", description="Only models for this task.")
    text: str = Field(
        "", description="Words that must all occur in the name, framework, task or description."
    )
    hidden: bool = Field(False, description="Include hidden models.")
    limit: int = Field(100, ge=1, le=MAX_PAGE_SIZE, description="The most items on the page.")
    after: int = Field(0, ge=0, lt=2**63, description="The `next` of the page before.")


class Item(Message):
    kind: Kind
    name: str
    version: str
    framework: str = Field(description="A model's framework, or a framework's own name.")
    constraint: str = Field(description="A model's framework range.")
    task: str
    description: str
    hidden: bool
    overrides: str = Field(description="Each `architecture/device` for which a model names its own image.")
    sha256: Sha256 = Field(description="Of the manifest's text.")


class Page(Message):
    items: list[Item] = Field(description="In the order of publication.")
    next: int | None = Field(description="Pass it as `after` for the next page. Null on the last.")


class StoredManifest(Message):
    text: Base64Bytes = Field(description="The manifest's original bytes, in Base64.")
    files: dict[str, Sha256] = Field(
        default_factory=dict, description="The files that it names beside it, by path in the model's folder."
    )

    @field_validator("files")
    @classmethod
    def _paths_stay_inside(cls, files: dict[str, str]) -> dict[str, str]:
        for name in files:
            if not name.isprintable() or {"", ".", ".."} & set(name.split("/")):
                raise ValueError(f"{name!r} is not a plain path inside the model's folder")
            if any(str(parent) in files for parent in PurePosixPath(name).parents):
                raise ValueError(f"{name!r} lies inside another file")
        return files

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(text=base64.b64encode(record.text), files=dict(record.files))

    def to_record(self) -> Record:
        return Record(self.text, tuple(sorted(self.files.items())))


class NewManifest(StoredManifest):
    label: str = Field("", description="What to call it in an error, such as its file's name.")


class Additions(Message):
    manifests: list[NewManifest]


class Outcomes(Message):
    outcomes: list[Outcome] = Field(description="One for each manifest, in order.")


class Sizes(Message):
    sizes: dict[Sha256, int] = Field(description="Each file's size in bytes, by its SHA-256.")


class Missing(Message):
    missing: list[Sha256] = Field(description="The files that must be uploaded.")


class Fault(Message):
    code: str
    message: str


class Failure(Message):
    error: Fault
