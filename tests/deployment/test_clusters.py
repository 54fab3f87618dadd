"""Images and deployments on real engines. The tests share hosts, which grow from one node to three."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
from support import cluster_events as events
from support.cluster import REGISTRY, run
from support.cluster_kubernetes import DNS_SECONDS, make_certificate
from support.cluster_site import GATEWAY_IMAGE, IMAGE_REPO, PRIVATE_REPO
from support.models import CAT, COLORS, ROOT, write_graph, write_model
from support.servers import wait_until

pytestmark = pytest.mark.slow

ODD_NAME = """Über "$(id)" ${LINK_KEY} #it's {{.Node}} 5%"""
SEARCH_FOR_THE_TOKEN = """
import glob, os, time

def postprocess(ctx, data):
    seen, deadline = {str(os.environ)}, time.monotonic() + 5
    while time.monotonic() < deadline:
        for path in glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/cmdline"):
            try:
                seen.add(open(path).read())
            except OSError:
                pass
    return [{"user": os.getuid(), "reads_server": os.access("/proc/1/mem", os.R_OK), "seen": "".join(seen)}]
"""


def build(site, *arguments):
    return json.loads(site.modelscope("build", "--json", *arguments).stdout)


def inspect(host, name):
    return json.loads(host.docker("inspect", name))[0]


def grpc_calls(site, url, calls, **connection):
    plan = json.dumps([url.partition("//")[2], site.token, calls, connection])
    return json.loads(site.python(Path(__file__).with_name("grpc_calls.py"), plan).communicate()[0])


def who_answers(site, url, model, **options):
    reply = site.request("POST", f"{url}/v1/models/{model}/predict", json=[1, 2, 3], **options).json()
    return reply["error"]["code"] if "error" in reply else f"{reply['model']} {reply['version']}"


@pytest.fixture
def start_container(site):
    started = []

    def start(*arguments):
        started.append(site.manager.docker("run", "--detach", *arguments))
        wait_until(lambda: inspect(site.manager, started[-1])["State"]["Health"]["Status"] == "healthy")
        return started[-1]

    yield start
    site.manager.docker("rm", "--force", *started, check=False)


class TestBuiltImages:
    def test_it_serves_with_no_network_and_never_openly(self, site, start_container):
        image = build(site, COLORS / "automatic.yml")["image"]
        start_container(
            "--network=none", "--read-only", "--tmpfs=/tmp", image, "--host=127.0.0.1", "--port=81"
        )
        command = ["docker", f"--host={site.manager.docker_host}", "run", "--rm", "--publish=8080:8080"]
        for options, code in (
            ([], "TOKEN_REQUIRED"),
            (["--init", "-eMLMODELSCOPE_TOKEN=x"], "TOKEN_EXPOSED"),
            (["--security-opt=no-new-privileges", "-eMLMODELSCOPE_TOKEN=x"], "TOKEN_EXPOSED"),
        ):
            refused = subprocess.run([*command, *options, image], capture_output=True, text=True, timeout=60)
            assert (refused.returncode, json.loads(refused.stderr)["code"]) == (1, code)

        hashed = hashlib.sha256(site.token.encode()).hexdigest()
        start_container("--init", "--publish=8080:8080", f"--env=MLMODELSCOPE_TOKEN_SHA256={hashed}", image)
        url = f"http://{site.manager.address}:8080/v1/models/colors/predict"
        assert site.request("POST", url, data=CAT.read_bytes()).json()["result"][0]["label"] == "brown"
        assert [site.request("POST", url, token).status_code for token in (None, hashed)] == [401, 401]

    def test_hooks_cannot_find_the_token(self, site, start_container, tmp_path):
        image = build(site, write_model(tmp_path, postprocess=SEARCH_FOR_THE_TOKEN))["image"]
        token = f"--env=MLMODELSCOPE_TOKEN={site.token}"
        start_container("--publish=8080:8080", "--health-interval=100ms", token, image)
        url = f"http://{site.manager.address}:8080/v1/models/sample/predict"
        result = site.request("POST", url, json=[1, 2, 3]).json()["result"]
        assert "health_check" in result["seen"]
        assert site.token not in result["seen"]
        assert (result["user"], result["reads_server"]) == (65534, False)
        # fuse-overlayfs hides an unreadable program by itself, but the kernel's overlay needs this too.
        status = ("--entrypoint=stat", image, "--format=%A %g", "/opt/mlmodelscope/bin/env")
        assert site.manager.docker("run", "--rm", *status) == "-rwx--s--x 65533"

    def test_new_weights_change_one_layer_and_text_stays_text(self, site, tmp_path):
        description, marker = 'Costs $HOME <<EOF\nRUN exit 1 \\" \\', tmp_path / "ran"

        def image_of(graph):
            write_graph(tmp_path / "other.onnx", graph)
            checksum = hashlib.sha256((tmp_path / "other.onnx").read_bytes()).hexdigest()
            manifest = write_model(
                tmp_path,
                name=ODD_NAME,
                description=description,
                model={"graph_path": "other.onnx", "graph_checksum": checksum},
                postprocess=f"open({str(marker)!r}, 'w')\nexit(1)\ndef postprocess(ctx, data): pass",
                before_preprocess="def before_preprocess(ctx, data): return data",
            )
            return inspect(site.manager, build(site, manifest)["image"])

        graphs = [
            f"(float[n, 3] x) => (float[n, 3] y) {{ y = {step}(x, x) }}" for step in ("Add", "Mul", "Add")
        ]
        first, second, again = map(image_of, graphs)
        layers = zip(first["RootFS"]["Layers"], second["RootFS"]["Layers"], strict=True)
        assert sum(one != other for one, other in layers) == 1
        assert again["Id"] == first["Id"]
        labels = first["Config"]["Labels"]
        assert labels["org.opencontainers.image.title"] == ODD_NAME
        assert labels["org.opencontainers.image.description"] == description.replace("\n", " ")
        assert not marker.exists()

    def test_push_and_pull(self, site, tmp_path):
        manifest = write_model(tmp_path / "plain")
        pushed = build(site, manifest, "--push", f"--image-repo={IMAGE_REPO}")
        tag = pushed["tag"].rpartition(":")[2]
        kinds = (
            "application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.manifest.v1+json"
        )
        accept = {"Accept": kinds}
        stored = site.request("GET", f"http://{REGISTRY}/v2/models/manifests/{tag}", None, headers=accept)
        assert pushed["image"] == f"{IMAGE_REPO}@sha256:{hashlib.sha256(stored.content).hexdigest()}"

        refused = site.modelscope("build", manifest, "--push", f"--tag={PRIVATE_REPO}:1", expect=1)
        assert "PUSH_FAILED" in refused.stderr
        absent = site.modelscope("build", manifest, expect=1, MLMODELSCOPE_BASE_IMAGE=f"{IMAGE_REPO}:absent")
        assert "PULL_FAILED" in absent.stderr
        other_arch = site.modelscope(
            "build",
            manifest,
            "--arch=arm64" if "amd64" in pushed["platform"] else "--arch=amd64",
            expect=1,
            MLMODELSCOPE_BASE_IMAGE=pushed["tag"],
        )
        assert "UNUSABLE_IMAGE" in other_arch.stderr
        assert inspect(site.manager, pushed["tag"])["Id"] == pushed["id"]


class TestOneNode:
    @pytest.fixture(autouse=True)
    def nothing_left(self, site):
        yield
        site.deploy("down", "--all")

    def test_the_example(self, site):
        build(site, COLORS / "automatic.yml")
        variables = site.environment | {"PATH": f"{Path(sys.executable).parent}:{site.environment['PATH']}"}
        printed = site.hosts.call(run, ROOT / "examples/deploy/run.sh", env=variables).stdout
        assert "on Onnxruntime 1." in printed
        for words in ("2 of 2 ready", '"label":"brown"', "3 of 3 ready", "model_ready", "Removed colors."):
            assert words in printed

    def test_what_cannot_work_is_refused_and_leaves_nothing(self, site, tmp_path):
        manifest, docker = write_model(tmp_path), site.manager.docker
        for options, variables, code in (
            ([], {"MLMODELSCOPE_TOKEN": ""}, "TOKEN_REQUIRED"),
            (["--device=gpu"], {}, "NO_NODE"),
            (["--arch=s390x"], {}, "NO_NODE"),
            (["--max-replicas=4"], {}, "INVALID_ARGUMENT"),
            ([f"--tls-cert={manifest}", f"--tls-key={manifest}"], {}, "BAD_CERTIFICATE"),
        ):
            assert site.deploy("up", manifest, *options, expect=1, **variables)["error"]["code"] == code
        error = site.deploy("up", site.doubler("1.0.0", factor=3), expect=1)["error"]
        assert (error["code"], "It was not deployed" in error["message"]) == ("GOLDEN_DRIFT", True)
        assert [docker(kind, "ls", "--quiet") for kind in ("service", "secret", "config")] == ["", "", ""]

    def test_several_models_over_tls_without_a_registry(self, site, tmp_path):
        key, certificate, docker = tmp_path / "key.pem", tmp_path / "certificate.pem", site.manager.docker
        make_certificate(key, certificate, site.manager.address)
        docker(
            "service",
            "create",
            "-d",
            "--name=mlmodelscope-model-theirs",
            "--replicas=0",
            GATEWAY_IMAGE,
            "true",
        )
        first = write_model(tmp_path / "first", version="1.2.0")
        [url] = site.deploy("up", first, f"--tls-cert={certificate}", f"--tls-key={key}")["urls"]
        gateway = site.deploy("status")["gateways"]
        assert site.deploy("up", first, expect=1, MLMODELSCOPE_TOKEN="x")["error"]["code"] == "TOKEN_DIFFERS"
        assert site.deploy("up", first, "--name=twin", expect=1)["error"]["code"] == "AMBIGUOUS_MODEL"
        second = write_model(tmp_path / "second", version="2.0.0")
        assert site.deploy("up", second, "--name=theirs", expect=1)["error"]["code"] == "NAME_TAKEN"
        site.deploy("up", second, "--name=next", MLMODELSCOPE_TOKEN="")
        site.deploy("up", write_model(tmp_path / "odd", name=ODD_NAME))
        assert site.deploy("status")["gateways"] == gateway

        expected = {
            "sample": "sample 2.0.0",
            "SAMPLE/versions/1.2.0": "sample 1.2.0",
            "sample/versions/1": "sample 1.2.0",
            "sample@^1": "sample 1.2.0",
            "sample/versions/2.0.0": "sample 2.0.0",
            "sample/versions/3": "MODEL_NOT_FOUND",
            "nothing": "MODEL_NOT_FOUND",
            quote(ODD_NAME): f"{ODD_NAME} 1.0.0",
        }
        assert {model: who_answers(site, url, model, verify=certificate) for model in expected} == expected
        assert who_answers(site, url, "sample", token="wrong", verify=certificate) == "TOKEN_REQUIRED"
        listed = site.request("GET", f"{url}/v1/models", verify=certificate).json()["models"]
        assert {each["name"] for each in listed} == {"sample", ODD_NAME}
        zipped = {"model_name": "sample", "rows": 1000, "compression_algorithm": "gzip"}
        calls = [
            ({"model_name": "sample"}, "sample 2.0.0"),
            ({"model_name": "sample", "model_version": "1.2.0", "rows": 400_000}, "sample 1.2.0"),
            ({"model_name": ODD_NAME}, f"{ODD_NAME} 1.0.0"),
            ({"model_name": "nothing"}, "NOT_FOUND MODEL_NOT_FOUND"),
            ({"model_name": "sample", "headers": {"authorization": "x"}}, "UNAUTHENTICATED TOKEN_REQUIRED"),
            (zipped, "INVALID_ARGUMENT INVALID_ARGUMENT"),
            (zipped | {"headers": {"mlmodelscope-model": "sample"}}, "sample 2.0.0"),
        ]
        answers = grpc_calls(
            site, url, [call for call, _ in calls], ssl=True, root_certificates=str(certificate)
        )
        assert answers == [True, True, False, *(answer for _, answer in calls)]

        assert site.deploy("down", "next")["removed"] == ["next"]
        assert who_answers(site, url, "sample", verify=certificate) == "sample 1.2.0"
        site.deploy("up", first, "--replace-token", MLMODELSCOPE_TOKEN="new")
        tokens = [
            who_answers(site, url, "sample", token=token, verify=certificate) for token in (True, "new")
        ]
        assert tokens == ["TOKEN_REQUIRED", "sample 1.2.0"]
        site.deploy("down", "--all")
        assert docker("service", "ls", "--format={{.Name}}") == "mlmodelscope-model-theirs"
        assert [docker(kind, "ls", "--quiet") for kind in ("secret", "config")] == ["", ""]
        assert "mlmodelscope" not in docker("network", "ls")


class TestThreeNodes:
    @pytest.fixture(scope="class")
    @classmethod
    def manifest(cls, site):
        return site.doubler("1.0.0")

    @pytest.fixture(scope="class")
    @classmethod
    def urls(cls, site, manifest):
        site.grow()
        yield site.deploy("up", manifest, "--replicas=3")["urls"]
        site.deploy("down", "sample")

    def test_replicas_are_spread_confined_and_left_alone(self, site, urls, manifest):
        def specs():
            names = site.manager.docker("service", "ls", "--quiet").split()
            return [inspect(site.manager, name)["Spec"] for name in names]

        before = specs(), events.replicas_of(site)
        assert len(urls) == 3
        assert sorted(before[1].values()) == ["manager", "worker1", "worker2"]
        assert site.token not in json.dumps(before)
        assert "already deployed" in site.modelscope("deploy", "up", manifest).stderr
        assert (specs(), events.replicas_of(site)) == before
        assert "NO_IMAGE_REPO" in site.modelscope("deploy", "up", manifest, "--name=new", expect=1).stderr

        worker = site.workers[0]
        replica = inspect(worker, worker.docker("ps", "--quiet", "--filter=name=model-sample"))
        assert replica["Config"]["Image"].startswith(f"{PRIVATE_REPO}@sha256:")
        limits = replica["HostConfig"]
        assert (limits["ReadonlyRootfs"], limits["CapDrop"], limits["Memory"]) == (True, ["ALL"], 4 << 30)
        ask = "import http.client as h; c = h.HTTPConnection('127.0.0.1:8080'); c.request('GET', '/v2')"
        assert (
            worker.docker("exec", replica["Id"], "python3", "-c", f"{ask}; print(c.getresponse().status)")
            == "401"
        )

    @pytest.mark.parametrize("event", ["spread", "update", "wrong_weights", "kill", "cut_off"])
    def test_event(self, site, urls, event):
        getattr(events, event)(site, urls)


class TestKubernetes:
    @pytest.fixture(scope="class")
    @classmethod
    def user(cls, site, kubernetes):
        kubernetes.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
        return site.on(kubernetes, DNS_SECONDS)

    def test_real_pods_lose_no_request(self, user, kubernetes, tmp_path):
        def generations():
            return kubernetes.kubectl(
                "get", "deployments", "--output=jsonpath={.items[*].metadata.generation}"
            )

        manifest = user.doubler("1.0.0")
        urls = user.deploy("up", manifest, "--replicas=3")["urls"]
        before = generations()
        user.deploy("up", manifest, "--replicas=3")
        assert generations() == before
        for event in (events.spread, events.update, events.wrong_weights):
            event(user, urls)
        assert (
            user.modelscope("deploy", "logs", "sample", "--engine=kubernetes").stdout.count("model_ready")
            == 3
        )

        other = write_model(tmp_path, name="other")
        kubernetes.kubectl("create", "service", "clusterip", "mlmodelscope-model-theirs", "--tcp=80")
        assert user.deploy("up", other, "--name=theirs", expect=1)["error"]["code"] == "NAME_TAKEN"
        with user.steady_load(urls) as tally:
            user.deploy("up", other, "--max-replicas=2")
            user.deploy("rollback", "sample")
        events.without_loss(tally)
        assert set(tally["releases"]) == {"1.0.0", "1.1.0"}
        assert who_answers(user, urls[0], "other") == "other 1.0.0"
        user.deploy("down", "--all")
        left = kubernetes.kubectl("get", "deploy,svc,hpa,pdb,netpol,cm,secrets", "--output=name").split()
        assert [name for name in left if "mlmodelscope" in name] == ["service/mlmodelscope-model-theirs"]

    def test_rendered_objects_serve(self, user, kubernetes, tmp_path):
        manifest = write_model(tmp_path, name=ODD_NAME)
        image = build(user, manifest, "--push", f"--image-repo={IMAGE_REPO}")["image"]
        proxy = f"{IMAGE_REPO}:gateway"
        user.manager.docker("tag", GATEWAY_IMAGE, proxy)
        user.manager.docker("push", proxy)
        rendering = (
            "deploy",
            "render",
            manifest,
            f"--image={image}",
            "--gateway=kept",
            "--service-type=NodePort",
        )
        strictly = ("apply", "--server-side", "--validate=strict", "--warnings-as-errors", "--filename=-")
        fullest = user.modelscope(*rendering, "--device=gpu", "--tls", "--max-replicas=9", "--cpus=0.5")
        kubernetes.kubectl(*strictly, "--dry-run=server", input=fullest.stdout)

        rendered = user.modelscope(*rendering, MLMODELSCOPE_GATEWAY_IMAGE=proxy)
        commands = rendered.stderr.partition("Make them once:")[2]
        subprocess.run(["sh", "-ec", commands], env=user.environment, check=True)
        kubernetes.kubectl(*strictly, input=rendered.stdout)
        kubernetes.kubectl("wait", "--for=condition=Available", "--timeout=120s", "deployments", "--all")
        [url] = user.deploy("status", "--gateway=kept")["urls"]
        wait_until(lambda: "kept-gateway:http ->" in kubernetes.host.run("iptables-save").stdout)
        assert who_answers(user, url, quote(ODD_NAME)) == f"{ODD_NAME} 1.0.0"
