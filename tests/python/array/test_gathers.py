"""Batches of random rows: their values, their errors, and what they fetch from a cold cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

import shardwise as sw
from cache_helpers import evict, require_storage
from helpers import assert_same, flip_bit, refused, require, save_npy, save_shards, shard_paths

# Rows of 1,000 bytes, so that they straddle pages.
ROWS = np.arange(6000 * 250, dtype="i4").reshape(6000, 250)
CUTS = [0, 1, 700, 700, 701, 2500, 4000, 5999]
MAPPED = pytest.mark.parametrize("mmap", [False, True], ids=["read", "mapped"])


def batches() -> list[NDArray[Any]]:
    rng = np.random.default_rng(0)
    return [
        *(rng.integers(-6000, 6000, size) for size in (1, 2, 16, 17, 256, 5000)),
        np.append(rng.integers(690, 710, 200), 5999),  # Nearly all sort into one bucket.
        rng.permutation(np.r_[695:705, 0:6000:97]).astype("u2"),
        np.arange(5999, 0, -41, dtype=">i4")[::2],
        np.full(40, 700),
        np.zeros(0, int),
    ]


def in_shards(folder: Path, mmap: bool) -> sw.Array:
    return sw.open(save_shards(folder, np.split(ROWS, CUTS)), mmap=mmap)


def with_checksums(folder: Path, mmap: bool) -> sw.Array:
    sw.save(folder, ROWS, num_shards=37)
    return sw.open(folder, mmap=mmap)


def with_odd_shards(folder: Path, mmap: bool) -> sw.Array:
    plain, swapped, fortran, last = np.split(ROWS, 4)
    parts = [plain, swapped.astype(">i4"), np.asfortranarray(fortran), last]
    return sw.open(save_shards(folder, parts), mmap=mmap)


def with_a_swapped_shard(folder: Path, mmap: bool) -> sw.Array:
    return sw.open(save_shards(folder, [ROWS[:3000], ROWS[3000:].astype(">i4")]), mmap=mmap)


def in_slices_of_a_file(folder: Path, mmap: bool) -> sw.Array:
    whole = sw.open(save_npy(folder / "a.npy", np.roll(ROWS, 1234, axis=0)), mmap=mmap)
    return sw.concatenate([whole.view[1234:], whole.view[:1234]])


def in_archives(folder: Path, mmap: bool) -> sw.Array:
    for number, part in enumerate(np.split(ROWS, 3)):
        np.savez(folder / f"part_{number}.npz", x=part)
    return sw.open(f"{folder}/part_*.npz", mmap=mmap, verify=False)


LAYOUTS = [
    in_shards,
    with_checksums,
    with_odd_shards,
    with_a_swapped_shard,
    in_slices_of_a_file,
    in_archives,
]


@MAPPED
@pytest.mark.parametrize("make", LAYOUTS)
def test_a_batch_is_numpys_whether_the_cache_is_cold_or_warm(
    tmp_path: Path, make: Any, mmap: bool
) -> None:
    array = make(tmp_path, mmap)
    for path in tmp_path.glob("*.np?"):
        evict(path)
    for rows in [np.arange(3, 6000, 29), *batches()]:
        assert_same(array[rows], ROWS[rows])
        assert_same(array.view.astype("int64")[rows], ROWS[rows].astype("int64"))
    with refused("6000", "out of range", kind=IndexError):
        array[np.array([5, 6000])]


@MAPPED
@pytest.mark.parametrize("change", ["truncated", "replaced", "removed"])
def test_a_shard_that_changed_before_a_cold_batch_is_named(
    tmp_path: Path, change: str, mmap: bool
) -> None:
    array = in_shards(tmp_path, mmap)
    paths = shard_paths(tmp_path)
    for path in paths:
        evict(path)
    if change == "truncated":
        os.truncate(paths[6], 4096)
    elif change == "replaced":
        save_npy(tmp_path / "other", ROWS[2500:4000] + 1).replace(paths[6])
    else:
        paths[6].unlink()
    with refused(paths[6].name, "after it was opened", kind=OSError):
        array[np.arange(3, 6000, 29)]
    assert_same(array[np.array([5000, 3, 800])], ROWS[[5000, 3, 800]])


def test_batches_of_mapped_rows_find_a_damaged_shard(tmp_path: Path) -> None:
    sw.save(tmp_path, ROWS, num_shards=4)
    flip_bit(shard_paths(tmp_path)[2], -5000)
    array = sw.open(tmp_path, mmap=True)
    *most, last = np.array_split(np.random.default_rng(0).permutation(6000), 25)
    for rows in most:
        array[rows]
    with refused("shard_0002.npy", "checksum", kind=sw.Error):
        array[last]


def announcements(source: Path, key: str, mmap: bool, *, cold: bool) -> int:
    """How many ranges the kernel is asked to fetch, for one cold read or twenty warm ones."""
    require("strace", shutil.which("strace"))
    require_storage(source.parent)
    log = source.parent / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=fadvise64,madvise,chdir", "-o", log]
    program = TRACED.format(key=key, mmap=mmap, cold=cold)
    subprocess.run([*strace, sys.executable, "-c", program, source], check=True)
    return log.read_text().rpartition("chdir")[2].count("WILLNEED")


TRACED = """
import glob, os, sys
import numpy as np, shardwise as sw

sw.open(sys.argv[1], threads=1, mmap={mmap})[{key}]
array = sw.open(sys.argv[1], threads=1, mmap={mmap})
for path in glob.glob(sys.argv[1] + "/*") if {cold} else ():
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
os.chdir("/")
for _ in range(1 if {cold} else 20):
    array[{key}]
"""


@MAPPED
@pytest.mark.parametrize("shards", [1, 100])
def test_a_cold_batch_is_announced_and_a_warm_one_is_not(
    tmp_path: Path, shards: int, mmap: bool
) -> None:
    source, key = save_shards(tmp_path / "d", np.split(ROWS, shards)), "np.arange(30, 6000, 60)"
    assert 80 <= announcements(source, key, mmap, cold=True) < 200
    # What the thread fetched earlier may be blamed on one of these batches.
    assert announcements(source, key, mmap, cold=False) <= 200


@MAPPED
def test_cold_rows_on_every_page_are_left_to_the_kernels_read_ahead(
    tmp_path: Path, mmap: bool
) -> None:
    source = save_shards(tmp_path / "d", [ROWS])
    assert announcements(source, "np.arange(0, 6000, 4)", mmap, cold=True) <= 2
