"""Warm `modelscope resolve` as a whole process, beside `bentoml models list` on an empty store.

    python benchmarks/resolve.py [--bentoml PATH]

Without --bentoml, BentoML is installed into a temporary environment. Its usage reports are off.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from uv import find_uv_bin

import mlmodelscope

MODELSCOPE = Path(sys.executable).with_name("modelscope")
TARGET_SECONDS = 0.2


def median_seconds(jobs, runs):
    """Each job's median. They take turns, so that a busy moment hits all alike, after one turn to warm up."""
    times = [[] for _ in jobs]
    for _ in range(runs + 1):
        for job, record in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            record.append(time.perf_counter() - start)
    return [statistics.median(record[1:]) for record in times]


def process(*command, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLMODELSCOPE_")}
    environment |= {name: str(value) for name, value in variables.items()}
    return lambda: subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)


def compile_bytecode():
    """An installed package has bytecode, which a checkout may lack."""
    compileall.compile_dir(Path(mlmodelscope.__file__).parent, quiet=1)


def install_peer(folder, package):
    """Returns the `bin` folder of a new environment that has the package."""
    uv = [find_uv_bin(), "--quiet", "--no-config"]
    subprocess.run([*uv, "venv", f"--python={sys.executable}", folder], check=True)
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", f"--python={folder}", package], check=True)
    return folder / "bin"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bentoml", type=Path, help="an installed `bentoml` command")
    parser.add_argument("--runs", type=int, default=21)
    arguments = parser.parse_args()
    compile_bytecode()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        bentoml = arguments.bentoml or install_peer(folder / "peer", "bentoml") / "bentoml"
        jobs = [
            process(MODELSCOPE, "resolve", "resnet-50", MLMODELSCOPE_HOME=folder / "ours"),
            process(bentoml, "models", "list", BENTOML_HOME=folder / "theirs", BENTOML_DO_NOT_TRACK=True),
        ]
        ours, theirs = median_seconds(jobs, arguments.runs)
    print(f"modelscope resolve resnet-50  {ours * 1000:5.0f} ms   target: {TARGET_SECONDS * 1000:.0f} ms")
    print(f"bentoml models list           {theirs * 1000:5.0f} ms")
    print(f"times as fast                 {theirs / ours:5.1f}      target: 2")


if __name__ == "__main__":
    main()
