"""Real processes that are killed, that race, and that read while others write."""

import contextlib
import multiprocessing
import random
import signal
import time

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, names_in, numpy_load

CONTEXT = multiprocessing.get_context("fork")
VERSIONS = 1000
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def version(number):
    """All have one size, so that a mixture would pass every check of shapes."""
    return np.arange(600).reshape(-1, 2) * VERSIONS + number


def number_of(array):
    number = int(array[0, 0])
    assert_same(array, version(number))
    return number


def publish(folder, number):
    sw.save(folder, version(number), num_shards=6, overwrite=True, threads=1)


def assert_tidy(folder):
    assert names_in(folder) == ["_shardwise.json", *(f"shard_{i:04d}.npy" for i in range(6))]


@contextlib.contextmanager
def running(function, *args):
    process = CONTEXT.Process(target=function, args=args)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def wait_until(condition, process):
    while not condition():
        assert process.is_alive()
        time.sleep(0.0002)


def test_a_writer_killed_at_any_moment_leaves_its_last_version_or_the_next(tmp_path):
    finished = CONTEXT.RawValue("i", 0)

    def overwrite_for_ever():
        while True:
            publish(tmp_path, (finished.value + 1) % VERSIONS)
            finished.value += 1

    def kill_after(name, delay):
        with running(overwrite_for_ever) as writer:
            wait_until((tmp_path / name).exists, writer)
            time.sleep(delay)
        assert writer.exitcode == -signal.SIGKILL

    moments = random.Random(0)
    for name in [".shardwise-stage", ".shardwise-commit"] * 12:
        finished.value = 0
        publish(tmp_path, 0)
        assert_tidy(tmp_path)
        kill_after(name, moments.uniform(0, 0.003))
        found = number_of(sw.load(tmp_path))
        assert (found - finished.value) % VERSIONS in (0, 1)
        if (tmp_path / "shard_0000.npy").exists():
            assert (number_of(numpy_load(tmp_path)) - finished.value) % VERSIONS in (0, 1)
    publish(tmp_path, 0)
    assert_tidy(tmp_path)


def test_while_two_writers_race_a_reader_gets_one_version_or_an_error(tmp_path):
    def write(numbers):
        for number in numbers:
            while True:
                try:
                    publish(tmp_path, number)
                    break
                except OSError as error:
                    if "is being written by another process" not in str(error):
                        raise
                    time.sleep(0.001)

    publish(tmp_path, 0)
    seen, errors = set(), []
    with running(write, range(1, 16)) as first, running(write, range(101, 116)) as second:
        while first.is_alive() or second.is_alive():
            try:
                seen.add(number_of(sw.load(tmp_path, threads=1)))
            except OSError as error:
                errors.append(str(error))
    assert (first.exitcode, second.exitcode) == (0, 0)
    assert seen <= {*range(16), *range(101, 116)}
    assert all(str(tmp_path) in error for error in errors)
    assert number_of(sw.load(tmp_path)) in (15, 115)
    assert_tidy(tmp_path)


def test_what_a_killed_recorder_leaves_is_cleared_by_the_next_but_not_before(tmp_path):
    def record(name):
        with sw.Recorder(tmp_path / name) as run:
            run.add("key", [1.0])

    def record_for_ever():
        with sw.Recorder(tmp_path / "dead.json"):
            is_recording.set()
            signal.pause()

    is_recording = CONTEXT.Event()
    with running(record_for_ever):
        assert is_recording.wait(60)
        hidden = names_in(tmp_path)
        record("a.json")
        assert hidden
        assert names_in(tmp_path) == [*hidden, "a.json"]
    record("b.json")
    assert names_in(tmp_path) == ["a.json", "b.json"]
