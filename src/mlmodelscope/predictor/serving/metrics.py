"""Prometheus metrics, made from the tallies when they are asked for."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from itertools import accumulate
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from mlmodelscope.errors import ModelscopeError
from mlmodelscope.predictor.serving.exchange import Reply
from mlmodelscope.predictor.serving.roster import Roster
from mlmodelscope.predictor.serving.slots import Slot
from mlmodelscope.predictor.tallies import BUCKET_SECONDS

_LABELS = ["model", "version"]
_COUNTED = {
    "batches": "Batches run.",
    "batched_inputs": "Inputs in those batches.",
    "worker_exits": "Workers that died or were replaced.",
}
_ASKING_SECONDS = 2


async def metrics_reply(roster: Roster) -> Reply:
    slots = [slot for slot in roster if not slot.on_demand or slot.has_been_ready or slot.failure]
    registry = CollectorRegistry()
    registry.register(_Snapshot(zip(slots, await asyncio.gather(*map(_tallies, slots)), strict=True)))
    ProcessCollector(registry=registry)
    return Reply(generate_latest(registry), 200, [(b"content-type", CONTENT_TYPE_PLAIN_0_0_4.encode())])


async def _tallies(slot: Slot) -> dict[str, Any] | None:
    with suppress(ModelscopeError, TimeoutError):
        return await asyncio.wait_for(slot.live.runner.tallies(), _ASKING_SECONDS) if slot.live else None
    return None


class _Snapshot(Collector):
    def __init__(self, slots: Iterable[tuple[Slot, dict[str, Any] | None]]) -> None:
        self._slots = list(slots)

    def collect(self) -> Iterable[Metric]:
        ready = GaugeMetricFamily("mlmodelscope_model_ready", "1 while the model is loaded.", labels=_LABELS)
        held = GaugeMetricFamily("mlmodelscope_inputs_in_flight", "Inputs queued or running.", labels=_LABELS)
        requests = CounterMetricFamily(
            "mlmodelscope_requests", "Inputs, by outcome.", labels=[*_LABELS, "code"]
        )
        whole = HistogramMetricFamily("mlmodelscope_request_seconds", "From input to result.", labels=_LABELS)
        stages = HistogramMetricFamily(
            "mlmodelscope_stage_seconds", "Time by stage.", labels=[*_LABELS, "stage"]
        )
        counters = {
            key: CounterMetricFamily(f"mlmodelscope_{key}", text, labels=_LABELS)
            for key, text in _COUNTED.items()
        }
        for slot, tallies in self._slots:
            labels = [slot.name, slot.version]
            ready.add_metric(labels, bool(slot.live))
            held.add_metric(labels, slot.in_flight)
            for code, count in ({"OK": 0} | slot.outcomes).items():
                requests.add_metric([*labels, code], count)
            _add_durations(whole, labels, asdict(slot.durations))
            if tallies:
                for stage, durations in tallies["stages"].items():
                    _add_durations(stages, [*labels, stage], durations)
                for key, counter in counters.items():
                    counter.add_metric(labels, tallies[key])
        return [ready, held, requests, whole, stages, *counters.values()]


def _add_durations(family: HistogramMetricFamily, labels: list[str], durations: dict[str, Any]) -> None:
    bounds = [*map(str, map(float, BUCKET_SECONDS)), "+Inf"]
    family.add_metric(
        labels, list(zip(bounds, accumulate(durations["counts"]), strict=True)), durations["seconds"]
    )
