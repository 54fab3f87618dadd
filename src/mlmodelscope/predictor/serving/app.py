"""The HTTP routes, as a bare ASGI application: a framework would cost more than a small model does."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from importlib import resources
from time import monotonic
from typing import Any

from mlmodelscope.errors import InputError, ModelscopeError
from mlmodelscope.predictor.serving import v2, v2_rest
from mlmodelscope.predictor.serving.config import ServerConfig
from mlmodelscope.predictor.serving.events import log_event
from mlmodelscope.predictor.serving.exchange import BodyBudget, Exchange, Receive, Reply, Scope, json_reply
from mlmodelscope.predictor.serving.faults import as_known, log_if_ours, status_of
from mlmodelscope.predictor.serving.gate import Gate
from mlmodelscope.predictor.serving.plain import PlainRoute
from mlmodelscope.predictor.serving.roster import Roster
from mlmodelscope.predictor.serving.slots import Slot

Handler = Callable[[Exchange], Awaitable[Reply]]

_MODEL_PATH = re.compile(r"/(v[12])/models/([^/]+)(?:/versions/([^/]+))?(?:/(predict|infer|ready))?")
_PAGE_FILES = {"/": ("index.html", b"text/html"), "/page.js": ("page.js", b"text/javascript")}
_PAGE_POLICY = b"default-src 'self'; style-src 'unsafe-inline'; img-src blob: data:; frame-ancestors 'none'"
_HEADERS_OF_STATUS = {401: (b"www-authenticate", b"Bearer"), 503: (b"retry-after", b"1")}
_MAX_REMEMBERED_ROUTES = 1024


@dataclass(frozen=True, slots=True)
class _Route:
    method: str
    handler: Handler
    is_open: bool = False
    """Probes need no token, and nor does the page, which asks for it."""


class App:
    def __init__(self, roster: Roster, gate: Gate, config: ServerConfig) -> None:
        self._roster = roster
        self._gate = gate
        self._logs_access = config.access_log
        self._budget = BodyBudget(config.max_body_bytes)
        self._plain = PlainRoute(roster, config.max_body_bytes)
        self._routes = {
            **{path: _Route("GET", partial(_page_file, *file), True) for path, file in _PAGE_FILES.items()},
            "/v2/health/live": _Route("GET", _answering(lambda: json_reply({"live": True})), True),
            "/v2/health/ready": _Route("GET", _answering(lambda: _readiness(roster.is_ready)), True),
            "/v2": _Route("GET", _answering(lambda: json_reply(v2.server_metadata()))),
            "/v1/models": _Route(
                "GET", _answering(lambda: json_reply({"models": list(map(_summary, roster))}))
            ),
            "/metrics": _Route("GET", self._metrics),
            "/openapi.json": _Route("GET", _openapi),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Callable[[Any], Awaitable[None]]) -> None:
        started = monotonic()
        exchange = Exchange(scope, receive, self._budget)
        try:
            route = self._routes.get(scope["path"]) or self._find_route(exchange)
            if not route.is_open:
                self._gate.check(exchange.headers)
            if scope["method"] != route.method and (scope["method"], route.method) != ("HEAD", "GET"):
                raise InputError(f"this path takes {route.method}", code="METHOD_NOT_ALLOWED")
            body, status, headers = await route.handler(exchange)
        except Exception as error:
            body, status, headers = _failure(scope["path"], as_known(error))
        finally:
            self._budget.held -= exchange.held
        headers = [*headers, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        if self._logs_access:
            seconds = round(monotonic() - started, 6)
            log_event("request", method=scope["method"], path=scope["path"], status=status, seconds=seconds)

    def _find_route(self, exchange: Exchange) -> _Route:
        path = exchange.scope["path"]
        if path.endswith("/") and (route := self._routes.get(path[:-1])):
            return route
        match = _MODEL_PATH.fullmatch(path)
        api, name, version, action = match.groups("") if match else ("",) * 4
        if (api, action) == ("v2", "ready"):
            return _Route("GET", partial(self._model_readiness, name, version), True)
        # Before anything that tells which models there are.
        self._gate.check(exchange.headers)
        handlers: dict[tuple[str, str], Callable[[Slot, Exchange], Awaitable[Reply]]] = {
            ("v1", "predict"): self._plain.predict,
            ("v1", ""): self._describe,
            ("v2", "infer"): partial(v2_rest.infer, self._roster),
            ("v2", ""): self._model_metadata,
        }
        if (api, action) not in handlers:
            raise InputError(
                f"there is no {path}", code="NOT_FOUND", hint="/openapi.json lists what there is."
            )
        route = _Route(
            "POST" if action else "GET", partial(handlers[api, action], self._roster.find(name, version))
        )
        if len(self._routes) < _MAX_REMEMBERED_ROUTES:
            self._routes[path] = route
        return route

    async def _model_readiness(self, name: str, version: str, exchange: Exchange) -> Reply:
        return _readiness(self._roster.has_ready(name, version), name=name)

    async def _describe(self, slot: Slot, exchange: Exchange) -> Reply:
        model = (await self._roster.wake(slot)).interface
        return json_reply(_summary(slot) | model.description)

    async def _model_metadata(self, slot: Slot, exchange: Exchange) -> Reply:
        return json_reply(await v2.model_metadata(self._roster, slot))

    async def _metrics(self, exchange: Exchange) -> Reply:
        from mlmodelscope.predictor.serving.metrics import metrics_reply

        return await metrics_reply(self._roster)


def _answering(reply: Callable[[], Reply]) -> Handler:
    async def handler(exchange: Exchange) -> Reply:
        return reply()

    return handler


def _readiness(ready: bool, **facts: str) -> Reply:
    return json_reply({**facts, "ready": ready}, 200 if ready else 503)


def _summary(slot: Slot) -> dict[str, object]:
    failure = {"error": slot.failure.to_json()} if slot.failure else {}
    return {"name": slot.name, "version": slot.version, "state": slot.state, **failure}


async def _page_file(name: str, content_type: bytes, exchange: Exchange) -> Reply:
    headers = (b"content-type", content_type + b"; charset=utf-8"), (b"content-security-policy", _PAGE_POLICY)
    return Reply(resources.files(__package__).joinpath("page", name).read_bytes(), 200, headers)


async def _openapi(exchange: Exchange) -> Reply:
    from mlmodelscope.predictor.serving.openapi import describe_api

    return json_reply(describe_api())


def _failure(path: str, error: ModelscopeError) -> Reply:
    log_if_ours(path, error)
    # Protocol v2's clients expect the error as one string.
    described = f"{error.code}: {error}" if path.startswith("/v2") else error.to_json()
    reply = json_reply({"error": described}, status_of(error).http)
    extra = _HEADERS_OF_STATUS.get(reply.status)
    return reply._replace(headers=[*reply.headers, extra]) if extra else reply
