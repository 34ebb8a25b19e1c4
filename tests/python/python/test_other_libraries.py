"""Parquet columns, h5py datasets and Zarr arrays. test_views.py holds their views to NumPy."""

import gc
import multiprocessing
import operator
import pickle
import weakref

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

import shardwise as sw
from helpers import assert_same, numpy_load, refused
from shardwise import _foreign, _parquet, _rows

DATA = np.random.default_rng(0).standard_normal((900, 12), "float32")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_lists(name, rows, kind=None, **options):
    column = pa.array(rows, kind or pa.list_(pa.float32()))
    pq.write_table(pa.table({"id": np.arange(len(rows)), "embedding": column}), name, **options)


@pytest.fixture
def parquet():
    for number, part in zip((8, 9, 10, 11), np.split(DATA, [0, 500, 500]), strict=True):
        write_lists(f"part-{number}.parquet", list(part), row_group_size=100)
    return sw.open("*.parquet:embedding")


@pytest.fixture
def hdf5():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=DATA, chunks=(64, 5), compression="gzip")
    with h5py.File("a.h5") as file:
        yield file["x"]


@pytest.fixture
def zarr_array():
    stored = zarr.open("a.zarr", mode="w", shape=DATA.shape, chunks=(64, 5), dtype=DATA.dtype)
    stored[...] = DATA
    return stored


@pytest.mark.parametrize("kind", ["parquet", "hdf5", "zarr_array"])
def test_every_verb_and_a_spawned_process_take_it(request, tmp_path, kind):
    source = request.getfixturevalue(kind)
    array = sw.open(source)
    assert_same(
        sw.load(source, rows=slice(5, 800), dtype="f8", threads=3), DATA[5:800].astype("f8")
    )
    assert sw.save("copy", source, num_shards=3).digest == sw.digest(array) == sw.digest(DATA)
    assert_same(numpy_load(tmp_path / "copy"), DATA)
    assert sw.compare(array, DATA, exact=True).passed
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_same(pool.apply(operator.getitem, (array, [700, 3])), DATA[[700, 3]])


def test_parquet_is_decoded_a_row_group_at_a_time_and_once(parquet, monkeypatch):
    decoded, decode = [], _parquet._Column._decode
    monkeypatch.setattr(
        _parquet._Column,
        "_decode",
        lambda self, group, shape: decoded.append(group) or decode(self, group, shape),
    )
    assert_same(np.array([parquet[row] for row in range(150, 300)]), DATA[150:300])
    assert decoded == [1, 2]


def test_plain_columns_and_other_kinds_of_list_are_read(parquet):
    assert_same(sw.load("part-{9..11}.parquet:id"), np.r_[:500, :400])
    cube = np.arange(24, dtype="i2").reshape(2, 3, 4)
    write_lists("cube.parquet", cube.tolist(), pa.large_list(pa.list_(pa.int16(), 4)))
    assert_same(sw.load("cube.parquet:embedding"), cube)
    assert_same(
        sw.load(["cube.parquet:embedding"] * 2, stack=True, axis=1), np.stack([cube] * 2, 1)
    )
    pq.write_table(pa.table({"only": [True, False]}), "flags.parquet")
    assert_same(sw.load("flags.parquet"), np.array([True, False]))


@pytest.mark.parametrize(
    ("row", "problem"), [(None, "null"), ([1, None], "null"), ([1], "list of 1"), ([], "list of 0")]
)
def test_a_null_or_a_ragged_row_is_named_with_its_file(row, problem):
    write_lists("0.parquet", [[1, 2]] * 9)
    write_lists("1.parquet", [[1, 2]] * 7 + [row, [3, 4]], row_group_size=4)
    array = sw.open("*.parquet:embedding")
    assert array[:13].shape == (13, 2)
    with refused("1.parquet:embedding", "row 7", problem):
        sw.load(array)


def test_an_empty_first_row_does_not_hide_the_others():
    write_lists("a.parquet", [[], [1]])
    with refused("row 1", "list of 1"):
        sw.load("a.parquet:embedding")


def test_what_is_wrong_with_a_parquet_source_is_said(parquet, tmp_path, command):
    with refused("2 columns", "'embedding'"):
        sw.open("part-9.parquet")
    with refused("no column named 'x'"):
        sw.open("part-9.parquet:x")
    assert "sw.open" in command("info", "part-9.parquet:id", status=2).stderr
    assert "sw.open" in command("info", "*.parquet:id", status=2).stderr
    write_lists("part-9.parquet", [[1] * 12])
    with refused("part-9.parquet", "changed", kind=OSError):
        pickle.loads(pickle.dumps(parquet))[:]
    (tmp_path / "part-10.parquet").unlink()
    with refused("part-10.parquet", kind=FileNotFoundError):
        sw.open("*.parquet:id")
    (tmp_path / "text.parquet").write_text("not one")
    with refused("text.parquet", "not a Parquet file"):
        sw.open("text.parquet")


def has_null(value):
    return value is None or (isinstance(value, list) and any(map(has_null, value)))


def why_no_array(column):
    """Words of which a true refusal has one."""
    kind, values = column.type, column.to_pylist()
    while hasattr(kind, "value_type") and not pa.types.is_dictionary(kind):
        kind = kind.value_type
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()):
        return ["Only numbers"]
    reasons = ["has a null"] if has_null(values) else []
    try:
        np.array(values)
    except ValueError:
        reasons.append("one shape")
    return reasons


def test_every_public_parquet_column_agrees_with_pyarrow_or_is_refused(outside_data, subtests):
    paths = sorted((outside_data / "data/formats-public").rglob("*.parquet"))
    assert paths
    for path in paths:
        table = pq.read_table(path)
        for name in table.column_names:
            with subtests.test(f"{path.name}:{name}"):
                if reasons := why_no_array(table[name]):
                    with pytest.raises(sw.Error, match="|".join(reasons)):
                        sw.load(f"{path}:{name}")
                else:
                    np.testing.assert_array_equal(
                        sw.load(f"{path}:{name}"), table[name].to_pylist()
                    )


def test_a_box_is_handed_to_the_other_library():
    asked = []
    array = _foreign.foreign_array(
        "x", DATA.dtype, DATA.shape, lambda box: asked.append(box) or DATA[box]
    )
    assert_same(_rows.index(array, np.s_[700:99:-100, 3], 1), DATA[700:99:-100, 3])
    assert asked == [np.s_[100:701:100, 3:4:1]]


@pytest.mark.parametrize(("raised", "seen"), [(KeyError, sw.Error), (KeyboardInterrupt,) * 2])
def test_an_exception_on_any_thread_reaches_the_caller_and_the_reader_is_freed(raised, seen):
    def read(box):
        if box[0].start:
            raise raised("the cause")
        return np.zeros(box[0].stop, "u1")

    array, alive = _foreign.foreign_array("x", np.dtype("u1"), [2**25], read), weakref.ref(read)
    with pytest.raises(seen, match="the cause"):
        _rows.read(array, 4)
    del array, read
    gc.collect()
    assert alive() is None


def test_an_h5py_dataset_that_cannot_be_an_array_is_refused():
    with h5py.File("a.h5", "w") as file:
        file["text"], file["scalar"], file["x"] = ["a", "bc"], 2.5, DATA
        with refused("objects"):
            sw.open(file["text"])
        assert_same(sw.load(file["scalar"]), np.array(2.5))
        array = sw.open(file["x"])
    with refused("a.h5:/x", "cannot be read", kind=OSError):
        array[0]
