"""What `Batches` reads, and how it reaches the caller. test_batches_order.py has the order."""

import copy
import itertools
import multiprocessing
import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import ml_dtypes
import numpy as np
import pytest
import zarr
from numpy.lib.stride_tricks import sliding_window_view

import shardwise as sw
from device_helpers import on_fake_gpus
from handmade_corpus import write_shard
from helpers import assert_same, flip_bit, random_array, refused, save_npy, save_shards

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

DATA = random_array((61, 3, 2))


def order(size, **options):
    return list(sw.Batches(np.arange(size), **options))


def listed(batches):
    return [(batch["row"] if isinstance(batch, dict) else batch).tolist() for batch in batches]


def assert_rows(batches, expected, **options):
    for batch, rows in zip(batches, order(len(expected), **options), strict=True):
        assert_same(batch, expected[rows])
        assert batch.flags.writeable


def shards(folder, data=DATA):
    return save_shards(folder, np.split(data, [20, 21, 21]))


def compressed(folder):
    np.savez_compressed(folder / "a.npz", x=DATA, y=DATA[:3])
    return f"{folder}/a.npz:x"


SOURCES = {
    "folder": shards,
    "list of files": lambda folder: sorted(shards(folder).iterdir()),
    "mapped": lambda folder: sw.open(shards(folder), mmap=True),
    "saved": lambda folder: sw.save(folder, DATA, num_shards=3) and folder,
    "big-endian Fortran": lambda f: save_npy(f / "a.npy", np.asfortranarray(DATA, ">f4")),
    "compressed": compressed,
    "view": lambda folder: sw.open(shards(folder, DATA[::-1])).view[::-1],
    "memory": lambda _: DATA,
}


@pytest.mark.parametrize("kind", SOURCES)
def test_rows_and_windows_of_any_source_are_numpys(tmp_path, kind):
    source, options = SOURCES[kind](tmp_path), {"batch_size": 4, "epochs": 4, "seed": 9}
    batches = sw.Batches(source, **options)
    assert_rows(batches, DATA, **options)
    assert_rows(pickle.loads(pickle.dumps(batches)), DATA, **options)
    for window, stride in (1, None), (7, None), (7, 1), (7, 6), (2, 9), (61, 2**64 - 1):
        windows = np.moveaxis(sliding_window_view(DATA, window, axis=0), -1, 1)
        expected = windows[:: min(stride or window, 61)]
        assert_rows(
            sw.Batches(source, window=window, stride=stride, **options), expected, **options
        )


def test_a_mixture_of_raw_token_files_gives_windows_of_each(tmp_path):
    np.arange(1000, dtype="u2").tofile(tmp_path / "web.bin")
    np.arange(70_000, 70_500, dtype=">u4").tofile(tmp_path / "code.bin")
    web = sw.open(tmp_path / "web.bin", raw="uint16", dtype="int64")
    code = sw.open(tmp_path / "code.bin", raw=">u4", dtype="int64")
    (batch,) = sw.Batches([web, code], weights=[2, 1], window=11, stride=10, batch_size=140)
    assert_same(batch, batch[:, :1] + np.arange(11))
    assert set(batch[:, 0]) < {*range(0, 990, 10), *range(70_000, 70_490, 10)}
    assert (len(set(batch[:, 0])), (batch[:, 0] >= 70_000).sum()) == (140, 47)


def test_named_arrays_stay_aligned(tmp_path):
    labels = np.arange(61)
    np.savez(tmp_path / "both.npz", y=labels, x=DATA)
    mapping = {"x": str(shards(tmp_path / "x")), "y": labels}
    for source, weights in [
        (mapping, None),
        (tmp_path / "both.npz", None),
        (sw.open_set(tmp_path / "both.npz"), None),
        ([mapping, tmp_path / "both.npz"], [1, 1]),
    ]:
        batches = sw.Batches(source, weights=weights, window=2, batch_size=5)
        assert len(batches) == 6 * len(weights or [1])
        for batch in pickle.loads(pickle.dumps(batches)):
            assert sorted(batch) == ["x", "y"]
            assert_same(batch["x"], DATA[batch["y"]])
    assert list(sw.Batches({"only": labels}, batch_size=2)[0]) == ["only"]


@pytest.mark.parametrize(
    ("source", "options", "fragments"),
    [
        ({"x": DATA, "y": DATA[1:]}, {}, ["'y' has 60", "'x' has 61"]),
        ({}, {}, ["no arrays"]),
        ([], {}, ["empty"]),
        ([], {"weights": []}, ["at least one source"]),
        (np.float32(1), {}, ["0-d"]),
        (DATA[:0], {}, ["no rows"]),
        (DATA, {"window": 62}, ["61 rows", "62", "reshape(-1)"]),
        (DATA, {"stride": 2}, ["window="]),
        (DATA, {"batch_size": 62}, ["62", "only 61"]),
        (DATA, {"batch_size": 0}, ["batch_size"]),
        (DATA, {"position": 31}, ["at most 30"]),
        (DATA, {"rank": 1}, ["together"]),
        (DATA, {"framework": "jax"}, ["framework"]),
        (DATA, {"weights": [1]}, ["list of sources"]),
        (DATA, {"start": 3}, ["start", "list"]),
        (DATA, {"start": []}, ["start", "1, not 0"]),
        (DATA, {"start": [-1]}, ["start", "at least 0"]),
        ([DATA, DATA], {}, ["weights=", "concatenate", "dict"]),
        ([DATA, DATA], {"weights": [1]}, ["weights", "2, not 1"]),
        ([DATA, DATA], {"weights": [0, 0]}, ["above 0"]),
        ([DATA, DATA], {"weights": [1, -1]}, ["negative"]),
        ([DATA, DATA], {"weights": [1, np.nan]}, ["finite"]),
        ([DATA, DATA[:, 0]], {"weights": [1, 1]}, ["(3, 2)", "(2,)"]),
        ([DATA, DATA.view("i4")], {"weights": [1, 1]}, ["int32", "float32", "dtype="]),
        ([{"x": DATA}, {"y": DATA}], {"weights": [1, 1]}, ["same names"]),
        ([{"array": DATA}, DATA], {"weights": [1, 1]}, ["same names"]),
    ],
)
def test_what_makes_no_batches_is_refused_at_once(source, options, fragments):
    with refused(*fragments):
        sw.Batches(source, **{"batch_size": 2} | options)


def test_shards_that_do_not_join_are_not_taken_for_a_set(tmp_path):
    with refused("shard_0001", "shape"):
        sw.Batches(save_shards(tmp_path, [DATA, DATA[:, 0]]), batch_size=2)


def test_indices_in_any_order_and_from_many_threads_give_the_loops_batches():
    batches = sw.Batches(np.arange(600), batch_size=3)
    expected = listed(batches)
    indices = [*range(50), 7, 8, 9, 9, -1, *range(190, 200), *range(200)]
    assert listed(batches[index] for index in indices) == [expected[at] for at in indices]
    with ThreadPoolExecutor(4) as pool:
        assert listed(pool.map(batches.__getitem__, indices)) == [expected[at] for at in indices]
    with refused("200", kind=IndexError):
        batches[200]


def test_memory_is_used_again_only_once_nothing_refers_to_it():
    data = np.arange(3000).reshape(-1, 3)
    batches = sw.Batches(data, batch_size=2, shuffle=False)
    kept = [batch[1] for step, batch in enumerate(batches) if step % 7 == 0]
    assert_same(np.stack(kept), data[1::14])


def bytes_read():
    with open("/proc/self/io") as file:
        return int(file.readline().split()[1])


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(
    "loop", [iter, lambda batches: map(batches.__getitem__, itertools.count())]
)
def test_it_reads_a_bounded_way_ahead_on_a_thread_that_ends_with_it(tmp_path, loop):
    path = save_npy(tmp_path / "a.npy", np.zeros((64, 2**16), "u1"))
    threads, before = set(os.listdir("/proc/self/task")), bytes_read()
    batches = loop(sw.Batches(path, batch_size=16, epochs=None, threads=1))
    next(batches), next(batches)
    eventually(lambda: bytes_read() - before >= 4 * 2**20)
    time.sleep(0.1)
    assert bytes_read() - before < 8 * 2**20
    del batches
    eventually(lambda: set(os.listdir("/proc/self/task")) <= threads)


def test_an_error_comes_at_the_step_that_has_it(tmp_path):
    values = np.arange(40)
    values[25] = 300
    narrow = sw.open(save_npy(tmp_path / "a.npy", values), dtype="uint8")
    batches = iter(sw.Batches(narrow, batch_size=4, shuffle=False))
    assert listed(itertools.islice(batches, 6)) == values[:24].reshape(6, 4).tolist()
    with refused("300", "uint8"):
        next(batches)


@pytest.mark.parametrize("shuffle", [False, True])
def test_damage_that_is_found_while_reading_ahead_is_reported(tmp_path, shuffle):
    sw.save(tmp_path, random_array((4000, 64)), num_shards=2)
    damaged = max(tmp_path.glob("*.npy"))
    flip_bit(damaged, damaged.stat().st_size - 5000)
    with refused(damaged.name):
        list(sw.Batches(tmp_path, batch_size=100, shuffle=shuffle))


def run(script):
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_a_loop_goes_on_in_both_processes_after_a_fork_and_may_be_left_at_exit():
    run("""
import os, numpy as np, shardwise as sw
batches = iter(sw.Batches(np.arange(900), batch_size=1, shuffle=False))
next(batches)
child = os.fork()
assert [next(batches)[0] for _ in range(99)] == list(range(1, 100))
assert not child or os.waitpid(child, 0)[1] == 0
""")


def test_sources_that_python_reads_are_batched_too(tmp_path):
    stored = zarr.create_array(tmp_path / "z", data=DATA, chunks=(8, 3, 2))
    assert_rows(sw.Batches(stored, batch_size=4), DATA, batch_size=4)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = DATA
        for _, dataset in file.items():  # This holds h5py's lock.
            assert_rows(sw.Batches(dataset, batch_size=4), DATA, batch_size=4)
    run(f"""
import zarr, shardwise as sw
batches = iter(sw.Batches(zarr.open("{tmp_path}/z"), batch_size=4, epochs=None))
next(batches)
""")


@pytest.fixture(params=["Batches", "Windows"])
def make(request, tmp_path):
    """Makes batches of 4 of the numbers below 24."""
    if request.param == "Batches":
        path = save_npy(tmp_path / "a.npy", np.arange(24))
        return lambda **options: sw.Batches(path, batch_size=4, **options)
    write_shard(tmp_path, [8] * 24)
    return lambda **options: sw.corpus.Windows(tmp_path, window=4, batch_size=4, **options)


def test_set_epoch_chooses_an_epoch_of_the_one_sequence(make):
    place = {"rank": 1, "world_size": 2}
    whole, batches = listed(make(epochs=5, **place)), make(**place)
    assert listed(batches) == listed(batches) == whole[:3]
    for epoch in 3, 0, 4, 4:
        batches.set_epoch(epoch)
        expected = whole[3 * epoch : 3 * epoch + 3]
        assert listed(batches) == listed(batches[at] for at in range(len(batches))) == expected
    with refused("epoch", "at least 0"):
        batches.set_epoch(-1)


def test_set_epoch_leaves_copies_and_a_running_loop_alone(make):
    whole, batches = listed(make(epochs=3)), make()
    batches.set_epoch(1)
    others = iter(batches), copy.copy(batches), pickle.loads(pickle.dumps(batches))
    batches.set_epoch(2)
    assert [listed(other) for other in others] == [whole[6:12]] * 3


def test_position_skips_steps_only_in_the_epoch_that_is_resumed(make):
    whole, batches, seen = listed(make(epochs=4)), make(position=4), []
    for epoch in 1, 2, 3:
        batches.set_epoch(epoch)
        batches.set_epoch(epoch)
        seen += listed(batches)
    assert seen == whole[10:]


def test_the_epochs_of_a_mixture_follow_each_other():
    sources, options = [np.arange(100), np.arange(100, 117)], {"weights": [5, 2], "batch_size": 1}
    batches, seen = sw.Batches(sources, **options), []
    for epoch in range(3):
        batches.set_epoch(epoch)
        assert sum(batches.drawn(0)) == len(seen)
        seen += listed(batches)
    assert seen == listed(sw.Batches(sources, epochs=3, **options))


def loader(batches, workers=2, start="fork", **options):
    from torch.utils.data import DataLoader

    context = start if workers else None
    return DataLoader(
        batches, batch_size=None, num_workers=workers, multiprocessing_context=context, **options
    )


@pytest.mark.large
@pytest.mark.parametrize(
    ("workers", "start", "persistent"),
    [(0, None, False), (2, "fork", False), (2, "fork", True), (1, "spawn", True)],
)
def test_a_data_loader_gives_the_same_batches_and_follows_set_epoch(
    make, workers, start, persistent
):
    batches = make(position=2)
    batches.set_epoch(0)
    loaded = loader(batches, workers, start, persistent_workers=persistent)
    seen = listed(loaded)
    for epoch in 1, 2:
        batches.set_epoch(epoch)
        seen += listed(loaded)
    assert seen == listed(make(epochs=3))[2:]


@pytest.mark.large
def test_a_forked_rank_has_an_epoch_of_its_own(make):
    whole, batches = listed(make(epochs=3)), make()
    loaded = loader(batches, persistent_workers=True)
    assert listed(loaded) == whole[:6]

    def rank():
        own = loader(batches, persistent_workers=True)
        assert listed(own) == whole[:6]
        batches.set_epoch(2)
        assert listed(own) == whole[12:]

    child = multiprocessing.get_context("fork").Process(target=rank)
    child.start()
    child.join()
    assert (child.exitcode, listed(loaded)) == (0, whole[:6])


@pytest.mark.large
def test_what_would_repeat_or_skip_batches_in_a_data_loader_is_refused():
    import batch_jobs as jobs

    batches = sw.Batches(np.arange(40), batch_size=2, rank=1, world_size=2)
    with refused("DistributedSampler"):
        jobs.data.DistributedSampler(batches, 2, 1)
    with refused("batch_size=None"):
        next(iter(jobs.data.DataLoader(batches)))
    with refused("split_workers"):
        listed(loader(jobs.Iterated(batches)))
    split = sw.Batches(np.arange(40), batch_size=2, rank=1, world_size=2, split_workers=True)
    assert listed(loader(jobs.Iterated(split), 3)) == listed(batches)


@pytest.mark.large
@pytest.mark.parametrize("workers", [0, 2])
def test_tensors_come_in_their_own_type(tmp_path, workers):
    import torch

    x, y = torch.randn(61, 5).bfloat16(), torch.arange(61)
    torch.save({"x": x, "y": y}, tmp_path / "a.pt")
    batches = list(loader(sw.Batches(tmp_path / "a.pt", batch_size=8, framework="torch"), workers))
    assert listed(batch["y"] for batch in batches) == listed(order(61, batch_size=8))
    for batch in batches:
        assert batch["x"].dtype == torch.bfloat16
        assert torch.equal(batch["x"], x[batch["y"]])


def test_bfloat16_comes_to_numpy_too():
    data = np.arange(61).astype(ml_dtypes.bfloat16)
    assert_rows(sw.Batches(data, batch_size=4), data, batch_size=4)


def check_device(backend):
    batches = sw.Batches({"x": DATA, "y": np.arange(61)}, batch_size=8, backend=backend)
    kept = list(pickle.loads(pickle.dumps(batches)))
    for batch, rows in zip(kept, order(61, batch_size=8), strict=True):
        assert batch["x"].actual_device == backend.partition(":")[0]
        assert_same(batch["x"].numpy(), DATA[rows])
        assert_same(batch["y"].numpy(), rows)


@on_fake_gpus
def test_batches_go_to_the_device_that_is_named():
    check_device("cuda:1")
    check_device("rocm")
    with pytest.raises(sw.BackendUnavailable):
        sw.Batches("absent/", batch_size=8, backend="cuda:2")


@pytest.mark.parametrize(
    "options",
    [{}, {"window": 7}, {"epochs": None}, {"world_size": 2}, {"world_size": 3, "epochs": None}],
)
@pytest.mark.parametrize("shard", [0, 3])
def test_a_pass_over_damaged_shards_does_not_end_quietly(tmp_path, options, shard):
    sw.save(tmp_path, np.ones((4001, 64), "f4"), num_shards=4)
    flip_bit(tmp_path / f"shard_000{shard}.npy", 100_000)
    options = {"world_size": 1, **options}

    def one_pass_on_each_rank():
        for rank in range(options["world_size"]):
            batches = sw.Batches(tmp_path, batch_size=96, rank=rank, **options)
            list(itertools.islice(batches, 4001 // 96 // options["world_size"] + 1))

    with refused(f"shard_000{shard}.npy", "checksum", kind=sw.Error):
        one_pass_on_each_rank()


def test_an_epoch_that_start_has_passed_is_refused():
    batches = sw.Batches(np.arange(20), batch_size=2, start=[70], epochs=None)
    batches.set_epoch(1)
    with refused("start", "set_epoch"):
        next(iter(batches))


ABANDONS_LOOPS = """
import shardwise as sw
import zarr

array = zarr.create_array(zarr.storage.MemoryStore(), shape=(9000, 8), chunks=(500, 8), dtype="f4")
array[:] = 1
for _ in range(15):
    cycle = [iter(sw.Batches(array, batch_size=64))]
    cycle.append(cycle)
    next(cycle[0])
"""


def test_loops_over_zarr_that_are_abandoned_hang_neither_the_collector_nor_the_exit():
    run(ABANDONS_LOOPS)
