"""Damage to a saved shard is found by whatever reads all of that shard."""

import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xxhash

import shardwise as sw
from helpers import (
    assert_same,
    flip_bit,
    names_in,
    numpy_load,
    payload_offset,
    refused,
    shard_paths,
)
from mpi_helpers import on_ranks, require_mpi, spread
from scripted_server import Server

# Neither rows nor shards end where the digest's blocks do.
DATA = np.random.default_rng(0).standard_normal((4 * 3072, 27), "float32")
ROWS = len(DATA) // 4


def zero_a_page(folder):
    with shard_paths(folder)[1].open("r+b") as file:
        file.seek(200_000)
        file.write(bytes(4096))


def swap_two_shards(folder):
    _, a, b, _ = shard_paths(folder)
    first, second = a.read_bytes(), b.read_bytes()
    a.write_bytes(second)
    b.write_bytes(first)


def drop_checksums(folder):
    """Leaves the manifest as release 0.1.0 wrote it."""
    manifest = json.loads((folder / "_shardwise.json").read_text())
    for file in manifest["files"]:
        del file["checksum"]
    (folder / "_shardwise.json").write_text(json.dumps(manifest))


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = sw.save("d", DATA, num_shards=4)
    assert [shard.rows for shard in report.shards] == [ROWS] * 4
    return Path("d")


def in_shuffled_batches(source):
    array, order = sw.open(source), np.random.default_rng(0).permutation(len(DATA))
    return [array[batch] for batch in np.array_split(order, 40)]


def through_links(folder):
    Path("links").mkdir()
    for number, path in enumerate(shard_paths(folder)):
        Path(f"links/shard_{number}.npy").symlink_to(".." / path)
    return "links"


WHOLE = {
    "load": sw.load,
    "one thread": lambda d: sw.load(d, threads=1),
    "cast": lambda d: sw.load(d, dtype="float64"),
    "cast twice": lambda d: sw.load(sw.open(d, dtype="float64"), dtype="float16"),
    "stored_as": lambda d: sw.load(d, stored_as="float32"),
    "out": lambda d: sw.load(d, out=np.empty_like(DATA)),
    "reversed": lambda d: sw.open(d)[::-1],
    "a column": lambda d: sw.open(d)[:, 3],
    "transposed": lambda d: sw.digest(sw.open(d).view.T),
    "joined halves": lambda d: sw.load(sw.concatenate([sw.open(d).view.reshape(-1, 9)] * 2, 1)),
    "mapped shards": lambda d: sw.open(d, mmap=True)[:],
    "a mask": lambda d: sw.load(d, rows=np.ones(len(DATA), bool)),
    "iteration": lambda d: list(sw.open(d)),
    "batches": in_shuffled_batches,
    "a pickle": lambda d: np.asarray(pickle.loads(pickle.dumps(sw.open(d)))),
    "tiles": lambda d: sw.load_tiles(d, ["cpu"] * 3),
    "read by mapping": lambda d: sw.load(d, settings={"read_method": "mmap"}),
    "small tasks": lambda d: sw.load(d, settings={"task_bytes": 4096, "tile_order": "shuffled"}),
    "a glob": lambda d: sw.load(f"{d}/*.npy"),
    "a range": lambda d: sw.load(f"{d}/shard_{{0000..0003}}.npy"),
    "a list": lambda d: sw.load(shard_paths(d)),
    "a list in another order": lambda d: sw.load(shard_paths(d)[::-1]),
    "links": lambda d: sw.load(through_links(d)),
    "digest": sw.digest,
    "save": lambda d: sw.save("copy", sw.open(d, dtype="float64")),
    "compare": lambda d: sw.compare(d, DATA, atol=100),
    "compare of sets": lambda d: sw.compare({"x": DATA}, {"x": d}, atol=100),
    "compare with itself": lambda d: sw.compare(d, d),
}


@pytest.mark.parametrize("read", WHOLE.values(), ids=WHOLE)
@pytest.mark.parametrize("release", ["today", "0.1.0"])
def test_a_sound_folder_passes(saved, read, release):
    if release == "0.1.0":
        drop_checksums(saved)
    assert read(saved) is not None


@pytest.mark.parametrize("read", WHOLE.values(), ids=WHOLE)
@pytest.mark.parametrize("damage", [zero_a_page, swap_two_shards])
def test_the_damaged_shard_is_named(saved, read, damage):
    damage(saved)
    with refused("has changed", "verify=False") as caught:
        read(saved)
    numbers = "[12]" if damage is swap_two_shards else "1"
    assert re.search(rf"shard_0*{numbers}\.npy has changed", str(caught.value))
    assert not Path("copy").exists()


@pytest.mark.parametrize("read", WHOLE.values(), ids=WHOLE)
@pytest.mark.parametrize("damage", [zero_a_page, swap_two_shards])
def test_a_folder_of_the_first_release_is_checked_by_its_digest(saved, read, damage):
    drop_checksums(saved)
    damage(saved)
    with refused("has changed", "digest"):
        read(saved)


@pytest.mark.parametrize("options", [{"stack": True}, {"axis": 1}], ids=str)
def test_shards_are_checked_however_they_are_joined(saved, options):
    zero_a_page(saved)
    view = sw.open(saved, **options).view.T
    with refused("shard_0001.npy has changed"):
        sw.load(view)
    assert sw.load(view, verify=False).shape == view.shape


def test_a_column_of_a_compressed_member_tests_its_crc(tmp_path):
    path = tmp_path / "a.npz"
    np.savez_compressed(path, x=DATA)
    content = path.read_bytes()
    crc = zipfile.ZipFile(path).infolist()[0].CRC
    path.write_bytes(content.replace(crc.to_bytes(4, "little"), (crc ^ 1).to_bytes(4, "little")))
    with refused("CRC"):
        sw.open(path)[:, 3]


def test_one_whole_shard_is_enough_and_the_others_stay_readable(saved):
    zero_a_page(saved)
    for source, rows in [("d", slice(ROWS - 5, 2 * ROWS + 5)), ("d/shard_0001.npy", None)]:
        with refused("shard_0001.npy"):
            sw.load(source, rows=rows)
    with refused("shard_0001.npy"):
        sw.load("d/shard_000[12].npy")
    assert_same(sw.load("d", rows=slice(2 * ROWS, None)), DATA[2 * ROWS :])
    assert_same(sw.load("d/shard_0000.npy"), DATA[:ROWS])


def test_a_server_is_checked_too(saved, tmp_path):
    zero_a_page(saved)
    with Server() as server:
        server.publish(tmp_path, "")
        for source in ("d", "d/shard_{0000..0003}.npy"):
            with refused("shard_0001.npy", "has changed"):
                sw.load(f"{server.url}/{source}")


def test_damage_can_be_read_on_request(command, saved):
    zero_a_page(saved)
    as_it_is = numpy_load(saved)
    assert_same(sw.load(saved, verify=False), as_it_is)
    assert_same(sw.load(sw.open(saved), verify=False), as_it_is)
    assert_same(sw.open(saved, verify=False)[:], as_it_is)
    assert sw.compare(saved, as_it_is, verify=False)
    digest = sw.digest(as_it_is)
    assert sw.digest(saved, verify=False) == sw.save("copy", saved, verify=False).digest == digest
    assert command.json("digest", saved, "--no-verify")["digest"] == digest
    assert command.json("reshard", saved, "other", "--no-verify")["digest"] == digest
    assert command.json("read", saved, "--no-verify")["verified"] is None


@pytest.mark.parametrize("source", [["d"], ["d/*.npy"], ["d", "--dtype", "float64"]], ids=str)
def test_commands_fail_and_write_nothing(command, saved, tmp_path, source):
    assert command.json("read", *source)["verified"] is True
    zero_a_page(saved)
    report = command.json("read", *source, "--out", "out.npy", status=1)
    assert report["verified"] is False
    assert "shard_0001.npy" in report["verification"]
    assert "shard_0001.npy" in command("digest", *source, status=1).stderr
    assert "shard_0001.npy" in command("reshard", *source, "copy", status=2).stderr
    assert names_in(tmp_path) == ["d"]


def test_read_claims_no_more_than_it_tested(command, saved):
    assert command.json("read", "d", "--rows", f"{ROWS}:{3 * ROWS}")["verified"] is True
    assert command.json("read", "d", "--rows", f"1:{3 * ROWS}")["verified"] is None


@pytest.mark.parametrize("release", ["today", "0.1.0"])
@pytest.mark.parametrize("verb", ["read", "digest", "compare"])
def test_a_shard_that_ranks_share_is_checked(saved, release, verb):
    require_mpi()
    if release == "0.1.0":
        drop_checksums(saved)
    arguments = ["d", "d"] if verb == "compare" else ["d", "--dtype", "float64"]
    spread(3, verb, *arguments)
    zero_a_page(saved)
    assert "has changed" in str(spread(3, verb, *arguments, status=2 if verb == "compare" else 1))


@on_ranks(3)
def refuse_on_every_rank(folder):
    with pytest.raises(sw.Error, match=r"shard_0001\.npy has changed"):
        sw.mpi.load(folder)
    assert len(sw.mpi.load(folder, verify=False).rows) == len(DATA) // 3


@pytest.mark.large
def test_every_rank_hears_of_damage(saved):
    require_mpi()
    zero_a_page(saved)
    refuse_on_every_rank(folder=str(saved.absolute()))


def test_a_checksum_is_what_the_manual_says(saved):
    start = 0
    files = json.loads((saved / "_shardwise.json").read_text())["files"]
    for file, path in zip(files, shard_paths(saved), strict=True):
        rest, total = path.read_bytes()[payload_offset(path) :], 0
        while rest:
            piece, rest = rest[: 65536 - start % 65536], rest[65536 - start % 65536 :]
            inner = xxhash.xxh3_128_intdigest(piece).to_bytes(16, "little")
            total += xxhash.xxh3_128_intdigest((start // 65536).to_bytes(8, "little") + inner)
            start += len(piece)
        assert file["checksum"] == f"{total % 2**128:032x}"


@pytest.mark.parametrize(
    "read",
    [
        sw.load,
        lambda folder: list(sw.corpus.open(folder)),
        lambda folder: sw.corpus.open(folder)[::-1],
        lambda folder: sw.save("copy", sw.corpus.open(folder)),
        lambda folder: sw.corpus.to_arrow(folder, "copy.arrow"),
        lambda folder: list(sw.corpus.Windows(folder, window=512, batch_size=10)),
    ],
)
def test_a_corpus_payload_is_checked_when_all_of_it_is_read(tmp_path, monkeypatch, read):
    monkeypatch.chdir(tmp_path)
    sw.corpus.build("c", length=512, series=200)
    with Path("c/series.f16").open("r+b") as file:
        file.seek(70_000)
        file.write(bytes(100))
    with refused("series.f16", "has changed"):
        read("c")
    assert names_in(tmp_path) == ["c"]
    assert len(list(sw.corpus.open("c", verify=False))) == 200


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_pickle_tests_a_members_crc_unless_told_not_to(tmp_path, save, order):
    path = tmp_path / "a.npz"
    save(path, x=np.asarray(DATA, order=order), y=[1])
    sound = sw.open(f"{path}:x")
    sound[5:900]  # What was read here must not count there.
    assert_same(pickle.loads(pickle.dumps(sound))[:], DATA)

    flip_bit(path, 14)  # The CRC, in the member's header and in the directory.
    flip_bit(path, path.read_bytes().rindex(b"x.npy") - 30)
    for array in sw.open(f"{path}:x"), sw.open_set(path)["x"]:
        with refused("CRC"):
            pickle.loads(pickle.dumps(array))[:]
        with refused("CRC"):
            sw.load(array, allow_overflow=True)
        lenient = sw.open(array.view[::-1], verify=False)
        assert_same(lenient[:], DATA[::-1])
        assert_same(pickle.loads(pickle.dumps(lenient))[:], DATA[::-1])


@pytest.mark.parametrize("source", ["d", "d/*.npy"])
@pytest.mark.parametrize(
    ("options", "join"), [({"stack": True}, np.stack), ({"axis": 1}, np.hstack)], ids=["stack", "1"]
)
def test_one_digest_is_tested_however_the_shards_are_joined(saved, source, options, join):
    drop_checksums(saved)
    assert_same(sw.load(source, **options), join(np.split(DATA, 4)))
    zero_a_page(saved)
    with refused("has changed since it was saved"):
        sw.load(source, **options)
    assert sw.load(source, **options, verify=False).size == DATA.size

    by_rows = sw.open(source, axis=-2)  # This is the first axis, so the test is made in passing.
    with refused("has changed since it was saved"):
        sw.load(by_rows)
