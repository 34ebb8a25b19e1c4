"""Indexing an open array, with NumPy as the oracle."""

import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import shardwise as sw
from shardwise import _indexing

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
    except (IndexError, TypeError, ValueError):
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


@settings(max_examples=300)
@given(st.sampled_from(SHAPES), st.lists(basic_items, max_size=4).map(tuple))
@example((6, 3, 2), (None, slice(None, None, -1), 1))
def test_parts_of_rows_are_the_same_when_gathered_block_by_block(pairs, shape, key):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_indexing, "BLOCK_BYTES", 24)
        assert_indexes_alike(*pairs[shape], key)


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
    assert pairs[6, 3][1][:, 0].base is None
