"""A box reads about its own bytes and needs memory for about those, however it is stored."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, flip_bit, refused, save_npy, save_shards, sparse_npy
from scripted_server import Server

MIB = 2**20
# Rows of 64 KiB, and 16 MiB in all.
WIDE = np.arange(256 * 16384, dtype="i4").reshape(256, -1)


def bytes_read(work):
    """The result, and how much the whole process read for it."""

    def count():
        return int(Path("/proc/self/io").read_text().split()[1])

    before = count()
    return work(), count() - before


def saved(folder):
    sw.save(folder, WIDE, num_shards=4)
    return folder


def in_fortran_shards(folder):
    return save_shards(folder, map(np.asfortranarray, np.split(WIDE, 2)))


SOURCES = {
    "a file": lambda d: sw.open(save_npy(d / "a.npy", WIDE)),
    "checksums": lambda d: sw.open(saved(d)),
    "a cast that may fail": lambda d: sw.open(saved(d), dtype="uint32"),
    "a later cast": lambda d: sw.open(in_fortran_shards(d)).view.astype("uint32"),
    "Fortran shards": lambda d: sw.open(in_fortran_shards(d)),
    "slabs": lambda d: sw.open(save_shards(d, np.split(WIDE, 8, axis=1)), axis=1),
    "steps": lambda d: sw.open(save_shards(d, WIDE), stack=True),
    "views": lambda d: sw.open(saved(d)).view.T.view[::-1].view.T.view[:, ::-1],
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_a_box_reads_about_its_own_bytes(tmp_path, make):
    array = make(tmp_path)
    for key in np.s_[:, 2000:2100], np.s_[:, [5, 16000]], np.s_[20:230, 9000:9300]:
        result, count = bytes_read(lambda key=key: array[key])
        np.testing.assert_array_equal(result, WIDE[key])
        assert result.nbytes <= count < 1.3 * result.nbytes + 4096


def test_a_column_of_an_archive_is_read_alone_and_all_of_them_test_its_crc(tmp_path):
    data, path = np.arange(6000 * 1200, dtype="i4").reshape(6000, -1), tmp_path / "a.npz"
    np.savez(path, x=data)
    flip_bit(path, 1000)
    array = sw.open(path)
    result, count = bytes_read(lambda: array[:, :4])
    assert_same(result, data[:, :4])
    assert count < 2 * result.nbytes
    with refused("CRC"):
        array[:, 4:]


def test_a_box_of_each_step_reads_only_the_lines_that_cross_it(tmp_path):
    steps = np.arange(4 * 128**3, dtype="f4").reshape(4, 128, 128, 128)
    array, key = sw.open(save_shards(tmp_path, steps), stack=True), np.s_[:, 8:24, 50:66, 3:19]
    result, count = bytes_read(lambda: array[key])
    assert_same(result, steps[key])
    assert count < 4 * 16 * 16 * 128 * 4


def test_a_remote_box_fetches_a_small_part_of_each_row_in_few_requests(tmp_path):
    steps = np.arange(3 * 128**3, dtype="f4").reshape(3, 128, 128, 128)
    sw.save(tmp_path, steps, num_shards=3)
    with Server() as server:
        server.publish(tmp_path, "/steps")
        array, key = sw.open(f"{server.url}/steps/"), np.s_[:, 8:24, 50:66, 3:19]
        server.requests.clear()
        assert_same(array[key], steps[key])
        assert len(server.requests) <= 3 * 16
        assert sum(request.sent for request in server.requests) < steps.nbytes / 8


def test_mapped_shards_are_read_with_no_system_call(tmp_path):
    array = sw.open(save_shards(tmp_path, np.split(WIDE, [3, 100])), mmap=True)
    result, count = bytes_read(lambda: array[[200, 1, 50]])
    assert_same(result, WIDE[[200, 1, 50]])
    assert count < 4096


MEASURE = """
import json, sys
import numpy as np, shardwise as sw

def peak():
    return int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) * 1024

array = sw.open(sys.argv[1], threads=2, **json.loads(sys.argv[2]))
before = peak()
result = eval(sys.argv[3])
print(peak() - before - result.nbytes)
"""


@pytest.mark.parametrize(
    ("shape", "options"),
    [((2**20, 128), {}), ((2**20, 128), {"dtype": "float16"}), ((2, 2**26), {"dtype": "int8"})],
    ids=str,
)
@pytest.mark.parametrize("columns", ["array[:, 3:5]", "array[:, [100, 3]]"])
def test_two_columns_of_512_mib_need_memory_for_two_columns(tmp_path, shape, options, columns):
    sparse_npy(tmp_path / "a.npy", shape, "float32")
    argv = [sys.executable, "-c", MEASURE, tmp_path / "a.npy", json.dumps(options), columns]
    assert int(subprocess.check_output(argv)) < 64 * MIB


@pytest.fixture(scope="module")
def compressed(tmp_path_factory):
    """320 MiB in five members, which is twenty of a digest's largest tiles."""
    folder = tmp_path_factory.mktemp("compressed")
    part = np.zeros((2**18, 64), "i4")
    part[::7, ::5] = np.arange(13) + np.arange(0, 2**18, 7)[:, None] % 251
    np.savez_compressed(folder / "part_0.npz", x=part)
    for number in range(1, 5):
        (folder / f"part_{number}.npz").hardlink_to(folder / "part_0.npz")
    return f"{folder}/part_*.npz", part, 5 * (folder / "part_0.npz").stat().st_size


@pytest.mark.parametrize(
    ("axis", "key", "axes", "passes"),
    [
        (0, np.s_[:, 3:40], (0, 1), 1),
        (0, np.s_[::-1], (0, 1), 3),
        (0, ..., (1, 0), 8),
        (1, ..., (0, 1), 5),
    ],
)
def test_a_view_of_compressed_members_takes_few_passes(compressed, axis, key, axes, passes):
    source, part, size = compressed
    view = sw.open(source, axis=axis).view[key].view.transpose(axes)
    expected = sw.digest(np.concatenate([part] * 5, axis)[key].transpose(axes))
    digest, count = bytes_read(lambda: sw.digest(view))
    assert digest == expected
    assert count < (passes + 0.5) * size
    assert bytes_read(lambda: sw.load(view))[1] < 1.5 * size


def test_iteration_casts_and_sparse_reads_of_such_a_view_take_few_passes(compressed):
    source, part, size = compressed
    view = sw.open(source.replace("*", "{0..1}")).view.T  # 128 MiB
    size *= 2 / 5
    expected = np.concatenate([part] * 2).T
    sums, count = bytes_read(lambda: [row.sum() for row in view])
    assert sums == list(expected.sum(1))
    assert count < 8.5 * size
    assert bytes_read(lambda: sw.load(view, dtype="f4"))[1] < 4.5 * size
    rows, count = bytes_read(lambda: view[np.arange(0, 64, 2)])
    np.testing.assert_array_equal(rows, expected[::2])
    assert count < 4.5 * size
    items, count = bytes_read(lambda: view.view.reshape(-1)[np.arange(0, view.size, 100_003)])
    assert_same(items, expected.ravel()[::100_003])
    assert count < 16 * size


def test_nothing_that_was_read_ahead_outlives_the_call(tmp_path):
    memory = np.zeros((4000, 3), "f4")
    np.savez_compressed(tmp_path / "z.npz", x=memory)
    view = sw.concatenate([memory, tmp_path / "z.npz", tmp_path / "z.npz"], axis=1)
    assert not view[[0, 2]].any()
    memory[:] = 9
    assert view[3].tolist() == [9] * 3 + [0] * 6
