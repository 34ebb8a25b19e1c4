"""Tensors of safetensors files, with the safetensors package as writer and oracle."""

import json
import struct

import ml_dtypes
import numpy as np
import pytest
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

import shardwise as sw
from helpers import assert_same, random_array, refused

ARRAY = random_array((40, 6))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def write_raw(path, header, payload):
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + payload)


def test_each_tensor_loads_as_in_the_safetensors_package(path):
    dtypes = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8"]
    tensors = {f"layer.{n}.weight": random_array((5, 3), dtype) for n, dtype in enumerate(dtypes)}
    tensors |= {"scalar": np.array(2.5), "empty": np.zeros((0, 4)), 'a/b:0 "größe"': ARRAY}
    save_file(tensors, path, metadata={"format": "np"})
    for key, expected in load_file(path).items():
        assert_same(sw.load(f"{path}:{key}"), expected)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_small_floats_keep_the_type_that_the_file_names(path, name):
    array = np.linspace(-3, 3, 24).reshape(6, 4).astype(getattr(ml_dtypes, name))
    save_file({"w": array}, path)
    assert_same(sw.load(path), array)
    assert_same(sw.load(path, dtype="float32"), array.astype("f4"))


def test_the_key_may_be_left_out_when_there_is_one_tensor(path):
    save_file({"w": ARRAY}, path, metadata={"format": "np"})
    assert_same(sw.load(path), ARRAY)


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [
        ("", ValueError),
        (":absent", (FileNotFoundError, ValueError, KeyError)),
        (":__metadata__", (FileNotFoundError, ValueError, KeyError)),
    ],
)
def test_a_missing_or_unknown_key_is_an_error_listing_the_keys(path, suffix, kind):
    save_file({"weight": ARRAY, "bias": ARRAY}, path, metadata={"format": "np"})
    with refused("model.safetensors", "weight", "bias", kind=kind):
        sw.load(f"{path}{suffix}")


def test_rows_are_read_from_a_glob_with_a_key(tmp_path):
    for index, part in enumerate(np.split(ARRAY, [7, 30]), start=1):
        save_file({"a": np.ones(3), "w": part}, tmp_path / f"m-{index:05d}-of-00003.safetensors")
    source = f"{tmp_path}/m-*.safetensors:w"
    assert_same(sw.load(source), ARRAY)
    assert_same(sw.load(source, rows=slice(5, 33)), ARRAY[5:33])
    assert_same(sw.open(source)[[39, 0, 7]], ARRAY[[39, 0, 7]])


def test_an_unpadded_header_is_read(path):
    entry = {"dtype": "F32", "shape": [40, 6], "data_offsets": [0, ARRAY.nbytes]}
    write_raw(path, {"w": entry}, ARRAY.tobytes())
    assert (path.stat().st_size - ARRAY.nbytes) % 4 != 0
    assert_same(sw.load(path), load_file(path)["w"])


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": "F33"},
        {"dtype": 32},
        {"shape": [5]},
        {"shape": [3]},
        {"shape": [-4]},
        {"shape": [4.5]},
        {"shape": "4"},
        {"shape": [2**62 + 4]},
        {"data_offsets": [16, 0]},
        {"data_offsets": [4, 20]},
        {"data_offsets": [0]},
        {"data_offsets": [2**64 - 16, 0]},
        {"data_offsets": None},
    ],
    ids=str,
)
def test_an_entry_that_the_package_refuses_is_an_error(path, change):
    entry = {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]}
    write_raw(path, {"w": entry | change}, bytes(16))
    with pytest.raises(SafetensorError):
        safe_open(path, "np")
    with refused("model.safetensors"):
        sw.load(f"{path}:w")


def test_a_file_cut_at_any_byte_is_an_error(path):
    save_file({"w": ARRAY[:2]}, path)
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with refused("model.safetensors"):
            sw.load(f"{path}:w")


def test_a_pointer_file_is_an_error_that_says_what_it_is(path):
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0f\nsize 12\n")
    with refused("model.safetensors", "Git LFS"):
        sw.load(f"{path}:w")


def test_a_cut_file_is_an_error_even_for_a_tensor_that_is_whole(path):
    save_file({"a": ARRAY, "b": ARRAY}, path)
    path.write_bytes(path.read_bytes()[:-1])
    with refused("model.safetensors", "cut short"):
        sw.load(f"{path}:a")


@pytest.mark.parametrize(
    ("code", "name", "bits", "length"),
    [
        ("F8_E8M0", "float8_e8m0fnu", 8, 8),
        ("F8_E4M3FNUZ", "float8_e4m3fnuz", 8, 8),
        ("F8_E5M2FNUZ", "float8_e5m2fnuz", 8, 8),
        ("F4", "float4_e2m1fn_x2", 4, 4),
        ("F6_E2M3", "float6_e2m3fn_x4", 6, 2),
        ("F6_E3M2", "float6_e3m2fn_x4", 6, 2),
    ],
)
def test_a_type_of_bits_is_copied_and_compared_but_never_cast(
    command, tmp_path, path, code, name, bits, length
):
    payload = random_array((5 * bits,), "u1").tobytes()
    header = {"w": {"dtype": code, "shape": [5, 8], "data_offsets": [0, len(payload)]}}
    write_raw(path, header, payload)
    assert safe_open(path, "np").keys() == ["w"]
    listed = command.json("info", f"{path}:w")
    assert (listed["dtype"], listed["shape"]) == (name, [5, length])
    loaded = sw.load(path)
    assert loaded.tobytes() == payload
    sw.save(tmp_path / "copy", f"{path}:w", num_shards=2)
    assert sw.digest(tmp_path / "copy") == sw.digest(loaded) == sw.digest(path)
    assert sw.compare(path, {"w": loaded})
    write_raw(path, header, bytes([payload[0] ^ 1]) + payload[1:])
    assert not sw.compare(path, {"w": loaded})
    with refused(name, "cannot be cast", "bits"):
        sw.load(path, dtype="float32")


def test_packed_values_whose_rows_share_a_byte_are_refused(path):
    write_raw(path, {"w": {"dtype": "F4", "shape": [2, 3], "data_offsets": [0, 3]}}, bytes(3))
    with refused("F4", "(2, 3)", "whole bytes"):
        sw.load(path)
