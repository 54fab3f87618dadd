"""The memory of a process with all its descendants, and with the predictors in containers. Linux only."""

import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path


def family_mib(pid, figure="VmRSS", in_docker=False):
    """`VmRSS` is what each holds now, and `VmHWM` the most that it has held. Shared pages count for each."""
    total, waiting = 0, [pid, *(_predictors_in_containers() if in_docker else ())]
    for member in waiting:
        with suppress(OSError, TypeError):
            total += int(re.search(rf"{figure}:\s*(\d+)", Path(f"/proc/{member}/status").read_text())[1])
            for children in Path(f"/proc/{member}/task").glob("*/children"):
                waiting += children.read_text().split()
    return total / 1024


def seconds_and_peak_mib(command, environment, in_docker=False):
    with tempfile.TemporaryFile("w+") as log:
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen(
            list(map(str, command)), env=environment, stdout=subprocess.DEVNULL, stderr=log
        )
        while process.returncode is None:
            peak = max(peak, family_mib(process.pid, "VmHWM", in_docker))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1 if in_docker else 0.02)
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{command[:4]} failed:\n{log.read()[-2000:]}")
    return time.perf_counter() - started, peak


def _predictors_in_containers():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if b"mlmodelscope.predictor.stdio" in path.read_bytes():
                yield path.parent.name
