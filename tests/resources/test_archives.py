import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from dataclasses import replace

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
    resources_of,
    sha256,
)

from mlmodelscope.resources import archives
from mlmodelscope.resources.model_folder import fetch_model

MEMBERS = {"net.pb": b"graph", "data/side.bin": b"side"}


def tar_of(members, compression=""):
    """A member is its bytes, or a tar type with a link's target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as tar:
        for name, data in members.items():
            header = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                (header.type, header.linkname), data = data, b""
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
    return buffer.getvalue()


def zip_of(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.fixture
def archive(scripted):
    """Serves bytes under a name that says nothing of their kind, and returns the manifest's keys."""
    return lambda data, member="net.pb": {
        "base_url": scripted.put("download", data) + "?Signature=x",
        "is_archive": True,
        "graph_path": member,
    }


@pytest.mark.parametrize(
    "data", [zip_of(MEMBERS), *(tar_of(MEMBERS, kind) for kind in ("", "gz", "bz2", "xz"))], ids=range(5)
)
def test_the_leading_bytes_decide_how_to_unpack(archive, settings, data):
    with fetch_model(resources_of(**archive(data)), settings) as folder:
        assert files_in(folder.path) == MEMBERS
        (graph,) = folder.files
        assert (graph.sha256, graph.archive_sha256) == (sha256(b"graph"), sha256(data))


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
def test_a_lone_compressed_file_is_the_member(archive, settings, library):
    assert fetched(settings, **archive(library.compress(b"graph"))) == b"graph"


def test_only_is_archive_decides_whether_to_unpack(scripted, settings):
    data = zip_of(MEMBERS)
    assert fetched(settings, scripted.put("net.zip", data)) == data


def test_a_wrapping_folder_and_a_macs_metadata_make_no_difference(archive, settings):
    data = zip_of({"v1/net.pb": b"graph", "__MACOSX/v1/._net.pb": b"", ".DS_Store": b""})
    assert fetched(settings, **archive(data)) == b"graph"


def test_a_zip_may_hold_utf_8_names_without_saying_so(archive, settings):
    """As macOS writes them."""
    data = zip_of({"modXXle.pb": b"graph", "other": b""}).replace(b"modXXle", "modèle".encode())
    assert fetched(settings, **archive(data, "modèle.pb")) == b"graph"


def test_a_member_may_be_a_folder_and_so_may_the_whole_archive(archive, scripted, settings):
    assert fetched(settings, **archive(tar_of(MEMBERS), "data")) == {"side.bin": b"side"}
    assert fetched(settings, scripted.put("saved.tar", tar_of(MEMBERS)), is_archive=True) == MEMBERS


@pytest.mark.parametrize("digest", [md5, sha256])
@pytest.mark.parametrize("meaning", ["the archive itself", "the unpacked files"])
def test_a_checksum_may_be_the_archives_or_the_members(archive, scripted, settings, digest, meaning):
    data, notes = tar_of(MEMBERS, "gz"), Notes()
    checksum = digest(data if meaning == "the archive itself" else b"graph")
    for _ in range(2):
        assert fetched(settings, checksum=checksum, reporter=notes, **archive(data)) == b"graph"
    assert notes.text.count(meaning) == len(scripted.exchanges) == 1


def test_a_members_checksum_does_not_vouch_for_the_members_beside_it(archive, scripted, settings):
    old, new = (tar_of({"net.pb": b"graph", "side": noise(2 * MIB, seed)}) for seed in (0, 1))

    def overwrite_in_place(exchange):
        if exchange.number == 0:
            exchange.body = old[:MIB] + new[MIB:]
            scripted.put("download", new)

    scripted.script = overwrite_in_place
    with fetch_model(resources_of(**archive(old), graph_checksum=md5(b"graph")), settings) as folder:
        assert sha256((folder.path / "side").read_bytes()) == sha256(noise(2 * MIB, 1))


def test_a_checksum_of_neither_names_all_three(archive, settings):
    data = tar_of(MEMBERS)
    message = refusal("CHECKSUM_MISMATCH", settings, checksum=md5(b"x"), **archive(data))
    assert all(md5(value) in message for value in (b"x", b"graph", data))
    assert kept_files(settings) == []


def test_an_archive_is_unpacked_once_until_it_changes(archive, scripted, settings, monkeypatch):
    model = archive(tar_of(MEMBERS)) | {"weights_path": "data/side.bin"}
    fetched(settings, **model)
    with monkeypatch.context() as patch:
        patch.delattr(archives, "unpack")
        assert fetched(settings, **model) == b"graph"
    assert [exchange.method for exchange in scripted.exchanges] == ["GET", "HEAD"]
    assert fetched(settings, **archive(tar_of({"net.pb": b"newer"}))) == b"newer"


def test_links_to_members_become_real_files(archive, settings):
    links = {"a/hard": (tarfile.LNKTYPE, "real"), "net.pb": (tarfile.SYMTYPE, "a/hard")}
    with fetch_model(resources_of(**archive(tar_of({"real": b"graph"} | links))), settings) as folder:
        assert files_in(folder.path) == dict.fromkeys(["real", *links], b"graph")
        assert not any(path.is_symlink() for path in folder.path.rglob("*"))


@pytest.mark.parametrize(
    "data",
    [
        tar_of(MEMBERS | {"../x": b""}),
        tar_of(MEMBERS | {"/x": b""}),
        tar_of(MEMBERS | {"link": (tarfile.SYMTYPE, "."), "link/../x": b""}),
        tar_of(MEMBERS | {"link": (tarfile.SYMTYPE, ".."), "link/x": b""}),
        tar_of({"net.pb": (tarfile.LNKTYPE, "../../format")}),
        tar_of({"net.pb": (tarfile.SYMTYPE, "net.pb")}),
        tar_of(MEMBERS | {"pipe": (tarfile.FIFOTYPE, "")}),
        zip_of(MEMBERS | {"..\\x": b""}),
    ],
    ids=range(8),
)
def test_an_archive_that_reaches_outside_is_refused_whole(archive, settings, data):
    refusal("UNSAFE_ARCHIVE", settings, **archive(data))
    assert kept_files(settings) == []


@pytest.mark.parametrize(
    "data",
    [
        b"not an archive",
        tar_of(MEMBERS)[:1024],
        tar_of(MEMBERS)[:1100],
        tar_of({"net.pb": noise(9999)})[:5000],
        tar_of(MEMBERS, "gz")[:-8] + bytes(8),
        tar_of(MEMBERS, "xz")[:-20],
        zip_of(MEMBERS)[:-30],
        zip_of({}),
    ],
    ids=range(8),
)
def test_a_damaged_archive_is_refused(archive, settings, data):
    refusal("BAD_ARCHIVE", settings, **archive(data))
    assert kept_files(settings) == []


def test_a_missing_member_lists_what_is_there(archive, settings):
    assert "data/side.bin, net.pb" in refusal("NOT_FOUND", settings, **archive(tar_of(MEMBERS), "other.pb"))


def test_a_name_that_is_both_file_and_folder_is_refused(archive, settings):
    refusal("FILE_NAME_CLASH", settings, **archive(tar_of(MEMBERS | {"data": b"file"})))


@pytest.mark.parametrize(
    "pack", [zip_of, lambda members: tar_of(members, "gz"), lambda members: gzip.compress(members["net.pb"])]
)
def test_the_unpacked_size_is_capped(archive, settings, pack):
    model = archive(pack({"net.pb": bytes(2 * MIB)}))
    assert "1,048,576 bytes" in refusal("ARCHIVE_TOO_LARGE", replace(settings, unpack_gib=2**-10), **model)
    assert kept_files(settings) == []
