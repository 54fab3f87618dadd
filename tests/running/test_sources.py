"""One manifest with all six hooks, its files from each kind of source, in both runtimes."""

import json
import re

import pytest
from support.models import CAT, COLORS

FILES = {name: (COLORS / name).read_bytes() for name in ("graph.onnx", "labels.txt")}


@pytest.fixture(params=["nginx", "bucket", "repository"])
def urls(request):
    source = request.getfixturevalue(request.param)
    if request.param == "repository":
        commit = source.commit(FILES)
        return {name: f"{source.url}//{name}?ref={commit}" for name in FILES}
    return {name: source.put(name, content) for name, content in FILES.items()}


def test_both_runtimes_give_the_same_answer(docker, urls, cli, tmp_path):
    text = re.sub(
        r"_path: (\S+)", lambda match: f"_path: {urls[match[1]]}", (COLORS / "hooks.yml").read_text()
    )
    (tmp_path / "manifest.yml").write_text(text)

    contained = cli("predict", tmp_path / "manifest.yml", CAT, "--json", "--runtime=docker")
    local = cli("predict", tmp_path / "manifest.yml", CAT, "--json", "--runtime=local", "--trust-code")

    assert "in Docker" in contained.stderr
    assert contained.stdout == local.stdout
    result = json.loads(contained.stdout)["result"]
    assert (result["color"], result["certain"]) == ("brown", result["probability"] > 0.9)
