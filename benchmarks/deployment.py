"""Proves deployments on three Docker engines in network namespaces, with every answer checked. Needs root.

    python benchmarks/deployment.py [events] [scaling] [gateway]

events:  spread, updates, scaling, a killed replica, a lost node and wrong weights, under steady load.
scaling: the throughput of 1, 2 and 3 replicas of a model that waits, since the hosts share their cores.
gateway: ResNet-50 through the gateway and straight to its replica, and what each costs per request.
"""

import argparse
import os
import statistics
import sys
import time
import traceback
from pathlib import Path

import docker

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import cluster_events as events
from support.cluster import network, run
from support.cluster_site import Site
from support.models import CAT, ROOT

LOCAL_BASE = "mlmodelscope.invalid/base:bookworm"
EVENTS = {
    events.spread: ("300 requests on one connection", "each of 3 replicas gets 20% or more"),
    events.update: ("Rolling update", "no failed request"),
    events.rollback: ("Rollback", "no failed request"),
    events.scale: ("Scale to 4, 1 and 3", "no failed request"),
    events.second_model: ("Another model comes and goes", "no failed request"),
    events.wrong_weights: ("An update with wrong weights", "no wrong answer; rolled back"),
    events.kill: ("kill -9 of a replica", "no failed request; replaced"),
    events.cut_off: ("A worker node cut off", "no failed request; replicas move"),
}
COST_PORT = 9000


def row(what, seen, target="", is_met=None):
    verdict = "" if is_met is None else "ok" if is_met else "MISSED"
    print(f"{what:36} {seen:62} {target:36} {verdict}".rstrip(), flush=True)
    return is_met is not False


def run_events(site):
    site.grow()
    urls = site.deploy("up", site.doubler("1.0.0"), "--replicas=3")["urls"]
    for event, (what, target) in EVENTS.items():
        try:
            yield row(what, event(site, urls), target, True)
        except AssertionError:
            traceback.print_exc()
            yield row(what, "see above", target, False)


def run_scaling(site):
    site.grow()
    urls = site.deploy("up", site.doubler("3.0.0", seconds=0.1), "--replicas=3", "--hook-workers=2")["urls"]
    rates = {}
    for count in (3, 2, 1):
        site.deploy("scale", "sample", count)
        callers = [("http", urls[number % len(urls)]) for number in range(6 * count)]
        rate(site.tally(callers, seconds=2))
        rates[count] = rate(site.tally(callers, seconds=6))
    for count in (1, 2, 3):
        share = rates[count] / (count * rates[1])
        seen = f"{rates[count]:.1f} requests/s, {share:.0%} of linear"
        yield row(f"{count} of a model that waits 0.1 s", seen, "90% of linear or better", share >= 0.9)


def run_gateway(site):
    """On one node. The direct calls go to the replica's own container, through a second network."""
    manager = site.manager
    [url] = site.deploy("up", "resnet-50", "--gateway=cost", f"--port={COST_PORT}")["urls"]
    replica, gateway = (
        manager.docker("ps", "--quiet", "--no-trunc", f"--filter=name=cost-{part}")
        for part in ("model", "gateway")
    )
    manager.docker("network", "connect", "bridge", replica)
    address = manager.docker("inspect", "--format={{.NetworkSettings.Networks.bridge.IPAddress}}", replica)
    manager.run("iptables", "--insert", "DOCKER-USER", "--jump", "ACCEPT")
    site.hosts.hub.run("ip", "route", "add", address, "via", manager.address)
    link_key = manager.docker("exec", gateway, "cat", "/run/secrets/link")
    plan = {"model": "resnet-50", "photo": str(CAT)}
    reply = site.request("POST", f"{url}/v1/models/resnet-50/predict", data=CAT.read_bytes())
    plan["label"] = reply.json()["result"][0]["label"]
    assert "cat" in plan["label"] or "tabby" in plan["label"]
    ways = {"direct": (f"http://{address}:8080", link_key), "gateway": (url, site.token)}
    parts = {"replica": replica, "gateway": gateway}

    def with_cpu(job, *arguments, **options):
        """The job's outcome, each part's CPU seconds while it ran, and its own seconds."""
        started, before = time.monotonic(), {part: cpu_seconds(manager, parts[part]) for part in parts}
        outcome = job(*arguments, **options)
        used = {part: cpu_seconds(manager, parts[part]) - before[part] for part in parts}
        return outcome, used, time.monotonic() - started

    rates, turns = {way: [] for way in ways}, []
    for turn in range(6):
        for way, (target, token) in sorted(ways.items(), reverse=bool(turn % 2)):
            callers = [("http", target)] * 8
            tally, *usage = with_cpu(site.tally, callers, seconds=5 if turn else 2, token=token, **plan)
            rates[way] += [rate(tally)] * bool(turn)
            turns += [(tally["right"]["http"], *usage)] * (bool(turn) and way == "gateway")
    _, at_rest, rest_seconds = with_cpu(time.sleep, 8)
    direct, through = (statistics.median(rates[way]) for way in ways)
    loss = 1 - through / direct
    seen = f"{direct:.1f} requests/s direct, {through:.1f} through it: {loss:.1%}"
    yield row("The gateway's cost on ResNet-50", seen, "under 5% of throughput", loss < 0.05)
    for part, container in parts.items():
        idle = at_rest[part] / rest_seconds
        cost = sum(used[part] - idle * seconds for _, used, seconds in turns) / sum(turn[0] for turn in turns)
        memory = manager.docker("stats", "--no-stream", "--format={{.MemUsage}}", container).split()[0]
        yield row(
            f"Cost per {part}",
            f"{1000 * cost:.2f} ms of CPU a request, {idle:.1%} of a core at rest, {memory}",
        )
    site.deploy("down", "--all", "--gateway=cost")


def rate(tally):
    assert (tally["failed"], tally["wrong"]) == ([], [])
    return sum(tally["right"].values()) / tally["seconds"]


def cpu_seconds(host, container):
    engine = docker.APIClient(host.docker_host, version="auto")
    return engine.stats(container, stream=False, one_shot=True)["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9


def main():
    # The gateway's cost comes first, while the swarm has one node and nothing else runs.
    parts = {"gateway": run_gateway, "events": run_events, "scaling": run_scaling}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    chosen = parser.parse_args().parts or parts
    if unknown := set(chosen) - parts.keys():
        parser.error(f"there is no part called {unknown.pop()}")
    base = os.environ.get("MLMODELSCOPE_BASE_IMAGE", LOCAL_BASE)
    if run("docker", "image", "inspect", base, check=False).returncode:
        run(ROOT / "scripts/make-base-image", base)
    with network() as hosts:
        site = Site.open(hosts, base)
        kept = ROOT / ".tools/benchmarks/deployment-home"
        site.environment["MLMODELSCOPE_HOME"] = str(kept)
        verdicts = [verdict for name, part in parts.items() if name in chosen for verdict in part(site)]
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
