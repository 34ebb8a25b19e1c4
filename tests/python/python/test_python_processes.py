"""The package among threads, signals, terminals and other processes."""

import contextlib
import multiprocessing
import operator
import os
import pickle
import pty
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shardwise as sw

DATA = np.arange(1 << 22, dtype=np.int32).reshape(1024, -1)

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import shardwise as sw

# A TiB, to be picked up byte by byte: many minutes of work.
ENDLESS = np.broadcast_to(np.zeros(1 << 21, "u1")[::2], (1 << 20, 1 << 20))

def once_the_gil_is_free(action):
    '''Runs the action on a thread that cannot take the GIL, only be given it.'''
    sys.setswitchinterval(1000)
    go = threading.Event()
    threading.Thread(target=lambda: (go.wait(), action()), daemon=True).start()
    go.set()

def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def run(script, *arguments, stderr=subprocess.PIPE):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), *arguments]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture
def folder(tmp_path):
    sw.save(tmp_path / "emb", DATA, num_shards=3)
    return tmp_path / "emb"


@pytest.mark.parametrize("threads", [1, 3])
def test_other_threads_run_during_work_and_ctrl_c_stops_it(threads):
    result = run(f"""
        once_the_gil_is_free(press_ctrl_c)
        try:
            sw.digest(ENDLESS, threads={threads})
        except KeyboardInterrupt:
            print("stopped", sw.digest([1]) == sw.digest([1]))
    """)
    assert result.stdout == "stopped True\n"


def test_an_interrupted_save_leaves_the_old_data(folder):
    before = sorted(os.listdir(folder))
    script = """
        once_the_gil_is_free(press_ctrl_c)
        try:
            sw.save(sys.argv[1], ENDLESS[:2048], overwrite=True)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run(script, folder).stdout == "stopped\n"
    assert sorted(os.listdir(folder)) == before
    assert sw.digest(folder) == sw.digest(DATA)


def test_the_interpreter_may_exit_while_a_daemon_thread_works():
    result = run("""
        class SlowToDie:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)

        sys.modules["slow"] = SlowToDie()
        threading.Thread(target=sw.digest, args=(ENDLESS,), daemon=True).start()
        time.sleep(0.1)
    """)
    assert result.stderr == ""


def test_a_bar_is_drawn_only_when_asked_for_and_only_on_a_terminal():
    script = """
        threading.Timer(1.5, press_ctrl_c).start()
        try:
            sw.digest(ENDLESS, threads=1, progress=sys.argv[1] == "yes")
        except KeyboardInterrupt:
            pass
    """

    def on_a_terminal(progress):
        ours, theirs = pty.openpty()
        with open(ours, "rb", buffering=0) as screen:
            with open(theirs, "wb") as terminal:
                run(script, progress, stderr=terminal)
            # Reading a closed terminal with nothing on it fails.
            with contextlib.suppress(OSError):
                return screen.read(1 << 16)
        return b""

    with ThreadPoolExecutor() as pool:
        asked, unasked = pool.submit(on_a_terminal, "yes"), pool.submit(on_a_terminal, "no")
        assert run(script, "yes").stderr == ""
    assert b"%" in asked.result()
    assert unasked.result() == b""


def test_saving_a_strided_array_makes_no_copy_of_it(tmp_path):
    script = """
        def peak_kib():
            with open("/proc/self/status") as status:
                return int(status.read().split("VmHWM:")[1].split()[0])

        array = np.ones((1 << 13, 1 << 13), ">f4").T
        before = peak_kib()
        sw.save(sys.argv[1], array, threads=2)
        print(peak_kib() - before)
    """
    assert int(run(script, tmp_path).stdout) < 64 << 10


def test_without_ml_dtypes_the_error_gives_the_ways_out(folder):
    script = """
        sys.modules["ml_dtypes"] = None
        array = sw.open(sys.argv[1], dtype="bfloat16")
        print(array.nbytes, sw.load(array, rows=[0], dtype="float32")[0, 3])
        try:
            array[0]
        except sw.Error as error:
            print(error)
    """
    works, fails = run(script, folder).stdout.splitlines()
    assert works == f"{DATA.size * 2} 3.0"
    assert "pip install ml_dtypes" in fails
    assert 'dtype="float32"' in fails


def test_threads_share_an_open_array(folder):
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(sw.open(folder).__getitem__, range(len(DATA))))
    np.testing.assert_array_equal(rows, DATA)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_reads_in_parallel_after_its_parent_has(folder):
    array = sw.open(folder, threads=4)
    array[:]

    def check():
        np.testing.assert_array_equal(array[:], DATA)

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_spawned_worker_gets_the_same_array_with_its_options(folder):
    array = sw.open(sw.open(folder, dtype="uint8", allow_overflow=True), dtype="float32")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        rows = pool.apply_async(operator.getitem, (array, [900, 2])).get(60)
    np.testing.assert_array_equal(rows, DATA[[900, 2]].astype("u1").astype("f4"), strict=True)


@pytest.mark.parametrize("source", [".", "a.npy", "a*.npy", "b.npz:x/../y[0]", ["a.npy"]], ids=str)
def test_a_relative_source_survives_a_change_of_directory(tmp_path, monkeypatch, source):
    home = tmp_path / "run[1]*"
    home.mkdir()
    np.save(home / "a.npy", DATA[:2])
    np.savez(home / "b.npz", **{"x/../y[0]": DATA[:2]})
    monkeypatch.chdir(home)
    array = sw.open(source)
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(array[:], DATA[:2])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(array))[:], DATA[:2])


def test_a_pickle_from_another_build_opens_the_source_again(folder):
    array = sw.open(sw.open(folder, dtype="uint8", allow_overflow=True), dtype="float32")
    pickled = bytearray(pickle.dumps(array))
    shape = np.array(DATA.shape, "u8").tobytes()
    pickled[pickled.index(shape) + len(shape)] ^= 1  # The build follows the shape.
    sw.save(folder, ~DATA, overwrite=True)
    expected = (~DATA).astype("u1").astype("f4")
    np.testing.assert_array_equal(pickle.loads(pickled)[:], expected, strict=True)
    sw.save(folder, DATA[:5], overwrite=True)
    with pytest.raises(sw.Error, match="has changed since it was opened"):
        pickle.loads(pickled)


@pytest.mark.parametrize("other", [DATA[:5], DATA.view("f4")], ids=["shape", "dtype"])
def test_a_pickle_notices_that_its_source_has_changed(folder, other):
    pickled = pickle.dumps(sw.open(folder))
    assert len(pickled) < 2000
    sw.save(folder, other, overwrite=True)
    with pytest.raises(sw.Error, match="after it was opened"):
        pickle.loads(pickled)[:]
