"""Times `modelscope fetch` beside requests and boto3, each verifying a SHA-256, as whole processes.

    python benchmarks/download.py [--mib 1024] [--repeats 3] [--only http s3 warm small]

It needs nginx and minio on PATH, and about four times the file's size in free space.
"""

import argparse
import hashlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.source_servers import run_minio, run_nginx

MIB = 1024 * 1024
SMALL_FILES = 1000

REQUESTS = """
import hashlib, sys, requests
with requests.Session() as session:
    for number, line in enumerate(open(sys.argv[2])):
        url, expected = line.split()
        digest = hashlib.sha256()
        with session.get(url, stream=True) as response, open(f"{sys.argv[1]}/{number}", "wb") as file:
            for chunk in response.iter_content(1 << 20):
                file.write(chunk)
                digest.update(chunk)
        assert digest.hexdigest() == expected
"""
BOTO3 = """
import hashlib, sys, boto3
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
threads = int(sys.argv[3])
client = boto3.client("s3", config=Config(max_pool_connections=threads))
for number, line in enumerate(open(sys.argv[2])):
    url, expected = line.split()
    path = f"{sys.argv[1]}/{number}"
    client.download_file(*url[5:].split("/", 1), path, Config=TransferConfig(max_concurrency=threads))
    assert hashlib.file_digest(open(path, "rb"), "sha256").hexdigest() == expected
"""
HASH = "import hashlib, sys; hashlib.file_digest(open(sys.argv[1], 'rb'), 'sha256')"
# A child's peak memory starts at its parent's, so a small process of its own launches each one.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass
class Figure:
    seconds: float
    peak_mib: float


class Bench:
    def __init__(self, folder, repeats):
        self.folder = folder
        self.output = folder / "output"
        self.repeats = repeats
        self.environment = {
            k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "MLMODELSCOPE_"))
        }
        self.environment["MLMODELSCOPE_HOME"] = str(self.output)

    def measure(self, *arguments, repeats=None, warm=False):
        runs = []
        for number in range((repeats or self.repeats) + warm):
            if not (warm and number):
                shutil.rmtree(self.output, ignore_errors=True)
                self.output.mkdir()
                os.sync()
            command = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
            finished = subprocess.run(command, env=self.environment, capture_output=True, text=True)
            assert finished.returncode == 0, finished.stderr
            runs.append([float(figure) for figure in finished.stdout.split()])
        seconds, peaks = zip(*runs[warm:], strict=True)
        return Figure(statistics.median(seconds), max(peaks) / (MIB if sys.platform == "darwin" else 1024))

    def ours(self, files, **options):
        """`files` is SHA-256 by URL."""
        (graph, checksum), *extra = files.items()
        tensor = {"type": "raw", "parameters": {"element_type": "float32"}}
        manifest = {
            "name": "bench",
            "version": "1.0",
            "framework": {"name": "onnxruntime", "version": "latest"},
            "inputs": [tensor],
            "output": tensor,
            "model": {
                "graph_path": graph,
                "graph_checksum": checksum,
                "extra": [{"path": url, "checksum": checksum} for url, checksum in extra],
            },
        }
        path = self.folder / "model.yml"
        path.write_text(json.dumps(manifest))
        return self.measure("-m", "mlmodelscope", "fetch", path, **options)

    def peer(self, program, files, *arguments, **options):
        path = self.folder / "files.txt"
        path.write_text("".join(f"{url} {checksum}\n" for url, checksum in files.items()))
        return self.measure("-c", program, self.output, path, *arguments, **options)


def report(case, ours, peer_name, peer, target):
    ratio = peer.seconds / ours.seconds
    figures = f"{ours.seconds:8.2f} {ours.peak_mib:8.0f}  {peer_name:22} {peer.seconds:8.2f} {ratio:7.2f}x"
    print(f"{case:30} {figures}  {target}", flush=True)


def write_noise(path, mib):
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for _ in range(mib):
            block = os.urandom(MIB)
            file.write(block)
            digest.update(block)
    os.utime(path, (time.time() - 60,) * 2)
    return digest.hexdigest()


def http_cases(bench, nginx, checksum):
    files = {f"{nginx.url}/big": checksum}
    ours = bench.ours(files)
    report("HTTP", ours, "requests", bench.peer(REQUESTS, files), "2x")
    report("HTTP", ours, "SHA-256 alone", bench.measure("-c", HASH, nginx.root / "big"), "")
    files = {f"{nginx.slow_url}/big": checksum}
    report(
        "HTTP, 25 MiB/s each", bench.ours(files), "requests", bench.peer(REQUESTS, files, repeats=1), "10x"
    )


def s3_cases(bench, minio, path, checksum):
    minio.client.upload_file(str(path), "bench", "big")
    files = {"s3://bench/big": checksum}
    with run_nginx(bench.folder / "proxy", "25m", upstream=minio.url) as proxy:
        for case, endpoint, target in (("S3, 25 MiB/s each", proxy.slow_url, "2x"), ("S3", minio.url, "1x")):
            bench.environment["AWS_ENDPOINT_URL"] = endpoint
            ours = bench.ours(files)
            report(case, ours, "boto3", bench.peer(BOTO3, files, 10), target)
            report(case, ours, "boto3, 64 threads", bench.peer(BOTO3, files, 64), "")


def warm_case(bench, nginx, checksum):
    little = {f"{nginx.url}/little": write_noise(nginx.root / "little", 1)}
    big = bench.ours({f"{nginx.url}/big": checksum}, warm=True)
    report("Warm", big, "ours, warm, 1 MiB", bench.ours(little, warm=True), "1x")


def small_cases(bench, nginx, minio):
    contents = {f"{number:04}": os.urandom(4096) for number in range(SMALL_FILES)}
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
    files = {nginx.put(f"small/{name}", data): digests[name] for name, data in contents.items()}
    report(f"{SMALL_FILES} files, HTTP", bench.ours(files), "requests", bench.peer(REQUESTS, files), "")
    with ThreadPoolExecutor(4) as pool:
        put = minio.client.put_object
        list(pool.map(lambda name: put(Bucket="bench", Key=f"small/{name}", Body=contents[name]), contents))
    listing = "".join(f"{digest}  {name}\n" for name, digest in digests.items())
    ours = bench.ours({"s3://bench/small": hashlib.sha256(listing.encode()).hexdigest()})
    files = {f"s3://bench/small/{name}": digest for name, digest in digests.items()}
    report(f"{SMALL_FILES} files, an S3 prefix", ours, "boto3", bench.peer(BOTO3, files, 10), "")


def main():
    cases = ["http", "s3", "warm", "small"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mib", type=int, default=1024, help="the large file's size")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bench = Bench(folder, arguments.repeats)
        nginx = stack.enter_context(run_nginx(folder / "nginx", "25m"))
        checksum = write_noise(nginx.root / "big", arguments.mib)
        print(f"{arguments.mib} MiB; medians of {arguments.repeats}; the target for peak memory is 200 MiB")
        print(f"{'Case':30} {'Ours, s':>8} {'Peak MiB':>8}  {'Peer':22} {'Peer, s':>8} {'Gain':>8}  Target")
        if "http" in arguments.only:
            http_cases(bench, nginx, checksum)
        if "warm" in arguments.only:
            warm_case(bench, nginx, checksum)
        if {"s3", "small"} & set(arguments.only):
            minio = stack.enter_context(run_minio(folder / "minio"))
            minio.client.create_bucket(Bucket="bench")
            bench.environment |= minio.environment
        if "s3" in arguments.only:
            s3_cases(bench, minio, nginx.root / "big", checksum)
        if "small" in arguments.only:
            small_cases(bench, nginx, minio)


if __name__ == "__main__":
    main()
