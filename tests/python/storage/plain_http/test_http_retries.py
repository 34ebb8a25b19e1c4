"""Failures that pass are retried, and those that last are given up."""

import socket
import time

import pytest

import shardwise as sw
from helpers import assert_same, mentions, refused
from remote_checks import DATA, SHARD_RANGE, SOME_ROWS
from scripted_server import Reply
from servers import RETRIES


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504])
def test_a_passing_failure_is_retried_a_bounded_number_of_times(server, url, array, status):
    server.fail(RETRIES, lambda *_: Reply(status, body=b"x" * 100_000))
    assert_same(array[SOME_ROWS], DATA[SOME_ROWS])
    server.requests.clear()
    server.script = lambda *_: Reply(status)
    with refused(url, status, kind=OSError):
        array[SOME_ROWS]
    assert len(server.requests) == 1 + RETRIES


@pytest.mark.parametrize("status", [400, 401, 403, 405])
def test_a_refusal_is_not_retried(server, url, command, status):
    server.script = lambda *_: Reply(status)
    assert mentions(command("info", url, status=2).stderr, url, status)
    assert len(server.requests) == 1


def test_there_are_five_retries_by_default(server, url, command, monkeypatch):
    monkeypatch.delenv("SHARDWISE_HTTP_RETRIES")
    server.script = lambda *_: Reply(503)
    command("info", url, status=2)
    assert len(server.requests) == 6


@pytest.mark.parametrize("header", [{"Retry-After": 30}, {"RateLimit": '"resolvers";r=0;t=30'}])
def test_the_wait_that_a_server_asks_for_is_kept(server, url, monkeypatch, header):
    monkeypatch.setenv("SHARDWISE_HTTP_BACKOFF", "0.01")
    server.fail(1, lambda *_: Reply(429, header))
    start = time.monotonic()
    sw.open(url)
    assert time.monotonic() - start >= 30 * 0.01


@pytest.mark.parametrize("wait", ["9" * 30, "86400000", "-5", "soon"])
def test_an_absurd_wait_does_not_hang(server, url, command, wait):
    server.script = lambda *_: Reply(429, {"Retry-After": wait})
    result = command("info", url, status=2, env={"SHARDWISE_HTTP_BACKOFF": "0.0002"})
    assert mentions(result.stderr, url, 429)


@pytest.mark.parametrize("cut_at", [-1, 0, 1001])
def test_a_dropped_connection_is_survived(server, url, cut_at):
    def drop(request, reply):
        reply.cut_at = cut_at

    server.fail(RETRIES, drop)
    array = sw.open(url, threads=1)
    server.fail(RETRIES, drop)
    assert_same(array[SOME_ROWS], DATA[SOME_ROWS])


@pytest.mark.parametrize("cut_at", [-1, 0])
def test_a_server_that_always_drops_is_given_up(server, url, array, cut_at):
    server.script = lambda request, reply: setattr(reply, "cut_at", cut_at)
    with refused(url, kind=OSError):
        array[SOME_ROWS]
    # libcurl itself tries once more when a connection that it had kept turns out to be dead.
    assert len(server.requests) <= 2 + RETRIES


def test_a_parallel_load_survives_a_fault_in_each_range(server):
    def fail_once(request, reply):
        key = request.path, request.headers["Range"].split("-")[1]
        if key in seen:
            return None
        seen.add(key)
        reply.cut_at = len(reply.body) // 2
        return Reply(503) if len(seen) % 2 else None

    seen = set()
    server.script = fail_once
    assert_same(sw.load(f"{server.url}/emb/{SHARD_RANGE}", threads=4), DATA)


def stall(at):
    def script(request, reply):
        reply.cut_at, reply.stall = at, True

    return script


@pytest.mark.parametrize("at", [-1, 50])
def test_a_stall_times_out_and_is_retried(server, url, monkeypatch, at):
    monkeypatch.setenv("SHARDWISE_HTTP_TIMEOUT", "0.5")
    server.fail(1, stall(at))
    assert_same(sw.load(url), DATA)


def test_a_server_that_always_stalls_is_given_up(server, url, command):
    server.script = stall(50)
    settings = {"SHARDWISE_HTTP_TIMEOUT": "0.2", "SHARDWISE_HTTP_RETRIES": "0"}
    assert mentions(command("info", url, status=2, env=settings).stderr, url)
    assert len(server.requests) == 1


def test_a_port_where_nothing_listens_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/a.npy"
        with refused(url, "connect", kind=OSError):
            sw.open(url)


@pytest.mark.parametrize("setting", ["RETRIES=-1", "RETRIES=many", "TIMEOUT=nan", "BACKOFF=1s"])
def test_a_bad_setting_is_named(url, command, setting):
    name, value = f"SHARDWISE_HTTP_{setting}".split("=")
    assert name in command("info", url, status=2, env={name: value}).stderr
