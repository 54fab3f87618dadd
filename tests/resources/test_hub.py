import json
from dataclasses import replace

import pytest
from support.fetching import fetched, kept_files, refusal, resources_of, sha256
from support.scripted_server import run_scripted_server

from mlmodelscope.resources.model_folder import fetch_model
from mlmodelscope.resources.probe import check_url
from mlmodelscope.resources.run import Run

FIRST, SECOND = "1" * 40, "2" * 40


@pytest.fixture
def hub(scripted, monkeypatch):
    """A private repository `o/r`. Like the Hub, it redirects to a store on another origin."""
    monkeypatch.setenv("HF_ENDPOINT", scripted.url)
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    scripted.main = FIRST
    commits = {FIRST: {"m/a": b"one", "m/b": b"same"}, SECOND: {"m/a": b"two", "m/b": b"same"}}

    def answer(exchange):
        if exchange.request_headers["Authorization"] != "Bearer hf_secret":
            exchange.answer(401)
            return
        match exchange.path.split("/")[1:]:
            case ["api", "models", "o", "r", "revision", "main"]:
                exchange.answer(200, json.dumps({"sha": scripted.main}).encode())
            case ["api", "models", "o", "r", "tree", commit, "m"]:
                path = "m/b" if exchange.query == "page=2" else "m/a"
                entry = {"type": "file", "path": path, "lfs": {"oid": sha256(commits[commit][path])}}
                link = f'<{scripted.url}{exchange.path}?page=2>; rel="next"' if path == "m/a" else None
                exchange.answer(200, json.dumps([entry]).encode(), Link=link)
            case ["o", "r", "resolve", commit, *path] if data := commits[commit].get("/".join(path)):
                location = store.put(sha256(data), data)
                exchange.answer(
                    302, Location=location, X_Repo_Commit=commit, X_Linked_Etag=f'"{sha256(data)}"'
                )

    with run_scripted_server() as store:
        scripted.script, scripted.store = answer, store
        yield scripted


def test_the_token_goes_to_the_hub_and_not_to_its_store(hub, settings):
    with fetch_model(resources_of(graph_path="hf://o/r/m/a"), settings) as folder:
        assert (folder.files[0].path.read_bytes(), folder.files[0].commit) == (b"one", FIRST)
    assert {exchange.request_headers["Authorization"] for exchange in hub.store.exchanges} == {None}


def test_a_branch_is_followed_and_only_changed_files_are_fetched(hub, settings):
    assert fetched(settings, "hf://o/r/m") == {"a": b"one", "b": b"same"}
    hub.main = SECOND
    assert fetched(settings, "hf://o/r@main/m") == {"a": b"two", "b": b"same"}
    assert hub.store.bytes_sent() == len(b"one" + b"same" + b"two")


def test_a_commit_pins_the_file(hub, settings):
    fetched(settings, f"hf://o/r@{SECOND}/m/a")
    hub.exchanges.clear()
    assert fetched(settings, f"hf://o/r@{SECOND}/m/a") == b"two"
    assert hub.exchanges == []


def test_the_hubs_own_hash_is_checked(hub, settings):
    hub.store.script = lambda exchange: setattr(exchange, "body", b"bad")
    assert sha256(b"one") in refusal("CHECKSUM_MISMATCH", settings, "hf://o/r/m/a")
    assert kept_files(settings) == []


def test_refusals_say_what_to_do(hub, settings, monkeypatch):
    check_url("hf://o/r/m/a", settings)
    assert "hf://o/r/absent" in refusal("NOT_FOUND", settings, "hf://o/r/absent")
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    message = refusal("ACCESS_DENIED", settings, "hf://o/r/m/a")
    assert "HF_TOKEN" in message and "hf_wrong" not in message


def test_the_token_is_held_back_where_the_hubs_own_setting_says_so(hub, settings, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    refusal("ACCESS_DENIED", settings, "hf://o/r/m/a")
    assert {exchange.request_headers["Authorization"] for exchange in hub.exchanges} == {None}


def test_the_hubs_rate_limit_is_waited_out(hub, settings, monkeypatch):
    waits, answer = [], hub.script
    monkeypatch.setattr(Run, "sleep", lambda run, seconds: waits.append(seconds))
    hub.script = lambda e: answer(e) if e.number else e.answer(429, RateLimit='"api";r=0;t=290')
    assert fetched(settings, "hf://o/r/m/a") == b"one"
    assert waits == [290]


def test_a_mirror_of_the_hub_never_sees_the_token(hub, nginx, settings):
    nginx.put(f"o/r@{FIRST}/m/a", b"one")
    assert fetched(replace(settings, mirrors=(("hf://", nginx.url),)), f"hf://o/r@{FIRST}/m/a") == b"one"
    mirrored = replace(settings, mirrors=((hub.url, hub.store.url),))
    hub.store.put(f"o/r/resolve/{SECOND}/m/a", b"two")
    assert fetched(mirrored, f"hf://o/r@{SECOND}/m/a") == b"two"
    assert {exchange.request_headers["Authorization"] for exchange in hub.store.exchanges} == {None}
    assert hub.exchanges == []


@pytest.mark.slow
def test_the_real_hub_serves_files_and_folders(settings):
    files = fetched(settings, "hf://timm/resnet18.a1_in1k")
    assert json.loads(files["config.json"])["architecture"] == "resnet18"
    assert (
        fetched(settings, "hf://timm/resnet18.a1_in1k@main/model.safetensors") == files["model.safetensors"]
    )
