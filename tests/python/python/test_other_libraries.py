"""Parquet columns, h5py datasets and Zarr arrays. test_views.py holds their views to NumPy."""

import gc
import multiprocessing
import operator
import pickle
import threading
import weakref

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

import shardwise as sw
from helpers import assert_same, flip_bit, numpy_load, refused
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


class Watched(h5py.Dataset):
    """It fails where a plain one would hang, if the caller held h5py's lock."""

    bytes_read = 0

    def __getitem__(self, key):
        assert threading.current_thread() is threading.main_thread()
        values = super().__getitem__(key)
        self.bytes_read += values.nbytes
        return values


@pytest.fixture
def watched():
    data = np.arange(4000 * 3000, dtype="f4").reshape(4000, -1)
    with h5py.File("a.h5", "w") as file:
        yield Watched(file.create_dataset("x", data=data, chunks=(100, 100)).id), data


def test_h5py_is_read_on_the_calling_thread_alone(watched):
    stored, data = watched
    mixed = sw.concatenate([data, sw.open(stored).view[::2].view.astype("f8").view.astype("f4")])
    named = {"a": data, "b": stored, "c": mixed}
    expected = {"a": data, "b": data, "c": np.vstack([data, data[::2]])}
    for _ in stored.file.items():  # This holds the lock.
        assert sw.digest(stored, threads=4) == sw.digest(data)
        assert_same(sw.load(mixed, threads=4), expected["c"])
        assert sw.compare(data, stored, exact=True, threads=4).passed
        assert sw.save("set", named, threads=4).digest == sw.digest(expected)
        assert sw.digest(dict(sw.iter_set(named, threads=4))) == sw.digest(expected)


def test_a_few_rows_of_a_shuffled_or_transposed_dataset_are_read_alone(watched):
    stored, data = watched
    order = np.random.default_rng(0).permutation(len(data))
    view = sw.open(stored).view[order]
    for row in 900, 5, 2:
        assert_same(view[row], data[order[row]])
    assert stored.bytes_read == data[:3].nbytes
    assert_same(view[[900, 5, 2]], data[order[[900, 5, 2]]])
    assert_same(sw.open(stored).view.T[900], data[:, 900])
    assert stored.bytes_read < data.nbytes / 20


@pytest.mark.parametrize("rows", [(), (5,)])
def test_a_subarray_type_gives_further_axes(rows):
    data = DATA.ravel()[: 6 * np.prod(rows, dtype=int)].reshape(*rows, 2, 3)
    with h5py.File("a.h5", "w") as file:
        stored = file.create_dataset("x", rows, np.dtype((">f4", (2, 3))))
        stored[...] = data
        assert sw.save("copy", stored).digest == sw.digest(stored) == sw.digest(data)
        assert sw.compare(stored, data, exact=True).passed
        assert_same(sw.open(stored)[..., 1, ::2], data[..., 1, ::2])


def test_a_dataset_that_its_name_would_not_give_is_not_pickled(tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    for name in "a.h5", "core.h5", "other/a.h5":
        with h5py.File(name, "w") as file:
            file["x"] = DATA
    with h5py.File("a.h5") as file, h5py.File("core.h5", driver="core") as in_memory:
        early, copy = sw.open(file["x"]), sw.open(in_memory["x"])
        monkeypatch.chdir("other")
        assert_same(pickle.loads(pickle.dumps(early))[:], DATA)
        for array in sw.open(file["x"]), copy:
            with refused("cannot be pickled"):
                pickle.dumps(array)


def test_parquet_checksums_are_tested_unless_told_not_to(tmp_path):
    options = {"write_page_checksum": True, "compression": "none", "use_dictionary": False}
    pq.write_table(pa.table({"x": np.arange(1000.0)}), "a.parquet", **options)
    flip_bit(tmp_path / "a.parquet", 4000)
    damaged, array = pq.read_table("a.parquet")["x"].to_numpy(), sw.open("a.parquet")
    assert_same(sw.load("a.parquet", verify=False), damaged)
    assert_same(sw.load(array.view[:900], verify=False), damaged[:900])
    with refused("checksum", kind=OSError):
        array[:5]


def test_a_key_that_ends_like_parquet_is_a_key():
    np.savez("k_0.npz", **{"t.parquet": DATA, "other": DATA})
    for source in "k_0.npz:t.parquet", "k_*.npz:t.parquet":
        assert_same(sw.load(source), DATA)


@pytest.mark.parametrize("source", ["s.parquet:id", "s.parquet/:id"])
def test_a_folder_from_spark_shows_its_glob(tmp_path, source):
    (tmp_path / "s.parquet").mkdir()
    (tmp_path / "s.parquet/_SUCCESS").touch()
    for number in range(2):
        write_lists(f"s.parquet/part-0000{number}-3f2a-c000.snappy.parquet", list(DATA[:2]))
    with refused("s.parquet/*.parquet:id"):
        sw.digest(source)
    assert sw.load("s.parquet/*.parquet:id").tolist() == [0, 1, 0, 1]
