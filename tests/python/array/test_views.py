"""Every view, on every kind of array and on other views, gives what NumPy gives: whole, in parts,
and after it has been sent to another process."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shardwise as sw
from helpers import assert_same, refused, save_npy, save_shards
from shardwise import _memory, _native, _rows

# Large enough for a view to be read in several blocks.
SHAPES = [(7, 5, 3), (3000, 260), (5, 90_000), (40, 30, 20, 25)]


def padded_field(data):
    records = np.zeros(data.shape, [("pad", "u1"), ("value", ">i4")])
    records["value"] = data
    return records["value"]


def bases(folder, data):
    a, b, c = np.array_split(data, 3)
    np.savez_compressed(folder / "z.npz", c=data % 1000, f=np.asfortranarray(data % 1000))
    sw.save(folder / "saved", data, num_shards=3)
    sources = {
        "a file": save_npy(folder / "c.npy", data),
        "Fortran order": save_npy(folder / "f.npy", np.asfortranarray(data)),
        "mixed shards": save_shards(folder / "m", [a, np.asfortranarray(b), c.astype(">i4")]),
        "checked shards": folder / "saved",
    }
    found = {name: (sw.open(source)._handle, data) for name, source in sources.items()}
    for key in "cf":
        found[f"deflated {key}"] = sw.open(f"{folder}/z.npz:{key}")._handle, data % 1000
    for name, array in [("", data), (", reversed", data[::-1]), (", a field", padded_field(data))]:
        found[f"memory{name}"] = _memory.view(array), array
    return found


@pytest.fixture(scope="module", params=SHAPES, ids=str)
def arrays(request, tmp_path_factory):
    data = np.arange(np.prod(request.param), dtype="i4").reshape(request.param)
    return bases(tmp_path_factory.mktemp("views"), data)


def as_numpy_lays_it_out(array, expected, arrange):
    """The view that `arrange` makes of a NumPy array."""
    flat = np.ascontiguousarray(expected)
    view = arrange(flat)
    offset = (view.ctypes.data - flat.ctypes.data) // flat.itemsize if view.size else 0
    return array.strided(offset, view.shape, [s // flat.itemsize for s in view.strides]), view


def any_slice(draw, length):
    begin, end = sorted(draw(st.integers(0, length)) for _ in range(2))
    bounds = draw(st.sampled_from([slice(None), slice(None), slice(begin, end)]))
    return bounds, slice(None, None, draw(st.sampled_from([1, 1, 1, -1, 2, -3, 700])))


def some_rows(draw, array, expected):
    begin, end = sorted(draw(st.integers(0, len(expected))) for _ in range(2))
    return array.slice(begin, end), expected[begin:end]


def chosen_rows(draw, array, expected):
    count = draw(st.integers(0, 2 * len(expected)))
    rows = np.random.default_rng(count).integers(max(1, len(expected)), size=count)
    return array.take(rows.astype("u8")), expected[rows]


def a_box(draw, array, expected):
    bounds, steps = zip(*(any_slice(draw, length) for length in expected.shape), strict=True)
    return as_numpy_lays_it_out(array, expected, lambda a: a[bounds][steps])


def a_basic_index(draw, array, expected):
    for key in zip(*(any_slice(draw, length) for length in expected.shape), strict=True):
        array, expected = array.index(key)[0], expected[key]
    return array, expected


def transposed(draw, array, expected):
    axes = draw(st.permutations(range(expected.ndim)))
    return as_numpy_lays_it_out(array, expected, lambda a: a.transpose(axes))


def windows(draw, array, expected):
    width = draw(st.integers(min(1, expected.size), min(expected.size, 600)))
    step = draw(st.integers(width // 2 + 1, 2 * width + 1))
    slide = np.lib.stride_tricks.sliding_window_view
    return as_numpy_lays_it_out(array, expected, lambda a: slide(a.ravel(), width)[::step])


def repeated(_draw, array, expected):
    return as_numpy_lays_it_out(array, expected, lambda a: np.broadcast_to(a, (2, *a.shape)))


def cast(draw, array, expected):
    name = draw(st.sampled_from(["int64", "uint32"]))
    return array.cast(_native.DType.parse(name), False), expected.astype(name)


VIEWS = [some_rows, chosen_rows, a_box, a_basic_index, transposed, windows, repeated, cast]


@settings(max_examples=120)
@given(data=st.data())
def test_views_of_views_give_what_numpy_gives(arrays, data):
    draw = data.draw
    name = draw(st.sampled_from(sorted(arrays)))
    array, expected = arrays[name]
    for view in draw(st.lists(st.sampled_from(VIEWS), min_size=1, max_size=3)):
        array, expected = view(draw, array, expected)
    assert_same(_rows.read(array, draw(st.sampled_from([1, 3]))), expected)

    if not name.startswith("memory"):
        begin, end = sorted(draw(st.integers(0, len(expected))) for _ in range(2))
        elsewhere = _native.Array.unpack(array.pack(begin, end))
        assert_same(_rows.read(elsewhere.slice(begin, end), 2), expected[begin:end])


@pytest.mark.parametrize(
    ("offset", "shape", "strides"), [(6, [1], [1]), (0, [4], [2]), (2, [4], [-1]), (7, [0], [1])]
)
def test_a_view_that_reaches_outside_its_base_is_refused(offset, shape, strides):
    with refused("6 elements"):
        _memory.view(np.arange(6)).strided(offset, shape, strides)


def test_a_cast_is_not_asked_for_the_elements_that_a_view_skips(tmp_path):
    path = save_npy(tmp_path / "a.npy", np.array([1, 999, 2, 999, 3]))
    every_other = sw.open(path, dtype="uint8")._handle.strided(0, [3], [2])
    assert _rows.read(every_other, 1).tolist() == [1, 2, 3]
