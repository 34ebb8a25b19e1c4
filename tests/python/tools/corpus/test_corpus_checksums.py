"""The checksums that a corpus shard records, and what is checked in a shard that has none."""

import json
import pickle
import shutil

import numpy as np
import pytest

import interface
import shardwise as sw
from helpers import assert_same, flip_bit, names_in, refused

LENGTH, ROWS = 96, 500
SMALL_FILES = [
    "offsets.npy",
    "lengths.npy",
    "series_mean.f32",
    "series_stdev.f32",
    "scale_factors.f32",
    "dataset_id.u16",
    "dataset_names.json",
]


@pytest.fixture
def shard(tmp_path):
    sw.corpus.build(tmp_path / "c", length=LENGTH, series=ROWS)
    return tmp_path / "c"


def payload_of(folder, length=LENGTH):
    return np.memmap(folder / "series.f16", "<f2").reshape(-1, length)


def change_unseen(path):
    """Changes a file so that the shard's structure stays sound."""
    if path.suffix in (".npy", ".json"):
        path.write_bytes(
            path.read_bytes().replace(b" ", b"\t", 1) + b" " * (path.suffix == ".json")
        )
    elif path.suffix == ".u16":
        np.fromfile(path, "<u2")[::-1].tofile(path)
    else:
        flip_bit(path, 4)


def test_each_checksum_is_the_digest_of_what_numpy_reads(shard, command):
    expected = {name: sw.digest(np.fromfile(shard / name, "u1")) for name in SMALL_FILES}
    expected["series.f16"] = sw.digest(np.array(payload_of(shard)))
    assert json.loads((shard / "recipe.json").read_text())["checksums"] == expected
    assert sw.digest(shard) == expected["series.f16"]
    assert names_in(shard) == sorted([*expected, "recipe.json"])
    assert command.json("corpus", "verify", shard)["checksums"] == dict.fromkeys(
        expected, "matches"
    )


@pytest.mark.parametrize("name", ["series.f16", *SMALL_FILES])
@pytest.mark.parametrize(("choice", "compared"), [((), 20), (("--rows", 1), 1), (("--rows", 0), 0)])
def test_verify_names_a_changed_file_and_still_compares_rows(
    shard, command, name, choice, compared
):
    change_unseen(shard / name)
    report = command.json("corpus", "verify", shard, *choice, status=1)
    assert [file for file, result in report["checksums"].items() if result != "matches"] == [name]
    assert [name in fault for fault in report["damage"]] == [True]
    assert report["rows_compared"] == compared


def test_the_advice_after_a_failed_checksum_finds_the_row(shard, command):
    payload_of(shard)[7] = 0
    assert "--rows all finds" in command("corpus", "verify", shard, status=1).stdout
    report = command.json("corpus", "verify", shard, "--rows", "all", status=1)
    assert [bad["row"] for bad in report["first_bad_rows"]] == [7]


def test_a_shard_that_is_zero_from_row_20_fails_with_or_without_checksums(shard):
    payload_of(shard)[20:] = 0
    assert not sw.corpus.verify(shard)
    assert not sw.corpus.verify(shard, rows=20)
    record = json.loads((shard / "recipe.json").read_text())
    del record["checksums"]
    (shard / "recipe.json").write_text(json.dumps(record))
    report = sw.corpus.verify(shard).to_dict()
    spread = np.arange(20) * (ROWS - 1) // 19
    assert [bad["row"] for bad in report["first_bad_rows"]] == spread[1:11].tolist()
    prefix = sw.corpus.verify(shard, rows=20)
    assert prefix
    assert "no checksums, so 480 rows are not checked" in str(prefix)


def test_a_shard_of_the_first_release_passes_and_says_that_it_has_no_checksums(tmp_path):
    report = sw.corpus.verify(shutil.copytree(interface.RELEASES[0] / "corpus", tmp_path / "old"))
    assert report
    assert report.to_dict()["checksums"] is None
    assert "has no checksums" in str(report)


def test_a_limit_on_scale_factors_never_skips_those_of_the_compared_rows(shard):
    report = sw.corpus.verify(shard, rows="all", scale_factors=100).to_dict()
    assert report["scale_factors_compared"] == ROWS


@pytest.mark.parametrize("name", [*SMALL_FILES, "recipe.json"])
def test_a_changed_small_file_is_read_only_when_told(shard, tmp_path, command, name):
    if name == "recipe.json":
        (shard / name).write_bytes(bytes(100))
    else:
        change_unseen(shard / name)
    for read in (sw.corpus.open, sw.load, lambda path: sw.corpus.plot(path, tmp_path / "a.svg")):
        with refused(name, "verify=False"):
            read(shard)

    mean, stdev = (np.fromfile(shard / f"series_{kind}.f32", "f4") for kind in ("mean", "stdev"))
    rows = np.array(payload_of(shard)) * stdev[:, None] + mean[:, None]
    assert_same(pickle.loads(pickle.dumps(sw.corpus.open(shard, verify=False)))[:], rows)
    assert sw.corpus.plot(shard, tmp_path / "a.svg", [1], verify=False) == [1]
    assert sw.corpus.to_arrow(shard, tmp_path / "a.arrow", verify=False) == ROWS
    for words in (
        ("export", shard, tmp_path / "npy"),
        ("plot", shard, "--out", tmp_path / "b.svg"),
    ):
        assert name in command("corpus", *words, status=2).stderr
        command("corpus", *words, "--no-verify")
    assert_same(np.load(tmp_path / "npy" / "shard_0000.npy"), rows)


def test_where_two_files_disagree_the_checksum_says_which_is_wrong(shard):
    np.save(shard / "lengths.npy", np.load(shard / "lengths.npy")[:-1])
    with refused("offsets.npy has 500 entries", "lengths.npy does not match"):
        sw.corpus.open(shard)


def test_a_reader_does_without_the_labels_but_verify_misses_them(tmp_path):
    with pytest.warns(UserWarning, match="not exact"):
        sw.corpus.build(tmp_path, recipe="tinycast", max_series=1)
    (tmp_path / "dataset_id.u16").unlink()
    assert sw.corpus.open(tmp_path).family(0) is None
    report = sw.corpus.verify(tmp_path).to_dict()
    assert (report["pass"], report["checksums"]["dataset_id.u16"]) == (False, "missing")


def test_another_builders_checksums_are_not_taken_for_ours(shard):
    (shard / "recipe.json").write_text(json.dumps({"checksums": {"series.f16": "sha256:00"}}))
    assert len(sw.corpus.open(shard)) == ROWS
