import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mlmodelscope
from mlmodelscope.worker import sharing
from mlmodelscope.worker.adapters import GraphRequest
from mlmodelscope.worker.failures import Failure

FOUR_LANES = GraphRequest("graph", threads=1, lanes=4)


class Session:
    def __init__(self, threads):
        self.threads, self.users = threads, 0


@pytest.fixture
def clock(monkeypatch):
    """Moves only when a test says that something took time."""
    now = [0.0]
    monkeypatch.setattr(sharing, "perf_counter", lambda: now[0])
    return now


def run_alone(shared, clock, seconds):
    with shared.run() as session:
        clock[0] += seconds
        return session.threads


def test_lone_runs_get_every_core_once_they_have_lost_a_loads_time(clock):
    made = []

    def load(threads):
        assert not any(earlier() for earlier in made), "two copies at once"
        clock[0] += 1
        made.append(weakref.ref(session := Session(threads)))
        return session

    shared = sharing.Shared(load, 1, FOUR_LANES)
    assert [run_alone(shared, clock, 0.9) for _ in range(6)] == [1, 1, 1, 4, 4, 4]


def test_a_crowd_takes_turns_and_then_gets_a_core_each(clock):
    shared = sharing.Shared(Session, 1, FOUR_LANES)
    assert [run_alone(shared, clock, 1) for _ in range(2)] == [1, 4]

    def run(_):
        with shared.run() as session:
            session.users += 1
            threading.Event().wait(0.002)
            seen = session.threads, session.users
            session.users -= 1
            clock[0] += 0.1
            return seen

    with ThreadPoolExecutor(4) as lanes:
        seen = set(lanes.map(run, range(200)))
    assert {users for threads, users in seen if threads == 4} == {1}
    assert max(users for threads, users in seen if threads == 1) > 1


def test_a_slow_load_is_never_repeated(clock):
    def load(threads):
        clock[0] += 30
        return Session(threads)

    shared = sharing.Shared(load, 1, FOUR_LANES)
    assert {run_alone(shared, clock, 100) for _ in range(5)} == {1}


def test_a_failed_reload_costs_the_worker(clock):
    shared = sharing.Shared(lambda threads: {1: Session(1)}[threads], 1, FOUR_LANES)
    run_alone(shared, clock, 1)
    with pytest.raises(Failure) as raised:
        run_alone(shared, clock, 1)
    assert raised.value.code == "WORKER_DIED"


def test_answers_hold_as_the_cores_change_hands(native):
    made = native("Onnxruntime", layers=((64, 1), (64, 1), (64, 1)), side=128)
    images = [made.image(seed=seed) for seed in range(4)]
    expected = made.answers(images)
    with mlmodelscope.load(made.manifest(max_batch=1)) as model:
        alone = [model.predict(image) for image in images * 8]
        crowded = [each.result for each in model.predict_many(images * 24)]
    np.testing.assert_allclose(list(map(made.scores, alone + crowded)), expected * 32, atol=1e-5)
