"""Reading from threads and forked children, and stopping with Ctrl-C."""

import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from helpers import assert_same
from remote_checks import DATA, SHARD_RANGE
from scripted_server import Reply


def test_threads_share_an_array(array):
    with ThreadPoolExecutor(8) as pool:
        parts = list(pool.map(lambda first: array[first : first + 100], range(0, 4000, 100)))
    assert_same(np.concatenate(parts), DATA)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_children_and_their_parent_read_at_once(array):
    def read(first):
        for row in range(first, 4000, 130):
            assert_same(array[row : row + 9], DATA[row : row + 9])

    read(0)  # It leaves a connection open for the children to inherit.
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=read, args=(first,), daemon=True) for first in (30, 60, 90)]
    for child in children:
        child.start()
    read(10)
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0, 0]
    read(20)


@pytest.mark.parametrize("during", ["header", "payload", "wait"])
@pytest.mark.parametrize("front", ["command", "python"])
def test_ctrl_c_ends_a_read_that_is_stuck(server, command, monkeypatch, front, during):
    def get_stuck(request, reply):
        if during == "wait":
            server.stalled.set()
            return Reply(503)
        if during == "header" or not request.headers["Range"].startswith("bytes=0-"):
            reply.cut_at, reply.stall = 10, True
        return None

    server.script = get_stuck
    monkeypatch.setenv("SHARDWISE_HTTP_TIMEOUT", "600")
    monkeypatch.setenv("SHARDWISE_HTTP_BACKOFF", "60")
    source = f"{server.url}/emb/{SHARD_RANGE}"
    python = [sys.executable, "-c", "import sys, shardwise; shardwise.load(sys.argv[1])", source]
    argv = command.argv("read", source) if front == "command" else python
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as process:
        try:
            assert server.stalled.wait(30)
            process.send_signal(signal.SIGINT)
            assert process.wait(15) in (-signal.SIGINT, 128 + signal.SIGINT)
        finally:
            process.kill()
