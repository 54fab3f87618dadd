"""Pads texts of different lengths into one batch, and makes sure that padding changes no answer."""

from collections.abc import Sequence

from mlmodelscope.predictor.feeds import Feed
from mlmodelscope.predictor.inference import BatchRefusedError, Inference, agree
from mlmodelscope.predictor.signature import Array, Signature, find_layer
from mlmodelscope.predictor.text_feeds import TextFeed, TextFeeder
from mlmodelscope.predictor.workers import Lane
from mlmodelscope.worker.contract import Contract


class PaddedInference(Inference):
    def __init__(self, signature: Signature, contract: Contract, texts: TextFeeder) -> None:
        super().__init__(signature, contract, None)
        self._texts = texts
        self._harmless_padding = 0

    async def run(self, lane: Lane, feeds: Sequence[Feed]) -> list[Array]:
        lengths = [feed.tensors[0].shape[1] for feed in feeds if isinstance(feed, TextFeed)]
        if len(lengths) < len(feeds) or len(set(lengths)) == 1:
            return await super().run(lane, feeds)
        if self._texts.pads_batches:
            longest, shortest = max(lengths), min(lengths)
            outputs = await super().run(lane, [self._texts.padded(feed, longest) for feed in feeds])
            if longest - shortest > 2 * self._harmless_padding:
                row = lengths.index(shortest)
                if self._agree(await super().run(lane, [feeds[row]]), outputs, row):
                    self._harmless_padding = longest - shortest
                else:
                    self._texts.pads_batches = False
            if self._texts.pads_batches:
                return outputs
        raise BatchRefusedError("padding changes the graph's answers")

    def _agree(self, alone: Sequence[Array], padded: Sequence[Array], row: int) -> bool:
        """A graph may take a mask and still let padding in, as one that averages over every column does."""
        parameters = self._texts.output.parameters
        layer = parameters.probabilities_layer or parameters.output_layer or "0"
        position = find_layer(layer, self._signature.outputs, "output_layer")
        if position >= min(len(alone), len(padded)):
            return False
        solo, batched = alone[position], padded[position][row : row + 1]
        if parameters.pooling and solo.ndim == batched.ndim == 3:
            batched = batched[:, : solo.shape[1]]
        return agree(solo, batched)
