import base64
import hashlib
import json
import socket
from contextlib import closing

import jsonschema
import pytest
import requests
from support.registry_fixtures import running_registry
from support.shelves import write_framework, write_model

from mlmodelscope.access import Access
from mlmodelscope.api.fetching import fetch
from mlmodelscope.api.registry import add, list_manifests
from mlmodelscope.api.resolving import find_model, resolve
from mlmodelscope.errors import RegistryError, SetupError
from mlmodelscope.registry import messages
from mlmodelscope.registry.client import Client
from mlmodelscope.settings import Settings

GRAPH = hashlib.sha256(b"graph").hexdigest()


@pytest.fixture
def call(registry_server):
    """Calls the API with the token, and checks each reply against the server's own description."""
    description = requests.get(f"{registry_server.url}/openapi.json").json()

    def request(method, path, sha256="", **options):
        headers = {"Authorization": f"Bearer {registry_server.token}"}
        url = registry_server.url + path.format(sha256=sha256)
        response = requests.request(method, url, headers=headers, **options)
        replies = description["paths"][path][method.lower()]["responses"]
        reply = replies[str(response.status_code) if response.ok else "default"]
        if form := reply.get("content", {}).get("application/json"):
            jsonschema.validate(response.json(), {**form["schema"], "components": description["components"]})
        return response

    return request


def body(path, **files):
    return {"manifests": [{"text": base64.b64encode(path.read_bytes()).decode(), "files": files}]}


def test_the_api_is_as_described(tmp_path, call):
    model = write_model(tmp_path, model={"graph_path": "g"})
    sha256 = hashlib.sha256(model.read_bytes()).hexdigest()
    assert call("GET", "/health").status_code == 204
    assert call("POST", "/v1/blobs/missing", json={"sizes": {GRAPH: 5}}).json() == {"missing": [GRAPH]}
    assert call("PUT", "/v1/blobs/{sha256}", GRAPH, data=b"graph").status_code == 204
    assert call("POST", "/v1/manifests", json=body(model, g=GRAPH)).json() == {"outcomes": ["added"]}
    assert [item["sha256"] for item in call("GET", "/v1/manifests").json()["items"]] == [sha256]
    assert call("GET", "/v1/manifests/{sha256}", sha256).json() == body(model, g=GRAPH)["manifests"][0]
    assert call("GET", "/v1/blobs/{sha256}", GRAPH).content == b"graph"
    assert call("DELETE", "/v1/manifests/{sha256}", sha256).status_code == 204
    assert call("GET", "/v1/manifests/{sha256}", sha256).status_code == 404


def test_lists_are_paged_and_a_write_between_pages_skips_nothing(tmp_path, call, command, monkeypatch):
    add([write_model(tmp_path, f"m{number}") for number in range(5)])
    first = call("GET", "/v1/manifests", params={"limit": 3}).json()
    command("remove", "m0")
    second = call("GET", "/v1/manifests", params={"limit": 2, "after": first["next"]}).json()
    assert [item["name"] for item in first["items"] + second["items"]] == ["m0", "m1", "m2", "m3", "m4"]
    assert second["next"] is None
    monkeypatch.setattr(messages, "MAX_PAGE_SIZE", 1)
    assert [entry.name for entry in list_manifests(framework="flow")] == ["m1", "m2", "m3", "m4"]


def test_bad_requests_are_refused_and_store_nothing(tmp_path, call, registry_server):
    model, plain = write_model(tmp_path, model={"graph_path": "g"}), write_model(tmp_path, "plain")
    (tmp_path / "broken.yml").write_text("name: [")
    assert (
        call("PUT", "/v1/blobs/{sha256}", GRAPH, data=b"other").json()["error"]["code"] == "CHECKSUM_MISMATCH"
    )
    assert call("POST", "/v1/manifests", json=body(model, g=GRAPH)).status_code == 404
    call("PUT", "/v1/blobs/{sha256}", GRAPH, data=b"graph")
    for files in ({}, {"g/../../x": GRAPH}, {"/g": GRAPH}, {"g": GRAPH, "g/x": GRAPH}, {"g": "../x"}):
        assert call("POST", "/v1/manifests", json=body(model, **files)).status_code == 400, files
    assert call("POST", "/v1/manifests", json=body(plain, g=GRAPH)).status_code == 400
    assert call("POST", "/v1/manifests", json=body(tmp_path / "broken.yml")).status_code == 422
    assert call("POST", "/v1/manifests", data=b"{").status_code == 400
    assert call("GET", "/v1/manifests", params={"limit": "many"}).status_code == 400
    assert call("GET", "/v1/blobs/{sha256}", "registry.sqlite3").status_code == 400
    assert call("GET", "/v1/manifests").json()["items"] == []
    assert list((registry_server.home / "registry/partial").iterdir()) == []


@pytest.mark.parametrize("token", ["", "wrong"])
def test_writes_need_the_token_and_reads_on_loopback_do_not(
    tmp_path, registry_server, command, monkeypatch, token
):
    command("add", write_model(tmp_path))
    monkeypatch.setenv("MLMODELSCOPE_REGISTRY_TOKEN", token)
    assert "MLMODELSCOPE_REGISTRY_TOKEN" in command("add", write_model(tmp_path, "new"), expect=1).err
    assert "TOKEN_REQUIRED" in command("remove", "net", expect=1).err
    assert [entry.name for entry in list_manifests(framework="flow")] == ["net"]


def test_a_request_for_another_host_name_needs_the_token(registry_server):
    def status(method, path, **options):
        headers = {"Host": "models.invalid"}
        return requests.request(method, registry_server.url + path, headers=headers, **options).status_code

    assert [status("GET", path) for path in ("/", "/v1/manifests", "/openapi.json")] == [401] * 3
    assert status("GET", "/health") == 204
    assert status("GET", "/", auth=("anyone", registry_server.token)) == 200
    assert status("POST", "/v1/manifests", auth=("anyone", registry_server.token)) == 401


def test_beyond_loopback_nothing_is_open_and_a_token_is_required(command):
    assert "TOKEN_REQUIRED" in command("registry", "serve", "--host=0.0.0.0", expect=1).err
    assert not Access("0.0.0.0", "secret", "TOKEN").is_open_to("127.0.0.1:8700")
    assert all(map(Access("::1", None, "TOKEN").is_open_to, ("[::1]:80", "localhost", "127.0.0.1:1")))
    assert not Access("127.0.0.1", None, "TOKEN").accepts("Bearer ")
    with pytest.raises(SetupError, match="printable ASCII"):
        Access("127.0.0.1", "two words", "TOKEN")


def test_a_server_without_a_token_is_read_only(tmp_path, command):
    with running_registry(tmp_path / "server", token="") as server:
        assert "read-only" in command("add", write_model(tmp_path), "--registry", server.url, expect=1).err
        port = server.url.rpartition(":")[2]
        assert "CANNOT_LISTEN" in command("registry", "serve", "--port", port, expect=1).err


def test_a_file_from_outside_the_added_folder_is_not_sent(tmp_path, registry_server, command):
    (tmp_path / "private").write_text("private")
    write_model(tmp_path / "a", model={"graph_path": "../private"})
    write_model(tmp_path / "b", model={"graph_path": "link"})
    (tmp_path / "b/link").symlink_to(tmp_path / "private")
    for folder in "ab":
        assert "leads outside" in command("add", tmp_path / folder, expect=1).err
    assert not (registry_server.home / "registry").exists()


def test_resolve_downloads_no_weights_and_a_warm_machine_works_offline(
    tmp_path, registry_server, command, home, monkeypatch
):
    (tmp_path / "graph.onnx").write_text("graph")
    add([write_model(tmp_path, model={"graph_path": "graph.onnx"}), write_framework(tmp_path, "1.0.0")])
    assert "OFFLINE" in command("resolve", "net", "--offline", expect=1).err
    command("resolve", "net")
    assert list(home.rglob(GRAPH)) == []
    resolution = resolve("net")
    assert resolution.model.origin.kind == resolution.framework.origin.kind == "remote"
    assert resolution.model.origin.added_from is None
    assert "last answers" in command("resolve", "net", "--offline").err
    monkeypatch.setenv("MLMODELSCOPE_OFFLINE", "1")
    assert (find_model("net").origin.folder / "graph.onnx").read_text() == "graph"


def test_a_wrong_url_is_a_clear_error(tmp_path, command, shelf_server):
    assert "HTTP 404" in command("list", "--registry", shelf_server, expect=1).err
    assert "http://" in command("list", "--registry", "models.invalid", expect=1).err
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://user:secret@127.0.0.1:{unheard.getsockname()[1]}"
        failure = command("list", "--registry", url, expect=1).err
    assert "REGISTRY_UNREACHABLE" in failure and "secret" not in failure


def test_a_client_writes_no_file_outside_the_models_folder(tmp_path, shelf_server):
    model = write_model(tmp_path)
    sha256 = hashlib.sha256(model.read_bytes()).hexdigest()
    (tmp_path / "v1/manifests").mkdir(parents=True)
    (tmp_path / "v1/manifests" / sha256).write_text(
        json.dumps(body(model, **{"../x": GRAPH})["manifests"][0])
    )
    with (
        closing(Client(shelf_server, Settings(tmp_path / "home"))) as client,
        pytest.raises(RegistryError, match="expected a registry"),
    ):
        client.record(sha256)


@pytest.mark.parametrize(
    "url", ["https://me:hunter2@models.invalid/a.onnx", "s3://zoo/a.onnx?aws_access_key_secret=hunter2"]
)
def test_a_password_is_not_published_to_a_team(tmp_path, registry_server, command, url):
    failure = command("add", write_model(tmp_path, model={"graph_path": url}), expect=1).err
    assert "HOLDS_SECRET" in failure and "hunter2" not in failure
    assert command("list", "--framework=flow", "--json").json == []


def test_the_token_for_a_registry_on_this_machine_goes_through_no_proxy(
    registry_server, scripted, command, monkeypatch
):
    monkeypatch.setenv("http_proxy", scripted.url)
    monkeypatch.setenv("no_proxy", "example.invalid")
    command("list")
    assert scripted.exchanges == []


def test_a_proxy_that_fails_for_a_moment_is_asked_again(scripted, command):
    scripted.script = lambda e: e.answer(200, b'{"items": [], "next": null}') if e.number else e.answer(503)
    command("list", "--registry", scripted.url)
    scripted.script = lambda exchange: exchange.answer(503)
    assert "REGISTRY_UNREACHABLE" in command("list", "--registry", scripted.url, expect=1).err


def test_a_frameworks_versions_are_downloaded_once(tmp_path, registry_server, monkeypatch):
    add([write_model(tmp_path), *(write_framework(tmp_path, f"1.{minor}.0") for minor in range(20))])
    resolve("net")
    paths, call = [], Client._call
    monkeypatch.setattr(
        Client, "_call", lambda self, verb, path: paths.append(path) or call(self, verb, path)
    )
    assert resolve("net").framework.manifest.version == "1.19.0"
    assert len(paths) == 2


def test_an_offer_of_http_2_does_not_cost_a_request_its_body(registry_server):
    headers = {"Authorization": f"Bearer {registry_server.token}", "Connection": "Upgrade", "Upgrade": "h2c"}
    reply = requests.post(
        f"{registry_server.url}/v1/blobs/missing", json={"sizes": {GRAPH: 5}}, headers=headers
    )
    assert reply.json() == {"missing": [GRAPH]}


def test_prune_removes_the_copies_of_a_teams_files_but_not_a_running_models(
    tmp_path, registry_server, command, home
):
    for name in ("old", "running", "shared"):
        (tmp_path / name).write_text(name)
    add(
        [
            write_model(tmp_path, n, model={"graph_path": n, "weights_path": "shared"})
            for n in ("old", "running")
        ]
    )
    fetch("old").close()
    with fetch("running"):
        command("cache", "prune")
        assert len(list(home.glob("remotes/*/blobs/*"))) == 3
        command("cache", "prune", "--all")
    assert sorted(path.read_text() for path in home.glob("remotes/*/blobs/*")) == ["running", "shared"]
    command("fetch", "running", "--offline")
    command("fetch", "old")
