"""From text to tokens, by a Hugging Face tokenizer file. Only the manifest decides how long a text may be."""

import codecs
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.manifests.inputs import InputParameters
from mlmodelscope.predictor.signature import schema_mismatch

MAX_CHARACTERS = 5_000_000
_USUAL_PAD_TOKENS = ("[PAD]", "<pad>")


class Tokens(NamedTuple):
    ids: list[int]
    types: list[int]


class Tokenizer:
    def __init__(self, path: Path, parameters: InputParameters) -> None:
        assert parameters.max_tokens
        self.max_tokens = parameters.max_tokens
        # Loading a manifest trims the end of every value.
        self.prefix = parameters.prefix and f"{parameters.prefix} "
        try:
            described = orjson.loads(path.read_bytes().removeprefix(codecs.BOM_UTF8))
            if not isinstance(described, dict) or not isinstance(described.get("model"), dict):
                raise ValueError("it has no `model`")
            own_pad_token = (described.get("padding") or {}).get("pad_token", "")
            self._library = _build(described, self.max_tokens if parameters.truncate else None)
            fixed_tokens = len(self._library.encode(parameters.prefix))
        except Exception as error:  # The library raises nothing narrower.
            raise ModelError(
                f"tokenizer_path is not a tokenizer file: {error}",
                code="BAD_TOKENIZER",
                hint="Use the tokenizer.json that transformers' save_pretrained writes.",
            ) from None
        if fixed_tokens >= self.max_tokens:
            raise schema_mismatch(
                f"max_tokens is {self.max_tokens}, which the special tokens and the prefix fill on their own"
            )
        self.vocabulary: int = self._library.get_vocab_size()
        names = [parameters.pad_token] if parameters.pad_token else [own_pad_token, *_USUAL_PAD_TOKENS]
        ids = (each for each in map(self._library.token_to_id, names) if each is not None)
        self.pad_id: int | None = next(ids, None)
        if parameters.pad_token and self.pad_id is None:
            raise schema_mismatch(f"pad_token is {parameters.pad_token!r}, which the tokenizer does not have")

    def encode(self, text: str) -> Tokens:
        _check_text(text)
        try:
            encoding = self._library.encode(self.prefix + text)
        except Exception as error:
            raise InputError(f"the tokenizer cannot split this text: {error}") from None
        if len(encoding) > self.max_tokens:
            raise InputError(
                f"the text has {len(encoding):,} tokens, but the model takes {self.max_tokens:,}",
                code="INPUT_TOO_LARGE",
                hint="Split the text, or let the manifest cut it with `truncate: true`.",
            )
        if not len(encoding):
            raise InputError("the text has no tokens, and the model needs at least one")
        return Tokens(encoding.ids, encoding.type_ids)


def _build(described: dict[str, Any], cut_at: int | None) -> Any:
    """A file keeps the padding, truncation and dropout that were last used, often in training."""
    import tokenizers

    truncation = cut_at and {
        "max_length": cut_at,
        "direction": "Right",
        "strategy": "LongestFirst",
        "stride": 0,
    }
    described["model"].pop("dropout", None)
    text = orjson.dumps(described | {"padding": None, "truncation": truncation}).decode()
    tokenizer = tokenizers.Tokenizer.from_str(text)
    # Version 1 has this step. transformers holds an environment to version 0.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _check_text(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"the text has {len(text):,} characters, which is past the limit of {MAX_CHARACTERS:,}",
            code="INPUT_TOO_LARGE",
            hint="Split the text.",
        )
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"the text is not valid Unicode: character {error.start + 1:,} is the lone surrogate "
            f"U+{ord(text[error.start]):04X}",
            hint="It may have been cut inside an emoji, or be in another encoding than UTF-8.",
        ) from None
