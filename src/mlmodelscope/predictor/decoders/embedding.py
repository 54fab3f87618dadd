"""One vector for each input."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypedDict

import numpy as np

from mlmodelscope.errors import InputError
from mlmodelscope.predictor.decoders.base import (
    FormError,
    Item,
    Result,
    Step,
    numbers,
    per_input,
    wrong_shape,
)
from mlmodelscope.predictor.decoders.raw import RawDecoder
from mlmodelscope.predictor.feeds import Feed
from mlmodelscope.predictor.signature import Array, schema_mismatch
from mlmodelscope.predictor.text_feeds import TextFeed
from mlmodelscope.predictor.token_inputs import MASK, PLACING_HINT, find_parts, unplaced

_POOLINGS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda vectors: vectors.mean(axis=0, dtype=np.float64),
    "cls": lambda vectors: vectors[0],
    "max": lambda vectors: vectors.max(axis=0),
    "last": lambda vectors: vectors[-1],
}


class Embedding(TypedDict):
    embedding: Array


class EmbeddingDecoder(RawDecoder):
    result_type = "embedding"
    result_form = "{embedding: vector}"

    def check_against_graph(self) -> None:
        pooling, _ = self._parameters.pooling, self._mask_position
        self._expect("output_layer", range(1, 6), "[batch, features] or [batch, tokens, features]")
        if not self._signature.outputs:
            return
        info = self._signature.outputs[self._position("output_layer")]
        if info.shape is None:
            return
        if pooling and len(info.shape) != 3:
            raise schema_mismatch(
                f"pooling needs [batch, tokens, features], but the graph has {info}",
                "Remove pooling if the graph pools for itself, or name another output_layer.",
            )
        # Free axes after a known number of features may well be 1, as those of a pooled image are.
        long_axes = [axis for axis in info.shape[1:] if axis != 1]
        if not pooling and len(long_axes) > 1 and (len(info.shape) == 3 or isinstance(long_axes[-1], int)):
            raise schema_mismatch(
                f"an embedding is [batch, features], but the graph has {info}",
                "Set the output's pooling to mean, cls, max or last, as the model was trained.",
            )

    def steps(self, *, after_hook: bool) -> list[Step]:
        pooling = self._parameters.pooling
        pool: list[Step] = [{"step": "pool", "pooling": pooling}] if pooling else []
        return pool + [{"step": "normalize", "length": 1}] * self._parameters.normalize

    def decode(self, outputs: Sequence[Array], items: Sequence[Item]) -> list[Result]:
        output = numbers(self._output(outputs, "output_layer"), "the embeddings")
        if output.dtype.kind != "f":
            raise FormError(f"the embeddings must be floats, not {output.dtype}")
        rows = per_input(
            output[None] if output.ndim == 1 and len(items) == 1 else output, items, "embeddings"
        )
        first = np.asarray(rows[0])
        if pooling := self._parameters.pooling:
            if first.ndim != 2 or not first.size:
                raise wrong_shape("the embeddings", first, "[tokens, features]")
            rows = list(map(_POOLINGS[pooling], self._without_padding(output, items)))
        elif not first.ndim or not first.size or first.size != max(first.shape):
            raise wrong_shape("the embeddings", first, "[features]")
        vectors = np.array(rows, np.float64).reshape(len(items), -1)
        if self._parameters.normalize:
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
            np.divide(vectors, lengths, out=vectors, where=lengths > 0)
        dtype = np.promote_types(output.dtype, np.float32)
        return [Embedding(embedding=vector.astype(dtype)) for vector in vectors]

    def _without_padding(self, output: Array, items: Sequence[Item]) -> Sequence[Array]:
        feeds = [item.feed for item in items]
        position = 0 if isinstance(feeds[0], TextFeed) else self._mask_position
        if position is None:
            return list(output)
        if any(position >= len(feed.tensors) for feed in feeds):
            raise schema_mismatch(f"attention_mask_layer is input {position}, but the graph was given fewer")
        length = max(feed.tensors[position].size for feed in feeds)
        if output.shape[1] != length:
            raise wrong_shape("the embeddings", output[0], f"[{length} tokens, features]")
        return [row[_real_tokens(feed, position)] for row, feed in zip(output, feeds, strict=True)]

    @cached_property
    def _mask_position(self) -> int | None:
        """For tensors that a hook or the caller made, which may be padded already."""
        declared, inputs = self._manifest.inputs[0], self._signature.inputs
        if declared.type == "image" or not self._parameters.pooling:
            return None
        parts = find_parts(declared.parameters, inputs)
        if MASK not in parts and inputs and unplaced(parts, inputs):
            raise schema_mismatch(
                f"pooling leaves out padding, but which of {', '.join(map(str, inputs))} marks it is unknown",
                PLACING_HINT,
            )
        return parts.get(MASK)


def _real_tokens(feed: Feed, mask_position: int) -> slice | Array:
    if isinstance(feed, TextFeed):
        return slice(feed.tokens)
    mask = feed.tensors[mask_position].reshape(-1)
    if not mask.any() or not np.isin(mask, (0, 1)).all():
        raise InputError("the attention mask must be 1 for each token and 0 for padding, with at least one 1")
    return np.flatnonzero(mask)
