"""Text through small graphs, with answers worked out by hand. [CLS] is 1, [SEP] 2, good 4, bad 5, film 6."""

import subprocess
import sys
from contextlib import ExitStack
from itertools import count

import numpy as np
import pytest
from support.models import COLORS
from support.texts import IDS_AND_MASK, TOKEN_VECTORS, VECTORS, together, tokenizer, write_text_model

import mlmodelscope
from mlmodelscope import InputError, ModelError

TEXTS = ["good", "", "bad film bad film", "film good"]
IDS = [[1, 4, 2], [1, 2], [1, 5, 6, 5, 6, 2], [1, 6, 4, 2]]
MEANS = [[np.mean(ids), 1] for ids in IDS]
POOLED = f"({IDS_AND_MASK}) => (float[n, 2] pooled)"
MASKED_SUM = f"""{POOLED} {{ {VECTORS} mask = Cast<to = 1>(attention_mask) kept = Unsqueeze<axes = [2]>(mask)
    masked = Mul(vectors, kept) pooled = ReduceSum<axes = [1], keepdims = 0>(masked) }}"""
UNMASKED_MEAN = f"{POOLED} {{ {VECTORS} pooled = ReduceMean<axes = [1], keepdims = 0>(vectors) }}"
RENAMED = TOKEN_VECTORS.replace(IDS_AND_MASK, "int64[n, l] b, int64[n, l] a").replace("input_ids", "a")
FIXED = TOKEN_VECTORS.replace("n, l", "n, 8")
FIXED_NO_MASK = FIXED.replace(", int64[n, 8] attention_mask", "")
NO_PAD_TOKEN = tokenizer(padding=None, model=tokenizer()["model"] | {"vocab": {"[UNK]": 0, "a": 1, "b": 2}})


@pytest.fixture
def text_model(warm, tmp_path):
    numbers = count()
    with ExitStack() as running:

        def start(*graph, **keys):
            manifest = write_text_model(tmp_path / str(next(numbers)), *graph, **keys)
            return running.enter_context(mlmodelscope.load(manifest, runtime="local", trust_code=True))

        yield start


def embeddings(results):
    return np.array([result["embedding"] for result in results])


def ids_of(model, data):
    return model.predict(data, raw=True)["vectors"][:, 0].tolist()


@pytest.mark.parametrize(
    ("pooling", "pool"), [("mean", np.mean), ("max", max), ("cls", lambda ids: 1), ("last", lambda ids: 2)]
)
def test_a_padded_batch_is_pooled_without_its_padding(text_model, pooling, pool):
    results, batches = together(text_model(pool={"pooling": pooling}), TEXTS)
    assert batches == 1
    assert embeddings(results) == pytest.approx(np.array([[pool(ids), 1] for ids in IDS]))


def test_raw_outputs_keep_their_own_length(text_model):
    results, _ = together(text_model(), TEXTS, raw=True)
    assert [result["vectors"][:, 0].tolist() for result in results] == IDS


def test_a_raw_output_type_is_not_padded(text_model):
    results, _ = together(text_model(output={"type": "raw"}), TEXTS)
    assert [result["vectors"][:, 0].tolist() for result in results] == IDS


def test_a_graph_that_lets_padding_in_is_given_none(text_model):
    results, _ = together(text_model(UNMASKED_MEAN, pool={}), TEXTS, rounds=2)
    assert embeddings(results) == pytest.approx(np.array(MEANS))


def test_a_graph_may_pool_for_itself_and_be_normalized(text_model):
    results, batches = together(text_model(MASKED_SUM, pool={"normalize": True}), TEXTS)
    sums = np.array([[sum(ids), len(ids)] for ids in IDS])
    assert batches == 1
    assert embeddings(results) == pytest.approx(sums / np.hypot(*sums.T)[:, None])


def test_texts_are_classified_in_a_padded_batch(text_model):
    output = {"type": "classification", "parameters": {"probabilities_transform": "softmax"}}
    results, batches = together(text_model(MASKED_SUM, output=output, labels=["sum", "count"]), TEXTS)
    assert batches == 1
    for (best, _), ids in zip(results, IDS, strict=True):
        assert best["label"] == "sum"
        assert best["probability"] == pytest.approx(1 / (1 + np.exp(len(ids) - sum(ids))))


@pytest.mark.parametrize(
    ("graph", "keys", "expected"),
    [
        (FIXED, {}, [1, 4, 2, 3, 3, 3, 3, 3]),
        (FIXED_NO_MASK, {"text": {"pad_token": "film"}}, [1, 4, 2, 6, 6, 6, 6, 6]),
        (RENAMED, {"text": {"attention_mask_layer": "b"}}, [1, 4, 2]),
        (TOKEN_VECTORS.replace("int64", "int32"), {}, [1, 4, 2]),
        (
            TOKEN_VECTORS,
            {"contract": [{"inputs": [{"shape": [-1, "L"]}] * 2, "dynamic": {"L": {"enum": [4, 8]}}}]},
            [1, 4, 2, 3],
        ),
    ],
    ids=["fixed", "no mask", "other names", "int32", "domain"],
)
def test_tokens_are_laid_out_as_the_graph_takes_them(text_model, graph, keys, expected):
    model = text_model(graph, **keys)
    assert ids_of(model, "Good") == expected
    assert embeddings(each.result for each in model.predict_many(TEXTS)) == pytest.approx(np.array(MEANS))


def test_only_the_manifest_cuts_a_text(text_model):
    strict, cutting = text_model(), text_model(text={"truncate": True, "prefix": "query "})
    assert ids_of(strict, "film " * 6) == [1, *[6] * 6, 2]
    with pytest.raises(InputError, match="has 9 tokens, but the model takes 8") as raised:
        strict.predict("film " * 7)
    assert raised.value.code == "INPUT_TOO_LARGE"
    assert ids_of(cutting, "good " + "film " * 5000) == [1, 7, 4, 6, 6, 6, 6, 2]
    assert {"step": "refuse_longer", "max_tokens": 8} in strict.describe()["steps"]
    assert {"step": "truncate", "max_tokens": 8} in cutting.describe()["steps"]


def test_each_form_of_input_gets_an_answer_or_its_cause(text_model):
    model = text_model()
    padded = {"input_ids": [3, 1, 4, 2], "attention_mask": [0, 1, 1, 1]}
    for data in ("good", b"\xef\xbb\xbfgood\r\n", {"text": "good"}, padded):
        assert model.predict(data)["embedding"] == pytest.approx(MEANS[0])
    for data, words in [
        ("a\ud83d", "character 2 is the lone surrogate U.D83D"),
        ("a" * 5_000_001, "past the limit of 5,000,000"),
        (b"\xff", "not UTF-8"),
        (["good", "bad"], "predict_many"),
        ({"text": "good", "title": "bad"}, "not a map of text, title"),
        (7, "takes text, not int"),
        (padded | {"attention_mask": [0] * 4}, "at least one 1"),
    ]:
        with pytest.raises(InputError, match=words):
            model.predict(data)


def test_a_text_with_no_tokens_is_refused(text_model):
    with pytest.raises(InputError, match="no tokens"):
        text_model(file=tokenizer(post_processor=None)).predict(" ")


def test_dropout_left_in_a_tokenizer_is_not_applied(text_model):
    merging = {"type": "BPE", "dropout": 0.9, "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}
    model = text_model(file=tokenizer(model=merging, post_processor=None))
    assert ids_of(model, "ab " * 8) == [2] * 8


def test_hooks_run_on_either_side_of_the_tokenizer(text_model):
    before = "def before_preprocess(ctx, data): return data.replace('fine', 'good')"
    after = "def after_preprocess(ctx, data): return dict(data, input_ids=data['input_ids'] * 3)"
    assert text_model(before_preprocess=before).predict("fine")["embedding"] == pytest.approx(MEANS[0])
    both = text_model(before_preprocess=before, after_preprocess=after)
    assert both.predict("fine")["embedding"] == pytest.approx([7, 1])


@pytest.mark.parametrize(
    ("graph", "keys", "code", "words"),
    [
        (TOKEN_VECTORS, {"pool": {}}, "SCHEMA_MISMATCH", "Set the output's pooling"),
        (MASKED_SUM, {}, "SCHEMA_MISMATCH", "Remove pooling"),
        (RENAMED, {}, "SCHEMA_MISMATCH", "none of b, a is named like input_ids"),
        (RENAMED, {"text": {"input_layer": "a"}}, "SCHEMA_MISMATCH", "nothing for the input b"),
        (FIXED, {"text": {"max_tokens": 9}}, "SCHEMA_MISMATCH", "Lower max_tokens"),
        (FIXED_NO_MASK, {"file": NO_PAD_TOKEN}, "SCHEMA_MISMATCH", "Set the input's pad_token"),
        (TOKEN_VECTORS, {"text": {"max_tokens": 2}}, "SCHEMA_MISMATCH", "special tokens"),
        (TOKEN_VECTORS, {"text": {"pad_token": "<x>"}}, "SCHEMA_MISMATCH", "does not have"),
        (TOKEN_VECTORS, {"text": {"element_type": "int32"}}, "SCHEMA_MISMATCH", "graph has int64"),
        (TOKEN_VECTORS, {"file": {"do_lower_case": True}}, "BAD_TOKENIZER", "has no `model`"),
    ],
    ids=lambda value: "graph" if "=>" in str(value) else None,
)
def test_a_manifest_that_misfits_its_files_does_not_load(text_model, graph, keys, code, words):
    with pytest.raises(ModelError, match=words) as raised:
        text_model(graph, **keys)
    assert raised.value.code == code


def test_other_models_do_not_import_the_tokenizer(warm):
    code = (
        "import sys, mlmodelscope as m; m.load(sys.argv[1]).close(); assert 'tokenizers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, COLORS / "automatic.yml"], check=True)
