from pathlib import Path

import pytest
from hypothesis import given, strategies as st
from support.fetching import manifest_text, resources_of

from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests import urls
from mlmodelscope.manifests.documents import Origin
from mlmodelscope.manifests.loading import load_model
from mlmodelscope.manifests.resources import list_local_paths

OWN = Origin("file", "model.yml", Path("/models/net"))
ELSEWHERE = [
    Origin("url", "https://example.invalid/zoo/net.yml"),
    Origin("remote", "net@1", Path("/models/net")),
    Origin("registry", "net@1", Path("/models/net")),
]


@pytest.mark.parametrize(
    ("base", "path", "url", "name"),
    [
        ("http://h/zoo/v1", "a.pb", "http://h/zoo/v1/a.pb", "a.pb"),
        ("http://h/zoo/v1//", "sub/a%20b.pb", "http://h/zoo/v1/sub/a%20b.pb", "a b.pb"),
        ("", "https://h/a.pb", "https://h/a.pb", "a.pb"),
        ("http://h/zoo", "s3://b/a.pb", "s3://b/a.pb", "a.pb"),
        ("https://h/zoo?sig=secret", "a.pb", "https://h/zoo/a.pb?sig=***", "a.pb"),
        ("git::https://h/o/r.git?ref=v1", "sub/a.pb", "git::https://h/o/r.git//sub/a.pb?ref=v1", "a.pb"),
        ("git::https://h/o/r.git//sub", "a.pb?ref=v1", "git::https://h/o/r.git//sub/a.pb?ref=v1", "a.pb"),
        ("hf://o/r@v1", "onnx/a.onnx", "hf://o/r@v1/onnx/a.onnx", "a.onnx"),
        ("weights", "a.pb", "/models/net/weights/a.pb", "a.pb"),
        ("", "../shared/a.pb", "/models/shared/a.pb", "a.pb"),
        ("", "file:///data/a%20b.pb", "/data/a b.pb", "a b.pb"),
    ],
)
def test_paths_join_by_concatenation(base, path, url, name):
    (graph,) = resources_of(OWN, base_url=base, graph_path=path)
    assert (graph.url, graph.name) == (url, name)


def test_labels_are_never_joined_to_the_base_or_looked_for_in_the_archive():
    graph, labels = resources_of(
        OWN, base_url="http://h/a.tgz", is_archive=True, graph_path="./a.pb", features_path="labels.txt"
    )
    assert (graph.url, graph.member) == ("http://h/a.tgz", "a.pb")
    assert (labels.url, labels.member) == ("/models/net/labels.txt", None)


def test_a_manifest_at_a_url_finds_relative_paths_beside_itself():
    (graph,) = resources_of(ELSEWHERE[0], graph_path="../weights/a.pb")
    assert graph.url == "https://example.invalid/weights/a.pb"


@pytest.mark.parametrize("origin", ELSEWHERE)
@pytest.mark.parametrize(
    "path", ["/data/a.pb", "file:///data/a.pb", "~/a.pb", "git::file:///data/r.git//a", "git::/data/r.git//a"]
)
def test_a_manifest_from_elsewhere_cannot_name_a_file_here(origin, path):
    with pytest.raises(ManifestError, match="on this machine"):
        resources_of(origin, graph_path=path)


@pytest.mark.parametrize("model", [{"graph_path": "a/../../b"}, {"base_url": "..", "graph_path": "b"}])
def test_a_stored_manifest_stays_in_its_folder(model):
    with pytest.raises(ManifestError, match="on this machine"):
        resources_of(ELSEWHERE[1], **model)


def test_local_paths_are_listed_for_the_registry():
    text = manifest_text(graph_path="./a.pb", weights_path="https://h/w", extra=[{"path": "tokenizer/"}])
    assert list_local_paths(load_model(text.encode(), OWN)) == ("a.pb", "tokenizer")


def test_files_with_one_name_stay_apart():
    graph, weights = resources_of(graph_path="http://h/init/net.pb", weights_path="http://h/run/net.pb")
    assert (graph.name, weights.name) == ("net.pb", "weights-net.pb")
    with pytest.raises(ManifestError, match="both be called"):
        resources_of(graph_path="http://h/a/net.pb", extra=[{"path": "http://h/b/NET.pb"}])


@pytest.mark.parametrize(
    ("url", "repository", "path", "ref"),
    [
        ("git::https://h/o/r/a.pb?ref=v1&depth=1", "https://h/o/r", "a.pb", "v1"),
        ("git::https://h/o/r.git/sub/a.pb", "https://h/o/r.git", "sub/a.pb", "HEAD"),
        ("git+ssh://git@h:22/o/r.git@v1/a.pb", "ssh://git@h:22/o/r.git", "a.pb", "v1"),
        ("git@h:o/r.git//sub?ref=release/1", "git@h:o/r.git", "sub", "release/1"),
        ("https://h/o/r.git//a.pb", "https://h/o/r.git", "a.pb", "HEAD"),
        ("git::https://h/o/r.git", "https://h/o/r.git", "", "HEAD"),
    ],
)
def test_git_spellings(url, repository, path, ref):
    assert urls.source_kind(url) == "git"
    assert urls.parse_git_url(url) == urls.GitUrl(repository, path, ref)


@pytest.mark.parametrize(
    "url",
    [
        "git::https://h/r.git//a?ref=--upload-pack=x",
        "git::https://h/r.git//a?ref=a:b",
        "git::--upload-pack=x//a",
        "git::ssh://-oProxyCommand=x/r.git//a",
        "git::ext::sh -c x//a",
        "git::https://h/r.git//../a",
        "hf://o/r/../../a",
        "hf://name-alone",
    ],
)
def test_a_url_never_becomes_an_option_a_command_or_a_way_out(url):
    with pytest.raises(ManifestError):
        resources_of(graph_path=url)


@pytest.mark.parametrize(
    "url",
    [
        "https://me:secret@h/a.pb",
        "https://me:sec/secret@h/a.pb",
        "https://secret@h/a.pb",
        "https://h/a.pb?X-Amz-Signature=secret",
        "https://h/a.pb?secret",
        "git::https://me:secret@h/r.git//a?ref=v1",
        "s3::https://h/b/a.pb?aws_access_key_secret=secret",
    ],
)
def test_credentials_are_kept_out_of_the_url_that_is_shown(url):
    (graph,) = resources_of(graph_path=url)
    assert "secret" not in repr(graph).replace("key_secret", "")
    assert graph.private_url == url


@given(st.lists(st.sampled_from([*"/:@?.%#&=[ a", "..", "git::", "hf://", "file://", "s3::", ".git"])))
def test_no_text_crashes_listing_or_leaves_a_stored_manifests_folder(pieces):
    try:
        resources = resources_of(ELSEWHERE[1], graph_path="".join(pieces))
    except ManifestError:
        return
    for resource in resources:
        assert not urls.is_on_this_machine(resource.url) or Path(resource.url).is_relative_to("/models/net")
