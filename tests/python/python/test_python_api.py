"""load, open, save and digest, as a Python user calls them."""

import copy
import gc
import os

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw

DATA = np.arange(60, dtype=np.float32).reshape(20, 3)
RECORD = np.dtype(
    [("id", ">i4"), ("at", "<M8[s]"), ("in", [("naïve", "<U2"), ("xy", ">f8", (2,))])]
)


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "emb"
    path.mkdir()
    for number, part in enumerate(np.split(DATA, [3, 3, 12])):
        np.save(path / f"shard_{number:04}.npy", part)
    return path


def assert_same(actual, expected):
    assert type(actual) is np.ndarray
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_a_source_is_a_str_bytes_or_path(folder):
    for source in (folder, str(folder), os.fsencode(folder), f"{folder}/shard_*.npy"):
        assert_same(sw.load(source), DATA)


def test_a_list_is_joined_in_the_order_given(folder):
    sources = [folder / "shard_0003.npy", str(folder / "shard_0000.npy")]
    assert_same(sw.load(sources), np.concatenate([DATA[12:], DATA[:3]]))


def test_a_result_is_writable_and_outlives_its_files(folder):
    rows = sw.load(folder)[2:]
    for file in folder.iterdir():
        file.unlink()
    gc.collect()
    rows += 1
    assert_same(rows, DATA[2:] + 1)


@pytest.mark.parametrize(
    "rows",
    [
        slice(2, 15),
        slice(-4, 10**30),
        slice(None, None, -3),
        slice(9, 2),
        slice(4, 9, 10**30),
        range(2, 15),
        range(19, -1, -2),
        range(-3, 3),
        range(0),
        [7, 3, -1, 7],
        [],
        np.array([19, 0], np.uint8),
        np.array([1, -2], ">i2"),
        np.arange(20)[::-4],
        DATA[:, 0] % 2 == 0,
    ],
    ids=str,
)
def test_rows_choose_what_numpy_would(folder, rows):
    assert_same(sw.load(folder, rows=rows), DATA[rows])


@pytest.mark.parametrize("rows", [[20], [-21], range(21), np.array([2**64 - 1], "u8"), [True]])
def test_rows_out_of_range_are_an_index_error(folder, rows):
    with pytest.raises(IndexError, match="20 rows") as raised:
        sw.load(folder, rows=rows)
    assert isinstance(raised.value, sw.Error)


@pytest.mark.parametrize("dtype", ["float16", "f8", np.int64, np.dtype("c8"), ml_dtypes.bfloat16])
def test_dtype_takes_whatever_numpy_does(folder, dtype):
    assert_same(sw.load(folder, dtype=dtype), DATA.astype(dtype))


def test_void_data_is_read_as_stored_as_says(tmp_path):
    values = DATA.astype(ml_dtypes.bfloat16)
    np.save(tmp_path / "a.npy", values)
    assert sw.load(tmp_path).dtype == "V2"
    assert_same(sw.load(tmp_path, stored_as="bfloat16"), values)
    assert_same(sw.load(tmp_path, stored_as=ml_dtypes.bfloat16, dtype="float32"), DATA)


def test_gaps_are_refused_unless_allowed(folder):
    (folder / "shard_0002.npy").unlink()
    with pytest.raises(sw.Error, match="shard_0002.npy"):
        sw.load(folder)
    assert_same(sw.load(folder, allow_gaps=True), np.delete(DATA, slice(3, 12), axis=0))


def test_out_is_filled_and_returned_and_its_neighbours_left_alone(folder):
    whole = np.full((7, 3), -1, np.float16)
    out = whole[1:6]
    assert sw.load(folder, rows=slice(1, 6), dtype="float16", out=out) is out
    assert_same(out, DATA[1:6].astype(np.float16))
    assert (whole[[0, 6]] == -1).all()


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros(60, "f4"), r"shape \(60,\)"),
        (np.zeros((20, 3), "i4"), "int32, but the result has float32"),
        (np.zeros((20, 3), "f4", order="F"), "C order"),
        (np.zeros((20, 6), "f4")[:, ::2], "C order"),
        (np.zeros((20, 3), np.dtype("f4").newbyteorder()), "byte order"),
        (np.frombuffer(bytes(240), "f4").reshape(20, 3), "read-only"),
        (np.ma.zeros((20, 3), "f4"), "masked"),
        (bytearray(240), "not bytearray"),
    ],
)
def test_an_unfit_out_is_refused_untouched(folder, out, message):
    with pytest.raises(sw.Error, match=message):
        sw.load(folder, out=out)
    assert not np.asarray(out).any()


def test_mmap_shows_the_files_themselves_and_cannot_be_made_writable(tmp_path):
    data = np.arange(8192 * 4, dtype=np.int32).reshape(-1, 4)
    sw.save(tmp_path, data, num_shards=4)
    mapped = sw.load(tmp_path, mmap=True)
    assert_same(mapped, data)
    assert_same(sw.load(tmp_path, mmap=True, rows=slice(1001, -7)), data[1001:-7])
    with pytest.raises(ValueError, match="WRITEABLE"):
        mapped.flags.writeable = True

    np.load(tmp_path / "shard_0003.npy", mmap_mode="r+")[-1] = -5
    assert (mapped[-1] == -5).all()


def test_a_mapping_ends_with_its_last_view(tmp_path):
    def is_mapped():
        with open("/proc/self/maps") as maps:
            return str(tmp_path) in maps.read()

    sw.save(tmp_path, DATA)
    view = sw.load(tmp_path, mmap=True)[3:]
    assert is_mapped()
    del view
    assert not is_mapped()


def test_an_open_array_describes_itself(folder):
    array = sw.open(folder, dtype="float16")
    assert (array.shape, array.dtype, array.ndim, len(array)) == ((20, 3), np.float16, 2, 20)
    assert (array.size, array.nbytes) == (60, 120)
    assert [shard.rows for shard in array.shards] == [3, 0, 9, 8]
    assert array.shards[2].name == str(folder / "shard_0002.npy")
    assert repr(array) == f"<shardwise.Array '{folder}': shape=(20, 3), dtype=float16, shards=4>"
    assert copy.deepcopy(array) is array


def test_an_open_array_goes_wherever_an_array_or_a_source_does(folder, tmp_path):
    array = sw.open(folder)
    assert_same(np.asarray(array), DATA)
    assert_same(np.asarray(array, dtype="f8"), DATA.astype("f8"))
    assert_same(sw.load(array, rows=[4], dtype="i2"), DATA[[4]].astype("i2"))
    assert_same(sw.open(array, dtype="i2")[:], DATA.astype("i2"))
    assert sw.save(tmp_path / "copy", array).digest == sw.digest(array) == sw.digest(DATA)
    with pytest.raises(ValueError, match="mmap=True"):
        np.asarray(array, copy=False)


def test_iteration_gives_every_row_across_blocks(tmp_path):
    data = np.arange(3 << 20, dtype=np.float64).reshape(96, -1)
    sw.save(tmp_path, data, num_shards=5)
    assert_same(np.stack(list(sw.open(tmp_path))), data)


def test_a_0d_array_has_a_value_and_no_rows(tmp_path):
    np.save(tmp_path / "a.npy", np.float32(7))
    array = sw.open(tmp_path / "a.npy")
    assert array[()] == 7
    assert_same(sw.load(array), np.array(7, "f4"))
    assert sw.load(array, out=np.zeros((), "f4")) == 7
    for use in (len, iter):
        with pytest.raises(TypeError, match="0-d"):
            use(array)


def test_save_reports_what_it_wrote(tmp_path):
    report = sw.save(tmp_path / "new", DATA, num_shards=3)
    assert [os.path.basename(shard.name) for shard in report.shards] == [
        f"shard_000{number}.npy" for number in range(3)
    ]
    parts = [np.load(shard.name) for shard in report.shards]
    assert [len(part) for part in parts] == [shard.rows for shard in report.shards]
    assert_same(np.concatenate(parts), DATA)
    assert report.digest == sw.digest(tmp_path / "new") == sw.digest(DATA) != sw.digest(DATA + 1)


def test_save_overwrites_only_when_told(folder):
    with pytest.raises(FileExistsError):
        sw.save(folder, DATA[:2])
    assert_same(sw.load(folder), DATA)
    sw.save(folder, DATA[:2], overwrite=True)
    assert_same(sw.load(folder), DATA[:2])


@pytest.mark.parametrize(
    "array",
    [
        DATA.T,
        DATA[::-2, ::-1],
        DATA.astype(">f4"),
        DATA.astype(">c16")[:, 1],
        DATA.astype(np.longdouble),
        DATA.astype(bool),
        DATA.astype(">U5"),
        DATA.astype("S4"),
        DATA.astype("i8").view("m8[ms]"),
        DATA[:0],
        DATA[:, :0],
        np.broadcast_to(DATA[1], (9, 3)),
        np.frombuffer(b"\0" + DATA.tobytes(), "f4", offset=1),
        np.array([(1, 2, ("é", [3, 4])), (5, 6, ("ab", [7, 8]))], RECORD),
        np.array([(1, 2.5)], np.dtype("u1,f8", align=True)),
    ],
    ids=lambda array: f"{array.dtype.str}{array.shape}{array.strides}",
)
def test_any_layout_in_memory_is_saved_as_its_values(tmp_path, array):
    native = np.ascontiguousarray(array).astype(array.dtype.newbyteorder("="))
    report = sw.save(tmp_path, array)
    assert_same(np.load(report.shards[0].name), native)
    assert_same(sw.load(tmp_path), native)
    assert_same(sw.load(tmp_path, out=np.zeros_like(native)), native)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_types_that_numpy_lacks_survive_a_round_trip(tmp_path, name):
    array = DATA.astype(getattr(ml_dtypes, name))
    sw.save(tmp_path, array)
    assert_same(sw.load(tmp_path, stored_as=name), array)
    assert sw.digest(sw.open(tmp_path, stored_as=name)) == sw.digest(array)
    assert sw.digest(array) != sw.digest(array.view(f"V{array.itemsize}"))


def test_array_likes_are_taken_as_numpy_takes_them():
    for like in ([[1, 2], [3, 4]], (1.5, 2.5), 7, np.float16(2), range(5), memoryview(DATA)):
        assert sw.digest(like) == sw.digest(np.asarray(like))


class Exporter:
    """Speaks DLPack and nothing else."""

    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f4", "c16"])
def test_dlpack_producers_on_the_cpu_are_read(dtype):
    array = DATA.astype(dtype)[2::3].T
    assert sw.digest(Exporter(array)) == sw.digest(array)


def test_dlpack_producers_on_a_device_are_refused():
    with pytest.raises(sw.Error, match="must be on the CPU"):
        sw.digest(Exporter(DATA, device=2))


def test_a_name_need_not_be_utf8(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    report = sw.save(folder, DATA)
    assert report.shards == sw.open(folder).shards == ((str(folder / "shard_0000.npy"), 20),)


def test_the_package_has_a_version_and_few_public_names(command):
    assert sw.__version__ in command("--version").stdout
    lazy = {"legate", "mpi"}  # They are there once anything has used them.
    assert {name for name in vars(sw) if not name.startswith("_")} - lazy == set(sw.__all__)
