"""One .npy file: its headers, its types, and the ways it can be broken."""

import os
import pickle

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw
from helpers import (
    assert_same,
    header_text,
    npy_bytes,
    payload_offset,
    random_array,
    refused,
    save_npy,
)

GRID = np.arange(12, dtype="<i4").reshape(3, 4)
GRID_HEADER = header_text("<i4", (3, 4))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.npy"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_header_version_is_read(path, version):
    path.write_bytes(npy_bytes(GRID_HEADER, GRID.tobytes(), version=version))
    assert_same(sw.load(path), GRID)


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize(
    "header",
    [
        "{'shape': (3, 4), 'fortran_order': False, 'descr': '<i4'}",
        '{"descr": "<i4", "fortran_order": False, "shape": (3, 4), }',
        "{'descr':'<i4','fortran_order':True,'shape':(3,4,),}",
        "{'descr': '<i4', 'fortran_order': False, 'shape': (3L, 4L), }",
        "{u'descr': u'<i4', u'fortran_order': False, u'shape': (3, 4)}",
        "{ 'descr' : '>i4' ,\n\t'fortran_order' : False ,\n 'shape' : ( 3 , 4 ) }",
        "{'descr': 'i4', 'fortran_order': False, 'shape': (12,)}",
        "{'descr': '=i4', 'fortran_order': True, 'shape': (12,)}",
        "{'descr': '<u1', 'fortran_order': False, 'shape': (48,)}",
    ],
)
def test_a_header_may_be_spelled_in_any_way_that_numpy_reads(path, header):
    path.write_bytes(npy_bytes(header, GRID.tobytes()))
    assert_same(sw.load(path), np.load(path))


@pytest.mark.parametrize("offset", [80, 82, 83, 4096, 5001])
@pytest.mark.parametrize("descr", ["<f8", ">f8"])
def test_a_payload_may_start_at_any_offset(path, offset, descr):
    array = random_array((100, 3), descr)
    header = header_text(descr, array.shape)
    path.write_bytes(npy_bytes(header, array.tobytes(), payload_offset=offset))
    assert payload_offset(path) == offset
    assert_same(sw.load(path), array)


DTYPES = [
    *"?bhiqBHIQefdgFDG",
    *["M8[ns]", "M8[D]", "M8[25s]", "m8[us]", "m8", "S1", "S7", "U1", "U5", "V3", "V16"],
    [("id", "i8"), ("name", "U3"), ("z", "c8")],
    [("point", [("x", "f4"), ("y", "f8")], (2,)), ("grid", "i2", (2, 3))],
    [("little", "<u4"), ("big", ">u4")],
    [(("A title", "value"), "f4")],
    [("it's", "u2"), ('say "hi"', "u2"), ("back\\slash\n", "u2"), ("größe", "u2")],
    [("数据", "f4")],
    np.dtype([("flag", "u1"), ("value", "f8"), ("tail", "i2")], align=True),
    {"names": ["a", "b"], "formats": ["i2", "f4"], "offsets": [3, 9], "itemsize": 20},
]


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("byte_order", ["|", "S"], ids=["as-given", "swapped"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_type_loads_as_in_numpy(path, dtype, byte_order, order):
    array = random_array((37, 5), np.dtype(dtype).newbyteorder(byte_order))
    save_npy(path, np.asarray(array, order=order))
    assert_same(sw.load(path), np.load(path))


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0), (2, 0, 4), (1,), (1,) * 64])
@pytest.mark.parametrize("fortran_order", [False, True])
def test_degenerate_shapes_are_kept(path, shape, fortran_order):
    array = random_array(shape, ">i4")
    path.write_bytes(npy_bytes(header_text(">i4", shape, fortran_order), array.tobytes()))
    assert_same(sw.load(path), array)


def test_bytes_after_the_payload_are_ignored_as_in_numpy(path):
    path.write_bytes(npy_bytes(GRID_HEADER, GRID.tobytes() + b"trailer"))
    assert_same(sw.load(path), np.load(path))


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_void_is_a_number_only_when_stored_as_names_it(path, name):
    array = np.linspace(-3, 3, 24).reshape(6, 4).astype(getattr(ml_dtypes, name))
    path.write_bytes(npy_bytes(header_text(f"<V{array.itemsize}", array.shape), array.tobytes()))
    assert_same(sw.load(path), np.load(path))
    assert_same(sw.load(path, stored_as=name), array)
    assert_same(sw.load(path, stored_as=name, dtype="float32"), array.astype("f4"))
    with refused("stored"):
        sw.load(path, dtype=name)


@pytest.mark.parametrize("dtype", ["V4", "float16"])
def test_stored_as_applies_only_to_void_of_the_same_size(path, dtype):
    save_npy(path, np.zeros(4, dtype))
    with refused("data.npy", "bfloat16"):
        sw.load(path, stored_as="bfloat16")


class MakesFolderWhenUnpickled:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (self.folder,)


@pytest.mark.parametrize("descr", ["|O", [("id", "<i4"), ("extra", "|O")]], ids=str)
def test_python_values_are_refused_and_never_run(path, descr):
    witness = path.with_name("witness")
    payload = pickle.dumps(MakesFolderWhenUnpickled(str(witness)))
    path.write_bytes(npy_bytes(header_text(descr, (1,)), payload))
    with refused("data.npy", "pickle"):
        sw.load(path)
    assert not witness.exists()


def test_a_short_file_is_an_error_with_both_sizes(path):
    save_npy(path, np.zeros(1000))
    os.truncate(path, 5128)
    with refused("data.npy") as caught:
        sw.open(path)
    message = str(caught.value).replace(",", "")
    assert ("8128" in message and "5128" in message) or ("8000" in message and "5000" in message)


def test_a_file_cut_at_any_byte_is_an_error(path):
    whole = npy_bytes(GRID_HEADER, GRID.tobytes())
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with refused("data.npy"):
            sw.load(path)


def test_a_file_that_shrinks_after_opening_is_an_error(path):
    dataset = sw.open(save_npy(path, np.ones(1000)))
    os.truncate(path, 5128)
    with refused("data.npy", 8128, 5128, kind=sw.Error):
        dataset[:]


def test_a_file_replaced_after_opening_is_an_error(path):
    dataset = sw.open(save_npy(path, np.ones(1000, "f4")))
    save_npy(path.with_name("new.npy"), np.ones(1000, "i4")).replace(path)
    with refused("data.npy", kind=sw.Error):
        dataset[:]


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("{'descr': '<i4', 'fortran_order': False}", "shape"),
        ("{'descr': '<i4', 'shape': (3, 4)}", "fortran_order"),
        ("{'fortran_order': False, 'shape': (3, 4)}", "descr"),
        (header_text("<i4", (3, 4), "False"), "fortran_order"),
        (header_text("<i4", (-3, 4)), "header"),
        (header_text("<i4", (3.0, 4)), "header"),
        (header_text("<i4", 12), "shape"),
        (header_text("<i3", (3, 4)), "i3"),
        (header_text("<x4", (3, 4)), "x4"),
        (header_text("<M8[eons]", (3,)), "eons"),
        (header_text([("twin", "<i2"), ("twin", "<i2")], (3,)), "twin"),
        (GRID_HEADER[:-1], "header"),
        (GRID_HEADER + " junk", "header"),
        ("[1, 2, 3]", "header"),
        ("", "header"),
    ],
)
def test_what_numpy_cannot_parse_is_an_error(path, header, cause):
    path.write_bytes(npy_bytes(header, GRID.tobytes()))
    with refused("data.npy", cause):
        sw.load(path)


def test_a_future_format_is_an_error(path):
    path.write_bytes(npy_bytes(GRID_HEADER, GRID.tobytes(), version=4))
    with refused("data.npy", "version"):
        sw.load(path)
