"""Label files: one label a line, or JSON."""

import json
from pathlib import Path

from mlmodelscope.errors import ModelError


def read_labels(path: Path) -> tuple[str, ...]:
    """Each class's label. A `.json` file is a list, or a Hugging Face config with `id2label`."""
    try:
        text = path.read_text(encoding=json.detect_encoding(path.read_bytes()))
    except UnicodeDecodeError as error:
        raise _bad_labels(path, f"is not UTF-8 ({error.reason} at byte {error.start})") from None
    if path.suffix.lower() == ".json":
        return _from_json(text, path)
    labels = text.split("\n")
    # A blank line between labels holds a class's place; those after the last are an editor's.
    while labels and not labels[-1].strip():
        labels.pop()
    return tuple(labels)


def _from_json(text: str, path: Path) -> tuple[str, ...]:
    try:
        labels = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _bad_labels(path, f"is not JSON: {error}") from None
    if isinstance(labels, dict):
        labels = labels.get("id2label", labels)
    if isinstance(labels, dict):
        labels = [labels.get(str(index)) for index in range(len(labels))]
    forms = "it must be a list of labels, or map 0, 1, 2... to them, as `id2label` does"
    if not isinstance(labels, list):
        raise _bad_labels(path, f"holds no labels; {forms}")
    for index, label in enumerate(labels):
        if not isinstance(label, str):
            raise _bad_labels(path, f"has no text for class {index}; {forms}")
    return tuple(labels)


def _bad_labels(path: Path, fault: str) -> ModelError:
    return ModelError(f"the label file {fault}", code="BAD_LABELS", place=path.name)
