"""The digest against its published definition, written again here on the xxhash package."""

import ml_dtypes
import numpy as np
import pytest
from xxhash import xxh3_128_hexdigest, xxh3_128_intdigest

import shardwise as sw
from helpers import X87, X87_VALUE_BYTES, leaf_fields, random_array, save_npy, save_shards

BLOCK = 65_536


def canonical_bytes(array):
    """C order and little-endian, with bools as 0 or 1 and zeros wherever no value is kept."""
    clean = np.zeros(array.shape, array.dtype.newbyteorder("<"))
    for target, source in zip(leaf_fields(clean), leaf_fields(array), strict=True):
        target[...] = source.view("u1") != 0 if source.dtype.kind == "b" else source
        if X87 and source.dtype.char in "gG":
            for half in [target.real, target.imag] if source.dtype.kind == "c" else [target]:
                half[..., np.newaxis].view("u1")[..., X87_VALUE_BYTES:] = 0
    return clean.tobytes()


def defined_digest(array, name):
    data = canonical_bytes(array)
    total = 0
    for index, start in enumerate(range(0, len(data), BLOCK)):
        block = xxh3_128_intdigest(data[start : start + BLOCK])
        total += xxh3_128_intdigest(index.to_bytes(8, "little") + block.to_bytes(16, "little"))
    prefix = f"{name}\n{','.join(map(str, array.shape))}\n".encode()
    return "xxh128-sum-v1:" + xxh3_128_hexdigest(prefix + (total % 2**128).to_bytes(16, "little"))


@pytest.mark.parametrize("dtype", [*"?bhiqBHIQefdgFDG", "U3", "S4", "V5", "M8[ns]", "m8[s]"])
@pytest.mark.parametrize("byte_order", "<>")
def test_the_digest_of_every_type_is_as_defined(tmp_path, dtype, byte_order):
    dtype = np.dtype(dtype)
    name = dtype.name if dtype.kind in "biufc" else dtype.newbyteorder("<").str
    name = {"g": "longdouble", "G": "clongdouble"}.get(dtype.char, name)
    array = random_array((9_001, 3), dtype.newbyteorder(byte_order))
    expected = defined_digest(array, name)
    assert sw.digest(array) == expected
    assert sw.digest(save_shards(tmp_path, np.split(array, [1, 5_000]))) == expected


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_small_floats_are_digested_under_their_own_names(name):
    array = np.linspace(-3, 3, 24).astype(getattr(ml_dtypes, name))
    assert sw.digest(array) == defined_digest(array, name)


@pytest.mark.parametrize(
    "shape", [(), (0,), (0, 3), (3, 0), (1,), (BLOCK - 1,), (BLOCK,), (BLOCK + 1,), (2, BLOCK)]
)
def test_the_digest_is_as_defined_at_the_edges_of_blocks(shape):
    array = random_array(shape, "uint8")
    assert sw.digest(array) == defined_digest(array, "uint8")


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize(("dtype", "name"), [("f4", "float32"), ("S7", "|S7")])
def test_the_command_gives_the_defined_digest_of_many_tiles(
    command, tmp_path, threads, dtype, name
):
    array = random_array((30_011, 101), dtype)
    a, b, c = np.split(array, [13, 21_001])
    save_shards(tmp_path, [a, np.asfortranarray(b), c.astype(c.dtype.newbyteorder())])
    report = command.json("digest", tmp_path, "--threads", threads)
    assert report["digest"] == defined_digest(array, name)


def test_every_true_byte_is_the_same_bool():
    odd = np.array([0, 1, 2, 255], "u1").view(bool)
    assert sw.digest(odd) == defined_digest(np.array([False, True, True, True]), "bool")


def test_bytes_that_hold_no_value_do_not_count(tmp_path):
    inner = np.dtype([("flag", "?"), ("wide", "g")], align=True)
    dtype = np.dtype([("id", "u1"), ("pair", inner, (2,)), ("tail", "i2")], align=True)
    noisy = random_array(5_000, dtype)
    noisy["pair"]["flag"].view("u1")[...] *= 7
    clean = np.frombuffer(canonical_bytes(noisy), dtype)
    assert clean.tobytes() != noisy.tobytes()
    assert sw.digest(save_npy(tmp_path / "noisy.npy", noisy)) == sw.digest(clean)


def test_type_shape_values_and_their_order_all_count():
    blocks = random_array((2, BLOCK), "uint8")
    last_bit_flipped = blocks.copy()
    last_bit_flipped[-1, -1] ^= 1
    arrays = [
        blocks,
        blocks[::-1],
        blocks.ravel(),
        blocks.reshape(BLOCK, 2),
        blocks.view("int8"),
        last_bit_flipped,
        np.array([0.0]),
        np.array([-0.0]),
        np.zeros(1, "M8[s]"),
        np.zeros(1, "M8[ms]"),
        np.zeros(1, [("a", "f8")]),
        np.zeros(1, [("b", "f8")]),
        np.ones(1, [("b", "f8")]),
    ]
    assert len({sw.digest(array) for array in arrays}) == len(arrays)
