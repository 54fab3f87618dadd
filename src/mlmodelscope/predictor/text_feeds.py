"""The way in, for text: tokenize, and lay the tokens out as the graph takes them."""

from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np

from mlmodelscope.manifests.resources import TOKENIZER_FILE
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.decoders.base import Step
from mlmodelscope.predictor.feeds import Feed, TensorFeeder
from mlmodelscope.predictor.startup import Loaded
from mlmodelscope.predictor.tokens import Tokenizer


def tokenizes(bundle: Bundle) -> bool:
    return bool(bundle.manifest.model.tokenizer_path) and bundle.hooks.automatic_preprocess


class TextFeeder:
    def __init__(
        self, bundle: Bundle, loaded: Loaded, tensors: TensorFeeder, in_thread: Callable[..., Awaitable[Any]]
    ) -> None:
        parameters = bundle.manifest.inputs[0].parameters
        max_tokens = parameters.max_tokens or 512
        self.limits = {"max_tokens": max_tokens}
        self._tokenizer = Tokenizer(bundle.folder / bundle.files[TOKENIZER_FILE], parameters, max_tokens)
        self._tensors = tensors

    def check_against_graph(self) -> None:
        self._tensors.check_against_graph()

    def steps(self) -> list[Step]:
        return [{"step": "tokenize", **self.limits}]

    async def feed(self, data: object, unpadded: bool) -> Feed:
        return self._tensors.feed(await self.named_tensors(data))

    async def named_tensors(self, data: object) -> object:
        return {"input_ids": np.array(self._tokenizer.encode(data).ids)} if isinstance(data, str) else data
