"""The base of every part of a manifest."""

from pydantic import BaseModel, ConfigDict


class Node(BaseModel):
    # Validators are built on first use, so that a command pays only for the models that it reads.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
