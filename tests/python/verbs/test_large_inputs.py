"""Very large inputs are read, and sizes that overflow are refused."""

import resource

import numpy as np
import pytest

import shardwise as sw
from helpers import (
    assert_same,
    header_text,
    npy_bytes,
    physical_memory,
    refused,
    save_npy,
    save_shards,
    sparse_npy,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.npy"


@pytest.mark.parametrize("edge", [2**31, 2**32])
def test_rows_and_offsets_past_32_bits_are_read(tmp_path, edge):
    marks = np.arange(1, 21, dtype="uint8")
    sparse_npy(tmp_path / "shard_0.npy", (edge + 10,))[-20:] = marks
    save_npy(tmp_path / "shard_1.npy", marks)
    assert sw.open(tmp_path).shape == (edge + 30,)
    assert_same(sw.load(tmp_path, rows=slice(edge - 10, None)), np.tile(marks, 2))
    assert sw.open(tmp_path)[[edge + 29, 0, edge]].tolist() == [20, 0, 11]


@pytest.mark.parametrize("fortran_order", [False, True])
def test_the_far_end_of_a_matrix_over_4_gib_is_read(path, fortran_order):
    tail = np.arange(15, dtype=">f4").reshape(3, 5)
    sparse_npy(path, (2**28, 5), ">f4", fortran_order)[-3:] = tail
    assert_same(sw.load(path, rows=slice(-3, None)), tail)


def test_more_shards_than_open_files_and_than_four_digits_are_read(command, tmp_path):
    def limit_open_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    array = np.arange(10_050 * 2, dtype="int32").reshape(-1, 2)
    folder = save_shards(tmp_path / "in", np.split(array, len(array)))
    limited = {"preexec_fn": limit_open_files}
    command("read", folder, "--threads", 8, "--out", tmp_path / "all.npy", **limited)
    assert_same(np.load(tmp_path / "all.npy"), array)
    command("reshard", folder, tmp_path / "out", "--num-shards", 200, "--threads", 8, **limited)
    assert command.json("digest", tmp_path / "out", **limited)["digest"] == sw.digest(array)


def test_a_load_larger_than_memory_is_refused_with_the_ways_out(path):
    sparse_npy(path, (physical_memory(), 4))
    with refused("memory", "rows", "open", "mmap", kind=sw.Error):
        sw.load(path)
    assert_same(sw.load(path, rows=slice(5)), np.zeros((5, 4), "uint8"))


@pytest.mark.parametrize(
    ("descr", "shape"),
    [
        ("<f8", (2**40,)),
        ("<f8", (2**61,)),
        ("|u1", (2**32, 2**32)),
        ("|u1", (2**64 + 1,)),
        ("|u1", (0, 2**63)),
        ("|u1", (2**62, 2**62, 0)),
        (f"<U{2**62 + 1}", (1,)),
        ([("a", "<f8", (2**61 + 1,))], (1,)),
    ],
    ids=str,
)
def test_sizes_that_overflow_or_that_the_file_does_not_bear_out_are_refused(path, descr, shape):
    path.write_bytes(npy_bytes(header_text(descr, shape), bytes(64)))
    with refused("data.npy"):
        sw.load(path)


def test_a_total_of_rows_that_overflows_is_refused(tmp_path):
    for index in range(4):
        (tmp_path / f"shard_{index}.npy").write_bytes(npy_bytes(header_text("|u1", (2**62, 0))))
    with refused():
        sw.open(tmp_path)
