"""`sw.mpi` on real ranks. One job checks many things, because a job is slow to start."""

import gc
import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest

import shardwise as sw
from device_helpers import FAKES
from helpers import (
    assert_same,
    names_in,
    numpy_load,
    random_array,
    refused,
    require,
    save_npy,
    save_shards,
)
from mpi_helpers import assert_balanced, on_ranks, require_mpi

require_mpi()

ARRAY = random_array((1001, 3, 5), "int32")


def needs_mpi4py(test):
    return pytest.mark.large(pytest.mark.usefixtures("_mpi4py")(test))


@pytest.fixture
def _mpi4py():
    require("mpi4py", importlib.util.find_spec("mpi4py"))


@pytest.fixture
def folder(tmp_path):
    return save_shards(tmp_path / "s", np.split(ARRAY, [3, 3, 900]))


def start():
    from mpi4py import MPI

    return MPI, MPI.COMM_WORLD


def assert_tiles(comm, tile, expected):
    """The ranks' tiles are even, and in order they make up `expected`."""
    rows, offset = tile
    counts = comm.allgather(len(rows))
    assert_balanced(counts, comm.size, len(expected))
    assert offset == tile.offset == sum(counts[: comm.rank])
    assert_same(rows, expected[offset : offset + len(rows)])


@needs_mpi4py
@on_ranks(2)
def test_ranks_take_slabs_steps_and_raw_files_but_no_parquet(tmp_path):
    _, world = start()
    if world.rank == 0:
        save_shards(tmp_path / "slabs", np.split(ARRAY, 3, axis=1))
        (tmp_path / "a.bin").write_bytes(b"head" + ARRAY.astype(">i4").tobytes())
    world.Barrier()
    assert_tiles(world, sw.mpi.load(tmp_path / "slabs", axis=1), ARRAY)
    assert_tiles(world, sw.mpi.load(tmp_path / "slabs", stack=True, axis=1), ARRAY[:, :, None])
    assert_tiles(
        world, sw.mpi.load(tmp_path / "a.bin", raw=">i4", row_shape=(3, 5), offset=4), ARRAY
    )
    with refused("Parquet", "shardwise.save"):
        sw.mpi.load(tmp_path / "a.parquet:x")


@needs_mpi4py
@on_ranks(3)
def test_each_rank_gets_its_rows_and_their_offset(folder, tmp_path):
    _, world = start()
    assert_tiles(world, sw.mpi.load(folder), ARRAY)
    assert_tiles(world, sw.mpi.load(folder, world, dtype=float, threads=2), ARRAY.astype(float))
    files = [folder / "shard_0003.npy", folder / "shard_0000.npy"]
    assert_tiles(world, sw.mpi.load(files), np.concatenate([ARRAY[900:], ARRAY[:3]]))
    assert_tiles(world, sw.mpi.load(folder / "shard_0001.npy"), ARRAY[:0])

    records = random_array(2, [("a", ">u2"), ("b", "U3")])
    if world.rank == 0:
        save_npy(tmp_path / "records.npy", records)
        save_npy(tmp_path / "void.npy", ARRAY.view("V4"))
        (folder / "shard_0001.npy").unlink()
    world.Barrier()
    assert_tiles(world, sw.mpi.load(tmp_path / "records.npy"), records)
    assert_tiles(world, sw.mpi.load(tmp_path / "void.npy", stored_as="int32"), ARRAY)
    with refused("shard_0001", kind=sw.Error):
        sw.mpi.load(folder)

    rows, offset = sw.mpi.load(folder, allow_gaps=True)
    gc.collect()
    rows += 1
    assert_same(rows, ARRAY[offset : offset + len(rows)] + 1)


@needs_mpi4py
@on_ranks(3)
def test_any_group_of_ranks_may_load_without_disturbing_its_messages(folder):
    mpi, world = start()
    group = world.Split(color=world.rank % 2, key=-world.rank)
    waiting = group.irecv(source=mpi.ANY_SOURCE, tag=mpi.ANY_TAG)
    if world.rank % 2:
        assert_tiles(group, sw.mpi.load(folder / "shard_0000.npy", group), ARRAY[:3])
    else:
        assert_tiles(group, sw.mpi.load(folder, group), ARRAY)
    group.send("mine", dest=group.rank)
    assert waiting.wait() == "mine"
    assert_tiles(mpi.COMM_SELF, sw.mpi.load(folder, mpi.COMM_SELF), ARRAY)

    between = group.Create_intercomm(0, world, 2 if world.rank % 2 else 1)
    with refused("inter-communicator"):
        sw.mpi.load(folder, between)
    with refused("null"):
        sw.mpi.load(folder, mpi.COMM_NULL)
    with refused("communicator", "int", kind=TypeError):
        sw.mpi.load(folder, 0)


class Unspeakable:
    def __fspath__(self):
        raise RuntimeError("no path today")


@needs_mpi4py
@on_ranks(3, LD_LIBRARY_PATH=FAKES, FAKE_GPU_DEVICES=0)
def test_a_mistake_on_one_rank_is_raised_on_all_and_they_can_go_on(folder, tmp_path):
    mpi, world = start()
    for mistake, words, kind in [
        ({"threads": 0}, "threads", ValueError),
        ({"dtype": "float33"}, "float33", TypeError),
        ({"source": None}, "source", TypeError),
        ({"source": Unspeakable()}, "no path today", sw.Error),
        ({"backend": "gpu"}, "INVALID_BACKEND", ValueError),
        ({"backend": "cuda"}, "NVIDIA_CUDA_UNAVAILABLE", sw.BackendUnavailable),
        ({"source": folder / "shard_0000.npy"}, "", ValueError),
        ({"dtype": "float64"}, "", ValueError),
        ({"allow_gaps": True}, "", ValueError),
    ]:
        with refused(words, "rank 1", kind=kind) as caught:
            sw.mpi.load(**{"source": folder, **(mistake if world.rank == 1 else {})})
        assert len(set(world.allgather(str(caught.value)))) == 1

    with refused("absent", kind=FileNotFoundError) as caught:
        sw.mpi.load(tmp_path / "absent")
    assert caught.value.filename == str(tmp_path / "absent")
    if world.rank == 0:
        save_npy(tmp_path / "scalar.npy", np.float32(1))
    world.Barrier()
    with refused("0-d"):
        sw.mpi.load(tmp_path / "scalar.npy")
    assert_tiles(world, sw.mpi.load(folder), ARRAY)

    if (child := os.fork()) == 0:
        try:
            with refused("forked"):
                sw.mpi.load(folder)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    mpi.Finalize()
    with refused("not running"):
        sw.mpi.load(folder)


@needs_mpi4py
@on_ranks(2)
def test_a_plugin_that_one_rank_lacks_is_an_error_on_all(folder):
    if start()[1].rank == 1:
        os.environ["SHARDWISE_MPI_PLUGIN"] = str(folder / "absent.so")
    with refused("absent.so", "rank 1", kind=sw.Error):
        sw.mpi.load(folder)


@needs_mpi4py
@pytest.mark.skipif(not any(FAKES.glob("*.so.*")), reason="`make test` builds the fakes")
@on_ranks(3, LD_LIBRARY_PATH=FAKES, FAKE_GPU_DEVICES=2)
def test_tiles_go_to_the_machines_devices_in_turn(folder):
    _, world = start()
    tile = sw.mpi.load(folder, backend="cuda")
    assert tile.rows.device_name == f"Fake GPU {world.rank % 2}"
    assert_tiles(world, tile._replace(rows=tile.rows.numpy()), ARRAY)


def test_importing_starts_no_mpi_and_a_missing_mpi4py_is_named():
    script = """
import sys, shardwise.mpi
assert "mpi4py" not in sys.modules
sys.modules["mpi4py"] = None
try:
    shardwise.mpi.load("anything")
except ImportError as error:
    assert isinstance(error, shardwise.Error)
    print(error)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert "pip install mpi4py" in run.stdout, run.stderr


@needs_mpi4py
@on_ranks(3)
def test_ranks_save_their_rows_as_one_folder(tmp_path):
    _, world = start()
    whole = random_array((9001, 3, 5), "int32")
    for number, cuts in enumerate([[10, 8000], [0, 7], [9001, 9001], [5000, 5000]]):
        out = tmp_path / str(number)
        mine = np.split(whole, cuts)[world.rank]
        report = sw.mpi.save(out, mine if len(mine) else [], shard_bytes=200_000)
        assert report.digest == sw.digest(whole) == sw.digest(out)
        assert_same(numpy_load(out), whole)
        assert_same(sw.load(out, mmap=True), whole)
    sw.mpi.save(tmp_path / "none", whole[:0])
    assert_same(sw.load(tmp_path / "none"), whole[:0])


@needs_mpi4py
@on_ranks(3)
def test_a_save_that_fails_on_one_rank_leaves_the_old_folder(tmp_path):
    _, world = start()
    out, is_last = tmp_path / "out", world.rank == 2
    sw.mpi.save(out, np.array_split(ARRAY, 3)[world.rank])
    before = names_in(out)
    with refused("overwrite", kind=FileExistsError):
        sw.mpi.save(out, ARRAY)
    with refused("rank 2", "float64", "int32"):
        sw.mpi.save(out, ARRAY.astype(float) if is_last else ARRAY, overwrite=True)
    with refused("one array", kind=sw.Error):
        sw.mpi.save(out, {"x": ARRAY} if is_last else ARRAY, overwrite=True)
    with refused("rank 0 sees", kind=OSError):
        sw.mpi.save(tmp_path / "other" if is_last else out, ARRAY, overwrite=True)
    overflows = sw.open(out, dtype="int8")
    with refused("int8", "rank 2"):
        sw.mpi.save(out, overflows if is_last else ARRAY.astype("i1"), overwrite=True)
    world.Barrier()
    assert names_in(out) == before
    assert_same(sw.load(out), ARRAY)
