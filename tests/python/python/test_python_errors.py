"""What a Python user catches, and what it says."""

import errno
import os
import pickle

import numpy as np
import pytest

import shardwise as sw

DATA = np.arange(12.0).reshape(4, 3)


@pytest.fixture
def file(tmp_path):
    np.save(tmp_path / "a.npy", DATA)
    return tmp_path / "a.npy"


def error_from(function, *args, **kwargs):
    """The sw.Error that the call raises, after a journey through pickle as from a worker."""
    with pytest.raises(sw.Error) as raised:
        function(*args, **kwargs)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (type(error), str(error)) == (raised.type, str(raised.value))
    return error


def test_a_missing_path_is_a_file_not_found_error(tmp_path):
    error = error_from(sw.load, tmp_path / "none.npy")
    assert isinstance(error, FileNotFoundError)
    assert (error.errno, error.filename) == (errno.ENOENT, str(tmp_path / "none.npy"))
    assert "none.npy" in str(error)
    assert "Errno" not in str(error)


def test_existing_output_is_a_file_exists_error(tmp_path):
    sw.save(tmp_path, DATA)
    error = error_from(sw.save, tmp_path, DATA)
    assert isinstance(error, FileExistsError)
    assert error.errno == errno.EEXIST


def test_a_refusal_by_the_system_is_an_os_error_with_its_number(tmp_path):
    error = error_from(sw.save, tmp_path / ("x" * 300), DATA)
    assert isinstance(error, OSError)
    assert error.errno == errno.ENAMETOOLONG


def test_bad_data_is_a_value_error_that_prints_whatever_the_name(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.npy")
    path.write_text("<!DOCTYPE html><html>Not found</html>")
    error = error_from(sw.load, path)
    assert isinstance(error, ValueError)
    assert rb"caf\xe9.npy" in str(error).encode()


def test_a_load_beyond_the_machine_is_a_memory_error(tmp_path):
    np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", "u1", (1 << 34,))
    error = error_from(sw.load, [tmp_path / "sparse.npy"] * 4096)
    assert isinstance(error, MemoryError)
    assert "mmap" in str(error)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": 0}, "threads must be at least 1"),
        ({"threads": 2**70}, "threads must be at most"),
        ({"threads": 2.0}, "threads must be an integer"),
        ({"threads": True}, "threads must be an integer"),
        ({"dtype": "float33"}, "float33"),
        ({"dtype": 3}, "not a data type"),
        ({"dtype": object}, "objects"),
        ({"dtype": "(2,)f4"}, "cannot be the type"),
        ({"stored_as": "bf16"}, "stored_as='bf16'"),
        ({"allow_gaps": "no"}, "allow_gaps must be True or False"),
        ({"progress": print}, "progress must be True or False"),
        ({"rows": 3}, "rows must be a slice"),
        ({"rows": "0:2"}, "rows must be a slice"),
        ({"rows": [0.0]}, "float64"),
        ({"rows": [[0]]}, "2-D"),
        ({"rows": [0, [1]]}, "rows must be a slice"),
        ({"rows": slice(0, 1e3)}, "must be integers"),
        ({"rows": slice(0, 2, 0)}, "cannot be zero"),
        ({"mmap": True, "out": np.zeros((4, 3))}, "only one of them"),
        ({"mmap": True, "rows": [2, 0]}, "map"),
        ({"mmap": True, "dtype": "f2"}, "map"),
    ],
    ids=str,
)
def test_a_bad_option_is_a_value_error_that_names_it(file, options, message):
    error = error_from(sw.load, file, **options)
    assert isinstance(error, ValueError)
    assert message in str(error)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "not NoneType"),
        (DATA, "not ndarray"),
        ([], "empty list"),
        (["a.npy", 3], "source[1]"),
        ("", "empty string"),
        ("a.npy\0b", "null character"),
        ("\ud800", "cannot be a path"),
    ],
    ids=ascii,
)
def test_a_bad_source_is_a_value_error(source, message):
    for function in (sw.load, sw.open):
        error = error_from(function, source)
        assert isinstance(error, ValueError)
        assert message in str(error)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}, 1]), "objects"),
        (np.zeros(2, [("a", "O")]), "objects"),
        (np.array(["a"], np.dtypes.StringDType()), "fixed-width"),
        (np.ma.masked_equal(DATA, 3), "mask would be lost"),
        (np.zeros(2, "i4,f8")[["f1", "f0"]], "repack_fields"),
        ([[1], [2, 3]], "not an array"),
        ({"a": DATA, "b": np.array([{}, 1])}, "objects"),
    ],
)
def test_what_has_no_plain_values_is_refused_before_anything_is_written(tmp_path, array, message):
    error = error_from(sw.save, tmp_path / "out", array)
    assert isinstance(error, ValueError)
    assert message in str(error)
    assert not (tmp_path / "out").exists()


def test_save_checks_its_own_arguments(tmp_path):
    assert "folder must be" in str(error_from(sw.save, DATA, tmp_path))
    assert "num_shards" in str(error_from(sw.save, tmp_path, DATA, num_shards=-1))
    assert "overwrite" in str(error_from(sw.save, tmp_path, DATA, overwrite="no"))


def test_an_open_array_cannot_be_reinterpreted_or_made_by_hand(file):
    assert "first open" in str(error_from(sw.load, sw.open(file), stored_as="bfloat16"))
    assert "shardwise.open" in str(error_from(sw.Array, file))
