"""Ctrl-C before a commit leaves the old data, however short the work is."""

import signal

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, names_in

OLD = np.arange(8.0)


def test_a_handler_runs_before_a_short_save_commits(tmp_path):
    sw.save(tmp_path, OLD)
    before, stage = names_in(tmp_path), tmp_path / ".shardwise-stage"

    def interrupt_once_staged(*_):
        if stage.exists():
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            raise KeyboardInterrupt

    usual = signal.signal(signal.SIGALRM, interrupt_once_staged)
    signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
    try:
        with pytest.raises(KeyboardInterrupt):
            sw.save(tmp_path, -OLD, overwrite=True)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)
    assert_same(sw.load(tmp_path), OLD)
    assert names_in(tmp_path) == before
