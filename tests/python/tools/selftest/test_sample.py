"""`write`, `read` and `clean`, against NumPy's random stream."""

import json

import numpy as np
import pytest

from helpers import assert_same, flip_bit, names_in, numpy_load, save_npy, save_shards, shard_paths

META = "_meta.json"


def numpy_sample(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype)


def numpy_shard_rows(rows, num_shards, seed):
    cuts = np.random.default_rng(seed).choice(rows - 1, num_shards - 1, replace=False) + 1
    return np.diff([0, *sorted(cuts), rows]).tolist()


@pytest.fixture
def folder(command, tmp_path):
    """A sample of seed 5 and shape (1000, 3), in four shards."""
    command("write", "--shard-dir", tmp_path / "sample", "--shape", "1000,3", "--seed", 5)
    return tmp_path / "sample"


@pytest.mark.parametrize(
    ("shape", "dtype", "num_shards", "seed"),
    [
        ((1000, 3), "float32", 4, 0),
        ((1001,), "float64", 7, 1),
        ((33, 3, 5, 7), "float32", 1, 2**32),
        ((9, 2), "float32", 9, 2**64 + 3),
        ((50, 1), "float64", 3, 10**50),
        ((10_002, 1), "float32", 202, 3),  # `choice` changes its method at these sizes
        ((700_001, 7), "float32", 5, 4),
        ((3, 900_001), "float64", 2, 6),
    ],
)
def test_write_gives_numpys_values_and_cuts(command, tmp_path, shape, dtype, num_shards, seed):
    report = command.json(
        *("write", "--shard-dir", tmp_path, "--shape", ",".join(map(str, shape))),
        *("--dtype", dtype, "--num-shards", num_shards, "--seed", seed),
    )
    rows = numpy_shard_rows(shape[0], num_shards, seed)
    assert (report["shape"], report["per_shard_rows"]) == (list(shape), rows)
    assert names_in(tmp_path) == [META, *(f"shard_{n:04d}.npy" for n in range(num_shards))]
    assert [len(np.load(path)) for path in shard_paths(tmp_path)] == rows
    assert_same(numpy_load(tmp_path), numpy_sample(shape, dtype, seed))
    assert json.loads((tmp_path / META).read_text()) == {
        "seed": seed,
        "num_shards": num_shards,
        "per_shard_rows": rows,
        "trailing_shape": list(shape[1:]),
        "dtype": dtype,
    }
    assert command.json("read", "--shard-dir", tmp_path)["verified"] is True


def test_without_flags_the_three_commands_share_a_default_sample(command):
    report = command.json("write")
    assert report["shape"] == [4_000_000, 8]
    assert report["per_shard_rows"] == numpy_shard_rows(4_000_000, 4, 0)
    assert len(names_in(command.tmpdir)) == 1
    report = command.json("read")
    assert (report["dtype"], report["verified"]) == ("float32", True)
    command("clean")
    assert names_in(command.tmpdir) == []


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        *(("--shape", shape) for shape in ["", "0,8", "10,0", "-5,8", "ten", "10.5", "3,8"]),
        ("--shape", f"{2**40},{2**40}"),
        ("--num-shards", "0"),
        ("--num-shards", "-1"),
        ("--dtype", "int32"),
        ("--dtype", "flaot32"),
        ("--seed", "-1"),
        ("--seed", "1.5"),
    ],
)
def test_write_refuses_a_bad_value_and_keeps_the_old_sample(command, folder, flag, value):
    assert command("write", "--shard-dir", folder, flag, value, status=2).stderr
    assert_same(numpy_load(folder), numpy_sample((1000, 3), seed=5))


def test_write_replaces_stale_shards_and_nothing_else(command, folder):
    command("reshard", folder, folder, "--overwrite", "--num-shards", 6)
    (folder / "shard_notes.npy").write_text("mine")
    command("write", "--shard-dir", folder, "--shape", "10,2", "--num-shards", 2, "--overwrite")
    assert names_in(folder) == [META, "shard_0000.npy", "shard_0001.npy", "shard_notes.npy"]
    assert command.json("read", folder)["verified"] is True


@pytest.mark.parametrize("shard", ["shard_0000.npy", "shard_0003.npy"])
def test_one_wrong_bit_fails_verification(command, folder, shard):
    flip_bit(folder / shard, -4)
    assert command.json("read", folder, status=1)["verified"] is False
    assert command.json("read", folder, "--no-verify")["verified"] is None


def test_a_failed_verification_names_the_row(command, folder):
    flip_bit(folder / "shard_0003.npy", -4)
    result = command("read", folder, status=1)
    assert "999" in (result.stdout + result.stderr).replace(str(folder), "")


def test_the_seed_flag_wins_over_the_recorded_seed(command, folder):
    assert command.json("read", folder, "--seed", 6, status=1)["verified"] is False
    (folder / META).write_text((folder / META).read_text().replace('"seed": 5', '"seed": 6'))
    assert command.json("read", folder, status=1)["verified"] is False
    assert command.json("read", folder, "--seed", 5)["verified"] is True


def test_without_a_seed_nothing_is_verified(command, tmp_path):
    save_shards(tmp_path, np.split(numpy_sample((100, 2), "float64", 8), [30]))
    assert command.json("read", tmp_path)["verified"] is None
    assert command.json("read", tmp_path, "--seed", 8)["verified"] is True


def test_a_lost_last_shard_fails_although_the_rest_matches_the_seed(command, folder):
    (folder / "shard_0003.npy").unlink()
    assert command.json("read", folder, status=1)["verified"] is False


def test_extra_rows_fail_although_they_match_the_seed(command, folder):
    save_npy(folder / "shard_0004.npy", numpy_sample((1010, 3), seed=5)[1000:])
    assert command.json("read", folder, status=1)["verified"] is False


@pytest.mark.parametrize("flags", [["--rows", "990:"], ["--dtype", "float64"]], ids=str)
def test_a_row_range_or_a_cast_is_verified_against_the_seed(command, folder, flags):
    assert command.json("read", folder, *flags)["verified"] is True
    flip_bit(folder / "shard_0003.npy", -4)
    assert command.json("read", folder, *flags, status=1)["verified"] is False


@pytest.mark.parametrize(
    "text",
    ["", "{", "[]", "{}", '{"seed": null}', '{"seed": "five"}', "[" * 100_000],
    ids=lambda text: text[:20],
)
def test_unreadable_metadata_is_a_warning_and_no_verification(command, folder, text):
    (folder / META).write_text(text)
    result = command("read", folder, "--json")
    assert json.loads(result.stdout)["verified"] is None
    assert "warning" in result.stderr
    assert META in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_metadata_saved_on_windows_is_read(command, folder, encoding):
    (folder / META).write_text(f"\n{(folder / META).read_text()}\n\n", encoding, newline="\r\n")
    assert command.json("read", folder)["verified"] is True


def test_clean_removes_a_folder_that_holds_only_our_files(command, folder):
    command("reshard", folder, folder, "--overwrite")
    command("clean", "--shard-dir", folder, "--force")
    assert not folder.exists()


def test_clean_keeps_other_files_and_their_folder(command, folder):
    theirs = ["labels.npy", "notes.txt", "shard_0000.npy.bak", "shard_notes.npy"]
    for name in theirs:
        (folder / name).write_text("mine")
    save_npy(folder / "sub" / "shard_0000.npy", np.zeros(1))
    command("clean", "--shard-dir", folder)
    assert names_in(folder) == [*theirs, "sub"]
    assert names_in(folder / "sub") == ["shard_0000.npy"]


def test_cleaning_a_missing_folder_succeeds_and_makes_nothing(command, tmp_path):
    command("clean", "--shard-dir", tmp_path / "absent" / "sample")
    assert names_in(tmp_path) == []


def test_a_bad_seed_in_the_metadata_cannot_steer_the_terminal(command, folder):
    (folder / META).write_text(json.dumps({"seed": "\x1b[2J"}))
    warning = command("read", folder).stderr
    assert r"'\x1b[2J'" in warning
    assert "\x1b" not in warning
