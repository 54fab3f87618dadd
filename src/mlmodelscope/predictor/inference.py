"""Runs feeds through the graph as one batch, and makes sure that batching changes no answer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.predictor.feeds import Feed
from mlmodelscope.predictor.signature import Array, Signature, is_finite
from mlmodelscope.predictor.workers import Lane

# Of an output's largest value. Kernels add in another order for another batch size.
_BATCH_TOLERANCE = 1e-4


class BatchRefusedError(ModelError):
    """These inputs must run one at a time."""


class Inference:
    def __init__(self, signature: Signature, normalization: dict[str, Any] | None) -> None:
        self.mixes_rows = False
        """Seen to give an input another answer in a batch than alone."""
        self._signature = signature
        self._normalization = normalization
        self._compared = False
        self._compared_unlike_inputs = False

    async def run(self, lane: Lane, feeds: Sequence[Feed]) -> list[Array]:
        if len(feeds) == 1:
            return await self._run_alone(lane, feeds[0])
        if any(len(tensor) != feed.rows for feed in feeds for tensor in feed.tensors) or any(
            feed.kind != feeds[0].kind for feed in feeds
        ):
            raise BatchRefusedError("the inputs differ in shape")
        joined = [np.concatenate(column) for column in zip(*(feed.tensors for feed in feeds), strict=True)]
        outputs = await self._call(lane, joined, feeds[0].as_pixels)
        if any(output.shape[:1] != (len(joined[0]),) for output in outputs):
            self.mixes_rows = True
        elif not self._compared_unlike_inputs:
            await self._compare_with_solo_runs(lane, feeds, joined, outputs)
        if self.mixes_rows:
            raise BatchRefusedError("the graph's rows depend on each other")
        return outputs

    async def _run_alone(self, lane: Lane, feed: Feed) -> list[Array]:
        copies = self._signature.fixed_batch_size if feed.added_batch_axis else None
        if copies in (None, 1):
            return await self._call(lane, feed.tensors, feed.as_pixels)
        filled = [np.repeat(tensor, copies, axis=0) for tensor in feed.tensors]
        outputs = await self._call(lane, filled, feed.as_pixels)
        return [output[:1] if output.shape[:1] == (copies,) else output for output in outputs]

    async def _call(self, lane: Lane, tensors: Sequence[Array], as_pixels: bool) -> list[Array]:
        if not all(map(is_finite, tensors)):
            raise InputError("the input holds NaN or infinity")
        outputs: list[Array] = await lane.call(
            "run", tensors=tensors, pixels=self._normalization if as_pixels else None
        )
        self._signature.check_outputs(outputs)
        return outputs

    async def _compare_with_solo_runs(
        self, lane: Lane, feeds: Sequence[Feed], joined: Sequence[Array], outputs: Sequence[Array]
    ) -> None:
        """A free first axis may be time or a set, not a batch. Equal inputs could hide that."""
        unlike = any((tensor != tensor[:1]).any() for tensor in joined)
        if self._compared and not unlike:
            return
        for feed, rows in (feeds[0], slice(feeds[0].rows)), (feeds[-1], slice(-feeds[-1].rows, None)):
            alone = await self._run_alone(lane, feed)
            if not all(_agree(solo, batched[rows]) for solo, batched in zip(alone, outputs, strict=True)):
                self.mixes_rows = True
        self._compared = True
        self._compared_unlike_inputs = unlike


def _agree(solo: Array, batched: Array) -> bool:
    if solo.shape != batched.shape or solo.dtype.kind != "f":
        return np.array_equal(solo, batched)
    tolerance = max(_BATCH_TOLERANCE, 4 * float(np.finfo(solo.dtype).eps))
    return bool(np.abs(solo - batched).max(initial=0) <= tolerance * np.abs(solo).max(initial=0))
