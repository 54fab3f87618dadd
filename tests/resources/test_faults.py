import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import needs
from support.fetching import MIB, fetched, kept_files, noise, refusal, sha256, write_manifest
from support.source_servers import free_port, wait_until

from mlmodelscope.resources.part import Part
from mlmodelscope.resources.run import Run

DATA, NEW_DATA = noise(20 * MIB + 7), noise(20 * MIB + 7, seed=1)
with_and_without_checksum = pytest.mark.parametrize(
    "checksum", ["", sha256(DATA)], ids=["unchecked", "checked"]
)


def start_fetch(manifest):
    command = [sys.executable, "-m", "mlmodelscope", "fetch", manifest, "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def saved_bytes(settings):
    parts = [Part.resume(path.with_suffix("")) for path in settings.home.glob("cache/partial/*.journal")]
    return sum(sum(part.filled) for part in parts if part)


@with_and_without_checksum
def test_connections_that_keep_being_cut_lose_nothing(scripted, settings, checksum):
    scripted.script = lambda exchange: setattr(exchange, "cut_after", MIB)
    assert fetched(settings, scripted.put("a.pb", DATA), checksum) == DATA
    assert scripted.bytes_sent() < len(DATA) + MIB


@pytest.mark.parametrize("data", [b"0123456789", DATA], ids=["small", "big"])
def test_a_cut_file_is_never_handed_out(scripted, settings, data):
    scripted.script = lambda exchange: vars(exchange).update(status=200, body=data, cut_after=5)
    assert "cut" in refusal("SOURCE_UNAVAILABLE", settings, scripted.put("a.pb", data))
    assert kept_files(settings) == []


def test_a_cut_is_noticed_where_the_server_states_no_length(scripted, settings):
    def end_by_hanging_up(exchange):
        exchange.answer(200, b"cat\ndog\n", Content_Length=None, Connection="close", ETag='"1"')
        exchange.cut_after = None if exchange.number > 1 else 4 + exchange.number

    scripted.script = end_by_hanging_up
    assert fetched(settings, f"{scripted.url}/labels.txt") == b"cat\ndog\n"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_download_resumes(scripted, settings, tmp_path, stop):
    scripted.script = lambda exchange: exchange.path == "/a.pb" and setattr(exchange, "stall_after", 3 * MIB)
    url = scripted.put("a.pb", DATA)
    with start_fetch(
        write_manifest(tmp_path, graph_path=url, weights_path=scripted.put("b.pb", b"b"))
    ) as fetch:
        wait_until(lambda: saved_bytes(settings) >= 8 * MIB, "three pieces to be under way")
        fetch.send_signal(stop)
        assert "Traceback" not in fetch.communicate()[1]
    assert fetch.returncode == {signal.SIGKILL: -9, signal.SIGINT: 130}[stop]
    assert list(settings.home.glob("cache/folders/*")) == []
    scripted.script, scripted.exchanges = lambda exchange: None, []
    assert fetched(settings, url) == DATA
    assert scripted.bytes_sent() < 13 * MIB
    assert list(settings.home.glob("cache/partial/*")) == []


def test_an_interrupt_does_not_wait_for_a_silent_server_and_leaves_nothing(
    scripted, settings, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLMODELSCOPE_STALL_SECONDS", "9999")
    scripted.script = lambda exchange: setattr(exchange, "stall_after", 1)
    manifest = write_manifest(
        tmp_path, graph_path=scripted.put("a", b"graph"), weights_path=scripted.put("b", b"weights")
    )
    with start_fetch(manifest) as fetch:
        wait_until(lambda: len(kept_files(settings)) == 2, "both files to be under way")
        fetch.send_signal(signal.SIGINT)
    assert fetch.returncode == 130
    assert kept_files(settings) == []


def leave_a_part(scripted, settings, checksum):
    def send_one_piece(exchange):
        if exchange.number:
            exchange.answer(500)

    scripted.script = send_one_piece
    url = scripted.put("a.pb", DATA)
    refusal("SOURCE_UNAVAILABLE", settings, url, checksum)
    assert saved_bytes(settings) == 8 * MIB
    scripted.script = lambda exchange: None
    return url


def test_a_part_of_an_older_version_is_not_resumed(scripted, settings):
    leave_a_part(scripted, settings, "")
    assert fetched(settings, scripted.put("a.pb", NEW_DATA)) == NEW_DATA


@pytest.mark.parametrize("pattern", ["*.journal", "*[!l]"])
def test_a_damaged_part_is_fetched_afresh(scripted, settings, pattern):
    url = leave_a_part(scripted, settings, sha256(DATA))
    with next(settings.home.glob(f"cache/partial/{pattern}")).open("r+b") as file:
        file.write(b"\xff" * 48)
    assert fetched(settings, url, sha256(DATA)) == DATA


def ignore_ranges(exchange):
    exchange.answer(200, DATA, ETag=exchange.headers["ETag"])


def ignore_later_ranges(exchange):
    if exchange.start:
        ignore_ranges(exchange)


def send_from_the_start(exchange):
    exchange.body = DATA[: len(exchange.body)]


def send_one_byte_late(exchange):
    if exchange.start:
        exchange.body = DATA[exchange.start - 1 :][: len(exchange.body)]


def send_more_than_stated(exchange):
    exchange.body = DATA[exchange.start :]


def state_another_range(exchange):
    exchange.headers["Content-Range"] = f"bytes 0-{len(exchange.body) - 1}/{len(DATA)}"


def state_nonsense(exchange):
    exchange.headers["Content-Range"] = "bytes ?"


def pass_the_range_off_as_the_file(exchange):
    exchange.answer(200, exchange.body)


def refuse_ranges(exchange):
    exchange.answer(416)


@with_and_without_checksum
@pytest.mark.parametrize(
    "fault",
    [
        ignore_ranges,
        ignore_later_ranges,
        send_from_the_start,
        send_one_byte_late,
        send_more_than_stated,
        state_another_range,
        state_nonsense,
        pass_the_range_off_as_the_file,
        refuse_ranges,
    ],
)
def test_a_server_that_gets_ranges_wrong_still_gives_the_right_file(scripted, settings, fault, checksum):
    scripted.script = lambda exchange: exchange.status == 206 and fault(exchange)
    assert sha256(fetched(settings, scripted.put("a.pb", DATA), checksum)) == sha256(DATA)


@pytest.mark.parametrize("keeps_etag", [False, True])
def test_a_file_that_changes_mid_download_is_never_spliced(scripted, settings, keeps_etag):
    def replace_the_file(exchange):
        scripted.files["/a.pb"] = NEW_DATA
        if not keeps_etag:
            scripted.etags["/a.pb"] = '"new"'

    scripted.script = replace_the_file
    assert sha256(fetched(settings, scripted.put("a.pb", DATA))) == sha256(NEW_DATA)


def test_a_file_that_is_overwritten_under_one_reply_is_fetched_again(scripted, settings):
    old, new = DATA[: 2 * MIB], NEW_DATA[: 2 * MIB]

    def overwrite_in_place(exchange):
        if exchange.number == 0:
            exchange.body = old[:MIB] + new[MIB:]
            scripted.put("a.pb", new)

    scripted.script = overwrite_in_place
    assert fetched(settings, scripted.put("a.pb", old)) == new


def test_a_server_that_never_repeats_an_etag_still_works(scripted, settings):
    scripted.script = lambda exchange: exchange.headers.update(ETag=str(exchange.number))
    assert fetched(settings, scripted.put("a.pb", DATA)) == DATA


def test_429_and_5xx_are_retried_with_growing_waits_and_retry_after(scripted, settings, monkeypatch):
    waits = []
    monkeypatch.setattr(Run, "sleep", lambda run, seconds: waits.append(seconds))
    replies = [(500, {}), (502, {}), (503, {}), (429, {"Retry_After": "7"})]

    def fail_at_first(exchange):
        if replies:
            status, headers = replies.pop(0)
            exchange.answer(status, **headers)

    scripted.script = fail_at_first
    assert fetched(settings, scripted.put("a.pb", b"one")) == b"one"
    assert waits[0] < waits[1] < waits[2] < waits[3] == 7


def test_retries_end_and_other_refusals_get_none(scripted, settings):
    refusal("NOT_FOUND", settings, f"{scripted.url}/a.pb")
    assert len(scripted.exchanges) == 1
    scripted.script = lambda exchange: exchange.answer(429, Retry_After="3600")
    assert "3600 s" in refusal("SOURCE_UNAVAILABLE", settings, f"{scripted.url}/a.pb")
    assert len(scripted.exchanges) == 2
    message = refusal("SOURCE_UNAVAILABLE", settings, f"http://127.0.0.1:{free_port()}/a.pb?key=secret")
    assert "Connection refused" in message and "secret" not in message


def test_pieces_that_are_refused_are_asked_for_again(scripted, settings):
    scripted.script = lambda exchange: exchange.number in (1, 2, 4) and exchange.answer(429)
    assert fetched(settings, scripted.put("a.pb", DATA)) == DATA


def test_a_stalled_connection_is_replaced_and_a_stalled_server_given_up(scripted, settings):
    impatient = replace(settings, stall_seconds=0.5)
    scripted.script = lambda exchange: setattr(exchange, "stall_after", None if exchange.number else MIB)
    assert fetched(impatient, scripted.put("a.pb", DATA)) == DATA
    scripted.script = lambda exchange: setattr(exchange, "stall_after", 0)
    assert "sent nothing" in refusal("SOURCE_UNAVAILABLE", impatient, scripted.put("b.pb", b"never"))


@pytest.mark.parametrize("states_size", [True, False])
def test_a_full_disk_is_named_and_nothing_is_left(scripted, settings, tmp_path, states_size):
    """The disk is a 4 MiB tmpfs that only the command can see."""
    unshare = [needs.program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        needs.missing("mount namespaces")
    chunked = b"%x\r\n%b\r\n0\r\n\r\n" % (len(DATA), DATA)
    if not states_size:
        scripted.script = lambda e: e.answer(200, chunked, Transfer_Encoding="chunked", Content_Length=None)
    manifest = write_manifest(tmp_path, graph_path=scripted.put("a.pb", DATA))
    script = (
        'mount -t tmpfs -o size=4m none "$1" && "$2" -m mlmodelscope fetch "$3" --json; find "$1" -size +8k'
    )
    command = [*unshare, "sh", "-c", script, "-", settings.home, sys.executable, manifest]
    answer, *left = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert json.loads(answer)["error"]["code"] == "DISK_FULL"
    assert left == []


def test_a_file_that_cannot_fit_is_refused_before_it_is_fetched(scripted, settings):
    scripted.script = lambda exchange: exchange.headers.update({"Content-Range": f"bytes 0-8388607/{10**17}"})
    assert "100,000,000,000,000,000 bytes" in refusal("DISK_FULL", settings, scripted.put("a.pb", DATA))


def test_many_processes_fetch_one_file_once(nginx, tmp_path):
    manifest = write_manifest(tmp_path, graph_path=nginx.put("a.pb", DATA), graph_checksum=sha256(DATA))
    fetches = [start_fetch(manifest) for _ in range(6)]
    paths = {json.loads(fetch.communicate()[0])["files"][0]["path"] for fetch in fetches}
    assert [sha256(Path(path).read_bytes()) for path in paths] == [sha256(DATA)]
    assert nginx.bytes_sent() < len(DATA) + MIB


@pytest.mark.slow
def test_memory_stays_flat_for_a_large_file(nginx, tmp_path):
    url = nginx.put("a.pb", b"")
    os.truncate(nginx.root / "a.pb", 1024 * MIB)
    # `head -c 1G /dev/zero | md5sum`
    manifest = write_manifest(tmp_path, graph_path=url, graph_checksum="cd573cfaace07e7949bc0c46028904ff")
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, sys.executable, "-m", "mlmodelscope", "fetch", manifest]
    peak = int(subprocess.check_output(command).split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    subprocess.run([sys.executable, "-m", "mlmodelscope", "cache", "prune", "--all"], check=True)
    assert peak < 200 * MIB
