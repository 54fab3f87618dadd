import pytest
from support.manifest_texts import MD5, codes, findings, manifest

TOKENIZER = f"tokenizer_path: tokenizer.json\ntokenizer_checksum: {MD5}"
TEXT = [("type: image", "type: text"), ("dimensions: [3, 8, 6]", "max_tokens: 128")]
NO_TOKENS = ("max_tokens: 128", "input_layer: ids")
PREPROCESS = "preprocess: |\n  def preprocess(ctx, data): return data"
POSTPROCESS = "postprocess: |\n  def postprocess(ctx, data): return data"


def text(top="", *, swap=(), files=TOKENIZER, kind="embedding", **parts):
    return manifest(top, files=files, swap=[*TEXT, ("classification", kind), *swap], **parts)


@pytest.mark.parametrize(
    ("written", "level", "code", "on_line", "says"),
    [
        (text(swap=[NO_TOKENS]), "error", "MISSING_KEY", "parameters", "`max_tokens`"),
        (text(swap=[("128", "1" + "0" * 17)]), "error", "BAD_VALUE", "max_tokens", "trained for"),
        (text(files=""), "error", "UNUSED_KEY", "max_tokens", "`tokenizer_path`"),
        (text(files="", swap=[NO_TOKENS]), "warning", "NO_TOKENIZER", "type: text", "`tokenizer_path`"),
        (text(swap=[("type: text", "type: raw")]), "error", "UNUSED_KEY", "tokenizer_path", "`type: text`"),
        (text(files="tokenizer_path: vocab.txt"), "error", "BAD_VALUE", "vocab.txt", "tokenizer.json"),
        (text(files="tokenizer_path: a/tokenizer_config.json"), "error", "BAD_VALUE", "config", "whole"),
        (
            text(files="tokenizer_path: hf://a/b/tokenizer.json"),
            "warning",
            "NO_CHECKSUM",
            "hf:",
            "tokenizer_c",
        ),
        (text(inputs="dimensions: [128]"), "error", "UNUSED_KEY", "dimensions", "`max_tokens`"),
        (text(inputs="element_type: string"), "error", "BAD_VALUE", "string", "token ids"),
        (
            text(inputs="input_layer: a\ntoken_types_layer: a"),
            "error",
            "CONFLICTING_KEY",
            "types",
            "one input",
        ),
        (text(inputs="prefix: 'query:'"), "error", "PREFIX_SPACE", "prefix", '"query: "'),
        (text(inputs="pooling: mean"), "error", "MISPLACED_KEY", "pooling", "output"),
        (text(swap=[("output:", "  - type: raw\noutput:")]), "error", "UNUSED_KEY", "raw", "one text"),
        (text(output="pooling: average"), "error", "UNKNOWN_VALUE", "average", "`mean`"),
        (text(output="pooling: mean", kind="raw"), "error", "UNUSED_KEY", "pooling", "`type: embedding`"),
        (text(kind="embeddings"), "error", "UNKNOWN_OUTPUT_TYPE", "embeddings", "`embedding`"),
        (text(output="probabilities_transform: softmax"), "error", "UNUSED_KEY", "softmax", "embedding"),
        (text(POSTPROCESS), "error", "DROPPED_STEP", "tokenizer_path", "`preprocess: auto`"),
        (text(PREPROCESS), "error", "UNUSED_KEY", "tokenizer_path", "`before_preprocess`"),
        (
            text(PREPROCESS, files="", swap=[NO_TOKENS], output="pooling: cls"),
            "error",
            "DROPPED_STEP",
            "pooling",
            "`postprocess: auto`",
        ),
        (
            text(POSTPROCESS + "\npreprocess: auto", output="normalise: true"),
            "error",
            "UNUSED_KEY",
            "normalise",
            "`after_postprocess`",
        ),
    ],
    ids=lambda value: "text" if "\n" in value else value,
)
def test_each_mistake_gives_one_finding_at_its_line(written, level, code, on_line, says):
    (finding,) = findings(written)
    assert (finding.level, finding.code) == (level, code)
    assert on_line in finding.source
    assert says in finding.to_json()["message"]


@pytest.mark.parametrize(
    "written",
    [
        text(inputs="truncation: true\nprefix: 'query: '", output="pooling: mean\nnormalize: true"),
        text(swap=[("max_tokens", "max_seq_length")], kind="classification"),
        text(POSTPROCESS + "\npreprocess: auto"),
        text(files="", swap=[("max_tokens: 128", "element_type: string")]),
        text(PREPROCESS, files="", swap=[NO_TOKENS]),
        manifest(output="pooling: cls", swap=("classification", "embedding")),
    ],
)
def test_what_is_right_draws_no_finding(written):
    assert codes(written) == []
