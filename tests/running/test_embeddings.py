"""The built-in embedding model against sentence-transformers, by every way in."""

import json
from pathlib import Path

import numpy as np
import tritonclient.grpc
import tritonclient.http
from support.texts import together

import mlmodelscope

MODEL = "all-minilm-l6-v2"
LINES = Path(__file__).with_name("minilm_reference.jsonl").read_text().splitlines()
REFERENCE = {case["text"]: case["embedding"] for case in map(json.loads, LINES)}
SENTENCE = "The Café in Zürich serves 12 kinds of crêpes!"


def check(results, texts=REFERENCE):
    ours = np.array([result["embedding"] for result in results])
    theirs = np.array([REFERENCE[text] for text in texts])
    assert (ours * theirs).sum(axis=1).min() >= 0.999
    # A cosine alone would pass a text that was cut a few tokens early.
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_texts_agree_alone_and_in_a_padded_batch(warm_cache):
    with mlmodelscope.load(MODEL) as model:
        check([model.predict(text) for text in REFERENCE])
        check([each.result for each in model.predict_many(REFERENCE)])
        short = ["", "cat", "A man is eating food.", "A man is riding a white horse on an enclosed ground."]
        results, batches = together(model, short)
        assert batches == 1
        check(results, short)
        longest = max(REFERENCE, key=len)
        check([model.predict(longest * 2000)], [longest])


def test_the_command_takes_words_files_and_lines(warm_cache, runtime, cli, tmp_path):
    def results(*arguments, **options):
        printed = cli("predict", MODEL, *arguments, "--json", "--runtime", runtime, **options).stdout
        return [json.loads(line) for line in printed.splitlines()]

    (tmp_path / "one.txt").write_text(SENTENCE + "\r\n", encoding="utf-8-sig")
    lines = [json.dumps({"text": text} if at % 2 else text) for at, text in enumerate(REFERENCE)]
    (tmp_path / "many.jsonl").write_text("\n".join(lines))
    check([each["result"] for each in results("one.txt", "many.jsonl", cwd=tmp_path)], [SENTENCE, *REFERENCE])
    *good, bad = results("--text", SENTENCE, "", "caf\udce9", expect=1)
    check([each["result"] for each in good], [SENTENCE, ""])
    assert "not valid Unicode" in bad["error"]["message"]


def test_it_is_served_plainly_and_over_v2(warm_cache, serve):
    # Being ready means that its golden cases passed.
    server = serve(MODEL)
    bodies = [{"data": SENTENCE.encode()}, {"json": {"text": SENTENCE}}]
    check([server.result(MODEL, **body) for body in bodies], [SENTENCE] * 2)
    assert server.predict(MODEL, json={"text": "\ud83d"}).status_code == 400
    for protocol in (tritonclient.http, tritonclient.grpc):
        texts = protocol.InferInput("text", [len(REFERENCE)], "BYTES")
        texts.set_data_from_numpy(np.array([text.encode() for text in REFERENCE], object))
        with protocol.InferenceServerClient(server.address) as client:
            check(map(json.loads, client.infer(MODEL, [texts]).as_numpy("result")))


def test_inspect_shows_where_texts_are_cut(warm_cache, cli):
    assert "truncate max_tokens 256" in " ".join(cli("inspect", MODEL).stdout.split())
