"""One vector for each input."""

from collections.abc import Sequence

import numpy as np

from mlmodelscope.predictor.decoders.base import Item, Result, numbers, per_input, wrong_shape
from mlmodelscope.predictor.decoders.raw import RawDecoder
from mlmodelscope.predictor.signature import Array


class EmbeddingDecoder(RawDecoder):
    result_type = "embedding"
    result_form = "{embedding: vector}"

    def decode(self, outputs: Sequence[Array], items: Sequence[Item]) -> list[Result]:
        vectors = numbers(self._output(outputs, "output_layer"), "the embeddings")
        rows = per_input(vectors, items, "the embeddings")
        if vectors.ndim != 3 or not vectors.size:
            raise wrong_shape("the embeddings", rows[0], "[tokens, features]")
        return [{"embedding": np.mean(row, axis=0)} for row in rows]
