"""A tokenizer of a few words, and models whose answers can be worked out by hand."""

import asyncio
import json

from mlmodelscope.predictor.decoders.base import Options
from mlmodelscope.predictor.engine import Predictor
from mlmodelscope.predictor.limits import Limits
from support.models import write_model

WORDS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "good", "bad", "film", "query"]
IDS_AND_MASK = "int64[n, l] input_ids, int64[n, l] attention_mask"
# Each token's vector is its id and 1.
VECTORS = """ids = Cast<to = 1>(input_ids) column = Unsqueeze<axes = [2]>(ids)
    zeros = Sub(column, column) ones = Exp(zeros) vectors = Concat<axis = 2>(column, ones)"""
TOKEN_VECTORS = f"({IDS_AND_MASK}) => (float[n, l, 2] vectors) {{ {VECTORS} }}"


def together(model, texts, raw=False, rounds=1):
    """The results of texts that arrive at one moment, and how many batches answered them."""

    async def run():
        predictor = await Predictor.start(model.bundle, Limits())
        try:
            for _ in range(rounds):
                results = await asyncio.gather(*(predictor.predict(text, Options(raw=raw)) for text in texts))
            return results, (await predictor.tallies())["batches"]
        finally:
            await predictor.close()

    return asyncio.run(run())


def tokenizer(**changes):
    """Its own settings pad on the left and cut at 4 tokens, which a model must not follow."""
    return {
        "version": "1.0",
        "truncation": {"direction": "Left", "max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "padding": {
            "strategy": {"Fixed": 9},
            "direction": "Left",
            "pad_to_multiple_of": None,
            "pad_id": 3,
            "pad_type_id": 0,
            "pad_token": "[PAD]",
        },
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "decoder": None,
        "model": {
            "type": "WordLevel",
            "vocab": {word: at for at, word in enumerate(WORDS)},
            "unk_token": "[UNK]",
        },
    } | changes


def write_text_model(folder, graph=TOKEN_VECTORS, *, text=None, pool=None, file=None, **keys):
    """`text` holds the input's parameters, `pool` the embedding's, and `file` the tokenizer file's JSON."""
    files = {"graph_path": "graph.onnx", "tokenizer_path": "tokenizer.json"}
    defaults = {
        "inputs": [{"type": "text", "parameters": {"max_tokens": 8} | (text or {})}],
        "output": {"type": "embedding", "parameters": {"pooling": "mean"} if pool is None else pool},
        "model": files | ({"features_path": "labels.txt"} if "labels" in keys else {}),
    }
    manifest = write_model(folder, graph, **defaults | keys)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer() if file is None else file))
    return manifest
