"""Runs feeds through the graph as one batch, and makes sure that batching changes no answer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.predictor.feeds import Feed
from mlmodelscope.predictor.signature import Array, Signature, blame
from mlmodelscope.predictor.workers import Lane
from mlmodelscope.worker.contract import Contract, forms_of
from mlmodelscope.worker.failures import Failure

# Of an output's largest value. Kernels add in another order for another batch size.
_BATCH_TOLERANCE = 1e-4


class BatchRefusedError(ModelError):
    """These inputs must run one at a time."""


class Inference:
    def __init__(
        self, signature: Signature, contract: Contract, normalization: dict[str, Any] | None
    ) -> None:
        self.mixes_rows = False
        """Seen to give an input another answer in a batch than alone."""
        self._signature = signature
        self._contract = contract
        self._normalization = normalization
        self._compared = False
        self._compared_unlike_inputs = False

    async def run(self, lane: Lane, feeds: Sequence[Feed]) -> list[Array]:
        if len(feeds) == 1:
            return await self._run_alone(lane, feeds[0])
        first = feeds[0]
        if any(feed.kind != first.kind for feed in feeds) or (
            len(first.tensors) > 1 and any(len(each) != feed.rows for feed in feeds for each in feed.tensors)
        ):
            raise BatchRefusedError("the inputs differ in shape")
        joined = [np.concatenate(column) for column in zip(*[feed.tensors for feed in feeds], strict=True)]
        rows = len(joined[0])
        filled = self._filled(joined)
        if not first.as_pixels and self._contract.input_fault(forms_of(filled)):
            raise BatchRefusedError("the graph takes no batch of this size")
        outputs = await self._call(lane, filled, first.as_pixels)
        if any(output.shape[:1] != (len(filled[0]),) for output in outputs):
            self.mixes_rows = True
        else:
            outputs = [output[:rows] for output in outputs]
            if not self._compared_unlike_inputs:
                await self._compare_with_solo_runs(lane, feeds, joined, outputs)
        if self.mixes_rows:
            raise BatchRefusedError("the graph's rows depend on each other")
        return outputs

    async def _run_alone(self, lane: Lane, feed: Feed) -> list[Array]:
        filled = self._filled(feed.tensors) if feed.added_batch_axis else feed.tensors
        outputs = await self._call(lane, filled, feed.as_pixels)
        if filled is feed.tensors:
            return outputs
        return [output[:1] if output.shape[:1] == (len(filled[0]),) else output for output in outputs]

    def _filled(self, tensors: Sequence[Array]) -> Sequence[Array]:
        """Repeats the last row up to the next batch size that the graph takes."""
        rows = len(tensors[0])
        size = self._signature.batch_size_for(rows)
        if size is None or size == rows:
            return tensors
        return [tensor.take(np.minimum(np.arange(size), rows - 1), axis=0) for tensor in tensors]

    async def _call(self, lane: Lane, tensors: Sequence[Array], as_pixels: bool) -> list[Array]:
        pixels = self._normalization if as_pixels else None
        try:
            self._contract.check_input_values(tensors)
            outputs: list[Array] = await lane.call("run", tensors=tensors, pixels=pixels)
            if pixels and pixels["layout"] == "CHW" and self._signature.constraints:
                tensors = [np.moveaxis(tensors[0], -1, -3)]
            self._contract.check_outputs(tensors, outputs)
        except Failure as failure:
            raise blame(failure.code, str(failure)) from None
        except ModelError as error:
            if error.code == InputError.code:
                raise InputError(error.cause) from None
            if error.code == ModelError.code and (clash := self._unequal_namesakes(tensors)):
                raise InputError(f"{clash}, and the model refused them: {error.cause}") from None
            raise
        return outputs

    def _unequal_namesakes(self, tensors: Sequence[Array]) -> str | None:
        """Axes of one name need not be equal, but where a run has failed, that is the likely cause."""
        seen: dict[str, tuple[int, str]] = {}
        for info, tensor in zip(self._signature.inputs or (), tensors, strict=False):
            for axis, (name, size) in enumerate(zip(info.shape or (), tensor.shape, strict=False)):
                if isinstance(name, str) and len(tensors) > 1:
                    first, place = seen.setdefault(name, (size, f"axis {axis} of {info.name}"))
                    if first != size:
                        return f"{name} is {first} at {place} but {size} at axis {axis} of {info.name}"
        return None

    async def _compare_with_solo_runs(
        self, lane: Lane, feeds: Sequence[Feed], joined: Sequence[Array], outputs: Sequence[Array]
    ) -> None:
        """A free first axis may be time or a set, not a batch. Equal inputs could hide that."""
        unlike = not all(map(_rows_are_equal, joined))
        if self._compared and not unlike:
            return
        for feed, rows in (feeds[0], slice(feeds[0].rows)), (feeds[-1], slice(-feeds[-1].rows, None)):
            alone = await self._run_alone(lane, feed)
            if not all(agree(solo, batched[rows]) for solo, batched in zip(alone, outputs, strict=True)):
                self.mixes_rows = True
        self._compared = True
        self._compared_unlike_inputs = unlike


def _rows_are_equal(tensor: Array) -> bool:
    earlier, later = tensor[:-1], tensor[1:]
    # Each value that differs from itself is NaN.
    return bool(
        (earlier == later).all() or ((earlier == later) | ((earlier != earlier) & (later != later))).all()
    )


def agree(solo: Array, batched: Array) -> bool:
    if solo.shape != batched.shape or solo.dtype.kind != "f":
        return np.array_equal(solo, batched)
    tolerance = max(_BATCH_TOLERANCE, 4 * float(np.finfo(solo.dtype).eps))
    largest = float(np.abs(solo).max(initial=0, where=np.isfinite(solo)))
    return np.allclose(solo, batched, rtol=0, atol=tolerance * largest, equal_nan=True)
