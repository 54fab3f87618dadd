import gzip
import json
from dataclasses import replace
from pathlib import Path

import pytest
from support.fetching import (
    MIB,
    Notes,
    fetched,
    files_in,
    kept_files,
    md5,
    noise,
    refusal,
    sha256,
    write_manifest,
)
from support.scripted_server import run_scripted_server

from mlmodelscope.errors import FetchError
from mlmodelscope.resources.probe import check_url, read_url

BIG = noise(20 * MIB + 7)


@pytest.mark.parametrize("size", [0, 1, MIB + 1, 8 * MIB, len(BIG)])
@pytest.mark.parametrize("digest", [md5, sha256, lambda data: ""], ids=["md5", "sha256", "unchecked"])
def test_files_arrive_whole(nginx, settings, size, digest):
    data = BIG[:size]
    assert sha256(fetched(settings, nginx.put("a.pb", data), digest(data))) == sha256(data)


def test_a_throttled_file_is_fetched_in_ranges_each_of_them_once(nginx, settings):
    nginx.put("a.pb", BIG[: 9 * MIB])
    assert fetched(settings, f"{nginx.slow_url}/a.pb", sha256(BIG[: 9 * MIB])) == BIG[: 9 * MIB]
    # The short second piece ends first, so the two ran side by side.
    assert [(status, size) for *_, status, size in nginx.requests()] == [(206, MIB + 1024), (206, 8 * MIB)]


def test_the_command_reports_each_file(nginx, cli, tmp_path):
    nginx.put("zoo/net.json", b"{}")
    nginx.put("zoo/net.params", b"weights")
    manifest = write_manifest(
        tmp_path,
        base_url=f"{nginx.url}/zoo",
        graph_path="net.json",
        weights_path="net.params",
        weights_checksum=f"MD5:{md5(b'weights').upper()}",
        features_path=nginx.put("synset.txt", b"cat\n"),
    )
    answer = json.loads(cli("fetch", manifest, "--json").stdout)
    assert [(file["role"], file["sha256"]) for file in answer["files"]] == [
        ("graph", sha256(b"{}")),
        ("weights", sha256(b"weights")),
        ("features", sha256(b"cat\n")),
    ]
    assert sorted(files_in(Path(answer["folder"]))) == ["net.json", "net.params", "synset.txt"]


@pytest.mark.parametrize("digest", [md5, sha256])
@pytest.mark.parametrize("data", [b"small", BIG], ids=["small", "big"])
def test_a_mismatch_names_both_values_and_keeps_nothing(nginx, settings, digest, data):
    message = refusal("CHECKSUM_MISMATCH", settings, nginx.put("a.pb", data), digest(b"other"))
    assert digest(b"other") in message and digest(data) in message
    assert kept_files(settings) == []


@pytest.mark.parametrize("digest", [md5, sha256])
def test_a_changed_checksum_never_gets_the_old_bytes_and_the_old_one_still_does(nginx, settings, digest):
    url = nginx.put("a.pb", b"one")
    fetched(settings, url, digest(b"one"))
    refusal("CHECKSUM_MISMATCH", settings, url, digest(b"two"))
    nginx.put("a.pb", b"two")
    assert fetched(settings, url, digest(b"two")) == b"two"
    asked = nginx.requests()
    assert fetched(settings, url, digest(b"one")) == b"one"
    assert nginx.requests() == asked


def test_an_unpinned_file_is_revalidated_and_not_sent_again(nginx, settings):
    url = nginx.put("a.pb", b"one")
    assert [fetched(settings, url), fetched(settings, url)] == [b"one", b"one"]
    assert nginx.bytes_sent() == 3
    nginx.put("a.pb", b"two")
    assert fetched(settings, url) == b"two"


def test_an_overwrite_within_the_same_second_is_seen(nginx, settings):
    for data in (b"one", b"two", b"six"):
        (nginx.root / "a.pb").write_bytes(data)
        assert fetched(settings, f"{nginx.url}/a.pb") == data


def test_a_file_without_any_validator_is_fetched_every_time(scripted, settings):
    scripted.script = lambda exchange: exchange.headers.pop("ETag")
    for data in (BIG, BIG[::-1]):
        assert fetched(settings, scripted.put("a.pb", data)) == data


def test_offline_uses_the_last_copy_and_says_so(nginx, settings):
    url, offline, notes = nginx.put("a.pb", b"one"), replace(settings, offline=True), Notes()
    assert "--offline" in refusal("OFFLINE", offline, url)
    fetched(settings, url)
    assert fetched(offline, url, reporter=notes) == b"one"
    assert "last copy" in notes.text
    refusal("OFFLINE", offline, url, md5(b"two"))
    assert len(nginx.requests()) == 1


def test_a_file_that_is_gone_is_not_served_from_the_cache(nginx, settings):
    url = nginx.put("a.pb", b"one")
    fetched(settings, url)
    (nginx.root / "a.pb").unlink()
    assert "404" in refusal("NOT_FOUND", settings, url)


@pytest.mark.parametrize("checksum", ["", md5(b"weights")])
def test_a_login_page_is_not_a_model(nginx, settings, checksum):
    url = nginx.put("a.onnx", b"\n<!DOCTYPE html><title>Sign in</title>")
    assert "login page" in refusal("WEB_PAGE", settings, url, checksum)
    assert kept_files(settings) == []


def test_labels_that_look_like_tags_are_fine(nginx, settings):
    assert fetched(settings, nginx.put("a.txt", b"<pad>\n<s>\n")) == b"<pad>\n<s>\n"


def test_a_content_encoding_is_undone_but_a_gz_file_is_left_alone(scripted, settings):
    packed = gzip.compress(b"labels")
    scripted.script = lambda exchange: exchange.headers.update({"Content-Encoding": "gzip"})
    assert fetched(settings, scripted.put("a.txt", packed)) == b"labels"
    assert fetched(settings, scripted.put("a.tgz", packed)) == packed


def test_credentials_stay_with_their_origin_and_out_of_the_cache(scripted, settings):
    with run_scripted_server() as store:
        signed = store.put("a.pb", BIG) + "?Signature=secret"
        scripted.script = lambda exchange: exchange.answer(302, Location=signed)
        assert fetched(settings, scripted.url.replace("//", "//me:secret@") + "/a.pb?token=secret") == BIG
    assert {exchange.request_headers["Authorization"] for exchange in scripted.exchanges} == {
        "Basic bWU6c2VjcmV0"
    }
    assert {exchange.request_headers["Authorization"] for exchange in store.exchanges} == {None}
    assert not any(b"secret" in data for data in files_in(settings.home).values() if len(data) < MIB)


@pytest.mark.parametrize(("status", "code"), [(403, "ACCESS_DENIED"), (503, "SOURCE_UNAVAILABLE")])
def test_credentials_stay_out_of_errors(scripted, settings, status, code):
    scripted.script = lambda exchange: exchange.answer(status)
    url = scripted.url.replace("//", "//me:secret@") + "/a.pb?token=secret"
    assert "secret" not in refusal(code, settings, url)


def test_netrc_is_used(scripted, settings, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    fetched(settings, scripted.put("a.pb", b"one"))
    assert scripted.exchanges[0].request_headers["Authorization"] == "Basic bWU6c2VjcmV0"


def test_netrcs_default_login_is_not_given_to_whatever_host_a_manifest_names(
    scripted, settings, tmp_path, monkeypatch
):
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    fetched(settings, scripted.put("a.pb", b"one"))
    assert scripted.exchanges[0].request_headers["Authorization"] is None


def test_a_redirect_out_of_https_carries_no_netrc_password(secure, scripted, settings, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    secure.script = lambda exchange: exchange.answer(302, Location=scripted.put("a.pb", b"one"))
    assert fetched(settings, f"{secure.url}/a.pb") == b"one"
    assert secure.exchanges[0].request_headers["Authorization"] == "Basic bWU6c2VjcmV0"
    assert scripted.exchanges[0].request_headers["Authorization"] is None


def test_a_proxy_gets_its_own_login_unless_no_proxy_names_the_host(scripted, nginx, settings, monkeypatch):
    url = nginx.put("a.pb", b"direct")
    scripted.script = lambda exchange: exchange.answer(200, b"proxied")
    monkeypatch.setenv("http_proxy", scripted.url.replace("//", "//me:secret@"))
    monkeypatch.setenv("no_proxy", "example.invalid")
    assert fetched(settings, f"{url}#part") == b"proxied"
    (exchange,) = scripted.exchanges
    assert (exchange.path, exchange.request_headers["Proxy-Authorization"]) == (url, "Basic bWU6c2VjcmV0")
    monkeypatch.setenv("no_proxy", "127.0.0.0/8")
    assert fetched(settings, url) == b"direct"


def test_a_proxy_or_a_certificate_file_that_is_no_good_is_named(scripted, secure, settings, monkeypatch):
    url = secure.put("a.pb", b"one")
    monkeypatch.setenv("no_proxy", "example.invalid")
    monkeypatch.setenv("https_proxy", scripted.url)
    assert "proxy answered HTTP 501" in refusal("SOURCE_UNAVAILABLE", settings, url)
    monkeypatch.setenv("https_proxy", scripted.url.replace("http://", "ftp://me:secret@"))
    message = refusal("BAD_SETTING", settings, url)
    assert "proxy" in message and "secret" not in message
    monkeypatch.delenv("https_proxy")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(settings.home / "absent.pem"))
    assert "REQUESTS_CA_BUNDLE" in refusal("BAD_SETTING", settings, url)


def test_a_redirect_may_hold_spaces_and_accents_and_costs_no_connection(scripted, settings, monkeypatch):
    scripted.put("é b.pb", b"one")
    raw = "/é b.pb".encode().decode("latin-1")
    scripted.script = lambda exchange: (
        exchange.path == "/a.pb" and exchange.answer(302, b"Moved", Location=raw)
    )
    connections = []
    monkeypatch.setattr(scripted, "verify_request", lambda _, peer: not connections.append(peer))
    assert fetched(settings, f"{scripted.url}/a.pb") == b"one"
    assert len(connections) == 1


def test_an_expired_redirect_is_asked_for_again(scripted, settings):
    scripted.put("store", BIG)
    issued = []

    def sign_for_one_use(exchange):
        if exchange.path == "/a.pb":
            issued.append(str(exchange.number))
            exchange.answer(307, Location=f"/store?{exchange.number}")
        elif exchange.query in issued:
            issued.remove(exchange.query)
        else:
            exchange.answer(403)

    scripted.script = sign_for_one_use
    assert fetched(settings, f"{scripted.url}/a.pb") == BIG


def test_a_cookie_that_a_redirect_sets_is_sent_on(scripted, settings):
    def need_a_cookie(exchange):
        if exchange.request_headers["Cookie"] != "seen=1":
            exchange.answer(302, Location="/a.pb", Set_Cookie="seen=1")

    scripted.script = need_a_cookie
    assert fetched(settings, scripted.put("a.pb", b"one")) == b"one"


def test_a_redirect_cannot_lead_to_a_local_file_or_go_round_for_ever(scripted, settings, tmp_path):
    (tmp_path / "private").write_text("private")
    scripted.script = lambda exchange: exchange.answer(302, Location=f"file://{tmp_path}/private")
    refusal("BAD_URL", settings, f"{scripted.url}/a.pb")
    scripted.script = lambda exchange: exchange.answer(302, Location="/a.pb")
    refusal("BAD_REPLY", settings, f"{scripted.url}/a.pb")


def test_https_needs_a_trusted_certificate(secure, settings, monkeypatch):
    url = secure.put("a.pb", BIG)
    assert fetched(settings, url) == BIG
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    refusal("BAD_CERTIFICATE", settings, url)


def test_the_longest_mirror_wins_and_only_at_a_boundary(nginx, settings):
    nginx.put("company/zoo/a.pb", b"mirrored")
    own = nginx.put("zoology/a.pb", b"not mirrored")
    mirrors = ((f"{nginx.url}/", f"{nginx.url}/"), (f"{nginx.url}/zoo", f"{nginx.url}/company/zoo/"))
    mirrored = replace(settings, mirrors=mirrors)
    assert fetched(mirrored, f"{nginx.url}/zoo/a.pb") == b"mirrored"
    assert fetched(mirrored, own) == b"not mirrored"


def test_a_local_folder_is_a_mirror_even_offline_and_has_no_way_out(nginx, settings, tmp_path):
    (tmp_path / "a b.pb").write_bytes(b"local")
    mirrored = replace(settings, offline=True, mirrors=((f"{nginx.url}/zoo/", str(tmp_path)),))
    assert fetched(mirrored, f"{nginx.url}/zoo/a%20b.pb") == b"local"
    refusal("BAD_URL", mirrored, f"{nginx.url}/zoo/%2e%2e/{tmp_path.name}/a%20b.pb")
    assert nginx.requests() == []


def test_probes_check_and_read_without_fetching_too_much(nginx, settings):
    url, big = nginx.put("model.yml", b"name: net"), nginx.put("a.pb", BIG)
    check_url(big, settings)
    assert nginx.bytes_sent() == 0
    assert read_url(url, settings, limit=9) == b"name: net"
    for probe, message in [
        (lambda: read_url(big, settings, limit=9), "larger than 9 bytes"),
        (lambda: read_url(url, settings, limit=8), "larger than 8 bytes"),
        (lambda: check_url(f"{url}x", settings), "404"),
        (lambda: check_url(url, replace(settings, offline=True)), "offline"),
        (lambda: check_url("gopher://127.0.0.1/a", settings), "not supported"),
    ]:
        with pytest.raises(FetchError, match=message):
            probe()
