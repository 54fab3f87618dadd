"""Text to token ids, by a Hugging Face tokenizer file and the manifest's limits."""

from pathlib import Path
from typing import NamedTuple

from mlmodelscope.errors import InputError, ModelError
from mlmodelscope.manifests.inputs import InputParameters

# Tokenizing takes about a hundred bytes of memory for each character.
MAX_CHARACTERS = 1_000_000
_PAD_TOKENS = ("[PAD]", "<pad>", "<|pad|>")


class Tokens(NamedTuple):
    ids: list[int]
    types: list[int]


class Tokenizer:
    def __init__(self, path: Path, parameters: InputParameters, max_tokens: int) -> None:
        import tokenizers

        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing narrower.
            raise ModelError(f"tokenizer_path is no tokenizer.json: {error}", code="BAD_TOKENIZER") from None
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._max_tokens = max_tokens
        self.pad_id = 0

    def encode(self, text: str) -> Tokens:
        encoding = self._tokenizer.encode(text)
        if len(encoding) > self._max_tokens:
            raise InputError(f"the text is past the limit of {self._max_tokens} tokens")
        return Tokens(encoding.ids, encoding.type_ids)
