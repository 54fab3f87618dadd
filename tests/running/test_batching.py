import os
import signal
import threading

import numpy as np
import pytest

from mlmodelscope import InputError, ModelError

ROWS = [[value, 1, 2] for value in range(200)]
MISBEHAVE = """
    import os, time
    held = []
    def preprocess(ctx, data):
        if data[0] == -1:
            if os.fork() == 0:
                time.sleep(300)
            os._exit(9)
        if data[0] == -2:
            time.sleep(300)
        if data[0] == -3:
            raise ValueError("no")
        return data
"""


def first_values(predictions):
    return [each.error.code if each.error else each.result["y"][0] for each in predictions]


def test_inputs_share_batches(start):
    hook = "def postprocess(ctx, data): return [[row[0], len(data[0])] for row in data[0]]"
    results = [each.result for each in start(postprocess=hook, max_batch=8).predict_many(ROWS)]
    assert [value for value, _ in results] == list(range(0, 400, 2))
    assert 1 < max(size for _, size in results) <= 8


def test_a_model_with_hooks_runs_one_input_at_a_time(start):
    model = start(postprocess="def postprocess(ctx, data): return [len(data[0])] * len(data[0])")
    assert {each.result for each in model.predict_many(ROWS)} == {1}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("m = ReduceMean<axes = [0]>(x) y = Add(x, m)", lambda value: 2 * value),
        ("y = ReduceSum<axes = [0]>(x)", lambda value: value),
        ("zero = Constant<value = int32 {0}>() y = CumSum(x, zero)", lambda value: value),
    ],
)
def test_a_graph_that_mixes_rows_still_gives_solo_answers(start, body, expected):
    model = start(f"(float[n, 3] x) => (float[m, 3] y) {{ {body} }}")
    assert first_values(model.predict_many(ROWS)) == [expected(value) for value in range(200)]


def test_unlike_shapes_are_not_merged(start):
    model = start("(float[n, length] x) => (float[n] y) { y = ReduceSum<axes = [1], keepdims = 0>(x) }")
    inputs = [[1] * (1 + index % 5) for index in range(100)]
    assert [float(each.result["y"]) for each in model.predict_many(inputs)] == [len(row) for row in inputs]


def test_a_fixed_batch_axis_is_filled(start):
    model = start("(float[4, 3] x) => (float[4, 3] y) { y = Add(x, x) }")
    assert first_values(model.predict_many(ROWS[:6])) == [0, 2, 4, 6, 8, 10]


def test_nan_fails_only_its_own_input_and_blames_the_right_side(start):
    model = start("(float[n, 3] x) => (float[n, 3] y) { y = Sqrt(x) }")
    inputs = [[4, 1, 1]] * 30 + [[-1, 1, 1], np.full(3, np.nan, np.float32)] + [[9, 1, 1]] * 30
    expected = [2] * 30 + ["MODEL_OUTPUT_CONTRACT_FAILED", "INVALID_ARGUMENT"] + [3] * 30
    assert first_values(model.predict_many(inputs)) == expected


@pytest.mark.parametrize(
    ("poison", "code"), [(-1, "WORKER_DIED"), (-2, "DEADLINE_EXCEEDED"), (-3, "HOOK_FAILED")]
)
def test_a_hook_that_dies_hangs_or_raises_fails_alone(start, poison, code):
    model = start(preprocess=MISBEHAVE, max_batch=4, timeout=2)
    outcomes = first_values(model.predict_many([*ROWS[:10], [poison, 0, 0], *ROWS[10:20]]))
    assert outcomes == [*range(0, 20, 2), code, *range(20, 40, 2)]


def test_a_killed_worker_is_replaced(start):
    model = start(postprocess="import os\ndef postprocess(ctx, data): return [os.getpid()]")
    first = model.predict([1, 2, 3])
    os.kill(first, signal.SIGKILL)
    assert model.predict([1, 2, 3]) != first


def test_a_worker_that_cannot_be_replaced_fails_requests_with_the_reason(start, tmp_path):
    broken = tmp_path / "broken"
    hook = f"""
        import os
        assert not os.path.exists({str(broken)!r}), "out of order"
        def postprocess(ctx, data): return [os.getpid()]
    """
    model = start(postprocess=hook)
    broken.touch()
    os.kill(model.predict([1, 2, 3]), signal.SIGKILL)
    with pytest.raises(ModelError, match="out of order"):
        model.predict([1, 2, 3])
    broken.unlink()
    assert model.predict([1, 2, 3]) > 0


@pytest.mark.slow
def test_a_worker_past_its_memory_cap_is_replaced(start):
    hook = """
        import os
        held = []
        def postprocess(ctx, data):
            held.append(b"x" * (800 << 20))
            return [os.getpid()]
    """
    workers = [each.result for each in start(postprocess=hook).predict_many(ROWS[:5])]
    assert len(set(workers[:4])) == 1
    assert workers[4] != workers[0]


def test_threads_get_their_own_answers(runtime, start):
    model = start(runtime=runtime)
    answers = {}

    def ask(value):
        answers[value] = [model.predict([value, step, 0])["y"].tolist() for step in range(20)]

    threads = [threading.Thread(target=ask, args=(value,)) for value in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert answers == {value: [[2 * value, 2 * step, 0] for step in range(20)] for value in range(8)}


def test_a_wrong_call_is_refused_before_the_model_runs(runtime, start):
    with pytest.raises(InputError, match=r"x is \[\?, 2\], but the graph has \[n, 3\]: axis 1"):
        start(runtime=runtime).predict([1, 2])
