# /// script
# dependencies = ["sentence-transformers"]
# ///
"""Records sentence-transformers' embeddings of test texts: `uv run scripts/record_minilm_reference.py`."""

import json
from pathlib import Path

import sentence_transformers

ROOT = Path(__file__).parents[1]
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
LONG = (ROOT / "tests/running/long_text.txt").read_text()
TEXTS = [
    "",
    " \t\n",
    "cat",
    "A man is eating food.",
    "A man is riding a white horse on an enclosed ground.",
    "The Café in Zürich serves 12 kinds of crêpes!",
    "東京は日本の首都です。 Привет, мир 🙂",
    "Is [SEP] or [PAD] a word?\r\nA\0B\u200bC",
    "x" * 300 + " is one long word",
    LONG[:800],  # Past the 128 tokens at which the tokenizer's own file would cut.
    LONG[:850],
    LONG,  # Past 256 tokens.
]

model = sentence_transformers.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", revision=REVISION)
lines = [
    json.dumps({"text": text, "embedding": [round(value, 6) for value in model.encode(text).tolist()]})
    for text in TEXTS
]
(ROOT / "tests/running/minilm_reference.jsonl").write_text("\n".join(lines) + "\n")
