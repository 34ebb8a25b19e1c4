"""Members of .npz archives."""

import io
import struct
import zipfile

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, flip_bit, random_array, refused

ARRAY = random_array((50, 7), "int16")

either_writer = pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
either_method = pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.npz"


def write_zip(file, method, array=ARRAY, **member_options):
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr("notes.txt", "not an array")
        with archive.open("x.npy", "w", **member_options) as member:
            np.save(member, array)


@either_writer
def test_each_member_loads_by_its_key(path, savez):
    arrays = {
        "x": ARRAY,
        "xx": np.asfortranarray(random_array((9, 4, 3), ">f8")),
        "layer/0/weight": random_array((4, 4)),
        "dense/kernel:0": random_array(5, "u1"),
        "größe": np.array(7),
        "empty": np.zeros((0, 2)),
        "records": random_array(6, [("a", ">i2"), ("b", "U2")]),
    }
    savez(path, **arrays)
    for key, array in arrays.items():
        assert_same(sw.load(f"{path}:{key}"), array)


@either_writer
def test_the_key_may_be_left_out_when_there_is_one_array(path, savez):
    savez(path, ARRAY)
    assert_same(sw.load(path), ARRAY)


@pytest.mark.parametrize(
    ("suffix", "kind"), [("", ValueError), (":absent", (FileNotFoundError, ValueError, KeyError))]
)
def test_a_missing_or_unknown_key_is_an_error_listing_the_keys(path, suffix, kind):
    np.savez(path, images=ARRAY, labels=ARRAY)
    with refused("data.npz", "images", "labels", kind=kind):
        sw.load(f"{path}{suffix}")


def test_a_glob_may_have_a_key(tmp_path):
    for index, part in enumerate(np.array_split(ARRAY, 11)):
        savez = np.savez_compressed if index % 2 else np.savez
        savez(tmp_path / f"part{index}.npz", x=part, y=np.zeros(2))
    assert_same(sw.load(f"{tmp_path}/part*.npz:x"), ARRAY)


@either_writer
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_member_of_many_tiles_is_read_whole_in_part_and_gathered(path, savez, order):
    array = np.asarray(np.arange(3_000_000, dtype=">i4").reshape(-1, 100) // 7, ">i4", order)
    savez(path, x=array)
    for threads in [1, 3]:
        assert_same(sw.load(path, threads=threads), array)
    assert_same(sw.load(path, rows=slice(12_345, 29_000)), array[12_345:29_000])
    assert_same(sw.load(path, dtype="float64"), array.astype("f8"))
    assert_same(sw.open(path)[[29_999, 0, 15_000, 0]], array[[29_999, 0, 15_000, 0]])
    assert sw.digest(path) == sw.digest(array)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8"])
def test_a_noisy_deflated_member_is_the_same_on_any_number_of_threads(path, dtype):
    count = 12_000_000 // np.dtype(dtype).itemsize
    array = (20 * np.random.default_rng(0).standard_normal(count)).astype(dtype)
    np.savez_compressed(path, x=array)
    for threads in [1, 2, 5]:
        assert_same(sw.load(path, threads=threads), array)
    rows = slice(count // 2, count * 3 // 4)
    assert_same(sw.load(path, rows=rows, dtype="float64", threads=2), array[rows].astype("f8"))


@either_method
def test_zip64_local_sizes_are_read(path, method):
    write_zip(path, method, force_zip64=True)
    content = bytearray(path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        sizes = archive.getinfo("x.npy").header_offset + 18
    content[sizes : sizes + 8] = b"\xff" * 8
    path.write_bytes(content)
    assert_same(sw.load(f"{path}:x"), np.load(path)["x"])


@either_method
def test_a_zip64_directory_is_read(path, method, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 20)
    write_zip(path, method, force_zip64=True)
    assert b"PK\x06\x06" in path.read_bytes()
    assert_same(sw.load(f"{path}:x"), ARRAY)


class Unseekable(io.BytesIO):
    def seek(self, *_):
        raise OSError


@either_method
def test_data_descriptors_are_read(path, method):
    stream = Unseekable()
    write_zip(stream, method)
    assert b"PK\x07\x08" in stream.getvalue()
    path.write_bytes(stream.getvalue())
    assert_same(sw.load(f"{path}:x"), ARRAY)


def test_an_archive_comment_is_skipped(path):
    np.savez(path, x=ARRAY)
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = b"made on a Tuesday " * 3000
    assert_same(sw.load(path), ARRAY)


@either_writer
@pytest.mark.parametrize("shape", [(50, 7), (1500, 1000)], ids=["one-tile", "many-tiles"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_wrong_checksum_fails_every_verb_that_reads_the_whole_member(path, savez, shape, order):
    savez(path, x=np.ones(shape, order=order))
    flip_bit(path, path.read_bytes().rindex(b"PK\x01\x02") + 16)
    verbs = [
        lambda: sw.load(path),
        lambda: sw.load(path, dtype="float32"),
        lambda: sw.digest(path),
        lambda: sw.save(path.with_name("copy"), sw.open(path)),
    ]
    for verb in verbs:
        with refused("data.npz", "CRC"):
            verb()


@either_writer
def test_a_damaged_payload_is_an_error(path, savez):
    savez(path, x=random_array(100_000))
    flip_bit(path, 200_000)
    with refused("data.npz"):
        sw.load(path)


@either_writer
def test_damage_to_any_byte_is_an_error_or_harmless(path, savez):
    array = ARRAY[:4]
    savez(path, x=array)
    whole = path.read_bytes()
    errors = 0
    for offset in range(len(whole)):
        path.write_bytes(whole)
        flip_bit(path, offset)
        try:
            loaded = sw.load(f"{path}:x")
        except sw.Error:
            errors += 1
        else:
            assert_same(loaded, array)
    assert errors >= array.nbytes


@either_writer
def test_a_truncated_archive_is_an_error(path, savez):
    savez(path, x=ARRAY)
    whole = path.read_bytes()
    for size in range(0, len(whole), 13):
        path.write_bytes(whole[:size])
        with refused("data.npz"):
            sw.load(f"{path}:x")


@either_method
def test_a_member_shorter_than_its_header_says_is_an_error(path, method):
    member = io.BytesIO()
    np.save(member, ARRAY)
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("x.npy", member.getvalue()[:-2])
        archive.writestr("y.npy", member.getvalue())
    with refused("data.npz"):
        sw.load(f"{path}:x")


def test_bzip2_is_refused(path):
    write_zip(path, zipfile.ZIP_BZIP2)
    with refused("data.npz", "compress"):
        sw.load(f"{path}:x")


def test_a_member_with_a_password_is_refused(path):
    np.savez(path, x=ARRAY)
    content = bytearray(path.read_bytes())
    for flags in [6, content.rindex(b"PK\x01\x02") + 8]:
        struct.pack_into("<H", content, flags, 1)
    path.write_bytes(content)
    with refused("data.npz", "encrypted"):
        sw.load(path)


def test_python_values_in_one_member_do_not_hide_the_others(path):
    np.savez(path, config=np.array({"lr": 0.1}), x=ARRAY)
    assert_same(sw.load(f"{path}:x"), ARRAY)
    with refused("data.npz", "pickle"):
        sw.load(f"{path}:config")
