import os
import subprocess

import pytest
from support.fetching import fetched, md5, refusal, resources_of

from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.documents import Origin
from mlmodelscope.resources.model_folder import fetch_model


def test_an_overwritten_file_is_seen_even_with_its_size_and_time_kept(settings, tmp_path):
    path = tmp_path / "a.pb"
    for data in (b"one", b"two", b"six"):
        path.write_bytes(data)
        os.utime(path, (0, 0))
        assert fetched(settings, str(path)) == data


def test_an_edit_does_not_reach_a_running_model_and_fails_its_checksum(settings, tmp_path):
    path = tmp_path / "a.pb"
    path.write_bytes(b"one")
    with fetch_model(resources_of(graph_path=str(path), graph_checksum=md5(b"one")), settings) as folder:
        path.write_bytes(b"two")
        assert folder.files[0].path.read_bytes() == b"one"
    refusal("CHECKSUM_MISMATCH", settings, str(path), md5(b"one"))


def test_a_folders_checksum_is_what_the_documented_command_prints(settings, tmp_path):
    files = {"b": b"1", "C/x y": b"2", "a.b": b"3", "a/b": b"4"}
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    command = "find . -type f | cut -c3- | LC_ALL=C sort | tr '\\n' '\\0' | xargs -0 sha256sum | sha256sum"
    digest = subprocess.check_output(command, shell=True, cwd=tmp_path, text=True).split()[0]
    (tmp_path / ".DS_Store").write_bytes(b"clutter")
    assert sorted(fetched(settings, str(tmp_path), digest).values()) == sorted(files.values())
    assert "only a SHA-256" in refusal("CHECKSUM_MISMATCH", settings, str(tmp_path), md5(b""))


@pytest.mark.parametrize("path", ["m/link", "m"])
def test_only_ones_own_manifest_may_follow_a_link_out_of_its_folder(settings, tmp_path, path):
    (tmp_path / "private").write_text("private")
    (tmp_path / "stored/m").mkdir(parents=True)
    (tmp_path / "stored/m/link").symlink_to(tmp_path / "private")
    with fetch_model(
        resources_of(Origin("file", "m", tmp_path / "stored"), graph_path=path), settings
    ) as own:
        assert next(own.path.rglob("link")).read_text() == "private"
    with pytest.raises(FetchError, match="leads outside"):
        fetch_model(resources_of(Origin("remote", "m", tmp_path / "stored"), graph_path=path), settings)


def test_what_is_not_a_models_file_is_named(settings, tmp_path):
    (tmp_path / "pointer").write_text(
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 9\n"
    )
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").mkdir()
    (tmp_path / "loop").mkdir()
    (tmp_path / "loop/self").symlink_to(".")
    codes = {
        "pointer": "LFS_POINTER",
        "pipe": "UNREADABLE",
        "loop": "UNREADABLE",
        "empty": "NOT_FOUND",
        "x": "NOT_FOUND",
    }
    for name, code in codes.items():
        assert name in refusal(code, settings, str(tmp_path / name))
    with pytest.raises(FetchError, match="no model file"):
        fetch_model([], settings)
