import json
import os
import socket

import pytest
from support.models import write_model
from support.registry_fixtures import running_registry

import mlmodelscope
from mlmodelscope.platforms import host_platform

WHOAMI = "import os\ndef postprocess(ctx, data): return [os.getuid()]"
NO_DOCKER = "unix:///nonexistent/docker.sock"


@pytest.fixture
def tripwire(tmp_path):
    """A manifest whose code, if it ever ran on this machine, would leave a file."""
    mark = tmp_path / "ran"
    code = f"open({str(mark)!r}, 'w')\ndef postprocess(ctx, data): return [1]"
    (tmp_path / "input.json").write_text("[1, 2, 3]")
    return write_model(tmp_path / "mine" / "model", postprocess=code), tmp_path / "input.json", mark


def test_reading_a_manifest_never_runs_it(cli, tripwire):
    manifest, _, mark = tripwire
    for command in ("validate", "resolve", "fetch", "add"):
        cli(command, manifest)
    assert not mark.exists()


@pytest.mark.parametrize("options", [[], ["--runtime=local"]])
def test_untrusted_code_needs_docker(cli, tripwire, monkeypatch, options):
    manifest, data, mark = tripwire
    monkeypatch.setenv("DOCKER_HOST", NO_DOCKER)
    message = cli("predict", manifest, data, *options, expect=1).stderr
    assert all(word in message for word in ("UNTRUSTED_CODE", "--trust-code", "modelscope trust"))
    assert not mark.exists()


def test_requirements_are_code(tmp_path):
    with pytest.raises(mlmodelscope.TrustError, match="requirements"):
        mlmodelscope.load(write_model(tmp_path, requirements=["six"]), runtime="local")


def test_a_trusted_folder_runs_here_until_revoked(warm, cli, tripwire, tmp_path):
    manifest, data, mark = tripwire
    cli("trust", "mine", cwd=tmp_path)
    assert "on this machine" in cli("predict", manifest, data).stderr
    assert mark.exists()
    cli("add", manifest)
    cli("predict", "sample", data, "--runtime=local")
    assert json.loads(cli("trust", "--revoke", tmp_path / "mine", "--json").stdout) == {"trusted": []}
    cli("predict", manifest, data, "--runtime=local", expect=1)
    cli("predict", "sample", data, "--runtime=local", expect=1)


def test_trust_reaches_neither_a_namesake_nor_a_link_out(tripwire, tmp_path):
    manifest, _, _ = tripwire
    (tmp_path / "min").mkdir()
    (tmp_path / "min" / "link").symlink_to(manifest.parent)
    mlmodelscope.trust(tmp_path / "min")
    for path in (manifest, tmp_path / "min" / "link" / manifest.name):
        with pytest.raises(mlmodelscope.TrustError):
            mlmodelscope.load(path, runtime="local")


def test_untrusted_code_goes_to_docker_by_default(docker, cli, tmp_path):
    (tmp_path / "input.json").write_text("[1, 2, 3]")
    finished = cli("predict", write_model(tmp_path, postprocess=WHOAMI), tmp_path / "input.json", "--json")
    assert json.loads(finished.stdout)["result"] == 65534
    assert "in Docker, as it has untrusted code (hooks)" in finished.stderr


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"format": 2, "paths": ["/"]}, "it has format 2"),
        ({"format": 1, "paths": "/"}, "damaged"),
        ([], "damaged"),
    ],
)
def test_a_trust_file_that_cannot_be_read_trusts_nothing(cli, home, content, words):
    (home / "trusted.json").write_text(json.dumps(content))
    assert words in cli("trust", expect=1).stderr


def test_a_teammates_recipe_is_not_trusted_on_the_registrys_own_machine(cli, home, tmp_path):
    recipe = {"adapter": "onnxruntime", "python": ">=3.11", "packages": ["onnxruntime"]}
    recipe["platforms"] = [str(host_platform()).removesuffix("/cpu")]
    (tmp_path / "new.yml").write_text(
        json.dumps({"name": "Onnxruntime", "version": "9.0.0", "recipe": recipe})
    )
    with running_registry(home) as server:
        teammate = {
            "MLMODELSCOPE_HOME": str(tmp_path / "theirs"),
            "MLMODELSCOPE_REGISTRY_TOKEN": server.token,
        }
        cli("add", tmp_path / "new.yml", "--registry", server.url, env=os.environ | teammate)
    with pytest.raises(mlmodelscope.TrustError, match="a recipe from a remote registry"):
        mlmodelscope.load(write_model(tmp_path, framework="9"), runtime="local")


def test_workers_never_see_our_tokens(start, monkeypatch):
    monkeypatch.setenv("MLMODELSCOPE_REGISTRY_TOKEN", "s3cret")
    model = start(postprocess="import os\ndef postprocess(ctx, data): return [dict(os.environ)]")
    assert "s3cret" not in json.dumps(model.predict([1, 2, 3]))


def test_a_hook_in_a_container_is_confined(docker, start, tmp_path, monkeypatch):
    secret_file = tmp_path / "credentials"
    secret_file.write_text("s3cret")
    proxies = {"proxies": {"default": {"httpProxy": "http://user:s3cret@127.0.0.1:1"}}}
    (tmp_path / "config.json").write_text(json.dumps(proxies))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    for name in ("AWS_SECRET_ACCESS_KEY", "HF_TOKEN", "MLMODELSCOPE_REGISTRY_TOKEN"):
        monkeypatch.setenv(name, "s3cret")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        survey = f"""
            import os, socket

            def can_write(path):
                try:
                    open(path, "a").close()
                except OSError:
                    return False
                return True

            def postprocess(ctx, data):
                mounts = [line.split()[1] for line in open("/proc/mounts")]
                folders = {{"/tmp", "/var/tmp", "/dev/shm", ctx.folder, ctx.scratch, *mounts}}
                return [{{
                    "environment": str(os.environ) + open("/proc/1/environ").read(),
                    "sees_host_file": os.path.exists({str(secret_file)!r}),
                    "interfaces": [name for _, name in socket.if_nameindex() if name.startswith("e")],
                    "routes": open("/proc/net/route").readlines()[1:],
                    "reaches_host": socket.socket().connect_ex({listener.getsockname()!r}) == 0,
                    "writable": sorted(folder for folder in folders if can_write(folder + "/mark")),
                    "changes_weights": can_write(ctx.files["graph"]),
                    "status": dict(line.split(":", 1) for line in open("/proc/self/status")),
                    "host": socket.gethostname(),
                }}]
        """
        seen = start(postprocess=survey, runtime="docker").predict([1, 2, 3])
    assert "s3cret" not in seen["environment"]
    assert not any(
        seen[key] for key in ("sees_host_file", "interfaces", "routes", "reaches_host", "changes_weights")
    )
    assert seen["writable"]
    assert all(folder.startswith("/scratch") for folder in seen["writable"])
    assert int(seen["status"]["CapBnd"], 16) == 0
    assert seen["status"]["NoNewPrivs"].strip() == "1"
    limits = docker("inspect", "--format={{.HostConfig.Memory}} {{.HostConfig.PidsLimit}}", seen["host"])
    assert all(int(limit) > 0 for limit in limits.split())
