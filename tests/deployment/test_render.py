"""`deploy render`, and the choices that are checked before any engine is asked."""

import json
import re
import socket
import subprocess
from importlib import resources

import pytest
import yaml
from hypothesis import given, strategies
from support.models import COLORS, write_model
from support.needs import program

from mlmodelscope.containers.deployment.cluster import Machine
from mlmodelscope.containers.deployment.description import deployment_name
from mlmodelscope.containers.deployment.planning import choose_arch
from mlmodelscope.errors import SetupError

IMAGE = "registry.example.com/models@sha256:" + "ab" * 32
MODEL = COLORS / "automatic.yml"


@pytest.fixture(autouse=True)
def no_engines(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))


def by_name(text):
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in yaml.safe_load_all(text)}


def test_the_objects_of_one_model(cli, monkeypatch):
    monkeypatch.setenv("MLMODELSCOPE_TOKEN", "not-for-git")
    arguments = ("deploy", "render", MODEL, "--replicas=3", f"--image={IMAGE}", "--arch=aarch64")
    rendered = cli(*arguments)
    assert "not-for-git" not in rendered.stdout + rendered.stderr
    assert cli(*arguments).stdout == rendered.stdout
    objects = by_name(rendered.stdout)
    assert json.loads(cli(*arguments, "--json").stdout)["items"] == list(objects.values())
    for part, count in (("model-colors", 3), ("gateway", 2)):
        spec = objects[f"Deployment/mlmodelscope-{part}"]["spec"]
        labels, pod = spec["template"]["metadata"]["labels"], spec["template"]["spec"]
        [container] = pod["containers"]
        assert (spec["replicas"], spec["strategy"]["rollingUpdate"]["maxUnavailable"]) == (count, 0)
        assert objects[f"Service/mlmodelscope-{part}"]["spec"]["selector"] == labels
        assert (
            objects[f"PodDisruptionBudget/mlmodelscope-{part}"]["spec"]["selector"]["matchLabels"] == labels
        )
        assert (
            pod["terminationGracePeriodSeconds"] > container["lifecycle"]["preStop"]["sleep"]["seconds"] + 60
        )
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container.keys() >= {"readinessProbe", "livenessProbe", "resources"}
    replica = objects["Deployment/mlmodelscope-model-colors"]["spec"]["template"]["spec"]
    assert replica["containers"][0]["image"] == IMAGE
    assert replica["nodeSelector"]["kubernetes.io/arch"] == "arm64"
    assert "mlmodelscope-token" not in json.dumps(replica)


def test_an_autoscaler_owns_the_count(cli):
    options = ("--replicas=2", "--max-replicas=6", "--cpus=4", "--device=gpu", "--namespace=vision")
    objects = by_name(cli("deploy", "render", MODEL, f"--image={IMAGE}", *options).stdout)
    spec = objects["Deployment/mlmodelscope-model-colors"]["spec"]
    scaler = objects["HorizontalPodAutoscaler/mlmodelscope-model-colors"]["spec"]
    assert "replicas" not in spec
    assert (scaler["minReplicas"], scaler["maxReplicas"]) == (2, 6)
    amounts = spec["template"]["spec"]["containers"][0]["resources"]
    assert (amounts["requests"]["cpu"], amounts["limits"]["nvidia.com/gpu"]) == ("4000m", "1")
    assert {each["metadata"]["namespace"] for each in objects.values()} == {"vision"}


def test_haproxy_accepts_any_names(cli, tmp_path):
    names = ["""a' if TRUE #"$(x)" ${LINK_KEY} %[src] {{x}}""", "模型", "x" * 100, "sample", "sample"]
    versions = ["1.0.0", "latest", "1.10", "2.0.0-rc.1+cu117", "2.0.0"]
    models = [
        write_model(tmp_path / str(number), name=name, version=version)
        for number, (name, version) in enumerate(zip(names, versions, strict=True))
    ]
    objects = by_name(cli("deploy", "render", *models, *[f"--image={IMAGE}"] * len(models)).stdout)
    assert sum(name.startswith("Deployment/") for name in objects) == len(models) + 1
    assert all(re.fullmatch(r"[a-z][a-z0-9-]{0,62}", name.partition("/")[2]) for name in objects)
    [files] = (each["data"] for each in objects.values() if each["kind"] == "ConfigMap")
    scripts = str(resources.files("mlmodelscope.containers.deployment"))
    (tmp_path / "haproxy.cfg").write_text(files["haproxy.cfg"].replace("/etc/gateway", scripts))
    variables = {"TOKEN_SHA256": "0" * 64, "LINK_KEY": "key", "DOMAIN": "invalid"}
    command = [program("haproxy"), "-c", "-f", tmp_path / "haproxy.cfg"]
    checked = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["render", MODEL], 2, "--image"),
        (["render", MODEL, MODEL, f"--image={IMAGE}"], 2, "one --image for each"),
        (["render", MODEL, MODEL, f"--image={IMAGE}", f"--image={IMAGE}"], 1, "AMBIGUOUS_MODEL"),
        (["render", MODEL, "--image=https://Example.com/x"], 1, "BAD_IMAGE_NAME"),
        (["render", MODEL, f"--image={IMAGE}", "--replicas=0"], 2, "above 0"),
        (["render", MODEL, f"--image={IMAGE}", "--replicas=101"], 1, "from 1 to 100"),
        (["render", MODEL, f"--image={IMAGE}", "--cpus=nan"], 1, "--cpus must be"),
        (["render", MODEL, f"--image={IMAGE}", "--replicas=3", "--max-replicas=2"], 1, "below --replicas"),
        (["render", MODEL, f"--image={IMAGE}", "--name=a\nb"], 1, "BAD_NAME"),
        (["up", MODEL], 1, "NO_DOCKER"),
        (["status", "--namespace=x"], 1, "needs --engine kubernetes"),
        (["down"], 2, "--all"),
    ],
)
def test_refusals(cli, arguments, status, words):
    assert words in cli("deploy", *arguments, expect=status).stderr


def test_a_cluster_that_never_answers_is_given_up(cli, tmp_path, monkeypatch):
    program("kubectl")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cluster = {"name": "c", "cluster": {"server": f"http://127.0.0.1:{silent.getsockname()[1]}"}}
        contexts = [{"name": "c", "context": {"cluster": "c"}}]
        (tmp_path / "none").write_text(
            json.dumps({"clusters": [cluster], "contexts": contexts, "current-context": "c"})
        )
        monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "cache"))
        refused = cli("deploy", "down", "--all", "--engine=kubernetes", "--wait=1", expect=1, timeout=30)
    assert "DEPLOY_TIMEOUT" in refused.stderr


@given(strategies.text(min_size=1, max_size=100))
def test_any_model_gets_a_name_that_engines_accept(model):
    assert re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,28}[a-z0-9])?", deployment_name(model))


def test_models_that_differ_get_different_names():
    models = ["net 1.5", "net 1,5", "net-1-5", "模型", "网络", "x" * 40, "x" * 41]
    assert len(set(map(deployment_name, models))) == len(models)
    assert deployment_name("ResNet_50") == "resnet-50"


def test_the_architecture_follows_the_nodes_that_have_the_device():
    machines = [Machine("a", "arm64", False), Machine("b", "arm64", False), Machine("c", "amd64", True)]
    assert [choose_arch(machines, device, None) for device in ("cpu", "gpu")] == ["arm64", "amd64"]
    with pytest.raises(SetupError, match="no node is arm64/gpu; the nodes are amd64/gpu, arm64/cpu"):
        choose_arch(machines, "gpu", "arm64")
