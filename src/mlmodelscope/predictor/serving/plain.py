"""`POST /v1/models/NAME/predict`: a file, a form or JSON in, and the result out."""

import asyncio

from mlmodelscope.errors import ModelError, ModelscopeError
from mlmodelscope.predictor.decoders.base import DEFAULT_OPTIONS, Options, Result
from mlmodelscope.predictor.serializing import dump_json
from mlmodelscope.predictor.serving.bodies import parse_body, split_multipart
from mlmodelscope.predictor.serving.choices import read_options, read_seconds
from mlmodelscope.predictor.serving.exchange import Exchange, Reply
from mlmodelscope.predictor.serving.roster import Roster
from mlmodelscope.predictor.serving.slots import Live, Slot

_PARTS_AT_ONCE = 16


class PlainRoute:
    def __init__(self, roster: Roster, max_bytes: int) -> None:
        self._roster = roster
        self._max_bytes = max_bytes

    async def predict(self, slot: Slot, exchange: Exchange, options: Options | None = None) -> Reply:
        if options is None and exchange.scope["query_string"]:
            return await self._predict_with_query(slot, exchange)
        options = options or DEFAULT_OPTIONS
        body = await exchange.body()
        live = slot.live or await self._roster.wake(slot)
        content_type = exchange.headers.get(b"content-type", b"")
        reply: dict[str, object] = {"model": slot.name, "version": slot.version}
        if content_type.startswith(b"multipart/"):
            parts = split_multipart(body, content_type)
            if len(parts) > 1:
                return Reply(
                    dump_json(reply | {"results": await self._predict_parts(slot, live, parts, options)})
                )
            _, body, content_type = parts[0]
        data = parse_body(body, content_type, live.interface, self._max_bytes)
        reply["result"] = await slot.predict(live, data, options)
        return Reply(dump_json(reply))

    async def _predict_with_query(self, slot: Slot, exchange: Exchange) -> Reply:
        query = exchange.query()
        seconds = read_seconds(query.pop("timeout")) if "timeout" in query else None
        try:
            async with asyncio.timeout(seconds):
                return await self.predict(slot, exchange, read_options(query))
        except TimeoutError:
            raise ModelError(f"there was no answer within {seconds:g} s", code="DEADLINE_EXCEEDED") from None

    async def _predict_parts(
        self, slot: Slot, live: Live, parts: list[tuple[str, bytes, bytes]], options: Options
    ) -> list[Result]:
        turns = asyncio.Semaphore(_PARTS_AT_ONCE)

        async def answer(name: str, content: bytes, content_type: bytes) -> dict[str, Result]:
            try:
                async with turns:
                    data = parse_body(content, content_type, live.interface, self._max_bytes)
                    return {"input": name, "result": await slot.predict(live, data, options)}
            except ModelscopeError as error:
                return {"input": name, "error": error.to_json()}

        return await asyncio.gather(*(answer(*part) for part in parts))
