"""JSON Schema for editors: the models' own, widened to every form that loading accepts."""

from typing import Any

from mlmodelscope.manifests.binding import EXTENSION_PREFIX
from mlmodelscope.manifests.node import Node
from mlmodelscope.manifests.shapes import Shape, accepted_keys, field_shapes, sections

Schema = dict[str, Any]

# An editor types unquoted scalars by YAML's rules, whereas loading reads each as its field needs.
_SCALARS: dict[type, Schema] = {
    str: {"type": ["string", "number", "boolean"]},
    int: {"type": ["integer", "string"], "pattern": r"^[-+]?\d+$"},
    float: {"type": ["number", "string"], "pattern": r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"},
    bool: {"type": ["boolean", "string"], "pattern": "^([Tt]rue|[Ff]alse|[Yy]es|[Nn]o|[Oo]n|[Oo]ff)$"},
}


def json_schema(model: type[Node], title: str) -> Schema:
    """In draft 7, which every editor's YAML plugin reads."""
    schema = model.model_json_schema(ref_template="#/definitions/{model}")
    definitions = schema.pop("$defs", {})
    for section in {section for _, section in sections(model)}:
        _widen_section(schema if section is model else definitions[section.__name__], section)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **schema,
        "title": title,
        "definitions": definitions,
    }


def _widen_section(schema: Schema, model: type[Node]) -> None:
    properties, keys = schema["properties"], accepted_keys(model)
    for name, shape in field_shapes(model).items():
        strict = properties[name]
        notes = {key: strict.pop(key) for key in ("description", "examples", "default") if key in strict}
        strict.pop("title", None)
        forms = _forms(strict, shape)
        if not model.model_fields[name].is_required():
            forms.append({"type": "null"})
        properties[name] = {**notes, "anyOf": forms}
    for spelling, name in model.spellings.items():
        description = f"Another spelling of `{name}`. {properties[name].get('description', '')}"
        properties[spelling] = {**properties[name], "description": description}
    required = schema.pop("required", [])
    if plainly := [name for name in required if name not in model.spellings.values()]:
        schema["required"] = plainly
    for name in required:
        if name not in plainly:
            either = [{"required": [key]} for key in keys if keys[key] == name]
            schema.setdefault("allOf", []).append({"anyOf": either})
    schema["patternProperties"] = {"^<<$": {}} if model.closed else {f"^(<<$|{EXTENSION_PREFIX})": {}}


def _forms(strict: Schema, shape: Shape) -> list[Schema]:
    if shape.kind != "other" and "anyOf" in strict:
        strict = next(option for option in strict["anyOf"] if option != {"type": "null"})
    if shape.kind == "scalar":
        return [{**strict, **_SCALARS[shape.type]}]
    if shape.kind == "choice":
        any_case = "|".join(_in_any_case(choice) for choice in shape.choices)
        return [{"enum": list(shape.choices)}, {"type": "string", "pattern": f"^({any_case})$"}]
    if shape.kind == "list" and shape.item:
        item = _forms(strict["items"], shape.item)
        return [{**strict, "items": {"anyOf": item}}, *item]
    if shape.kind == "map" and shape.item:
        value = [*_forms(strict["additionalProperties"], shape.item), {"type": "null"}]
        return [{**strict, "additionalProperties": {"anyOf": value}}]
    return [strict]


def _in_any_case(word: str) -> str:
    return "".join(f"[{each.lower()}{each.upper()}]" if each.isalpha() else each for each in word)
