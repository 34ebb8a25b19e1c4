"""What is asked of a server: few requests, for the bytes that are wanted."""

import subprocess
import time

import numpy as np
import pytest
import safetensors.numpy

import remote_checks as checks
import shardwise as sw
from helpers import assert_same
from remote_checks import DATA, PARTS, SHARD_RANGE, SOME_ROWS, npy

ROW_BYTES = DATA[0].nbytes
# What opening a file may fetch, in the hope that it holds the header.
FIRST_BYTES = 64 * 1024


def test_opening_costs_one_small_request_a_shard_and_one_for_their_checksums(server):
    sw.open(f"{server.url}/emb/{SHARD_RANGE}")
    assert len(server.requests) == len(PARTS) + 1
    assert max(request.sent for request in server.requests) <= FIRST_BYTES


def test_a_load_fetches_each_byte_about_once_and_uncompressed(server, url):
    assert_same(sw.load(url, threads=4), DATA)
    assert sum(request.sent for request in server.requests) <= DATA.nbytes + FIRST_BYTES
    assert {r.headers.get("Accept-Encoding", "identity") for r in server.requests} == {"identity"}


def test_a_slice_is_one_request_for_its_bytes(server, array):
    assert_same(array[SOME_ROWS], DATA[SOME_ROWS])
    assert [request.sent for request in server.requests] == [100 * ROW_BYTES]


@pytest.mark.parametrize("rows", [slice(2000, 2200, 2), list(range(2199, 2000, -3))])
def test_neighbouring_rows_share_a_request(server, array, rows):
    assert_same(array[rows], DATA[rows])
    assert len(server.requests) == 1
    assert server.requests[0].sent <= 200 * ROW_BYTES


def test_distant_rows_do_not_fetch_what_lies_between(server):
    tall = np.tile(DATA, (8, 1))
    server.files["/tall.npy"] = npy(tall)
    assert_same(sw.open(f"{server.url}/tall.npy")[[31_000, 1000]], tall[[31_000, 1000]])
    assert sum(request.sent for request in server.requests) <= FIRST_BYTES + 2 * ROW_BYTES


def test_shards_are_fetched_at_the_same_time(server, command, monkeypatch):
    """The first request for a payload is never answered, so a later one was made beside it."""

    def hold_payloads(request, reply):
        if not request.headers["Range"].startswith("bytes=0-"):
            held.append(request.path)
            reply.cut_at, reply.stall = -1, True

    held = []
    server.script = hold_payloads
    server.files.update({f"/big{i}.npy": npy(np.tile(DATA, (4, 1))) for i in range(4)})
    monkeypatch.setenv("SHARDWISE_HTTP_TIMEOUT", "600")
    with subprocess.Popen(command.argv("read", server.url + "/big{0..3}.npy", "--threads", 2)) as p:
        deadline = time.monotonic() + 20
        while len(held) < 2 and p.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        p.kill()
    assert len(held) >= 2


def test_verifying_twenty_rows_fetches_them_and_the_indices(server, command, tmp_path):
    server.publish(checks.build_corpus(command, tmp_path / "c"), "/c")
    report = command.json("corpus", "verify", f"{server.url}/c")
    assert (report["pass"], report["rows_compared"]) == (True, 20)
    payload = server.asked_for("series.f16")
    assert sum(r.sent for r in payload) <= 20 * checks.CORPUS_ROW_BYTES + FIRST_BYTES
    assert len(payload) <= 1 + 20
    assert len(server.requests) - len(payload) <= 26
    assert [name for name, result in report["checksums"].items() if result != "matches"] == [
        "series.f16"
    ]
    text = command("corpus", "verify", f"{server.url}/c").stdout
    assert "series.f16 is not tested at an address, so 580 rows are not checked" in text
    checks.check_corpus(command, f"{server.url}/c", tmp_path / "c")

    damaged = bytearray(server.files["/c/series.f16"])
    damaged[-1] ^= 1
    server.files["/c/series.f16"] = bytes(damaged)
    report = command.json("corpus", "verify", f"{server.url}/c", status=1)
    assert [bad["row"] for bad in report["first_bad_rows"]] == [checks.CORPUS_ROWS - 1]

    server.files["/c/series_mean.f32"] = bytes(4 * checks.CORPUS_ROWS)
    report = command.json("corpus", "verify", f"{server.url}/c", "--rows", 0, status=1)
    assert report["checksums"]["series_mean.f32"] == "differs"


def test_the_small_tensors_of_a_set_share_requests(server):
    arrays = {f"t{i:04}": np.full(100, i, np.float32) for i in range(4000)}
    server.files["/many.safetensors"] = safetensors.numpy.save(arrays)
    opened = sw.open_set(f"{server.url}/many.safetensors")
    server.requests.clear()
    sw.assert_close(sw.load_set(opened, threads=2), arrays, exact=True)
    assert len(server.requests) < 40
    assert sum(request.sent for request in server.requests) < 3 * 4000 * 400
    server.requests.clear()
    assert len(sw.load_set(opened, only="*00")) == 40
    assert sum(request.sent for request in server.requests) == 40 * 400
