"""The OpenAPI description of the HTTP routes."""

from typing import Any

from pydantic import TypeAdapter

from mlmodelscope.predictor.decoders.base import Options
from mlmodelscope.predictor.serving import v2
from mlmodelscope.predictor.serving.v2_rest import REQUEST

_TEXT = {"type": "string"}
_FILE = {"type": "string", "format": "binary"}
_ERROR = {"type": "object", "properties": {"code": _TEXT, "message": _TEXT}}
_PREDICTION = {
    "type": "object",
    "properties": {
        "model": _TEXT,
        "version": _TEXT,
        "result": {"description": "Its form follows the model's output type."},
        "results": {
            "description": "In place of `result`, for a form with several files.",
            "type": "array",
            "items": {"type": "object", "properties": {"input": _TEXT, "result": {}, "error": _ERROR}},
        },
    },
}


def describe_api() -> dict[str, Any]:
    request = REQUEST.json_schema(ref_template="#/components/schemas/{model}")
    schemas = request.pop("$defs")
    paths = {
        "/v1/models": _operation("get", "List the models and their states."),
        "/v2": _operation("get", "The server's metadata."),
        "/v2/health/live": _operation("get", "Whether the server runs.", security=[]),
        "/v2/health/ready": _operation("get", "Whether it should get traffic; 503 if not.", security=[]),
        "/metrics": _operation("get", "Prometheus metrics.", media="text/plain"),
    }
    predict = _operation(
        "post", "Run a model on a file, a form or JSON.", _PREDICTION, parameters=_query_options()
    )
    predict["post"]["requestBody"] = _body(
        {
            "application/octet-stream": _FILE,
            "multipart/form-data": {
                "type": "object",
                "properties": {"file": {"type": "array", "items": _FILE}},
            },
            "application/json": {},
            "text/plain": _TEXT,
        }
    )
    infer = _operation("post", "Inference by Open Inference Protocol v2.")
    infer["post"]["requestBody"] = _body({"application/json": request, "application/octet-stream": _FILE})
    for_each_model = {
        ("v1", ""): _operation("get", "A model's contracts and plan."),
        ("v1", "/predict"): predict,
        ("v2", ""): _operation("get", "A model's metadata."),
        ("v2", "/ready"): _operation("get", "Whether a model can answer; 503 if not.", security=[]),
        ("v2", "/infer"): infer,
    }
    for (api, action), operation in for_each_model.items():
        for model, names in ("{name}", ["name"]), ("{name}/versions/{version}", ["name", "version"]):
            parameters = [{"name": name, "in": "path", "required": True, "schema": _TEXT} for name in names]
            paths[f"/{api}/models/{model}{action}"] = operation | {"parameters": parameters}
    return {
        "openapi": "3.1.0",
        "info": {"title": "mlmodelscope", "version": v2.server_metadata()["version"]},
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}, {}],
    }


def _operation(
    method: str,
    summary: str,
    schema: dict[str, Any] | None = None,
    media: str = "application/json",
    **more: Any,
) -> dict[str, Any]:
    failure = {"type": "object", "properties": {"error": {"oneOf": [_ERROR, _TEXT]}}}
    responses = {
        "200": {"description": "Done.", "content": {media: {"schema": schema or {}}}},
        "default": {
            "description": "An error: an object under /v1, and one string under /v2.",
            "content": {"application/json": {"schema": failure}},
        },
    }
    return {method: {"summary": summary, "responses": responses, **more}}


def _body(schemas: dict[str, Any]) -> dict[str, Any]:
    return {"required": True, "content": {media: {"schema": schema} for media, schema in schemas.items()}}


def _query_options() -> list[dict[str, Any]]:
    options = TypeAdapter(Options).json_schema()["properties"] | {"timeout": {"type": "number"}}
    return [{"name": name, "in": "query", "schema": schema} for name, schema in options.items()]
