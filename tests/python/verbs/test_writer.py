"""`Writer`: rows that arrive in batches."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shardwise as sw
from helpers import (
    assert_same,
    flip_bit,
    mentions,
    names_in,
    numpy_load,
    random_array,
    refused,
    shard_paths,
)
from interface import RELEASES

X = random_array((3000, 37))
Y = np.arange(3000)


def die(writer):
    """Leaves the folder as a kill would."""
    del writer._native


def crashed(folder, rows=1000, **options):
    writer = sw.Writer(folder, shard_bytes=50_000, **options)
    start = writer.rows
    writer.append({"x": X[start:rows], "y": Y[start:rows]})
    writer.commit({"next": rows})
    writer.append({"x": X[::-1], "y": Y[::-1]})
    die(writer)
    return folder


def bytes_written():
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


@given(
    st.sampled_from(["u1", "f4", "?", "g", "<U3", "i2,f8", ml_dtypes.bfloat16]),
    st.sampled_from([(), (5,), (0,), (3, 700)]),
    st.lists(st.lists(st.integers(0, 40), min_size=1, max_size=3), min_size=1, max_size=3),
    st.sampled_from([300, 70_000, 2**30]),
)
def test_any_batches_give_what_save_would(tmp_path_factory, dtype, row_shape, sessions, size):
    folder = tmp_path_factory.mktemp("run")
    whole = random_array((sum(map(sum, sessions)), *row_shape), dtype)
    for counts in sessions:
        with sw.Writer(folder, shard_bytes=size, append=True) as writer:
            for count in counts:
                writer.append(whole[writer.rows :][:count])
                writer.commit()
                assert_same(sw.load(folder), whole[: writer.rows])
    assert_same(sw.load(folder), whole)
    assert_same(sw.load(folder, mmap=True), whole)
    assert json.loads((folder / "_shardwise.json").read_text())["digest"] == sw.digest(whole)
    if dtype is not ml_dtypes.bfloat16:
        assert_same(numpy_load(folder), whole)
    assert not list(folder.glob(".*"))


def test_named_arrays_are_ordinary_folders_with_the_sets_digest(tmp_path, command):
    arrays = {"layer_0": X, "layer_1": X[::-1].copy(), "y": Y}
    with sw.Writer(tmp_path, shard_bytes=100_000) as writer:
        for i in range(0, 3000, 500):
            writer.append(
                {name: arrays[name][i : i + 500] for name in sorted(arrays)[:: (-1) ** i]}
            )
    assert sw.digest(tmp_path) == sw.digest(arrays)
    for name, array in arrays.items():
        assert_same(sw.load(f"{tmp_path}/:{name}"), array)
        assert_same(numpy_load(tmp_path / name), array)
    assert max(path.stat().st_size for path in shard_paths(tmp_path / "layer_0")) < 110_000
    command("read", tmp_path)


def test_after_a_crash_the_folder_is_its_last_commit(tmp_path, command):
    folder = crashed(tmp_path / "run")
    assert sw.digest(folder) == sw.digest({"x": X[:1000], "y": Y[:1000]})
    assert_same(sw.load(f"{folder}/:x", mmap=True), X[:1000])
    assert_same(sw.load(folder / "y"), Y[:1000])
    command("read", folder)
    crashed(folder, 2000, append=True)
    assert_same(sw.load(folder / "y"), Y[:2000])
    with refused("not closed", "folder itself", kind=OSError):
        sw.load(folder / "y" / "*.npy")
    with sw.Writer(folder, append=True) as writer:
        assert (writer.rows, writer.state) == (2000, {"next": 2000})
    assert_same(numpy_load(folder / "x"), X[:2000])


def test_damage_to_committed_rows_is_found(tmp_path, command):
    folder = crashed(tmp_path / "run")
    flip_bit(next(folder.glob(".shardwise-rows/*-0-shard_0001.npy")), 9000)
    assert "checksum" in command("read", folder, status=1).stderr
    with refused("not extended"):
        sw.Writer(folder, append=True)
    assert "checksum" in command("read", folder, status=1).stderr


KILLED = """
import sys, numpy as np, shardwise as sw
with sw.Writer(sys.argv[1], shard_bytes=300_000, append=True) as w:
    for i in range(w.state.get("next", 0), 10**9):
        w.append({"x": np.full((7, 900), i, "f4"), "y": np.full(7, i)})
        w.commit({"next": i + 1})
        print(i + 1, flush=True)
"""


def test_real_kills_lose_no_commit_that_returned(tmp_path):
    for _ in range(3):
        with subprocess.Popen([sys.executable, "-c", KILLED, tmp_path], stdout=-1) as job:
            returned = [int(job.stdout.readline()) for _ in range(20)][-1]
            with refused("another process", kind=OSError):
                sw.Writer(tmp_path, append=True)
            job.send_signal(signal.SIGKILL)
        found = sw.load_set(tmp_path)
        assert len(found["y"]) >= 7 * returned
        assert_same(found["y"], np.arange(len(found["y"]) // 7).repeat(7))
        assert_same(found["x"][:, -1].copy(), found["y"].astype("f4"))


@pytest.mark.parametrize("mmap", [False, True])
def test_readers_keep_the_rows_that_they_opened(tmp_path, mmap):
    sw.save(tmp_path, X[:100])
    readers = {100: sw.open(tmp_path, mmap=mmap)}
    with sw.Writer(tmp_path, shard_bytes=200_000, append=True) as writer:
        for end in (700, 1500, 3000):
            writer.append(X[writer.rows : end])
            writer.commit()
            readers[end] = sw.open(tmp_path, mmap=mmap)
        pickled = pickle.dumps(readers[700])
        assert_same(readers[700][:], X[:700])
    for end, reader in readers.items():
        assert_same(reader[:], X[:end])
    assert_same(pickle.loads(pickled)[:], X[:700])


def test_a_reader_never_takes_a_later_file_for_its_own(tmp_path):
    with sw.Writer(tmp_path) as writer:
        writer.append(X)
        writer.commit()
        pickled = pickle.dumps(sw.open(tmp_path))
    sw.save(tmp_path, -X, overwrite=True)
    with refused("changed after it was opened", kind=OSError):
        pickle.loads(pickled)[5]


def test_a_reader_sees_whole_commits_while_writers_come_and_go(tmp_path):
    def write():
        for _ in range(10):
            with sw.Writer(tmp_path, shard_bytes=9000, append=True) as writer:
                for _ in range(10):
                    writer.append({"x": X[writer.rows :][:30], "y": Y[writer.rows :][:30]})
                    writer.commit()

    crashed(tmp_path, 0)
    thread = threading.Thread(target=write)
    thread.start()
    rows = 0
    while rows < 3000:
        was_alive = thread.is_alive()
        found = sw.load_set(tmp_path)
        assert len(found["y"]) >= (rows if was_alive else 3000)
        rows = len(found["y"])
        assert_same(found["x"], X[:rows])
    thread.join()


def test_a_commit_costs_what_was_added(tmp_path):
    sw.save(tmp_path, X, num_shards=300)
    with sw.Writer(tmp_path, append=True) as writer:
        writer.commit({"next": 0})
        before = bytes_written()
        for i in range(200):
            writer.append(X[i : i + 1])
            writer.commit({"next": i + 1})
        assert bytes_written() - before < 200 * 1000
    assert len(shard_paths(tmp_path)) == 301


def test_the_journal_does_not_keep_every_state(tmp_path):
    with sw.Writer(tmp_path) as writer:
        for i in range(40):
            writer.append(X[i : i + 1])
            writer.commit({"step": i, "text": "x" * 100_000})
        assert (tmp_path / ".shardwise-rows" / "journal").stat().st_size < 1_000_000
        assert_same(sw.load(tmp_path), X[:40])


@pytest.mark.parametrize(
    ("batch", "fragments"),
    [
        ({"x": X[:5].astype("f8"), "y": Y[:5]}, ["float32", "float64"]),
        ({"x": X[:5], "y": Y[:5, None]}, ["shape ()", "shape (1,)"]),
        ({"x": X[:5], "y": Y[:4]}, ["4 rows", "as many"]),
        ({"x": X[:5]}, ["'x', 'y'", "the batch has 'x'"]),
        ({"x": X[:1], "y": 3}, ["'y'", "no rows"]),
        ({"x": X[:5], "../y": Y[:5]}, ["cannot name"]),
        (X[:5], ["no name"]),
        ({}, ["no arrays"]),
        ({"x": X[:2], "y": ["good", "bad"]}, ["batch['y']", "is text"]),
    ],
)
def test_a_wrong_batch_is_refused_and_changes_nothing(tmp_path, batch, fragments):
    with sw.Writer(tmp_path) as writer:
        writer.append({"x": X[:9], "y": Y[:9]})
        with refused(*fragments):
            writer.append(batch)
        writer.append({"y": Y[9:], "x": X[9:]})
    assert sw.digest(tmp_path) == sw.digest({"x": X, "y": Y})


def test_a_batch_that_fails_half_way_is_never_committed(tmp_path):
    overflows = sw.open(sw.save(tmp_path / "y", Y).shards[0].name, dtype="int8")
    with sw.Writer(tmp_path / "run") as writer:
        writer.append({"x": X[:9], "y": Y[:9].astype("i1")})
    writer = sw.Writer(tmp_path / "run", append=True)
    with refused("int8"):
        writer.append({"x": X, "y": overflows})
    with refused("last commit", kind=OSError):
        writer.close()
    assert sw.Writer(tmp_path / "run", append=True).rows == 9


def test_an_exception_drops_only_what_was_not_committed(tmp_path):
    def job():
        with sw.Writer(tmp_path) as writer:
            writer.append(X[:10])
            writer.commit({"next": 1})
            writer.append(X)
            writer.state["next"] = 2
            raise KeyError

    with pytest.raises(KeyError):
        job()
    assert_same(numpy_load(tmp_path), X[:10])
    assert sw.Writer(tmp_path, append=True).state == {"next": 1}


def test_the_state_comes_back_exactly_even_with_no_rows(tmp_path):
    state = {
        "rng": np.random.default_rng(1).bit_generator.state,
        "best": -np.inf,
        "é\udcff": [0.1, None],
    }
    with sw.Writer(tmp_path) as writer:
        writer.state.update(state, step=np.int64(3))
        for bad, fragment in [({1: 2}, "key 1"), ({"a": {3}}, "set"), ([], "dict")]:
            with refused(fragment, kind=TypeError):
                writer.commit(bad)
    for _ in range(2):
        with sw.Writer(tmp_path, append=True) as writer:
            assert writer.state == {**state, "step": 3}
            writer.append(X[:3])
    sw.save(tmp_path, X, overwrite=True)
    assert sw.Writer(tmp_path, append=True).state == {}


def test_nothing_is_replaced_unasked_or_before_the_first_commit(tmp_path):
    crashed(tmp_path)
    sw.save(tmp_path / "mine", Y)
    with refused("append=True", "overwrite=True", kind=FileExistsError):
        sw.Writer(tmp_path)
    writer = sw.Writer(tmp_path, overwrite=True)
    writer.append(X[:5])
    die(writer)
    assert len(sw.open(f"{tmp_path}/:x")) == 1000
    with sw.Writer(tmp_path, overwrite=True) as writer:
        writer.append({"x": Y[:5]})
        writer.commit()
        assert sorted(sw.open_set(tmp_path)) == ["mine/shard", "x"]
    assert names_in(tmp_path) == ["mine", "x"]
    assert_same(numpy_load(tmp_path / "x"), Y[:5])
    with refused("grow together"):
        sw.Writer(tmp_path / "x", append=True)


def test_an_array_that_save_made_is_not_replaced_by_a_name(tmp_path):
    sw.save(tmp_path / "x", X)
    with sw.Writer(tmp_path, append=True) as writer, refused("exists", kind=FileExistsError):
        writer.append({"x": X})
    assert_same(sw.load(tmp_path / "x"), X)


def test_other_writers_respect_a_writer_that_died(tmp_path, command):
    writer = sw.Writer(tmp_path)
    writer.append(X)
    writer.commit()
    die(writer)
    assert mentions(command("write", "--shard-dir", tmp_path, status=2).stderr, "did not close")
    command("reshard", tmp_path, tmp_path, "--num-shards", 2, "--overwrite")
    assert_same(numpy_load(tmp_path), X)
    assert not list(tmp_path.glob(".*"))


def test_it_extends_what_the_first_release_saved(tmp_path):
    manifests = [path for release in RELEASES for path in release.rglob("_shardwise.json")]
    assert manifests
    for i, manifest in enumerate(manifests):
        folder = shutil.copytree(manifest.parent, tmp_path / str(i))
        old = sw.load(folder)
        with sw.Writer(folder, append=True) as writer:
            writer.append(old)
        assert sw.digest(folder) == sw.digest(np.concatenate([old, old]))
        assert json.loads((folder / manifest.name).read_text())["digest"] == sw.digest(folder)
    folder = shutil.copytree(manifest.parent, tmp_path / "damaged")
    flip_bit(shard_paths(folder)[0], shard_paths(folder)[0].stat().st_size - 1)
    with pytest.raises(sw.Error, match="not extended"):
        sw.Writer(folder, append=True)


def test_new_rows_are_as_private_as_the_old(tmp_path):
    sw.save(tmp_path, X)
    (tmp_path / "shard_0000.npy").chmod(0o600)
    with sw.Writer(tmp_path, append=True) as writer:
        writer.append(X)
        writer.commit()
        assert {path.stat().st_mode & 0o777 for path in tmp_path.glob(".*-rows/*")} == {0o600}
    assert (tmp_path / "shard_0001.npy").stat().st_mode & 0o777 == 0o600


def test_it_outlives_a_change_of_folder_and_a_forked_child(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with sw.Writer("run") as writer:
        os.chdir("/")
        writer.append(X)
        if (child := os.fork()) == 0:
            try:
                writer.close()
            finally:
                os._exit(0 if isinstance(sys.exc_info()[1], sw.Error) else 1)
        assert os.waitpid(child, 0)[1] == 0
    assert_same(sw.load(tmp_path / "run"), X)
    with refused("closed"):
        writer.append(X)


def test_resharding_keeps_the_state_and_the_names(tmp_path, command):
    with sw.Writer(tmp_path / "run") as writer:
        writer.append({"x": X, "y": Y})
        writer.state["next"] = 7
    command("reshard", tmp_path / "run/x", tmp_path / "run/x", "--num-shards", 3, "--overwrite")
    sw.save(tmp_path / "run/y", Y[::-1], overwrite=True)
    with refused("hide", kind=FileExistsError):
        sw.save(tmp_path / "run", X)
    with refused("hide", kind=FileExistsError):
        sw.save(tmp_path / "run", {"z": X})
    assert sorted(next(iter(sw.Batches(tmp_path / "run", batch_size=2)))) == ["x", "y"]
    command("reshard", tmp_path / "run/y", tmp_path / "y", "--dtype", "int32")
    with sw.Writer(tmp_path / "run", append=True) as writer:
        assert writer.state == {"next": 7}
        writer.append({"x": X, "y": Y})
    assert sw.Writer(tmp_path / "y", append=True).state == {"next": 7}


@pytest.mark.parametrize("is_dead", [False, True])
def test_an_open_writers_subfolders_take_no_other_writer(tmp_path, is_dead):
    with sw.Writer(tmp_path) as writer:
        writer.append({"x": X[:9]})
    writer = sw.Writer(tmp_path, append=True)
    writer.append({"x": X[9:]})
    writer.commit()
    if is_dead:
        die(writer)
    with refused("belongs to a Writer", kind=FileExistsError):
        sw.save(tmp_path / "x", X[:9], num_shards=3, overwrite=True)
    with refused("belongs to a Writer", kind=FileExistsError):
        sw.Writer(tmp_path / "x", overwrite=True)
    sw.save(tmp_path / "other", Y)
    (sw.Writer(tmp_path / "x" / "..", append=True) if is_dead else writer).close()
    assert_same(numpy_load(tmp_path / "x"), X)


def test_rows_that_a_model_would_hide_or_a_link_mislead_are_refused(tmp_path):
    sw.save(tmp_path / "model", {"x": X})
    with refused("model.safetensors", "hide", kind=FileExistsError):
        sw.Writer(tmp_path / "model", overwrite=True)
    with sw.Writer(tmp_path / "run") as writer:
        (tmp_path / "run" / "x").symlink_to(tmp_path / "model")
        with refused("symbolic link"):
            writer.append({"x": X})


def test_a_copy_of_a_named_array_is_left_alone(tmp_path):
    with sw.Writer(tmp_path) as writer:
        writer.append({"x": X})
    shutil.copytree(tmp_path / "x", tmp_path / "backup")
    for option in ("append", "overwrite"):
        with sw.Writer(tmp_path, **{option: True}) as writer:
            writer.append({"x": X[:5]})
    with sw.Writer(tmp_path / "backup", append=True) as writer:
        writer.append(X)
    assert_same(sw.load(tmp_path / "backup"), np.concatenate([X, X]))


def test_rows_for_a_private_subfolder_are_private_meanwhile(tmp_path):
    (tmp_path / "x").mkdir(0o700)
    with sw.Writer(tmp_path) as writer:
        writer.append({"x": X, "y": Y})
        assert (tmp_path / ".shardwise-rows").stat().st_mode & 0o777 == 0o700


def test_an_interrupt_just_after_a_commit_does_not_bring_the_old_state_back(tmp_path):
    class Interrupted:
        def commit(self, text):
            native.commit(text)
            raise KeyboardInterrupt

    with sw.Writer(tmp_path) as writer:
        writer.append(X)
        native, writer._native = writer._native, Interrupted()
        with pytest.raises(KeyboardInterrupt):
            writer.commit({"next": 1})
        writer._native = native
    assert sw.Writer(tmp_path, append=True).state == {"next": 1}
