import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support.fetching import MIB, fetched, md5, noise, refusal, sha256

from mlmodelscope.resources.probe import check_url
from mlmodelscope.resources.sources import s3

BIG = noise(20 * MIB + 7)


@pytest.mark.parametrize("size", [0, 5, len(BIG)])
def test_objects_arrive_whole(bucket, settings, size):
    url = bucket.put("zoo/a b+c.pb", BIG[:size])
    check_url(url, settings)
    assert sha256(fetched(settings, url, md5(BIG[:size]))) == sha256(BIG[:size])


def test_a_prefix_is_a_folder_and_not_a_piece_of_text(bucket, settings):
    for key in ("m/w.bin", "m-hf/w.bin", "m/ckpt/m.ckpt"):
        bucket.put(key, key.encode())
    bucket.put("m/empty/", b"")
    for url in (f"s3://{bucket.name}/m", f"s3://{bucket.name}/m/"):
        assert fetched(settings, url) == {"w.bin": b"m/w.bin", "ckpt/m.ckpt": b"m/ckpt/m.ckpt"}
    refusal("NOT_FOUND", settings, f"s3://{bucket.name}/m/w")
    assert "NoSuchBucket" in refusal("NOT_FOUND", settings, "s3://no-such-bucket/m")


@pytest.mark.slow
def test_a_listing_is_followed_past_its_first_thousand_keys(bucket, settings):
    files = {f"{number:04}": b"%d" % number for number in range(1000)} | {"z.onnx": b"graph"}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(bucket.put, (f"m/{name}" for name in files), files.values()))
    assert fetched(settings, f"s3://{bucket.name}/m") == files


def test_only_changed_objects_are_fetched_again(bucket, settings, monkeypatch):
    for key in ("m/same", "m/changed", "m/deleted"):
        bucket.put(key, b"one")
    fetched(settings, f"s3://{bucket.name}/m")
    changed = bucket.put("m/changed", b"two")
    bucket.client.delete_object(Bucket=bucket.name, Key="m/deleted")
    downloads, download = [], s3.download
    monkeypatch.setattr(
        s3, "download", lambda remote, *rest: downloads.append(remote.url) or download(remote, *rest)
    )
    assert fetched(settings, f"s3://{bucket.name}/m") == {"same": b"one", "changed": b"two"}
    assert downloads == [changed]


def test_without_credentials_only_a_public_bucket_opens(bucket, settings, monkeypatch):
    url = bucket.put("a.pb", b"one")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "without credentials" in refusal("ACCESS_DENIED", settings, url)
    bucket.make_public(["s3:GetObject"])
    assert fetched(settings, url) == b"one"


def test_an_object_that_may_be_listed_but_not_read_is_not_called_missing(bucket, settings, monkeypatch):
    url = bucket.put("a.pb", b"one")
    bucket.make_public(["s3:ListBucket"])
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    refusal("ACCESS_DENIED", settings, url)


def test_a_version_is_never_answered_with_a_folders_latest_files(bucket, settings):
    bucket.put("m/a.pb", b"latest")
    for key in ("m", "m/"):
        refusal("NOT_FOUND", settings, f"s3://{bucket.name}/{key}?version={uuid.uuid4()}")


def test_a_broken_handshake_is_tried_again_and_not_blamed_on_the_certificate(bucket, settings):
    refusal("SOURCE_UNAVAILABLE", settings, f"s3::{bucket.endpoint.replace('http', 'https')}/zoo/a.pb")


def test_a_bucket_in_another_region_is_found(bucket, scripted, settings):
    def insist_on_the_region(exchange):
        if "/eu-west-1/" not in exchange.request_headers["Authorization"]:
            exchange.answer(301, x_amz_bucket_region="eu-west-1")

    scripted.script = insist_on_the_region
    scripted.put("zoo/a.pb", b"one")
    assert fetched(settings, f"s3::{scripted.url}/zoo/a.pb") == b"one"


def test_stale_credentials_do_not_close_a_public_bucket(bucket, settings, monkeypatch):
    url = bucket.put("a.pb", b"one")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "stale-secret")
    assert "stale-secret" not in refusal("ACCESS_DENIED", settings, url)
    bucket.make_public()
    assert fetched(settings, url) == b"one"


def test_a_profile_gives_the_credentials_and_the_endpoint(bucket, settings, monkeypatch, tmp_path, minio):
    url = bucket.put("a.pb", b"one")
    lines = ["[profile zoo]", f"endpoint_url = {bucket.endpoint}"]
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        lines.append(f"{name.lower()} = {minio.environment[name]}")
        monkeypatch.delenv(name)
    (tmp_path / "config").write_text("\n".join(lines))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert "absent" in refusal("S3_FAILED", settings, url)
    monkeypatch.setenv("AWS_PROFILE", "zoo")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert fetched(settings, url) == b"one"


def test_the_originals_spelling_names_an_endpoint_keys_and_a_version(bucket, settings, monkeypatch, minio):
    bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    version = bucket.client.put_object(Bucket=bucket.name, Key="a b.pb", Body=b"one")["VersionId"]
    bucket.put("a b.pb", b"two")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    url = f"s3::{bucket.endpoint}/{bucket.name}/a%20b.pb"
    assert fetched(settings, url) == b"two"
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    key, secret = (minio.environment[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
    assert (
        fetched(settings, f"{url}?version={version}&aws_access_key_id={key}&aws_access_key_secret={secret}")
        == b"one"
    )


@pytest.mark.parametrize(
    ("url", "region"),
    [
        ("s3::https://s3.amazonaws.com/zoo/m/a.pb", None),
        ("s3::https://s3-eu-west-1.amazonaws.com/zoo/m/a.pb", "eu-west-1"),
        ("s3::https://zoo.s3.us-gov-east-1.amazonaws.com/m/a.pb", "us-gov-east-1"),
    ],
)
def test_amazons_host_names_give_the_bucket_and_region(url, region):
    store, key, _ = s3._parse(url)
    assert (store.bucket, key, store.region, store.endpoint) == ("zoo", "m/a.pb", region, None)


def test_credentials_go_to_no_endpoint_but_the_users_own(bucket, scripted, settings, monkeypatch):
    # The test's servers stand for other machines.
    monkeypatch.setattr(s3, "_LOOPBACK", set())
    scripted.put("zoo/a.pb", b"one")
    assert fetched(settings, f"s3::{scripted.url}/zoo/a.pb") == b"one"
    assert {exchange.request_headers["Authorization"] for exchange in scripted.exchanges} == {None}
    bucket.put("a.pb", b"private")
    assert fetched(settings, f"s3::{bucket.endpoint}/{bucket.name}/a.pb") == b"private"


def test_cuts_and_slow_downs_are_retried(bucket, scripted, settings):
    def misbehave(exchange):
        exchange.cut_after = 3 * MIB
        if exchange.number in (0, 2, 5):
            exchange.answer(503)

    scripted.script = misbehave
    scripted.put("zoo/a.pb", BIG)
    assert fetched(settings, f"s3::{scripted.url}/zoo/a.pb") == BIG


def test_a_key_cannot_leave_the_models_folder(bucket, scripted, settings):
    listing = b"<ListBucketResult><Contents><Key>m/../../x</Key><Size>1</Size></Contents></ListBucketResult>"
    scripted.script = lambda exchange: exchange.answer(200, listing)
    refusal("UNSAFE_PATH", settings, f"s3::{scripted.url}/zoo/m/")


def test_a_bucket_can_mirror_a_web_site(bucket, scripted, settings):
    bucket.put("zoo/a b.pb", b"mirrored")
    mirrored = replace(settings, mirrors=((f"{scripted.url}/models/", f"s3://{bucket.name}/zoo/"),))
    assert fetched(mirrored, f"{scripted.url}/models/a%20b.pb") == b"mirrored"
    assert scripted.exchanges == []
