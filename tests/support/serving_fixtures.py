import itertools
from contextlib import ExitStack

import pytest

from support.models import CHANNEL_MEANS, write_model
from support.runtime_fixtures import KEPT
from support.servers import run_server

MANY_TYPES = """(int64[n, 2] ids, bool[n] flag, string[n] word, float16[n] half)
    => (int64[n, 2] ids_out, bool[n] flag_out, string[n] word_out, float16[n] half_out) {
    ids_out = Add(ids, ids) flag_out = Not(flag) word_out = Identity(word) half_out = Identity(half) }"""
TRIPLE = "(float[n, 3] x) => (float[n, 3] y) { twice = Add(x, x) y = Add(twice, x) }"


@pytest.fixture
def serve(warm, tmp_path):
    """Runs `modelscope serve` with these arguments until the test ends."""
    numbers = itertools.count()
    with ExitStack() as running:
        yield lambda *arguments, **options: running.enter_context(
            run_server(tmp_path / f"server-{next(numbers)}.log", *arguments, **options)
        )


@pytest.fixture(scope="session")
def zoo(tmp_path_factory):
    """One server for the tests that only ask it things."""
    folder = tmp_path_factory.mktemp("zoo")
    (KEPT / "environments").mkdir(parents=True, exist_ok=True)
    (folder / "environments").symlink_to(KEPT / "environments")
    manifests = [
        write_model(folder / "double", name="sample", version="1.2.0"),
        write_model(folder / "triple", TRIPLE, name="sample", version="1.10.0"),
        write_model(folder / "types", MANY_TYPES, name="types", inputs=[{"type": "raw"}] * 4),
        write_model(
            folder / "channels",
            CHANNEL_MEANS,
            name="Main Channel",
            image={"dimensions": [3, 8, 8], "layout": "CHW"},
            labels=["<b>red</b>", "green", "blue"],
            output={"type": "classification"},
        ),
        write_model(
            folder / "words",
            name="words",
            inputs=[{"type": "text"}],
            preprocess="def preprocess(ctx, data): return [len(data), len(data.split()), 0]",
            postprocess="def postprocess(ctx, data): return [{'letters': row[0] / 2} for row in data[0]]",
        ),
    ]
    options = ["--trust-code", "--max-body-mib=2"]
    with run_server(
        folder / "log", *manifests, *options, environment={"MLMODELSCOPE_HOME": str(folder)}
    ) as server:
        yield server
