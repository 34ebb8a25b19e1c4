"""However an array is typed, shaped, cut and stored, shardwise gives what NumPy gives."""

import contextlib
import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shardwise as sw
from helpers import (
    assert_same,
    header_text,
    npy_bytes,
    random_array,
    save_npy,
    save_shards,
    shard_paths,
)

pytestmark = pytest.mark.filterwarnings("ignore:Stored array in format")

SCALARS = [*"?bhiqBHIQefdgFDG", "M8[ns]", "m8[s]", "S1", "S5", "U1", "U3", "V1", "V6"]

scalars = st.builds(
    lambda name, order: np.dtype(name).newbyteorder(order),
    st.sampled_from(SCALARS),
    st.sampled_from("<>"),
)


@st.composite
def records(draw, members):
    """Records with subarrays, and with padding before any field and at the end."""
    names = draw(st.lists(st.text("ab_é数' ", min_size=1, max_size=3), min_size=1, max_size=4))
    names = list(dict.fromkeys(names))
    padding = st.sampled_from([0, 0, 1, 4])
    formats, offsets, size = [], [], 0
    for _ in names:
        formats.append(np.dtype((draw(members), draw(st.sampled_from([(), (), (2,), (2, 3)])))))
        offsets.append(size + draw(padding))
        size = offsets[-1] + formats[-1].itemsize
    itemsize = size + draw(padding)
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": itemsize})


dtypes = scalars | records(scalars | records(scalars))
threads = st.sampled_from([1, 2, 3, 8])
shapes = st.builds(
    lambda rows, trailing: (rows, *trailing),
    st.integers(0, 70),
    st.lists(st.sampled_from([1, 2, 3, 5, 9, 17, 0]), max_size=3),
)


@dataclass
class Sharded:
    """An array's description, and how each of its shards is stored."""

    shape: tuple
    dtype: np.dtype
    cuts: list
    storage: list  # for each shard: byte order ("S" swaps), memory order, and suffix

    @contextlib.contextmanager
    def on_disk(self):
        """Yields the source and the array that it holds."""
        array = random_array(self.shape, self.dtype)
        with tempfile.TemporaryDirectory() as folder:
            parts = zip(np.split(array, self.cuts), self.storage, strict=True)
            yield [store(Path(folder, str(n)), a, *how) for n, (a, how) in enumerate(parts)], array


def store(stem, part, byte_order, order, container):
    part = part.astype(part.dtype.newbyteorder(byte_order), order=order)
    if container == "npy":
        return save_npy(stem.with_suffix(".npy"), part)
    savez = np.savez if container == "stored" else np.savez_compressed
    savez(stem.with_suffix(".npz"), x=part)
    return stem.with_suffix(".npz")


@st.composite
def sharded(draw):
    shape = draw(shapes)
    cuts = sorted(draw(st.lists(st.integers(0, shape[0]), max_size=4)))
    storage = st.tuples(
        st.sampled_from("|S"),
        st.sampled_from("CF"),
        st.sampled_from(["npy", "npy", "npy", "stored", "deflated"]),
    )
    return Sharded(shape, draw(dtypes), cuts, [draw(storage) for _ in range(len(cuts) + 1)])


@settings(max_examples=300)
@given(sharded(), threads)
def test_a_load_is_the_concatenation_of_the_shards(case, threads):
    with case.on_disk() as (source, array):
        assert_same(sw.load(source, threads=threads), array)


bounds = st.none() | st.integers(-80, 80)


@settings(max_examples=200)
@given(sharded(), bounds, bounds, threads)
def test_a_row_range_is_a_python_slice(case, start, stop, threads):
    with case.on_disk() as (source, array):
        assert_same(sw.load(source, rows=slice(start, stop), threads=threads), array[start:stop])


@settings(max_examples=200)
@given(sharded().filter(lambda case: case.shape[0] > 0), st.data())
def test_a_gather_is_numpy_indexing(case, data):
    rows = data.draw(st.lists(st.integers(-case.shape[0], case.shape[0] - 1), min_size=1))
    with case.on_disk() as (source, array):
        assert_same(sw.open(source)[rows], array[rows])


@settings(max_examples=150)
@given(sharded(), threads)
def test_the_digest_does_not_depend_on_storage(case, threads):
    with case.on_disk() as (source, array):
        assert sw.digest(source, threads=threads) == sw.digest(array)


@settings(max_examples=100)
@given(shapes, dtypes, st.integers(1, 6))
def test_what_is_saved_is_read_back_by_numpy_and_by_both_loads(shape, dtype, num_shards):
    array = random_array(shape, dtype)
    with tempfile.TemporaryDirectory() as folder:
        sw.save(folder, array, num_shards=max(1, min(num_shards, len(array))))
        start = 0
        for part in map(np.load, shard_paths(Path(folder))):
            assert_same(part, array[start : start + len(part)])
            start += len(part)
        assert start == len(array)
        assert_same(sw.load(folder), array)
        assert_same(sw.load(folder, mmap=True), array)


@settings(max_examples=400)
@given(st.data())
def test_a_mangled_header_is_refused_or_read_as_numpy_reads_it(data):
    header = header_text(data.draw(st.sampled_from(["<i2", [("a", ">u2", (2,))]])), (3, 4))
    start = data.draw(st.integers(0, len(header)))
    stop = start + data.draw(st.integers(0, 2))
    header = header[:start] + data.draw(st.text("012,()[]'<>iuL- ", max_size=2)) + header[stop:]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.npy")
        path.write_bytes(npy_bytes(header, bytes(range(256))))
        try:
            loaded = sw.load(path)
        except sw.Error:
            return
        try:
            expected = np.load(path)
        except (ValueError, SyntaxError, TypeError):
            return  # Being more lenient than NumPy contradicts nothing that it says.
        assert_same(loaded, expected)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((5_000_011,), "f4"),
        ((2_000_003, 3), "f4"),
        ((7, 700_001), "f4"),
        ((3, 1_300_021), "f8"),
        ((2_503, 4_099), "i2"),
        ((4_099, 5_003), "u1"),
        ((131, 67, 31, 5), "c16"),
        ((5, 1_009, 1_013), "f4"),
        ((70_001, 23), "i2,f8,S3"),
        ((5,), "S4500001"),
    ],
    ids=str,
)
@pytest.mark.parametrize(("byte_order", "order"), [("<", "C"), (">", "C"), ("<", "F"), (">", "F")])
def test_arrays_of_many_tiles_are_read_exactly(shape, dtype, byte_order, order):
    array = random_array(shape, np.dtype(dtype).newbyteorder(byte_order))
    rows = len(array)
    edges = [0, rows // 100, rows * 5 // 7, rows]
    parts = [np.asarray(array[a:b], order=order) for a, b in itertools.pairwise(edges)]
    picks = np.random.default_rng(0).integers(rows, size=min(rows, 200))
    with tempfile.TemporaryDirectory() as folder:
        save_shards(Path(folder), parts)
        assert_same(sw.load(folder, threads=3), array)
        assert_same(sw.load(folder, rows=slice(rows // 3, -1), threads=1), array[rows // 3 : -1])
        assert_same(sw.open(folder)[picks], array[picks])
        assert sw.digest(folder) == sw.digest(array)
