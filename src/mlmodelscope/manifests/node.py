"""The base of every part of a manifest."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Node(BaseModel):
    # Validators are built on first use, so that a command pays only for the models that it reads.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    spellings: ClassVar[dict[str, str]] = {}
    """Other keys that a manifest may use, each with the field that it sets."""
    closed: ClassVar[bool] = False
    """Any key here could change a prediction, so an unknown one is an error and not a stray."""
