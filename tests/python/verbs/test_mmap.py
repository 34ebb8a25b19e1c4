"""`load(mmap=True)`: all shards side by side as one array, with no copy."""

import gc
import mmap
from pathlib import Path

import numpy as np
import pytest

import shardwise as sw
from helpers import (
    PAGE,
    assert_same,
    header_text,
    names_in,
    npy_bytes,
    payload_offset,
    physical_memory,
    random_array,
    refused,
    save_npy,
    save_shards,
    shard_paths,
)

pytestmark = pytest.mark.skipif(mmap.PAGESIZE != PAGE, reason="needs pages of 4,096 bytes")

either_layout = pytest.mark.parametrize(
    "shape", [(40_000, 6), (23, 10_001)], ids=["cut-on-pages", "padded-headers"]
)


def mappings_of(folder):
    return Path("/proc/self/maps").read_text().count(str(folder))


@either_layout
def test_saved_shards_map_as_one_contiguous_array(tmp_path, shape):
    array = random_array(shape, "uint8")
    sw.save(tmp_path, array, num_shards=5)
    assert_same(sw.load(tmp_path, mmap=True), array)


@either_layout
def test_the_mapping_shows_later_changes_to_every_file(tmp_path, shape):
    sw.save(tmp_path, np.zeros(shape, "uint8"), num_shards=5)
    mapped = sw.load(tmp_path, mmap=True)
    assert not mapped.any()
    for path in shard_paths(tmp_path):
        with path.open("r+b") as file:
            file.seek((payload_offset(path) + path.stat().st_size) // 2)
            file.write(b"\x01")
    assert mapped.sum() == 5


def test_shards_smaller_than_a_page_are_mapped(tmp_path):
    array = random_array((1_000, 3), "int16")
    sw.save(tmp_path, array, num_shards=40)
    assert_same(sw.load(tmp_path, mmap=True), array)


@either_layout
def test_a_row_range_is_mapped(tmp_path, shape):
    array = random_array(shape, "uint8")
    sw.save(tmp_path, array, num_shards=5)
    rows = slice(len(array) // 3, -2)
    assert_same(sw.load(tmp_path, rows=rows, mmap=True), array[rows])


def test_the_array_cannot_be_made_writable(tmp_path):
    sw.save(tmp_path, np.zeros(10_000), num_shards=2)
    mapped = sw.load(tmp_path, mmap=True)
    with pytest.raises(ValueError, match="read-only"):
        mapped[0] = 1
    with pytest.raises(ValueError, match="WRITEABLE"):
        mapped.flags.writeable = True


def test_the_mapping_lives_exactly_as_long_as_its_views(tmp_path):
    array = random_array((10_000, 4))
    sw.save(tmp_path, array, num_shards=3)
    tail = sw.load(tmp_path, mmap=True)[-10:]
    gc.collect()
    assert mappings_of(tmp_path) == 3
    assert_same(tail, array[-10:])
    del tail
    gc.collect()
    assert mappings_of(tmp_path) == 0


def test_a_mapping_keeps_its_data_when_it_is_saved_over(tmp_path):
    array = random_array((10_000, 4))
    sw.save(tmp_path, array, num_shards=3)
    mapped = sw.load(tmp_path, mmap=True)
    sw.save(tmp_path, mapped[5_000:], num_shards=2, overwrite=True)
    assert_same(mapped, array)
    assert_same(sw.load(tmp_path), array[5_000:])


def test_one_file_from_numpy_is_mapped(tmp_path):
    array = random_array((5_000, 3))
    mapped = sw.load(save_npy(tmp_path / "one.npy", array), mmap=True)
    assert mappings_of(tmp_path) == 1
    assert_same(mapped, array)


def test_an_array_larger_than_memory_is_mapped(tmp_path):
    rows = physical_memory() // PAGE
    header = npy_bytes(header_text("|u1", (rows, PAGE)), payload_offset=PAGE)
    for index in range(3):
        with (tmp_path / f"shard_{index}.npy").open("wb") as file:
            file.write(header)
            file.seek(PAGE + rows * PAGE - 1)
            file.write(bytes([index + 1]))
    mapped = sw.load(tmp_path, mmap=True)
    assert mapped.shape == (3 * rows, PAGE)
    assert mapped[rows - 1 :: rows, -1].tolist() == [1, 2, 3]


def test_a_folder_from_numpy_is_refused_with_advice_that_works(command, tmp_path):
    array = random_array((5_000, 3))
    source = save_shards(tmp_path / "in", np.split(array, [1_234]))
    with refused("reshard"):
        sw.load(source, mmap=True)
    command("reshard", source, tmp_path / "out", "--num-shards", 2)
    assert_same(sw.load(tmp_path / "out", mmap=True), array)


def test_data_that_needs_converting_is_refused_rather_than_copied(tmp_path):
    array = random_array((500, 3))
    np.savez_compressed(tmp_path / "deflated.npz", array)
    save_npy(tmp_path / "swapped.npy", array.astype(array.dtype.newbyteorder()))
    save_npy(tmp_path / "fortran.npy", np.asfortranarray(array))
    for name in names_in(tmp_path):
        with refused(name, "map"):
            sw.load(tmp_path / name, mmap=True)
    with refused("map"):
        sw.load(save_npy(tmp_path / "plain.npy", array), dtype="float64", mmap=True)
