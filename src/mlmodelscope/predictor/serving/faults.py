"""What each error is called in HTTP and in gRPC."""

import traceback
from typing import NamedTuple

from mlmodelscope.errors import InputError, ModelError, ModelscopeError
from mlmodelscope.predictor.serving.events import log_event


class Status(NamedTuple):
    http: int
    grpc: str


_UNAVAILABLE = Status(503, "UNAVAILABLE")
_TOO_LARGE = Status(413, "RESOURCE_EXHAUSTED")
_NOT_FOUND = Status(404, "NOT_FOUND")
_BY_CODE = {
    "TOKEN_REQUIRED": Status(401, "UNAUTHENTICATED"),
    "HOST_NOT_ALLOWED": Status(403, "PERMISSION_DENIED"),
    "NOT_FOUND": _NOT_FOUND,
    "MODEL_NOT_FOUND": _NOT_FOUND,
    "METHOD_NOT_ALLOWED": Status(405, "UNIMPLEMENTED"),
    "REQUEST_TIMEOUT": Status(408, "DEADLINE_EXCEEDED"),
    "INPUT_TOO_LARGE": _TOO_LARGE,
    "OVERLOADED": _UNAVAILABLE,
    "MODEL_UNAVAILABLE": _UNAVAILABLE,
    "MODEL_CLOSED": _UNAVAILABLE,
    "CONTAINER_STOPPED": _UNAVAILABLE,
    "DEADLINE_EXCEEDED": Status(504, "DEADLINE_EXCEEDED"),
}


def status_of(error: ModelscopeError) -> Status:
    fallback = Status(400, "INVALID_ARGUMENT") if isinstance(error, InputError) else Status(500, "INTERNAL")
    return _BY_CODE.get(error.code, fallback)


def as_known(error: Exception) -> ModelscopeError:
    """An error that a client may see. A fault of our own is logged in full, and not shown."""
    if isinstance(error, ModelscopeError):
        return error
    log_event("internal_error", "error", traceback="".join(traceback.format_exception(error)))
    return ModelError("the server failed; its log has the cause", code="INTERNAL")


def overloaded(cause: str) -> ModelError:
    return ModelError(cause, code="OVERLOADED", hint="Try again shortly.")


def log_if_ours(call: str, error: ModelscopeError) -> None:
    """Callers' mistakes and refusals under load are only counted, since they can come in floods."""
    if status_of(error).http in (500, 504):
        log_event("request_failed", "error", call=call, **error.to_json())
