"""Indexing an open array, with NumPy as the oracle."""

import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import shardwise as sw
from handmade_corpus import assert_rows, write_shard
from shardwise import _rows

SHAPES = [(), (6,), (6, 3), (6, 3, 2), (3, 3, 3, 3), (0, 3), (3, 0)]

bounds = st.none() | st.integers(-8, 8)
slices = st.builds(slice, bounds, bounds, st.none() | st.integers(-3, 3))
basic_items = st.one_of(st.integers(-4, 3), slices, st.none(), st.just(Ellipsis))
small_shapes = npst.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)
items = st.one_of(
    basic_items,
    st.booleans(),
    st.lists(st.integers(-3, 2), max_size=3),
    npst.arrays(st.sampled_from(["i1", ">i4", "i8"]), small_shapes, elements=st.integers(-4, 3)),
    npst.arrays(bool, st.sampled_from([(), (0,), (2,), (3,), (6,), (3, 2), (3, 3), (6, 3)])),
)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """For each shape, an array in memory and the same one on disk."""
    result = {}
    for shape in SHAPES:
        data = np.arange(math.prod(shape), dtype=np.int16).reshape(shape)
        folder = tmp_path_factory.mktemp("indexing")
        for number, part in enumerate(np.split(data, [1, 1, 4]) if shape else [data]):
            np.save(folder / f"shard_{number}.npy", part)
        result[shape] = data, sw.open(folder if shape else folder / "shard_0.npy")
    return result


def assert_indexes_alike(data, array, key):
    try:
        expected = data[key]
    except (IndexError, OverflowError, TypeError, ValueError):
        with pytest.raises(sw.Error):
            array[key]
        return
    actual = array[key]
    assert type(actual) is type(expected)
    np.testing.assert_array_equal(actual, expected, strict=True)


@settings(max_examples=1500)
@given(st.sampled_from(SHAPES), items | st.lists(items, max_size=4).map(tuple))
@example((6, 3, 2), (1, slice(None), [0, 1]))
@example((6, 3, 2), ([5, 0, 5], slice(None), [0, 1, 1]))
@example((6, 3), ([5, 0], Ellipsis, [0, 1]))
@example((6, 3), (Ellipsis, [5, 0], [0, 1]))
@example((6, 3), (np.arange(6) % 2 == 0, [2, 1, 0]))
@example((6, 3), np.arange(18).reshape(6, 3) % 7 == 0)
@example((6, 3), ([9], []))
def test_any_key_gives_what_numpy_gives(pairs, shape, key):
    assert_indexes_alike(*pairs[shape], key)
    with mock.patch.object(_rows, "_SMALLEST_PICKED_BYTES", 0):  # As if the array were large.
        assert_indexes_alike(*pairs[shape], key)


@pytest.fixture(scope="module", params=["cast", "Fortran order", "deflated", "recipe", "corpus"])
def in_blocks(request, tmp_path_factory):
    """Sources that are read a block of rows at a time, with rows enough for several blocks."""
    folder = tmp_path_factory.mktemp("blocks")
    if request.param == "recipe":
        recipe = sw.corpus.Recipe(series=700, length=256, family="tsi")
        return sw.load(recipe), recipe
    if request.param == "corpus":
        return np.stack(write_shard(folder, [1024] * 700).rows), sw.corpus.open(folder)
    data = np.arange(700 * 60 * 5).reshape(700, 60, 5)
    if request.param == "deflated":
        np.savez_compressed(folder / "a.npz", data)
        return data, sw.open(folder / "a.npz")
    np.save(folder / "a.npy", data if request.param == "cast" else np.asfortranarray(data))
    dtype = "i4" if request.param == "cast" else "i8"
    return data.astype(dtype), sw.open(folder, dtype=dtype)


@settings(max_examples=60)
@given(st.lists(basic_items, max_size=4).map(tuple))
@example((None, slice(None, None, -1), 1))
@example((slice(3, None), slice(None, None, -2)))
def test_parts_of_rows_are_the_same_when_read_block_by_block(in_blocks, key):
    assert_indexes_alike(*in_blocks, key)


@pytest.mark.parametrize(
    ("key", "kind"),
    [(np.s_[::0], ValueError), (np.s_[0, :1.5], TypeError), ((None,) * 63, IndexError)],
    ids=["step", "bound", "axes"],
)
def test_a_bad_slice_raises_what_numpy_raises(pairs, key, kind):
    for array in pairs[6, 3]:
        with pytest.raises(kind):
            array[key]


@pytest.mark.parametrize("rows", [[299, 0, 299, 7], [5, 7, 6, 5, 5]], ids=["sparse", "dense"])
def test_repeated_rows_go_with_an_index_within_them(long_pair, rows):
    assert_indexes_alike(*long_pair, (rows, list(range(len(rows)))))


@pytest.mark.parametrize(
    "key",
    [6, -7, 2**70, [0, 6], [2**70], (0, 3), (0, 0, 0), [True], 1.0, [0.5], "a", (..., ...)],
    ids=str,
)
def test_a_bad_index_is_an_index_error(pairs, key):
    with pytest.raises(IndexError) as raised:
        pairs[6, 3][1][key]
    assert isinstance(raised.value, sw.Error)


def test_other_integer_types_index_too(pairs):
    for key in (np.uint8(4), np.int64(-1), range(1, 5), ((1, 2), (0, 1)), np.array([5], "u8")):
        assert_indexes_alike(*pairs[6, 3], key)


every_integer = pytest.mark.parametrize(
    "dtype",
    [np.dtype(f"{order}{kind}{size}") for order in "<>" for kind in "iu" for size in (1, 2, 4, 8)],
    ids=str,
)


def numbers_near_limits(dtype, length):
    """Pairs of a number and a row that is there. A negative one wraps in an unsigned type."""
    limits = np.iinfo(dtype)
    edges = [0, 2, -1, -2, length - 1, length, -length, -length - 1, limits.min, limits.max]
    edges += [limits.max // 2, limits.max // 2 + 1]
    return [np.array([edge % 2**64, 1], "u8").astype(dtype) for edge in edges]


@pytest.fixture(scope="module", params=["files", "corpus", "recipe"])
def long_pair(request, tmp_path_factory):
    """300 rows, which is more than a byte can count."""
    folder = tmp_path_factory.mktemp("integers")
    if request.param == "recipe":
        settings = {"length": 16, "family": "tsi"}
        return sw.corpus.generate(range(300), **settings), sw.corpus.Recipe(series=300, **settings)
    if request.param == "corpus":
        return np.stack(write_shard(folder, [16] * 300).rows), sw.corpus.open(folder)
    data = np.arange(1, 4801).reshape(300, 16)
    sw.save(folder, data, num_shards=3)
    return data, sw.open(folder)


@every_integer
def test_every_integer_type_indexes_as_in_numpy(long_pair, dtype):
    for numbers in numbers_near_limits(dtype, 300):
        for item in (numbers, numbers[::-1, None], numbers.tolist(), numbers[0], numbers[0, ...]):
            for key in (item, (item, slice(2)), (None, item, 3), (item, item), (..., item)):
                assert_indexes_alike(*long_pair, key)
        for key in (slice(*numbers), slice(*numbers[::-1]), slice(None, None, numbers[0])):
            assert_indexes_alike(*long_pair, key)


@every_integer
def test_rows_of_every_integer_type_are_numpys_or_out_of_range(long_pair, dtype):
    data, array = long_pair
    for rows in numbers_near_limits(dtype, 300):
        if -300 <= int(rows[0]) < 300:
            np.testing.assert_array_equal(sw.load(array, rows=rows), data[rows], strict=True)
        else:
            with pytest.raises(IndexError, match=f"Row {rows[0]} is out of range"):
                sw.load(array, rows=rows)


@every_integer
def test_every_integer_type_indexes_a_ragged_corpus_as_in_numpy(tmp_path, dtype):
    rows = write_shard(tmp_path, [4, 5, 6] * 100).rows
    corpus = sw.corpus.open(tmp_path)
    for numbers in numbers_near_limits(dtype, 300):
        for key in (numbers, numbers[0]):
            try:
                chosen = np.arange(300)[key]
            except (IndexError, OverflowError):
                with pytest.raises(sw.Error, match="out of range"):
                    corpus[key]
            else:
                actual = corpus[key] if key.ndim else [corpus[key]]
                assert_rows(actual, [rows[row] for row in np.ravel(chosen)])


def test_fields_are_chosen_by_name(tmp_path):
    data = np.array([(1, 2.5, b"a"), (3, 4.5, b"b")], "i4,f8,S1")
    sw.save(tmp_path, data)
    for key in ("f1", ["f2", "f0"], "none", 1):
        assert_indexes_alike(data, sw.open(tmp_path), key)


def test_only_the_rows_named_are_read(tmp_path):
    # Wide rows, since a gap of a few bytes is read through to save a system call.
    data = np.arange(9000).reshape(9, 1000)
    for number, part in enumerate(np.split(data, 3)):
        np.save(tmp_path / f"shard_{number}.npy", part)
    array = sw.open(tmp_path)
    (tmp_path / "shard_1.npy").unlink()
    ends = data[:, 0] % 8000 == 0
    for key in (2, np.s_[6:], np.s_[::8], [8, 0], ends, np.s_[None, ends, 1:], data == 8999):
        assert_indexes_alike(data, array, key)
    with pytest.raises(sw.Error, match="shard_1.npy"):
        array[4]


def test_a_part_of_the_rows_does_not_keep_the_rest_alive(pairs):
    for key in np.s_[:, 0], np.s_[[1, 2], :1], np.s_[:, [0]]:
        owner = part = pairs[6, 3][1][key]
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        assert owner.nbytes == part.nbytes
