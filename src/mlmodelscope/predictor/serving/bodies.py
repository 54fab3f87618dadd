"""From the body of a plain request to a model's input. Nothing in a body is ever taken for a path or a URL.

curl labels every body a form, so the model's input type decides before the content type does.
"""

import base64
from typing import Any

from mlmodelscope.errors import InputError
from mlmodelscope.predictor.payloads import parse_arrays, parse_json, parse_text
from mlmodelscope.predictor.serving.interface import Interface

_ARRAY_MAGIC = (b"\x93NUMPY", b"PK\x03\x04")
_ENVELOPE_KEYS = {"input", "inputs", "image", "text"}


def parse_body(body: bytes, content_type: bytes, model: Interface, max_bytes: int) -> object:
    is_json = b"json" in content_type
    if model.takes == "general":
        if is_json:
            return parse_json(body)
        if content_type.startswith(b"text/"):
            return parse_text(body)
        return parse_arrays(body, max_bytes) if body.startswith(_ARRAY_MAGIC[0]) else body
    if body.startswith(_ARRAY_MAGIC):
        return parse_arrays(body, max_bytes)
    if model.takes == "raw":
        return _unwrapped(parse_json(body), model)
    if model.takes == "text":
        if is_json:
            return _unwrapped(parse_json(body), model)
        if body.startswith(b'{"') and not content_type.startswith(b"text/"):
            raise InputError(
                "this may be JSON or text", hint="Set Content-Type to application/json or text/plain."
            )
        return parse_text(body)
    if not body.lstrip(b" \t\r\n").startswith((b"{", b"[", b'"')):
        return body
    value = _unwrapped(parse_json(body), model)
    return decode_base64(value) if isinstance(value, str) else value


def decode_base64(text: str) -> bytes:
    encoded = text.partition(",")[2] if text.startswith("data:") else text
    try:
        return base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise InputError(
            "an image in JSON must be the file's content in base64, never a path or a URL"
        ) from None


def split_multipart(body: bytes, content_type: bytes) -> list[tuple[str, bytes, bytes]]:
    """The name, content and content type of each file; or of each field, if there is no file."""
    from python_multipart.exceptions import FormParserError
    from python_multipart.multipart import create_form_parser

    files: list[Any] = []
    fields: list[Any] = []
    try:
        parser = create_form_parser(
            {"Content-Type": content_type},
            fields.append,
            files.append,
            {"MAX_MEMORY_FILE_SIZE": len(body) + 1, "MAX_FIELDS": 1000},
        )
        parser.write(body)
        parser.finalize()
    except (FormParserError, ValueError) as error:
        raise InputError(f"the multipart body is damaged: {error}") from None
    if not body.rstrip().endswith(b"--") or not (files or fields):
        raise InputError("the multipart body is empty or cut short")
    if files and fields:
        raise InputError(
            "a form may hold files or fields, not both", hint="Options go in the query, as ?top_k=3."
        )
    parts = [(file.file_name, file.file_object.getvalue(), file.content_type or "") for file in files]
    parts += [(field.field_name, field.value or b"", "text/plain") for field in fields]
    return [(name.decode(errors="replace"), content, kind.encode()) for name, content, kind in parts]


def _unwrapped(value: Any, model: Interface) -> Any:
    """`{"input": x}` is `x`, unless the graph has a tensor of that name."""
    if isinstance(value, dict) and len(value) == 1:
        [key] = value
        if key in _ENVELOPE_KEYS and (key not in model.input_names or isinstance(value[key], str)):
            return value[key]
    return value
