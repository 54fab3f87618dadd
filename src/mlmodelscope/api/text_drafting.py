"""Drafts a manifest for a graph that takes tokens."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from mlmodelscope.api.drafting import Draft, Stated, entry_lines, layer_line
from mlmodelscope.api.graphs import GraphDescription
from mlmodelscope.api.text_settings import stated_classifier, stated_embedding, stated_length
from mlmodelscope.digests import hash_file
from mlmodelscope.manifests.binding import PLACEHOLDER
from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.manifests.text_checks import MAX_TOKENS
from mlmodelscope.predictor.token_inputs import IDS, LAYER_KEYS, find_parts, unplaced
from mlmodelscope.predictor.tokens import Tokenizer

# What sentence-transformers' own exports call the finished vector.
_POOLED = "sentence_embedding"


def takes_tokens(graph: GraphDescription) -> bool:
    """Each input is named after a part of a tokenized text, as in Hugging Face's exports."""
    parts = find_parts(InputParameters(), graph.inputs)
    if IDS not in parts or unplaced(parts, graph.inputs):
        return False
    ids = graph.inputs[parts[IDS]]
    return "_ids" in ids.name and (ids.shape is None or len(ids.shape) == 2)


def tokenizer_beside(graph: Path) -> Path | None:
    """On the Hub, a model's graphs lie in an `onnx` folder."""
    folders = graph.parents[:2] if graph.parent.name == "onnx" else [graph.parent]
    return next((path for folder in folders if (path := folder / "tokenizer.json").is_file()), None)


class TextDraft(Draft):
    _questions: ClassVar[dict[str, str]] = Draft._questions | {
        "max_tokens": "the longest text that the model was trained for, in tokens",
        "type": "embedding, classification or raw; remove the keys below that the type does not use",
        "pooling": "mean, cls, max or last, as the model was trained",
        "normalize": "true scales the embedding to length 1",
    }

    def __init__(
        self, graph: GraphDescription, labels: Path | None, target: Path | None, tokenizer: Path | None
    ) -> None:
        super().__init__(graph, labels, target)
        self._decoded = next((at for at, info in enumerate(graph.outputs) if info.name == _POOLED), 0)
        self._tokenizer = tokenizer
        self._parts = find_parts(InputParameters(), graph.inputs)
        shape = (graph.outputs and graph.outputs[self._decoded].shape) or ()
        self._has_token_vectors = len(shape) == 3
        if tokenizer:
            Tokenizer(tokenizer, InputParameters(max_tokens=MAX_TOKENS))
            self._answers = stated_length(tokenizer.parent)
            if self._has_token_vectors:
                self._answers |= stated_embedding(tokenizer.parent)
            elif shape and (classifier := stated_classifier(tokenizer.parent, shape[-1])):
                self._answers |= classifier
                self._labels = labels or tokenizer.parent / "config.json"
        ids_shape = graph.inputs[self._parts[IDS]].shape if IDS in self._parts else None
        if ids_shape and isinstance(length := ids_shape[-1], int):
            stated = self._answers.get("max_tokens")
            if not stated or int(stated.value) > length:
                self._answers["max_tokens"] = Stated(length, "the graph")

    def _inputs(self) -> Iterator[str]:
        inputs = self._graph.inputs
        left = " or ".join(inputs[position].name for position in unplaced(self._parts, inputs))
        parameters = []
        for part, key in LAYER_KEYS.items():
            if part in self._parts:
                parameters.append(layer_line(key, self._parts[part], inputs))
            elif left:
                parameters.append(f"{key}: {PLACEHOLDER}  # {left!a}; remove it if none holds the {part}")
        parameters += [
            self._ask("max_tokens"),
            "truncate: false  # true cuts a longer text, which is otherwise refused",
            '# prefix: "query: "  # if the model was trained with one, as E5 was',
        ]
        yield from entry_lines("type: text", parameters)

    def _decoding(self) -> tuple[str, list[str]]:
        if self._graph.outputs[self._decoded].name == _POOLED:
            return "type: embedding  # the graph pools for itself", []
        if self._has_token_vectors:
            return self._ask("type"), [self._ask("pooling"), self._ask("normalize")]
        return self._ask("type"), super()._decoding()[1]

    def _further_files(self) -> Iterator[str]:
        if self._tokenizer:
            yield f"  tokenizer_path: {self._path(self._tokenizer)}"
            yield f"  tokenizer_checksum: {hash_file(self._tokenizer)}"
        else:
            yield f"  tokenizer_path: {PLACEHOLDER}  # the model's tokenizer.json"
        yield from super()._further_files()
