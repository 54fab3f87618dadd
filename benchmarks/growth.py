"""Each command as a whole process, at a usual size and at ten times that, and the first runs on a new home.

    python benchmarks/growth.py [--only WORD...]

A ratio above ten means that time grows faster than the job. The first runs keep uv's cache, and Docker's
images unless `modelscope cache prune --all` has removed them.
"""

import argparse
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import onnx
import yaml
from loading import PORT, Call, running
from memory import family_mib, seconds_and_peak_mib
from registry import FRAMEWORK, write_manifests
from resolve import MODELSCOPE, compile_bytecode
from workloads import KEPT, PHOTOS, ROOT, jpeg, tiny_graph, tiny_manifest

sys.path.insert(0, str(ROOT / "tests"))
from support.source_servers import run_nginx

WARM = {"MLMODELSCOPE_HOME": str(KEPT / "home")}
CASES = []


def case(usual):
    """A case yields a title and a measurement for each of its steps, for a size."""
    return lambda steps: CASES.append((steps, usual))


def run(*arguments, **variables):
    return seconds_and_peak_mib([MODELSCOPE, *arguments], os.environ | variables, "docker" in arguments)


def write_model(path, name="model", **files):
    described = yaml.safe_load(tiny_manifest().read_text())
    path.parent.mkdir(exist_ok=True)
    (path.parent / "tiny.onnx").write_bytes(tiny_graph().read_bytes())
    path.write_text(json.dumps(described | {"name": name, "model": files or described["model"]}))
    return path


@case(2_000)
def manifests(folder, count):
    write_manifests(folder / "zoo", count)
    (new := folder / "new.yml").write_text(FRAMEWORK.format(name="Alpha", version="1.9.0"))
    for command in ["validate", folder / "zoo"], ["add", folder / "zoo"], ["list"], ["impact", new]:
        yield f"{command[0]}, manifests", run(*command)
    for command in "resolve", "show", "remove":
        yield f"{command} one, manifests", run(command, "model-7@1.0.0")


@case(30)
def locks(folder, count):
    models = [write_model(folder / f"{number}/model.yml", f"model-{number}") for number in range(count)]
    os.chdir(folder)
    yield "lock, models", run("lock", *models)
    yield "resolve --locked, models", run("resolve", models[0], "--locked")


@case(1_000)
def files(folder, count):
    with run_nginx(folder / "nginx", "25m") as nginx:
        urls = [nginx.put(f"small/{number}", os.urandom(4096)) for number in range(count)]
        with tarfile.open(nginx.root / "all.tar.gz", "w:gz") as archive:
            archive.add(nginx.root / "small", "model")
        apart = write_model(
            folder / "apart.yml", graph_path=urls[0], extra=[{"path": url} for url in urls[1:]]
        )
        yield "fetch, files", run("fetch", apart)
        yield "cache verify, files", run("cache", "verify")
        yield "cache prune, files", run("cache", "prune", "--all")
        packed = write_model(folder / "packed.yml", graph_path=f"{nginx.url}/all.tar.gz", is_archive=True)
        yield "fetch, members of an archive", run("fetch", packed)


@case(100)
def weights(folder, mib):
    graph = onnx.parser.parse_model(
        '<ir_version: 7, opset_import: ["" : 13]>'
        "wide (float[n, 1024] x) => (float[n, m] y) { y = MatMul(x, w) }"
    )
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((1024, 256 * mib), np.float32), "w"))
    onnx.save(graph, folder / "wide.onnx")
    os.utime(folder / "wide.onnx", (1e9, 1e9))
    (folder / "home").mkdir()
    (folder / "home/environments").symlink_to(KEPT / "home/environments")
    write_model(folder / "wide.yml", graph_path="wide.onnx")
    yield "init, MiB of weights", run("init", folder / "wide.onnx")
    yield "first inspect, MiB of weights", run("inspect", folder / "wide.yml")
    yield "inspect, MiB of weights", run("inspect", folder / "wide.yml")


@case(100)
def photos(folder, count):
    (folder / "photos").mkdir()
    contents = [jpeg((640, 480), photo) for photo in PHOTOS]
    for number in range(count):
        (folder / f"photos/{number}.jpg").write_bytes(contents[number % len(contents)])
    yield "predict resnet-50, photos", run("predict", "resnet-50", folder / "photos", "--json", **WARM)


@case(20_000)
def rows(folder, count):
    (folder / "rows.jsonl").write_text("".join(f"[{number}, 2, 3, 4]\n" for number in range(count)))
    for runtime in "local", "docker":
        command = "predict", tiny_manifest(), folder / "rows.jsonl", "--json", "--runtime", runtime
        yield f"predict, {runtime}, lines of .jsonl", run(*command, **WARM)


@case(50)
def goldens(folder, count):
    path = write_model(folder / "model.yml")
    for number in range(count):
        (folder / f"{number}.json").write_text(f"[{number}, 2, 3, 4]")
    cases = [{"input": f"{number}.json"} for number in range(count)]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"goldens": cases}))
    yield "test --record, goldens", run("test", path, "--record", **WARM)
    yield "test, goldens", run("test", path, **WARM)


@case(10)
def models(folder, count):
    paths = [write_model(folder / f"{number}/model.yml", f"model-{number}") for number in range(count)]
    ready = Call("/v2/health/ready", b"", method="GET")
    with running([MODELSCOPE, "serve", *paths, f"--port={PORT}"], ready, **WARM) as server:
        yield "serve until ready, models", (server.seconds_to_answer, family_mib(server.pid, "VmHWM"))


def first_runs(folder):
    yield "predict resnet-50", run("predict", "resnet-50", PHOTOS[0])
    yield "predict resnet-50 in Docker", run("predict", "resnet-50", PHOTOS[0], "--runtime", "docker")
    yield "build resnet-50", run("build", "resnet-50")
    yield "build resnet-50 again", run("build", "resnet-50")


def in_new_home(steps, *size):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MLMODELSCOPE_HOME"] = f"{folder}/home"
        figures = list(steps(Path(folder), *size))
        os.chdir(ROOT)
    return figures


def main():
    names = [steps.__name__ for steps, _ in CASES] + ["first"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    chosen = parser.parse_args().only
    compile_bytecode()
    if "first" in chosen:
        for title, (seconds, peak) in in_new_home(first_runs):
            print(f"first {title:39} {seconds:7.2f} s {peak:6.0f} MiB", flush=True)
    print(f"{'':36} {'usual':>8} {'s':>7} {'MiB':>6} {'10x: s':>9} {'MiB':>6} {'ratio':>6}")
    for steps, usual in (each for each in CASES if each[0].__name__ in chosen):
        pairs = zip(in_new_home(steps, usual), in_new_home(steps, 10 * usual), strict=True)
        for (title, small), (_, large) in pairs:
            figures = "{:7.2f} {:6.0f} {:9.2f} {:6.0f}".format(*small, *large)
            print(f"{title:36} {usual:8,} {figures} {large[0] / small[0]:6.1f}", flush=True)


if __name__ == "__main__":
    main()
