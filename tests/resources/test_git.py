import json
import os
import shutil
import socket
import subprocess
from dataclasses import replace

import pytest
from support import needs
from support.fetching import MIB, fetched, files_in, kept_files, noise, refusal, resources_of, sha256
from support.source_servers import run_sshd

from mlmodelscope.resources.model_folder import fetch_model
from mlmodelscope.resources.probe import check_url

WEIGHTS = noise(MIB)


def serve_git(server, repository, authorization):
    """Git's own HTTP back end, and as much of the LFS protocol as a download needs."""

    def answer(exchange):
        headers = exchange.request_headers
        if headers["Authorization"] != authorization:
            exchange.answer(401, WWW_Authenticate='Basic realm="git"')
        elif exchange.path.endswith("/objects/batch"):
            objects = json.loads(exchange.request_body)["objects"]
            for entry in objects:
                entry["actions"] = {"download": {"href": server.put(entry["oid"], WEIGHTS)}}
            body = json.dumps({"objects": objects}).encode()
            exchange.answer(200, body, Content_Type="application/vnd.git-lfs+json")
        elif exchange.path not in server.files:
            variables = os.environ | {
                "GIT_PROJECT_ROOT": str(repository.path.parent),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": headers.get("Git-Protocol", ""),
                "PATH_INFO": exchange.path,
                "QUERY_STRING": exchange.query,
                "REQUEST_METHOD": exchange.method,
                "CONTENT_TYPE": headers.get("Content-Type", ""),
            }
            reply = subprocess.check_output(
                ["git", "http-backend"], input=exchange.request_body, env=variables
            )
            head, _, exchange.body = reply.partition(b"\r\n\r\n")
            exchange.status = 200
            exchange.headers = dict(line.split(": ", 1) for line in head.decode().splitlines())

    server.script = answer


def test_a_ref_may_be_a_branch_a_tag_or_a_commit(repository, settings):
    first = repository.commit({"m/a.pb": b"one"})
    repository.git("tag", "--annotate", "v1", "--message", "First")
    repository.git("branch", "release/1")
    repository.commit({"m/a.pb": b"two"})
    for ref, data in [
        ("v1", b"one"),
        ("release/1", b"one"),
        (first, b"one"),
        (first[:8], b"one"),
        ("main", b"two"),
    ]:
        assert fetched(settings, f"{repository.url}//m/a.pb?ref={ref}") == data
    for ref in ("v2", "0" * 40, "abcdef1"):
        assert ref in refusal("NOT_FOUND", settings, f"{repository.url}//m/a.pb?ref={ref}")
    assert "no 'm/b.pb'" in refusal("NOT_FOUND", settings, f"{repository.url}//m/b.pb")


def test_a_subfolder_and_a_file_come_from_one_commit(repository, settings):
    commit = repository.commit({"a.pb": b"graph", "t/é one": b"1", "t/deep/two": WEIGHTS, "other": b""})
    resources = resources_of(base_url=f"{repository.url}?ref=main", graph_path="a.pb", extra=[{"path": "t"}])
    with fetch_model(resources, settings) as folder:
        assert files_in(folder.path) == {"a.pb": b"graph", "t/é one": b"1", "t/deep/two": WEIGHTS}
        assert [file.commit for file in folder.files] == [commit, commit]
    assert list(settings.home.glob("cache/partial/*")) == []


def test_a_branch_is_followed_and_a_commit_needs_no_repository(repository, settings):
    url = f"{repository.url}//a.pb"
    first = repository.commit({"a.pb": b"one"})
    assert fetched(settings, url) == fetched(settings, f"{url}?ref={first}") == b"one"
    repository.commit({"a.pb": b"two"})
    assert fetched(settings, url) == b"two"
    check_url(url, settings)
    shutil.rmtree(repository.path)
    assert fetched(settings, f"{url}?ref={first}") == b"one"
    refusal("NOT_FOUND", settings, url)


def test_a_locks_commit_replaces_the_branch(repository, settings):
    first = repository.commit({"m/a.pb": b"one"})
    repository.commit({"m/a.pb": b"two"})
    (graph,) = resources_of(graph_path=f"{repository.url}//m?ref=main")
    for resource, data in [(graph, b"two"), (replace(graph, commit=first), b"one"), (graph, b"two")]:
        with fetch_model([resource], settings) as folder:
            assert files_in(folder.path) == {"m/a.pb": data}


def test_links_are_followed_only_inside_the_repository(repository, settings, tmp_path):
    (tmp_path / "private").write_text("private")
    (repository.path / "m").mkdir()
    (repository.path / "m/latest.pb").symlink_to("../v1.pb")
    (repository.path / "out.pb").symlink_to(tmp_path / "private")
    repository.commit({"v1.pb": b"one"})
    assert fetched(settings, f"{repository.url}//m") == {"latest.pb": b"one"}
    for url in (f"{repository.url}//out.pb", repository.url):
        refusal("UNSAFE_PATH", settings, url)


def test_lfs_gives_the_object_and_never_the_pointer(repository, settings):
    repository.track_in_lfs("*.pb")
    repository.commit({"a.pb": WEIGHTS, "lost.pb": b"lost"})
    assert fetched(replace(settings, offline=True), f"{repository.url}//a.pb", sha256(WEIGHTS)) == WEIGHTS
    next(repository.path.rglob(sha256(b"lost"))).unlink()
    assert "Error downloading" in refusal("GIT_FAILED", settings, f"{repository.url}//lost.pb")


def test_a_missing_git_lfs_is_named(repository, settings, tmp_path, monkeypatch):
    repository.track_in_lfs("*.pb")
    repository.commit({"a.pb": WEIGHTS})
    (tmp_path / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "git-lfs" in refusal("LFS_MISSING", settings, f"{repository.url}//a.pb")
    assert kept_files(settings) == []


def test_https_is_shallow_with_lfs_and_keeps_its_password_quiet(repository, secure, settings):
    repository.commit({"history.bin": noise(MIB, seed=1)})
    (repository.path / "history.bin").unlink()
    repository.track_in_lfs("*.pb")
    repository.commit({"a.pb": WEIGHTS})
    serve_git(secure, repository, "Basic bWU6c2VjcmV0")
    url = "git::" + secure.url.replace("//", "//me:secret@") + "/models.git//a.pb"
    assert fetched(settings, url) == WEIGHTS
    assert secure.bytes_sent() + sum(len(e.body) for e in secure.exchanges if e.method == "POST") < 1.5 * MIB
    assert not any(b"secret" in data for data in files_in(settings.home).values())
    assert "secret" not in refusal("ACCESS_DENIED", settings, url.replace("secret", "secret2"))
    asked = len(secure.exchanges)
    assert fetched(replace(settings, offline=True), url) == WEIGHTS
    assert len(secure.exchanges) == asked


def test_a_user_name_in_the_url_gets_its_password_from_gits_helper(repository, secure, settings, monkeypatch):
    """Bitbucket and Azure offer such URLs for cloning."""
    repository.track_in_lfs("*.pb")
    repository.commit({"a.pb": WEIGHTS})
    config = settings.home / "gitconfig"
    helper = "!f() { grep -qx username=me && echo password=secret; }; f"
    repository.git("config", "--file", config, "credential.helper", helper)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    serve_git(secure, repository, "Basic bWU6c2VjcmV0")
    assert fetched(settings, f"git::{secure.url.replace('//', '//me@')}/models.git//a.pb") == WEIGHTS


def test_a_token_may_stand_alone_in_the_url(repository, secure, settings):
    repository.track_in_lfs("*.pb")
    repository.commit({"a.pb": WEIGHTS})
    serve_git(secure, repository, "Basic dG9rZW46")
    assert fetched(settings, f"git::{secure.url.replace('//', '//token@')}/models.git//a.pb") == WEIGHTS


def test_a_git_server_that_fails_at_first_is_asked_again(repository, scripted, settings):
    repository.commit({"a.pb": b"one"})
    serve_git(scripted, repository, None)
    serve = scripted.script
    scripted.script = lambda exchange: exchange.answer(503) if exchange.number < 2 else serve(exchange)
    assert fetched(settings, f"git::{scripted.url}/models.git/a.pb") == b"one"


def test_a_silent_git_server_is_given_up(repository, settings):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"git://127.0.0.1:{silent.getsockname()[1]}/models.git//a.pb"
        assert "heard nothing" in refusal("SOURCE_UNAVAILABLE", replace(settings, stall_seconds=0.1), url)


@pytest.mark.parametrize("spelling", ["", "git::"])
def test_a_folder_of_repositories_can_mirror_a_host(repository, scripted, settings, spelling):
    repository.commit({"a.pb": b"one"})
    mirrors = ((f"{spelling}{scripted.url}/team/", str(repository.path.parent)),)
    url = f"git::{scripted.url}/team/models.git//a.pb?ref=main"
    assert fetched(replace(settings, mirrors=mirrors), url) == b"one"
    assert scripted.exchanges == []


def test_ssh(repository, settings, tmp_path, monkeypatch):
    needs.program("ssh-keygen")
    if os.geteuid():
        needs.missing("root, for sshd to accept a login")
    repository.commit({"a.pb": b"one"})
    with run_sshd(tmp_path, shutil.which("sshd") or needs.program("/usr/sbin/sshd")) as (address, ssh):
        monkeypatch.setenv("GIT_SSH_COMMAND", ssh)
        assert fetched(settings, f"git::ssh://{address}{repository.path}//a.pb?ref=main") == b"one"
