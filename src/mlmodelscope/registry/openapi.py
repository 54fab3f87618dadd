"""The OpenAPI description, made from the operations and messages that the server really uses."""

from functools import cache
from typing import Any

from pydantic.json_schema import models_json_schema

from mlmodelscope.registry import messages
from mlmodelscope.registry.blobs import SHA256
from mlmodelscope.registry.endpoints import HEALTH_PATH, OPERATIONS, Operation

_SCHEMAS = "#/components/schemas/{model}"


@cache
def describe_api() -> dict[str, Any]:
    forms = [form for operation in OPERATIONS for form in (operation.takes, operation.gives)]
    used: list[Any] = [form for form in dict.fromkeys(forms) if form and issubclass(form, messages.Message)]
    _, schemas = models_json_schema(
        [(form, "validation") for form in (*used, messages.Failure)], ref_template=_SCHEMAS
    )
    query = schemas["$defs"].pop(messages.ListParameters.__name__)["properties"]
    paths: dict[str, dict[str, Any]] = {}
    for operation in OPERATIONS:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation, query)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "mlmodelscope registry",
            "version": "1",
            "description": "Writes need the token. Reads need it too, unless they come over loopback.",
        },
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(operation: Operation, query: dict[str, Any]) -> dict[str, Any]:
    success = {"description": "Done.", **({"content": _content(operation.gives)} if operation.gives else {})}
    described: dict[str, Any] = {
        "operationId": operation.handler.__name__,
        "summary": operation.handler.__doc__,
        "responses": {
            "200" if operation.gives else "204": success,
            "default": {"description": "Refused or failed.", "content": _content(messages.Failure)},
        },
    }
    if operation.path != HEALTH_PATH:
        described["security"] = [{"token": []}, {}] if operation.method == "GET" else [{"token": []}]
    if "{sha256}" in operation.path:
        schema = {"type": "string", "pattern": f"^{SHA256}$"}
        described["parameters"] = [{"name": "sha256", "in": "path", "required": True, "schema": schema}]
    if operation.takes is messages.ListParameters:
        described["parameters"] = [
            {"name": name, "in": "query", "description": schema["description"], "schema": _given(schema)}
            for name, schema in query.items()
        ]
    elif operation.takes:
        described["requestBody"] = {"required": True, "content": _content(operation.takes)}
    return described


def _given(schema: dict[str, Any]) -> Any:
    """A query cannot say null; an optional parameter is left out instead."""
    return schema.get("anyOf", [schema])[0]


def _content(form: type) -> dict[str, Any]:
    if form is bytes:
        return {"application/octet-stream": {}}
    return {"application/json": {"schema": {"$ref": _SCHEMAS.format(model=form.__name__)}}}
