"""The way in, for text: tokenize it, and lay the tokens out as the graph takes them."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mlmodelscope.errors import InputError
from mlmodelscope.manifests.resources import TOKENIZER_FILE
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.decoders.base import Step
from mlmodelscope.predictor.feeds import Feed, TensorFeeder
from mlmodelscope.predictor.payloads import parse_text
from mlmodelscope.predictor.signature import Array, TensorInfo, schema_mismatch
from mlmodelscope.predictor.startup import Loaded
from mlmodelscope.predictor.token_inputs import (
    IDS,
    MASK,
    PLACING_HINT,
    POSITIONS,
    TYPES,
    find_parts,
    unplaced,
)
from mlmodelscope.predictor.tokens import Tokenizer, Tokens
from mlmodelscope.worker.contract import Contract, size_from

# A shorter text is tokenized sooner than it is handed to a thread.
_INLINE_CHARACTERS = 4000
# Padding costs as much as tokens do, so only texts of like length share a batch: up to 16, 25, 36, 49...
_SHORTEST_GROUP = 4


@dataclass(slots=True)
class TextFeed(Feed):
    tokens: int = 0
    """How many of the tensors' columns are not padding."""


def tokenizes(bundle: Bundle) -> bool:
    return bool(bundle.manifest.model.tokenizer_path) and bundle.hooks.automatic_preprocess


class TextFeeder:
    """Takes a text, or ready tensors in its place."""

    def __init__(
        self, bundle: Bundle, loaded: Loaded, tensors: TensorFeeder, in_thread: Callable[..., Awaitable[Any]]
    ) -> None:
        self._parameters = parameters = bundle.manifest.inputs[0].parameters
        self._signature = signature = loaded.signature
        self._tensors = tensors
        self._in_thread = in_thread
        self._tokenizer = Tokenizer(bundle.folder / bundle.files[TOKENIZER_FILE], parameters)
        self._parts = parts = find_parts(parameters, signature.inputs)
        if IDS not in parts:
            raise schema_mismatch(f"none of {self._described_inputs()} is named like {IDS}", PLACING_HINT)
        self._infos = {
            part: signature.inputs[position] if signature.inputs else TensorInfo(part)
            for part, position in sorted(parts.items(), key=lambda placed: placed[1])
        }
        self._dtypes = {
            part: info.dtype or parameters.element_type or "int64" for part, info in self._infos.items()
        }
        self._fills = {part: (self._tokenizer.pad_id or 0) * (part == IDS) for part in self._infos}
        self._check_ids()
        self.output = bundle.manifest.outputs[0]
        self.pads_batches = (
            MASK in parts
            and not loaded.request_hooks
            and bundle.hooks.automatic_postprocess
            and self.output.type in ("classification", "embedding")
        )
        """Otherwise only texts of one length share a batch, since whatever reads the outputs sees padding."""

    @property
    def limits(self) -> dict[str, Any]:
        return {"max_tokens": self._tokenizer.max_tokens, "truncate": self._parameters.truncate}

    def steps(self) -> list[Step]:
        prefix = [{"step": "prefix", "text": self._tokenizer.prefix}] if self._tokenizer.prefix else []
        limit = "truncate" if self._parameters.truncate else "refuse_longer"
        return [
            *prefix,
            {"step": "tokenize", "vocabulary": self._tokenizer.vocabulary},
            {"step": limit, "max_tokens": self._tokenizer.max_tokens},
            {"step": "lay_out", "tensors": list(self._infos)},
        ]

    def check_against_graph(self) -> None:
        if left := unplaced(self._parts, self._signature.inputs):
            inputs = self._signature.inputs
            raise schema_mismatch(
                f"the tokenizer gives nothing for the input {inputs[left[0]] if inputs else left[0]}",
                f"{PLACING_HINT} An after_preprocess hook can add other tensors.",
            )
        shape = (None, self._graph_length(self._tokenizer.max_tokens))
        forms = tuple((dtype, shape) for dtype in self._dtypes.values())
        if fault := Contract(asdict(self._signature)).input_fault(forms):
            raise schema_mismatch(f"a text becomes tensors of [batch, tokens], but {fault}")

    async def feed(self, data: object, unpadded: bool) -> Feed:
        """With `unpadded`, no other text's length shows in this one's outputs."""
        tokens = await self._tokenize(data)
        if tokens is None:
            return self._tensors.feed(data)
        tensors = self._lay_out(tokens)
        length = tensors[0].shape[1]
        if unpadded or not self.pads_batches:
            return TextFeed(tensors, True, length, tokens=len(tokens.ids))
        group = max(_SHORTEST_GROUP, int((length - 1) ** 0.5) + 1)
        return TextFeed(tensors, True, ("padded", group), tokens=len(tokens.ids))

    async def named_tensors(self, data: object) -> object:
        """What `after_preprocess` gets: no batch axis, and a list where the graph names no inputs."""
        tokens = await self._tokenize(data)
        if tokens is None:
            return data
        rows = [tensor[0] for tensor in self._lay_out(tokens)]
        names = [info.name for info in self._infos.values()]
        return dict(zip(names, rows, strict=True)) if self._signature.inputs else rows

    def padded(self, feed: Feed, length: int) -> Feed:
        if feed.tensors[0].shape[1] == length:
            return feed
        return Feed(self._filled([tensor[0] for tensor in feed.tensors], length), True, feed.kind)

    async def _tokenize(self, data: object) -> Tokens | None:
        text = _as_text(data)
        if text is None:
            return None
        if len(text) <= _INLINE_CHARACTERS:
            return self._tokenizer.encode(text)
        tokens: Tokens = await self._in_thread(self._tokenizer.encode, text)
        return tokens

    def _lay_out(self, tokens: Tokens) -> list[Array]:
        count = len(tokens.ids)
        rows = {IDS: tokens.ids, MASK: [1] * count, TYPES: tokens.types, POSITIONS: range(count)}
        return self._filled([rows[part] for part in self._infos], self._graph_length(count) or count)

    def _filled(self, rows: Sequence[Any], length: int) -> list[Array]:
        tensors = [np.full((1, length), self._fills[part], dtype) for part, dtype in self._dtypes.items()]
        for tensor, row in zip(tensors, rows, strict=True):
            tensor[0, : len(row)] = row
        return tensors

    def _graph_length(self, count: int) -> int | None:
        """The shortest length that the graph takes and that holds this many tokens."""
        info = self._infos[IDS]
        if not info.shape:
            return count
        if isinstance(size := info.shape[-1], int):
            return size if count <= size else None
        domain = info.domain(-1)
        return size_from(domain, count) if domain else count

    def _check_ids(self) -> None:
        info, dtype, tokenizer = self._infos[IDS], self._dtypes[IDS], self._tokenizer
        if self._parameters.element_type not in (None, dtype):
            raise schema_mismatch(
                f"{info.name} is declared {self._parameters.element_type}, but the graph has {dtype}"
            )
        if tokenizer.vocabulary > _whole_numbers_in(dtype):
            raise schema_mismatch(
                f"{info} cannot hold the ids of the tokenizer's {tokenizer.vocabulary:,} tokens",
                "A graph that takes strings needs no tokenizer_path." if dtype == "string" else PLACING_HINT,
            )
        if self._graph_length(tokenizer.max_tokens) is None:
            raise schema_mismatch(
                f"max_tokens is {tokenizer.max_tokens}, which is more than {info} takes", "Lower max_tokens."
            )
        shows_padding = MASK not in self._parts and tokenizer.pad_id is None
        if shows_padding and any(self._graph_length(count) != count for count in (1, 2, 3)):
            raise schema_mismatch(
                f"{info} needs padding, but the tokenizer has no token for it", "Set the input's pad_token."
            )

    def _described_inputs(self) -> str:
        return ", ".join(info.name for info in self._signature.inputs or ())


def _whole_numbers_in(dtype: str) -> int:
    """How many, from 0 up, a dtype holds exactly."""
    if dtype.startswith(("int", "uint")):
        return int(np.iinfo(dtype).max) + 1
    return 2 << np.finfo(dtype).nmant if dtype.startswith("float") else 0


def _as_text(data: object) -> str | None:
    """None for what may be ready tensors."""
    if isinstance(data, Mapping) and data.keys() == {"text"}:
        data = data["text"]
    if isinstance(data, str):
        return data
    if isinstance(data, bytes):
        return parse_text(data)
    if isinstance(data, Mapping):
        if not any(isinstance(value, str) for value in data.values()):
            return None
        raise InputError(f'a text is a string or {{"text": ...}}, not a map of {", ".join(map(str, data))}')
    if not isinstance(data, list | tuple | np.ndarray):
        raise InputError(f"the model takes text, not {'nothing' if data is None else type(data).__name__}")
    if any(isinstance(item, str) for item in (data.flat if isinstance(data, np.ndarray) else data)):
        raise InputError(
            "an input is one text, not a list of them",
            hint="Use predict_many, a .jsonl file with a text on each line, or a v2 request.",
        )
    return None
