import base64
import hashlib
import json
import socket

import pytest
import requests
from support.manifest_texts import CLEAN, MD5, manifest
from support.needs import program
from support.source_servers import free_port, serving

from mlmodelscope.containers.image_lookup import check_image, manifest_url
from mlmodelscope.errors import FetchError


def write(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.yml").write_text(text.replace("Tiny", name))


def reported(finished):
    return {
        each["path"].rpartition("/")[2]: (each["ok"], [(f["code"], f["line"]) for f in each["findings"]])
        for each in json.loads(finished.stdout)
    }


def test_all_files_are_reported_in_one_run(cli, tmp_path):
    write(tmp_path, good=CLEAN, wrong=manifest("preproces: auto"), warned=manifest("author: a"), junk="[")
    (tmp_path / "empty").mkdir()
    finished = cli("validate", tmp_path / "gone.yml", tmp_path / "empty", tmp_path, "--json", expect=1)
    assert reported(finished) == {
        "gone.yml": (False, [("UNREADABLE", 1)]),
        "empty": (False, [("NO_MANIFESTS", 1)]),
        "good.yml": (True, []),
        "junk.yml": (False, [("YAML_SYNTAX", 1)]),
        "warned.yml": (True, [("STRAY_KEY", 18)]),
        "wrong.yml": (False, [("MISSPELT_KEY", 18)]),
    }


def test_warnings_fail_only_when_strict(cli, tmp_path):
    write(tmp_path, warned=manifest("author: a"))
    finished = cli("validate", "warned.yml", "./warned.yml", cwd=tmp_path)
    assert finished.stdout.startswith("warned.yml:18:1: warning [STRAY_KEY]")
    assert "   18 | author: a\n" in finished.stdout
    assert finished.stderr == "1 manifest, 0 failed: 0 errors, 1 warning\n"
    cli("validate", tmp_path, "--strict", expect=1)


def test_a_terminal_without_unicode_still_gets_the_findings(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "m.yml").write_bytes(manifest("author: Zoë").encode())
    assert r"author: Zo\xeb" in cli("validate", tmp_path).stdout


def test_manifests_that_contradict_each_other(cli, tmp_path):
    (tmp_path / "a.yml").write_text(CLEAN)
    (tmp_path / "b.yml").write_text(manifest(swap=[("Tiny", "tiny"), ("1.0", "1.0.0"), (MD5, "f" * 32)]))
    (tmp_path / "c.yml").write_text(manifest(swap=[("Onnxruntime", "MXNet"), (MD5, "f" * 64)]))
    write(tmp_path, d=manifest(files="extra: [{path: a/x}, {path: b/x}]"))
    assert reported(cli("validate", tmp_path, "--json", expect=1)) == {
        "a.yml": (True, []),
        "b.yml": (True, [("DUPLICATE_IDENTITY", 1), ("CONFLICTING_CHECKSUM", 17)]),
        "c.yml": (True, []),
        "d.yml": (False, [("FILE_NAME_CLASH", 15)]),
    }


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """The host of a real image registry that holds `team/model:1`."""
    folder, port = tmp_path_factory.mktemp("registry"), free_port()
    host = f"127.0.0.1:{port}"
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder)}},
        "http": {"addr": host},
    }
    (folder / "config.yml").write_text(json.dumps(config))
    with serving([program("docker-registry"), "serve", folder / "config.yml"], port, folder / "log"):
        repository, digest = f"http://{host}/v2/team/model", f"sha256:{hashlib.sha256(b'{}').hexdigest()}"
        upload = requests.post(f"{repository}/blobs/uploads/").headers["Location"]
        requests.put(upload, b"{}", params={"digest": digest}).raise_for_status()
        media_type = "application/vnd.oci.image.manifest.v1+json"
        blob = {"mediaType": "application/vnd.oci.image.config.v1+json", "digest": digest, "size": 2}
        image = {"schemaVersion": 2, "mediaType": media_type, "config": blob, "layers": []}
        headers = {"Content-Type": media_type}
        requests.put(f"{repository}/manifests/1", json=image, headers=headers).raise_for_status()
        yield host


def test_online_checks_files_urls_and_images(cli, tmp_path, scripted, registry):
    def naming(graph, labels, image):
        top = f"container: {{amd64: {{cpu: '{registry}/{image}'}}}}"
        return manifest(top, files=f"features_path: {labels}", swap=("http://127.0.0.1/tiny.onnx", graph))

    (tmp_path / "labels.txt").write_text("a\n")
    there = scripted.put("tiny.onnx", b"graph")
    write(
        tmp_path,
        good=naming(there, "labels.txt", "team/model:1"),
        again=naming(there, "labels.txt", "team/model:1"),
        bad=naming(f"{scripted.url}/gone.onnx", "gone.txt", "team/model:2"),
    )
    cli("validate", tmp_path, "--strict")
    assert scripted.exchanges == []
    assert reported(cli("validate", tmp_path, "--online", "--json", expect=1)) == {
        "good.yml": (True, []),
        "again.yml": (True, []),
        "bad.yml": (False, [("NOT_FOUND", 16), ("NOT_FOUND", 18), ("IMAGE_NOT_FOUND", 19)]),
    }
    assert [each.method for each in scripted.exchanges if each.path == "/tiny.onnx"] == ["HEAD"]
    assert "OFFLINE" in cli("validate", tmp_path, "--online", "--offline", expect=1).stderr


def test_a_private_image_is_found_with_the_users_docker_login(scripted, tmp_path, monkeypatch):
    login = base64.b64encode(b"user:password").decode()

    def token_service(exchange):
        given = exchange.request_headers.get("Authorization")
        if exchange.path == "/token":
            is_known = given == f"Basic {login}" and "scope=repository%3Aa%3Apull" in exchange.query
            exchange.answer(200, json.dumps({"token": "full" if is_known else "anonymous"}).encode())
        elif given == "Bearer full":
            exchange.answer(200)
        else:
            exchange.answer(
                401, WWW_Authenticate=f'Bearer realm="{scripted.url}/token",scope="repository:a:pull"'
            )

    scripted.script, host = token_service, scripted.url.removeprefix("http://")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text('{"auths": {}}')
    with pytest.raises(FetchError, match="docker login"):
        check_image(f"{host}/a")
    (tmp_path / "config.json").write_text(json.dumps({"auths": {host: {"auth": login}}}))
    check_image(f"{host}/a")


def test_a_registry_that_is_down_is_not_a_missing_image():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(FetchError) as raised:
            check_image(f"127.0.0.1:{closed.getsockname()[1]}/a")
    assert raised.value.code == "IMAGE_UNREACHABLE"


@pytest.mark.parametrize(
    ("image", "url"),
    [
        ("python", "https://registry-1.docker.io/v2/library/python/manifests/latest"),
        ("docker.io/a/b:1.2", "https://registry-1.docker.io/v2/a/b/manifests/1.2"),
        ("example.org:444/a/b/c:d", "https://example.org:444/v2/a/b/c/manifests/d"),
        (f"localhost/a:1@sha256:{MD5 * 2}", f"http://localhost/v2/a/manifests/sha256:{MD5 * 2}"),
    ],
)
def test_image_names_follow_dockers_rules(image, url):
    assert manifest_url(image) == url
