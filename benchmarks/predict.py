"""Warm `modelscope predict` as a whole process, beside a script that only runs ONNX Runtime.

python benchmarks/predict.py [--docker]
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from resolve import MODELSCOPE, compile_bytecode, median_seconds, process
from workloads import KEPT, PHOTOS, ROOT, jpeg

import mlmodelscope

COUNT = 200


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--docker", action="store_true", help="also time the Docker runtime")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    compile_bytecode()
    settings = mlmodelscope.Settings(KEPT / "home")
    variables = {"MLMODELSCOPE_HOME": settings.home}
    variables["MLMODELSCOPE_BASE_IMAGE"] = os.environ.get("MLMODELSCOPE_BASE_IMAGE", settings.base_image)
    with (
        tempfile.TemporaryDirectory() as folder,
        mlmodelscope.fetch("resnet-50", settings=settings) as fetched,
    ):
        for number in range(COUNT):
            Path(folder, f"{number:03}.jpg").write_bytes(jpeg((500, 375), PHOTOS[number % len(PHOTOS)]))
        files = {file.role: file.path for file in fetched.files}
        bare = [
            sys.executable,
            ROOT / "benchmarks/bare_runtime.py",
            files["graph"],
            str(COUNT),
            "4",
            files["weights"],
        ]
        jobs = {"bare": process(*bare)}
        for runtime in ["local"] + ["docker"] * arguments.docker:
            for size, inputs in ("one", PHOTOS[0]), ("folder", folder):
                jobs[runtime, size] = process(
                    MODELSCOPE, "predict", "resnet-50", inputs, "--runtime", runtime, **variables
                )
        seconds = dict(zip(jobs, median_seconds(list(jobs.values()), arguments.runs), strict=True))
    limit = seconds.pop("bare")
    print(f"ONNX Runtime alone, {COUNT} tensors  {limit:5.2f} s")
    for (runtime, size), taken in seconds.items():
        if size == "one":
            print(f"{runtime:6} one photo                 {taken:5.2f} s   target, local: 1 s")
        else:
            print(f"{runtime:6} {COUNT} photos {taken:20.2f} s   {limit / taken:.0%}; target, local: 85%")


if __name__ == "__main__":
    main()
