"""Plain counters, cheap enough for every request. They become Prometheus metrics only when read."""

from bisect import bisect_left
from dataclasses import dataclass, field

BUCKET_SECONDS = (0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
STAGES = ("preprocess", "queue", "hooks", "inference", "postprocess")


@dataclass(slots=True)
class Durations:
    counts: list[int] = field(default_factory=lambda: [0] * (len(BUCKET_SECONDS) + 1))
    seconds: float = 0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKET_SECONDS, seconds)] += 1
        self.seconds += seconds


@dataclass(slots=True)
class Tallies:
    stages: dict[str, Durations] = field(default_factory=lambda: {stage: Durations() for stage in STAGES})
    """`preprocess` is timed for each input, and the others for each batch."""
    batches: int = 0
    batched_inputs: int = 0
    worker_exits: int = 0
