"""The way in, for text with a hook before the tokenizer or after it."""

from collections.abc import Awaitable, Callable
from typing import Any

from mlmodelscope.manifests.model import Manifest
from mlmodelscope.predictor.feeds import Feed, TensorFeeder
from mlmodelscope.predictor.hook_feeds import HookFeeder, HookInput
from mlmodelscope.predictor.text_feeds import TextFeeder
from mlmodelscope.predictor.workers import Lane


class TextHookFeeder(HookFeeder):
    def __init__(
        self,
        manifest: Manifest,
        hooks: frozenset[str],
        tensors: TensorFeeder,
        texts: TextFeeder,
        in_thread: Callable[..., Awaitable[Any]],
    ) -> None:
        super().__init__(manifest, hooks, tensors, None, in_thread)
        self._texts = texts

    async def feed(self, lane: Lane, given: HookInput) -> Feed:
        data = given.data
        if "before_preprocess" in self._hooks:
            data, _ = await self._call(lane, "before_preprocess", given)
        if "after_preprocess" not in self._hooks:
            return await self._texts.feed(data, unpadded=True)
        tensors, _ = await self._call(
            lane, "after_preprocess", HookInput(await self._texts.named_tensors(data))
        )
        return self._tensors.feed_from_hook(tensors)
