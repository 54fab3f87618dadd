"""What one running model may use."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    batch_seconds: float = 600
    """A worker that takes longer over one batch is killed."""
    queue_seconds: float = math.inf
    """An input that has waited longer for a worker is refused."""
    memory_growth_bytes: int = 2 << 30
    """A worker that grows by more, after its first batch, is replaced."""
    hook_workers: int | None = 1
    """The most workers of a model with hooks. None fits them to the cores."""
