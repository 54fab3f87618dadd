"""Serves a store over HTTP: the API, its description and the catalogue page, behind one access rule."""

import socket
from pathlib import Path

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from mlmodelscope.access import IDLE_SECONDS, Access
from mlmodelscope.errors import ManifestError, ModelscopeError
from mlmodelscope.registry.endpoints import HEALTH_PATH, OPERATIONS
from mlmodelscope.registry.openapi import describe_api
from mlmodelscope.registry.pages import PAGE_ROUTES, Explainer

_STATUS_OF_CODE = {
    "BAD_REQUEST": 400,
    "CHECKSUM_MISMATCH": 400,
    "UNSTORABLE_FILE": 400,
    "NOT_FOUND": 404,
    "VERSION_CONFLICT": 409,
    "TOO_LARGE": 413,
}
_DRAIN_SECONDS = 10


def create_app(folder: Path, access: Access, explain: Explainer) -> Starlette:
    app = Starlette(
        routes=[
            *(Route(each.path, each.handler, methods=[each.method]) for each in OPERATIONS),
            Route("/openapi.json", lambda request: JSONResponse(describe_api())),
            *PAGE_ROUTES,
        ],
        middleware=[Middleware(_Guard, access=access)],
        exception_handlers=dict.fromkeys(
            (ModelscopeError, ValidationError, HTTPException, ClientDisconnect, OSError), _report
        ),
    )
    app.state.folder, app.state.explain = folder, explain
    return app


def run_app(app: Starlette, listener: socket.socket) -> None:
    """Serves until the process is interrupted or terminated."""
    config = uvicorn.Config(
        app,
        # httptools drops the body of a request that offers an upgrade, and takes headers of any size.
        http="h11",
        log_level="warning",
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    uvicorn.Server(config).run([listener])


class _Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope) or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        access, headers = self._access, Headers(scope=scope)
        is_read = scope["method"] in ("GET", "HEAD")
        if is_read and (scope["path"] == HEALTH_PATH or access.is_open_to(headers.get("host", ""))):
            return None
        # A browser resends a Basic password for any site that asks, so it is never enough for a write.
        if access.accepts(headers.get("authorization", ""), from_browser=is_read):
            return None
        if not access.token:
            refused = "answers only at a loopback address" if is_read else "is read-only"
            message = f"the registry {refused}, since it was started without {access.token_setting}"
            return _failure(403, "TOKEN_REQUIRED", message)
        cause = "refused the token" if "authorization" in headers else "needs a token for this"
        response = _failure(
            401, "TOKEN_REQUIRED", f"the registry {cause}\nSet {access.token_setting} to the server's token."
        )
        response.headers["WWW-Authenticate"] = f'{"Basic" if is_read else "Bearer"} realm="registry"'
        return response


def _report(request: Request, error: Exception) -> Response:
    if isinstance(error, ModelscopeError):
        status = 422 if isinstance(error, ManifestError) else _STATUS_OF_CODE.get(error.code, 500)
        return _failure(status, error.code, str(error))
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return _failure(400, "BAD_REQUEST", f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}")
    if isinstance(error, HTTPException):
        code = "NOT_FOUND" if error.status_code == 404 else "BAD_REQUEST"
        return _failure(error.status_code, code, f"the registry has no {request.method} {request.url.path}")
    if isinstance(error, OSError):
        return _failure(500, "REGISTRY_FAILED", f"the registry's disk failed: {error.strerror}")
    return _failure(400, "BAD_REQUEST", "the request ended early")


def _failure(status: int, code: str, message: str) -> Response:
    return JSONResponse({"error": {"code": code, "message": message}}, status)
