"""What happens to three replicas of `Site.doubler`. Each event asserts, and says what it saw."""

import time
from contextlib import ExitStack

from support.servers import wait_until


def replicas_of(site):
    [deployment] = site.deploy("status", "sample")["deployments"]
    return {each["id"]: each["node"] for each in deployment["replicas"] if each["state"] == "ready"}


def without_loss(tally):
    assert (tally["failed"], tally["wrong"]) == ([], []), (tally["failed"], tally["wrong"])
    assert tally["right"]["http"] and tally["right"]["grpc"]
    return f"0 failed and 0 wrong of {sum(tally['right'].values())}"


def spread(site, urls):
    least = []
    for protocol in ("http", "grpc"):
        tally = site.tally([(protocol, urls[0])], requests=300)
        assert tally["right"][protocol] == 300, tally
        assert len(tally["replicas"]) == 3, tally
        least.append(min(tally["replicas"].values()) / 300)
    assert min(least) >= 0.2
    return f"least share {least[0]:.0%} over HTTP, {least[1]:.0%} over gRPC"


def update(site, urls):
    manifest, before = site.doubler("1.1.0"), replicas_of(site)
    with site.steady_load(urls) as tally:
        site.deploy("up", manifest)
    after = replicas_of(site)
    assert len(after) == 3 and not after.keys() & before.keys()
    assert set(after.values()) == set(before.values())
    assert set(tally["releases"]) == {"1.0.0", "1.1.0"}
    assert set(site.tally([("http", urls[0])], requests=20)["releases"]) == {"1.1.0"}
    return without_loss(tally)


def rollback(site, urls):
    with site.steady_load(urls) as tally:
        [deployment] = site.deploy("rollback", "sample")["deployments"]
    assert (deployment["version"], deployment["previous"]["version"]) == ("1.0.0", "1.1.0")
    assert set(site.tally([("http", urls[0])], requests=20)["releases"]) == {"1.0.0"}
    return without_loss(tally)


def scale(site, urls):
    with site.steady_load(urls) as tally:
        for count in (4, 1, 3):
            assert site.deploy("scale", "sample", count)["deployments"][0]["ready"] == count
    assert len(tally["replicas"]) >= 4
    return without_loss(tally)


def wrong_weights(site, urls):
    manifest, before = site.doubler("2.0.0", factor=3), site.deploy("status", "sample")["deployments"]
    with site.steady_load(urls) as tally:
        error = site.deploy("up", manifest, expect=1)["error"]
    assert error["code"] == "GOLDEN_DRIFT", error
    assert "the golden case ones has drifted" in error["message"]
    assert f"rolled back to {before[0]['version']}" in error["message"]
    assert "2.0.0" not in tally["releases"]
    assert site.deploy("status", "sample")["deployments"] == before
    return f"{without_loss(tally)}; rolled back with {error['code']}"


def second_model(site, urls):
    manifest = site.doubler("1.0.0", name="other")
    with site.steady_load(urls) as tally:
        site.deploy("up", manifest)
        answers = site.tally([("http", url) for url in urls], model="other", requests=3)
        site.deploy("down", "other")
    assert (answers["right"]["http"], len(answers["replicas"])) == (3 * len(urls), 1), answers
    assert not answers["replicas"].keys() & tally["replicas"].keys()
    return without_loss(tally)


def kill(site, urls):
    """On Swarm. The victim is stopped first, so that requests are surely inside it when it dies."""
    worker, before = site.workers[0], replicas_of(site)
    container = worker.docker("ps", "--quiet", "--filter=label=org.mlmodelscope.part=model-sample").split()[0]
    pid = worker.docker("inspect", "--format={{.State.Pid}}", container)
    with site.steady_load(urls) as tally:
        time.sleep(1)
        worker.run("bash", "-c", f"kill -STOP {pid}; sleep 0.5; kill -9 {pid}")
        wait_until(lambda: len(now := replicas_of(site)) == 3 and now.keys() != before.keys(), 120)
    return f"{without_loss(tally)}; replaced"


def cut_off(site, urls):
    """On Swarm."""
    name = next(node for node in replicas_of(site).values() if node != site.manager.name)
    lost = next(worker for worker in site.workers if worker.name == name)
    surviving = [url for url in urls if f"//{lost.address}:" not in url]
    # The node stays away until every request has been answered.
    with ExitStack() as outage, site.steady_load(surviving) as tally:
        time.sleep(1)
        outage.enter_context(site.hosts.cut_off(lost))
        wait_until(lambda: len(now := replicas_of(site)) == 3 and name not in now.values(), 180)
        assert "model_ready" in site.modelscope("deploy", "logs", "sample").stdout
    wait_until(lambda: site.deploy("status")["urls"] == urls, 180)
    return f"{without_loss(tally)}; replicas moved"
