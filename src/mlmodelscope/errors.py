"""Every error that the product raises, grouped by who can mend it.

ModelscopeError
├── ManifestError     a manifest is wrong
├── ResolutionError   no model, framework version or container fits
├── RegistryError     a registry refused or could not be reached
├── FetchError        a file could not be fetched or verified
├── TrustError        a manifest's code may not run here
├── SetupError        this machine lacks something, or a setting is wrong
├── ModelError        the model is wrong: it does not load, or it breaks its contract
└── InputError        the call is wrong: the model is fine
"""

from typing import Self


class ModelscopeError(Exception):
    """A failure with a stable `code`, its `cause`, the `place` where it arose and a `hint` at what to do."""

    code = "ERROR"

    def __init__(self, cause: str, *, code: str = "", place: str = "", hint: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.code = code or self.code
        self.place = place
        self.hint = hint

    @classmethod
    def newer_format(cls, found: object, known: int, place: object) -> Self:
        """For something stored that a later release wrote."""
        cause = f"it has format {found}, and this release reads up to {known}"
        return cls(cause, code="NEWER_FORMAT", place=str(place), hint="Upgrade mlmodelscope.")

    def __str__(self) -> str:
        located = f"{self.place}: {self.cause}" if self.place else self.cause
        return f"{located}\n{self.hint}" if self.hint else located

    def to_json(self) -> dict[str, str]:
        return {"code": self.code, "message": str(self)}


class ManifestError(ModelscopeError):
    code = "INVALID_MANIFEST"


class ResolutionError(ModelscopeError):
    code = "UNRESOLVED"


class RegistryError(ModelscopeError):
    code = "REGISTRY_FAILED"


class FetchError(ModelscopeError):
    code = "FETCH_FAILED"


class TrustError(ModelscopeError):
    code = "UNTRUSTED_CODE"


class SetupError(ModelscopeError):
    code = "SETUP_FAILED"


class ModelError(ModelscopeError):
    code = "MODEL_FAILED"


class InputError(ModelscopeError):
    code = "INVALID_ARGUMENT"
