import itertools
import os
import signal
import subprocess
import sys
import time

import pytest
from support.models import write_model
from support.needs import program


def processes_marked(marker):
    listing = subprocess.check_output(["ps", "-A", "-o", "args"], text=True)
    return [line for line in listing.splitlines() if marker in line]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("hook", ["load(ctx)", "preprocess(ctx, data)"])
def test_an_interrupted_run_leaves_nothing(runtime, tmp_path, ending, hook):
    program("ps")
    marker = f"left-behind-{tmp_path.name}-{os.getpid()}"
    hang = f"""
        import socket, subprocess, sys, time
        def {hook}:
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)", "{marker}"])
            print("hanging on", socket.gethostname())
            time.sleep(300)
    """
    manifest = write_model(tmp_path / "model", **{hook.partition("(")[0]: hang})
    (tmp_path / "input.json").write_text("[1, 2, 3]")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command = [sys.executable, "-m", "mlmodelscope", "predict", manifest, tmp_path / "input.json"]
    with subprocess.Popen(
        [*command, "--trust-code", "--runtime", runtime],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(scratch)},
    ) as process:
        host = next(line for line in process.stderr if line.startswith("hanging on")).split()[-1]
        process.send_signal(ending)
        assert process.wait(30) == (-9 if ending == signal.SIGKILL else 130)
        assert "Traceback" not in process.stderr.read()

    def leftovers():
        containers = ["docker", "ps", "--all", "--quiet", f"--filter=id={host}"]
        running = subprocess.check_output(containers).split() if runtime == "docker" else []
        return running + processes_marked(marker)

    deadline = time.monotonic() + (30 if ending == signal.SIGKILL else 1)
    while leftovers() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not leftovers()
    assert not list(scratch.iterdir())


WAITS = {
    "load": ("load(ctx)", "pass"),
    "predict": ("preprocess(ctx, data)", "model.predict([1, 2, 3])"),
    "predict_many": ("preprocess(ctx, data)", "list(model.predict_many([[1, 2, 3]]))"),
}


@pytest.mark.parametrize(("hook", "call"), WAITS.values(), ids=WAITS)
def test_a_ctrl_c_that_wakes_no_waiting_thread_is_still_noticed(warm, tmp_path, hook, call):
    hang = f"import time\ndef {hook}:\n    print('hanging')\n    time.sleep(300)"
    manifest = write_model(tmp_path, **{hook.partition("(")[0]: hang})
    caller = f"""if True:
        import mlmodelscope, signal, sys, threading
        threading.Thread(target=lambda: (input(), signal.raise_signal(signal.SIGINT))).start()
        with mlmodelscope.load(sys.argv[1], runtime="local", trust_code=True) as model:
            {call}
    """
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", caller, manifest], text=True, **pipes) as process:
        assert "hanging\n" in process.stderr
        try:
            assert "KeyboardInterrupt" in process.communicate("\n", timeout=30)[1]
        finally:
            process.kill()


def was_interrupted(call, at_step):
    """Python delivers a Ctrl-C as a function starts, or as a built-in one returns."""
    steps = itertools.count()

    def interrupt(frame, event, argument):
        if event in ("call", "c_return") and next(steps) == at_step:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        call()
        sys.setprofile(None)
    except KeyboardInterrupt:
        return True
    return False


@pytest.mark.timeout(120, func_only=True)
def test_a_model_still_answers_after_a_ctrl_c_at_any_step(start):
    model = start()
    for step in itertools.count():
        if not was_interrupted(lambda: model.predict([-1, -1, -1]), step):
            break
        assert model.predict([step, 0, 1])["y"].tolist() == [2 * step, 0, 2]
    assert step > 10
