"""Every view, on every kind of array and on other views, gives what NumPy gives: whole, in parts,
and after it has been sent to another process."""

import pickle

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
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


def as_lists(data):
    column = pa.array(data.ravel())
    for length in data.shape[:0:-1]:
        column = pa.FixedSizeListArray.from_arrays(column, length)
    return pa.table({"x": column})


def opened(folder, data):
    """Each kind of `Array`, by name. All hold `data`."""
    a, b, c = np.array_split(data, 3)
    left, middle, right = np.array_split(data, 3, axis=1)
    np.savez_compressed(folder / "z.npz", c=data, f=np.asfortranarray(data))
    for number, (part, slab) in enumerate([(a, left), (b, middle), (c, right)]):
        np.savez_compressed(folder / f"part_{number}.npz", rows=part, slab=slab)
        (folder / f"raw_{number}.bin").write_bytes(b"head" + part.astype(">i4").tobytes())
        pq.write_table(as_lists(part), folder / f"{number}.parquet", row_group_size=len(data) // 5)
    sw.save(folder / "saved", data, num_shards=3)
    mixed = save_shards(folder / "m", [a, np.asfortranarray(b), c.astype(">i4")])
    slabs = save_shards(folder / "slabs", [left, np.asfortranarray(middle), right])
    steps = np.moveaxis(data, -1, 0) if data.shape[-1] < 30 else data
    chunks = tuple(length // 2 + 1 for length in data.shape)
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("x", data=data.astype(">i4"), chunks=chunks)
    stored = zarr.open(folder / "a.zarr", mode="w", shape=data.shape, chunks=chunks, dtype="i4")
    stored[...] = data
    return {
        "a file": sw.open(save_npy(folder / "c.npy", data)),
        "Fortran order": sw.open(save_npy(folder / "f.npy", np.asfortranarray(data))),
        "mixed shards": sw.open(mixed),
        "mapped shards": sw.open(mixed, mmap=True),
        "checked shards": sw.open(folder / "saved"),
        "cast shards": sw.open(folder / "saved", dtype="float64").view.astype("int32"),
        "deflated c": sw.open(f"{folder}/z.npz:c"),
        "deflated f": sw.open(f"{folder}/z.npz:f"),
        "deflated shards": sw.open(f"{folder}/part_*.npz:rows"),
        "deflated slabs": sw.open(f"{folder}/part_*.npz:slab", axis=1),
        "slabs": sw.open(slabs, axis=1),
        "steps": sw.open(
            save_shards(folder / "steps", steps), stack=True, axis=0 if steps is data else -1
        ),
        "raw": sw.open(f"{folder}/raw_*.bin", raw=">i4", row_shape=data.shape[1:], offset=4),
        "python: Parquet": sw.open(f"{folder}/*.parquet:x"),
        "python: h5py": sw.open(h5py.File(folder / "a.h5")["x"]),
        "python: Zarr": sw.open(stored),
        "python: joined": sw.concatenate([np.asfortranarray(a), sw.open(mixed).view[len(a) :]]),
    }


@pytest.fixture(scope="module", params=SHAPES, ids=str)
def public_arrays(request, tmp_path_factory):
    data = np.arange(np.prod(request.param), dtype="i4").reshape(request.param)
    return opened(tmp_path_factory.mktemp("views"), data), data


@pytest.fixture(scope="module")
def arrays(public_arrays):
    public, data = public_arrays
    found = {name: (array._handle, data) for name, array in public.items()}
    for name, array in [("", data), (", reversed", data[::-1]), (", a field", padded_field(data))]:
        found[f"python: memory{name}"] = _memory.view(array), array
    return found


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


def by_axes(draw, array, expected):
    axes = draw(st.permutations(range(expected.ndim)))
    return array.transpose(axes), expected.transpose(axes)


def another_shape(draw, size):
    shape = []
    for length in draw(st.lists(st.sampled_from([1, 2, 3, 5, 20, 100]), max_size=3)):
        if size % length == 0:
            shape.append(length)
            size //= length
    shape.insert(draw(st.integers(0, len(shape))), size)
    return shape


def reshaped(draw, array, expected):
    shape = another_shape(draw, expected.size)
    return array.reshape(shape), expected.reshape(shape)


def by_corner(draw, array, expected):
    bounds = [sorted(draw(st.integers(0, length)) for _ in range(2)) for length in expected.shape]
    box = array.box([begin for begin, _ in bounds], [end - begin for begin, end in bounds])
    return box, expected[tuple(slice(*pair) for pair in bounds)]


def joined(draw, array, expected):
    axis = draw(st.integers(0, expected.ndim - 1))
    key = (*[slice(None)] * axis, draw(st.sampled_from(any_slice(draw, expected.shape[axis]))))
    whole = _native.concatenate([array.index(key)[0], array], axis)
    return whole, np.concatenate([expected[key], expected], axis)


def stacked(draw, array, expected):
    axis, back = draw(st.integers(0, expected.ndim)), (slice(None, None, -1),)
    whole = _native.stack([array, array.index(back)[0]], axis)
    return whole, np.stack([expected, expected[back]], axis)


VIEWS = [some_rows, chosen_rows, a_box, a_basic_index, transposed, windows, repeated, cast]
VIEWS += [by_axes, reshaped, by_corner, joined, stacked]


@settings(max_examples=200)
@given(data=st.data())
def test_views_of_views_give_what_numpy_gives(arrays, data):
    draw = data.draw
    name = draw(st.sampled_from(sorted(arrays)))
    array, expected = arrays[name]
    for view in draw(st.lists(st.sampled_from(VIEWS), min_size=1, max_size=3)):
        array, expected = view(draw, array, expected)
    assert_same(_rows.read(array, draw(st.sampled_from([1, 3]))), expected)

    if not name.startswith("python"):
        begin, end = sorted(draw(st.integers(0, len(expected))) for _ in range(2))
        elsewhere = _native.Array.unpack(array.pack(begin, end))
        assert_same(_rows.read(elsewhere.slice(begin, end), 2), expected[begin:end])


def any_public_view(draw, array, expected):
    kind = draw(
        st.sampled_from(["index", "rows", "T", "axes", "reshape", "astype", "join", "stack"])
    )
    if kind == "index":
        key = [
            draw(st.integers(-length, length - 1))
            if length and draw(st.integers(0, 4)) == 0
            else draw(st.sampled_from(any_slice(draw, length)))
            for length in expected.shape
        ]
        key.insert(draw(st.integers(0, len(key))), draw(st.sampled_from([None, ...])))
        return array.view[tuple(key)], np.asarray(expected[tuple(key)])
    if kind == "rows" and expected.size and expected.ndim:
        rows = np.random.default_rng(0).integers(-len(expected), len(expected), 9)
        return array.view[rows, ...], expected[rows]
    if kind == "axes":
        axes = draw(st.permutations(range(-expected.ndim, 0)))
        return array.view.transpose(axes), expected.transpose(axes)
    if kind == "reshape" and expected.size:
        shape = (-1, *another_shape(draw, expected.size)[1:])
        return array.view.reshape(*shape), expected.reshape(shape)
    if kind == "astype":
        return array.view.astype("float32"), expected.astype("float32")
    if kind in ("join", "stack") and expected.ndim:
        ours, numpys = (sw.stack, np.stack) if kind == "stack" else (sw.concatenate, np.concatenate)
        axis = draw(st.integers(-expected.ndim, expected.ndim - 1))
        return ours([array, -expected], axis), numpys([expected, -expected], axis).copy()
    return array.view.T, expected.T


@settings(max_examples=100)
@given(data=st.data())
def test_public_views_load_digest_and_pickle_as_numpys(public_arrays, data):
    public, expected = public_arrays
    array = public[data.draw(st.sampled_from(sorted(public)))]
    for _ in range(data.draw(st.integers(1, 3))):
        array, expected = any_public_view(data.draw, array, expected)
    assert isinstance(array, sw.Array)
    assert_same(sw.load(array), expected)
    assert sw.digest(pickle.loads(pickle.dumps(array))) == sw.digest(expected)


def test_every_kind_of_array_gives_columns_by_number(public_arrays):
    public, data = public_arrays
    last, mask = data.shape[-1] - 1, np.arange(data.shape[1]) % 997 == 1
    for array in public.values():
        for key in np.s_[..., [last, 0, -1]], np.s_[::-2, mask], np.s_[[3, 1], ..., [0, last]]:
            np.testing.assert_array_equal(array[key], data[key], strict=True)


MISTAKES = {
    "an axis twice": (lambda a: a.view.transpose(0, 0), "each of its axes once"),
    "too few axes": (lambda a: a.view.transpose(0), "each of its axes once"),
    "no such axis": (lambda a: a.view.transpose(0, 2), "axis 2"),
    "another size": (lambda a: a.view.reshape(5, 5), "(5, 5)"),
    "nothing left": (lambda a: a.view.reshape(-1, 5), "(-1, 5)"),
    "two unknowns": (lambda a: a.view.reshape(-1, -1), "(-1, -1)"),
    "columns by number": (lambda a: a.view[:, [0, 1]], "first index"),
    "out of range": (lambda a: a.view[:, 3], "axis 1"),
    "a box outside": (lambda a: a._handle.box([1, 1], [3, 3]), "out of range"),
    "other lengths": (lambda a: sw.concatenate([a, a.view[1:]], 1), "(3, 3)"),
    "other types": (lambda a: sw.concatenate([a, np.zeros((1, 3), "i2")]), "int16"),
    "a way to one type": (lambda a: sw.stack([a, a.view.astype("f4")]), ".view.astype"),
    "other shapes": (lambda a: sw.stack([a, a.view.T]), "(3, 4)"),
    "no parts": (lambda a: sw.stack([]), "empty"),
    "no list": (sw.concatenate, "list"),
    "a later axis": (lambda a: sw.open(a, axis=1), "only with paths"),
    "a mapped box": (lambda a: sw.load(a.view[:, 1:], mmap=True), "cannot be mapped"),
}


@pytest.mark.parametrize(("make", "fragment"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_refused_when_the_view_is_made(tmp_path, make, fragment):
    array = sw.open(save_npy(tmp_path / "a.npy", np.zeros((4, 3))))
    with refused(fragment):
        make(array)


def test_a_cast_under_a_box_names_the_row_of_the_whole(tmp_path):
    data = np.zeros((50, 4), "i4")
    data[31, 2] = 999
    array = sw.open(save_npy(tmp_path / "a.npy", data), dtype="uint8")
    assert not array[:, ::3].any()
    assert not array.view.reshape(-1)[1::2].any()
    assert not array[[31, 5], ::3].any()
    with refused("999 in row 31"):
        array[11::10, 2]
    assert sw.load(array.view.T, allow_overflow=True)[2, 31] == 999 % 256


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


@pytest.mark.parametrize("axis", [0, 1])
def test_a_join_that_grew_in_a_loop_is_pickled(tmp_path, axis):
    data = np.arange(6, dtype="i4").reshape(2, 3)
    joined = part = sw.open(save_npy(tmp_path / "a.npy", data))
    for _ in range(400):
        joined = sw.concatenate([joined, part], axis)
    assert_same(pickle.loads(pickle.dumps(joined))[:], np.concatenate([data] * 401, axis))


def test_a_join_within_a_join_keeps_its_axis_casts_and_leniency(tmp_path):
    data = np.array([[1, 300]], "i4")
    part = sw.open(save_npy(tmp_path / "a.npy", data))
    inner, expected = sw.concatenate([part, part]), np.vstack([data, data])
    assert_same(sw.concatenate([inner, inner], 1)[:], np.hstack([expected] * 2))
    wrapped = inner.view.astype("u1", allow_overflow=True).view.astype("i4")
    assert_same(sw.concatenate([wrapped, part])[:], np.vstack([expected % 256, data]))
    lenient = sw.open(sw.concatenate([part.view.astype("u1")] * 2), allow_overflow=True)
    assert_same(sw.concatenate([lenient])[:], expected.astype("u1"))


@pytest.mark.parametrize("option", [{"verify": False}, {"allow_overflow": True}], ids=str)
def test_a_lenient_read_has_the_rows_that_were_opened(tmp_path, option):
    data = np.arange(8).reshape(4, 2)
    for number in range(3):
        save_npy(tmp_path / f"u_{number}.npy", data[number : number + 1])
    arrays = [sw.open(tmp_path), *sw.open_set(tmp_path).values()]
    save_npy(tmp_path / "u_3.npy", data[3:])
    for array in arrays:
        assert_same(sw.load(array, **option), data[:3])
        assert_same(sw.load(array.view[-2:], **option), data[1:3])


def test_every_kind_of_array_may_be_made_lenient_through_views(public_arrays):
    public, data = public_arrays
    for array in public.values():
        view = array.view.astype("u1").view[[2, 0]].view.T
        lenient = pickle.loads(pickle.dumps(sw.open(view, verify=False, allow_overflow=True)))
        assert_same(lenient[...], data.astype("u1")[[2, 0]].T)
