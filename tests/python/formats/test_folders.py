"""Which files of a folder, a glob or a list are the data, and in what order."""

import hashlib
import io
import os
import shlex

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, random_array, refused, save_npy, save_shards


def save_named(folder, names):
    """Saves one small, distinct array under each name, and returns them joined in that order."""
    parts = [np.full((1 + index % 3, 2), index, np.int32) for index in range(len(names))]
    for name, part in zip(names, parts, strict=True):
        save_npy(folder / name, part)
    return np.concatenate(parts)


def hash_of(number, digits):
    return hashlib.sha1(str(number).encode()).hexdigest()[:digits]


def offered(error):
    """The words of a message's advice that name files, as a shell would pass them on."""
    words = shlex.split(str(error).splitlines()[-1])
    return [word.rstrip(".,") for word in words if "/" in word]


def test_advice_for_a_folder_named_like_a_flag_can_be_pasted(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-x").mkdir()
    save_named(tmp_path / "-x", ["x_0.npy", "x_1.npy", "y_0.npy", "y_1.npy"])
    source = offered(command("info", "--", "-x", status=2).stderr)[0]
    command("info", source)


@pytest.mark.parametrize("stem", ["shard", "emb"])
def test_arrays_that_cannot_be_rows_of_the_series_are_left_out(command, tmp_path, stem):
    expected = save_named(tmp_path, [f"{stem}_0.npy", f"{stem}_1.npy"])
    np.save(tmp_path / "labels", np.ones((3, 2), np.int64))
    np.save(tmp_path / "mean", np.ones(2, np.int32))
    np.save(tmp_path / "names", np.array([{}, None]))
    np.savez(tmp_path / "extra", x=[1])
    (tmp_path / "val").mkdir()
    assert_same(sw.load(tmp_path), expected)
    left_out = {os.path.basename(one["name"]) for one in command.json("info", tmp_path)["left_out"]}
    assert left_out == {"labels.npy", "mean.npy", "names.npy", "extra.npz", "val"}
    assert "labels.npy" in command("info", tmp_path).stdout


@pytest.mark.parametrize(
    ("stem", "other"),
    [("emb", "mean"), ("shard", "shard_3_final"), ("emb", "emb_3_final"), ("emb", "emb")],
)
def test_an_array_that_could_be_rows_of_the_series_is_ambiguous(tmp_path, stem, other):
    joined = save_named(tmp_path, [f"{stem}_{n}.npy" for n in range(3)] + [f"{other}.npy"])
    with refused("ambiguous", f"{other}.npy") as caught:
        sw.load(tmp_path)
    alone, together = offered(caught.value)
    assert_same(sw.load(alone), joined[:-1])
    assert sorted(sw.load(together).tolist()) == joined.tolist()


def test_a_sidecar_settles_which_files_are_the_array(command, tmp_path):
    sw.save(tmp_path / "saved", np.zeros((4, 2), "f4"), num_shards=2)
    command("write", "--shard-dir", tmp_path / "sample", "--shape", "4,2", "--num-shards", 2)
    for folder in (tmp_path / "saved", tmp_path / "sample"):
        np.save(folder / "mean", np.ones((1, 2), "f4"))
        assert sw.load(folder).shape == (4, 2)


@pytest.mark.parametrize(
    "names", [("test", "train"), ("a_v1", "b_v1"), ("a_768", "b_768"), ("ant", "cat", "dog")]
)
def test_names_that_are_no_series_are_joined_only_by_a_glob(tmp_path, names):
    expected = save_named(tmp_path, [f"{name}.npy" for name in names])
    with refused("not one array") as caught:
        sw.load(tmp_path)
    first, _, together = offered(caught.value)
    assert_same(sw.load(first), expected[:1])
    assert_same(sw.load(together), expected)


@pytest.mark.parametrize(
    "names",
    [
        [f"shard_{index}.npy" for index in range(12)],
        [f"part-{index}.npy" for index in range(1, 12)],
        ["part-2.npy", "part-10.npy"],
        ["2025-12-31.npy", "2026-01-03.npy", "2026-01-04.npy", "2026-02-01.npy"],
        ["2026-01-03.npy", "2026-01-04.npy", "2026-01-07.npy"],
        ["20260101.npy", "20260102.npy", "20260105.npy"],
        ["emb_0.npy", "emb_1000.npy", "emb_2000.npy", "emb_10000.npy"],
        ["emb_0_100.npy", "emb_100_200.npy", "emb_200_250.npy"],
        ["emb_0_99.npy", "emb_100_199.npy", "emb_200_249.npy"],
        ["emb_5.npy", "emb_6.npy", "emb_7.npy"],
        ["step_100.npy", "step_200.npy", "step_500.npy"],
        ["rank0_part0.npy", "rank0_part1.npy", "rank0_part2.npy", "rank1_part0.npy"],
        [f"{index:02x}.npy" for index in range(35)],
        [f"emb_{index:x}.npy" for index in range(18)],
        [f"emb_{index:04X}.npy" for index in range(18)],
        ["1b345678.npy", "2b345678.npy", "12a45678.npy", "98a12345.npy"],
        [f"part-{index:04x}-{hash_of(index, 8)}-{hash_of(-index, 4)}.npy" for index in range(20)],
        [f"p_{index * 100_000:06x}.npy" for index in range(40)],
        [f"train-{index:05}-of-00006-{hash_of(index, 16)}.npy" for index in range(6)],
        [f"r{rank}_p{index:02x}.npy" for rank in range(12) for index in range(12)],
        [f"shard{index:x}.npy" for index in range(20)],
        [f"part_{index}_128.npy" for index in range(1, 129)],
        ["a3f09c2e7b-0.npy", "e41dd07a9c-0.npy"],
        ["id_99999999999999999999998.npy", "id_100000000000000000000000.npy"],
        ["emb-00000-of-00002.npy", "emb-00001-of-00002.npy"],
        ["emb-00001-of-00002.npy", "emb-00002-of-00002.npy"],
        ["PART_0.NPY", "PART_1.NPY"],
        ["données [1] a:b.npy", "données [2] a:b.npy"],
    ],
    ids=lambda names: names[-1],
)
def test_files_are_joined_in_natural_order(tmp_path, names):
    expected = save_named(tmp_path, names)
    assert_same(sw.load(tmp_path), expected)


@pytest.mark.parametrize(
    ("names", "missing"),
    [
        (["shard_0000.npy", "shard_0002.npy"], "shard_0001.npy"),
        (["shard_0001.npy", "shard_0002.npy"], "shard_0000.npy"),
        (["emb_1.npy", "emb_2.npy", "emb_4.npy"], "emb_3.npy"),
        (["emb_0.npy", "emb_2.npy"], "emb_1.npy"),
        (["emb_15.npy", "emb_16.npy", "emb_18.npy"], "emb_17.npy"),
        (["data0000001.npy", "data0000002.npy", "data0000004.npy"], "data0000003.npy"),
        (["r0_p0.npy", "r0_p1.npy", "r0_p2.npy", "r1_p0.npy", "r1_p2.npy"], "r1_p1.npy"),
        (["r0_p0.npy", "r0_p1.npy", "r1_p1.npy"], "r1_p0.npy"),
        (["r0_p0.npy", "r0_p1.npy", "r2_p0.npy", "r2_p1.npy"], "r1_p0.npy"),
        (["emb_0_1000.npy", "emb_2000_3000.npy"], "emb_1000_2000.npy"),
        (["emb_0-999.npy", "emb_1000-1999.npy", "emb_3000-3999.npy"], "emb_2000-2999.npy"),
        ([f"{index:02x}.npy" for index in range(18) if index != 12], "0c.npy"),
        ([f"{index:02x}.npy" for index in range(20) if index != 10], "0a.npy"),
        ([f"{n:02x}-{hash_of(n, 8)}.npy" for n in range(20) if n != 12], "0c-*.npy"),
        ([f"{n}-of-3-{hash_of(n, 16)}.npy" for n in (0, 2)], "1-of-3-*.npy"),
        ([f"r{n // 18}_p{n % 18:02x}.npy" for n in range(36) if n != 23], "r1_p05.npy"),
        ([f"shard{a}_{b:02x}.npy" for a in (0, 1, 3) for b in range(12)], "shard2_"),
        (["e_0_999.npy", "e_500_1499.npy", "e_1000_1999.npy"], "overlaps"),
        (["emb_000.npy", "emb_002.npy", "emb_003.npy"], "emb_001.npy"),
        (["v2_emb_0_f32.npy", "v2_emb_1_f32.npy", "v2_emb_3_f32.npy"], "v2_emb_2_f32.npy"),
        (["e-00000-of-00003.npy", "e-00001-of-00003.npy"], "e-00002-of-00003.npy"),
        (["e-00001-of-00003.npy", "e-00003-of-00003.npy"], "e-00002-of-00003.npy"),
        (["e-00000-of-00002.npy"], "e-00001-of-00002.npy"),
    ],
)
def test_a_hole_in_a_counter_is_an_error_unless_gaps_are_allowed(tmp_path, names, missing):
    expected = save_named(tmp_path, names)
    with refused(missing, "gaps", kind=(FileNotFoundError, ValueError)):
        sw.load(tmp_path)
    assert_same(sw.load(tmp_path, allow_gaps=True), expected)


def test_two_series_are_ambiguous_and_the_suggested_glob_picks_one(tmp_path):
    expected = save_named(tmp_path, ["x_0.npy", "x_1.npy"])
    for name in ["y_0.npy", "y_1.npy"]:
        save_npy(tmp_path / name, np.ones((1, 2), np.int32))
    with refused("x_*.npy"):
        sw.load(tmp_path)
    assert_same(sw.load(tmp_path / "x_*.npy"), expected)


@pytest.mark.parametrize("stem", ["shard", "emb"])
@pytest.mark.parametrize("allow_gaps", [False, True])
def test_one_number_twice_is_ambiguous(tmp_path, stem, allow_gaps):
    save_named(tmp_path, [f"{stem}_0.npy", f"{stem}_1.npy", f"{stem}_01.npy"])
    with refused(f"{stem}_1.npy", f"{stem}_01.npy"):
        sw.load(tmp_path, allow_gaps=allow_gaps)


def test_a_glob_is_in_natural_order_and_checked_for_holes(tmp_path):
    expected = save_named(tmp_path, [f"part-{index}.npy" for index in range(12)])
    assert_same(sw.load(f"{tmp_path}/part-*.npy"), expected)
    (tmp_path / "part-7.npy").unlink()
    with refused("part-7.npy", kind=(FileNotFoundError, ValueError)):
        sw.load(f"{tmp_path}/part-*.npy")


def test_neighbours_among_random_ids_make_no_counter(tmp_path):
    ids = sorted({hash_of(number, 4) for number in range(400)})
    expected = save_named(tmp_path, [f"{one}.npy" for one in ids])
    assert sorted(sw.load(f"{tmp_path}/*.npy").tolist()) == expected.tolist()


def test_a_glob_may_span_folders(tmp_path):
    expected = save_named(tmp_path, [f"run{index}/emb.npy" for index in range(11)])
    assert_same(sw.load(f"{tmp_path}/run*/emb.npy"), expected)


def test_a_list_is_joined_in_the_order_given(tmp_path):
    save_named(tmp_path, ["a_0.npy", "a_1.npy", "a_2.npy"])
    paths = [tmp_path / name for name in ["a_2.npy", "a_0.npy", "a_2.npy"]]
    assert_same(sw.load(paths), np.concatenate([np.load(path) for path in paths]))


@pytest.mark.parametrize("name", ["my data", "données", "run[1]", "12:30", "a.npz:x", "*", "d.npy"])
def test_an_existing_folder_is_never_taken_for_a_glob_or_a_key(tmp_path, name):
    expected = save_named(tmp_path / name, ["shard_0000.npy", "shard_0001.npy"])
    save_named(tmp_path / "run1", ["shard_0000.npy"])
    np.savez(tmp_path / "a.npz", x=np.zeros(3))
    assert_same(sw.load(f"{tmp_path}/{name}"), expected)
    assert_same(sw.load(f"{tmp_path}/{name}/"), expected)


def test_an_existing_file_is_never_taken_for_a_glob(tmp_path):
    save_npy(tmp_path / "a1.npy", np.zeros(3))
    assert_same(sw.load(save_npy(tmp_path / "a[1].npy", np.ones(2))), np.ones(2))


def test_a_name_need_not_be_utf8(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    expected = save_named(folder, ["shard_0000.npy"])
    assert_same(sw.load(folder), expected)


def test_symbolic_links_to_files_and_folders_are_followed(tmp_path):
    expected = save_named(tmp_path / "blobs", ["f00d", "beef"])
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/shard_0.npy").symlink_to("../blobs/f00d")
    (tmp_path / "snapshot/shard_1.npy").symlink_to("../blobs/beef")
    (tmp_path / "latest").symlink_to("snapshot")
    assert_same(sw.load(tmp_path / "latest"), expected)


def test_a_broken_link_is_an_error_and_not_a_shorter_array(tmp_path):
    save_named(tmp_path, ["shard_0.npy"])
    (tmp_path / "shard_1.npy").symlink_to("nowhere")
    with refused("shard_1.npy", kind=FileNotFoundError):
        sw.load(tmp_path)


@pytest.mark.parametrize("stem", ["shard", "emb"])
@pytest.mark.parametrize("pattern", ["", "*.npy"])
def test_hidden_files_and_other_types_are_ignored(tmp_path, stem, pattern):
    expected = save_named(tmp_path, [f"{stem}_0000.npy", f"{stem}_0001.npy"])
    for name in [f"._{stem}_0000.npy", ".DS_Store", "README.md", f"{stem}_0002.npy.part"]:
        (tmp_path / name).write_text("not an array")
    (tmp_path / "logs").mkdir()
    assert_same(sw.load(tmp_path / pattern), expected)


def test_shards_without_rows_are_read(tmp_path):
    array = random_array((5, 3))
    save_shards(tmp_path, np.split(array, [0, 0, 2, 2, 5]))
    assert_same(sw.load(tmp_path), array)


def test_a_folder_of_only_empty_shards_is_an_empty_array(tmp_path):
    empty = np.zeros((0, 3), np.int16)
    assert_same(sw.load(save_shards(tmp_path, [empty, empty])), empty)


def test_byte_orders_and_memory_orders_may_be_mixed(tmp_path):
    array = random_array((20, 3, 2))
    a, b, c, d = np.split(array, 4)
    save_shards(tmp_path, [a.astype(">f4"), b, np.asfortranarray(c), d.astype(">f4", order="F")])
    assert_same(sw.load(tmp_path), array)


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        (np.zeros((2, 1024)), np.zeros((2, 768)), ["(1024,)", "(768,)"]),
        (np.zeros((2, 2, 3)), np.zeros((2, 3, 2)), ["(2, 3)", "(3, 2)"]),
        (np.zeros((2, 1)), np.zeros(2), ["(1,)", "()"]),
        (np.zeros((2, 4)), np.zeros((0, 5)), ["(4,)", "(5,)"]),
        (np.zeros(2, "f4"), np.zeros(2, "i4"), ["float32", "int32"]),
        (np.zeros(2, "U3"), np.zeros(2, "U5"), ["U3", "U5"]),
        (np.zeros(2, "M8[ns]"), np.zeros(2, "M8[ms]"), ["[ns]", "[ms]"]),
        (np.zeros(2, [("lat", "f4")]), np.zeros(2, [("lon", "f4")]), ["lat", "lon"]),
    ],
)
def test_shards_that_disagree_are_an_error_naming_both(tmp_path, first, second, values):
    save_shards(tmp_path, [first, first, second])
    with refused("shard_0000.npy", "shard_0002.npy", *values):
        sw.load(tmp_path)


def test_different_numeric_types_are_cast_when_a_dtype_is_given(tmp_path):
    parts = [np.arange(6).reshape(3, 2).astype(dtype) for dtype in ["f2", ">i8", "u1", "f4"]]
    save_shards(tmp_path, parts)
    assert_same(sw.load(tmp_path, dtype="float32"), np.concatenate(parts).astype("f4"))


def test_a_scalar_among_shards_is_an_error(tmp_path):
    save_shards(tmp_path, [np.zeros(2), np.float64(1)])
    with refused("shard_0001.npy"):
        sw.load(tmp_path)


def zip_bytes():
    buffer = io.BytesIO()
    np.savez(buffer, x=np.zeros(2))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "really"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0f\nsize 12\n", "Git LFS"),
        (b"<!DOCTYPE html>\n<html><body>403 Forbidden</body></html>", "HTML"),
        (b"\n<html><head><title>Sign in</title></head></html>", "HTML"),
        (zip_bytes(), "zip"),
        (b"", "empty"),
    ],
    ids=["lfs", "doctype", "page", "archive", "nothing"],
)
def test_an_impostor_is_an_error_that_says_what_it_is(tmp_path, content, really):
    save_shards(tmp_path, [np.zeros(2)])
    (tmp_path / "shard_0001.npy").write_bytes(content)
    with refused("shard_0001.npy", really):
        sw.load(tmp_path)


@pytest.mark.parametrize("name", ["absent", "absent.npy", "absent_*.npy", "absent.npz:x"])
def test_a_missing_source_is_file_not_found(tmp_path, name):
    with refused("absent", kind=FileNotFoundError):
        sw.load(tmp_path / name)


def test_a_folder_without_arrays_is_an_error(tmp_path):
    (tmp_path / "emb").mkdir()
    with refused("emb", ".npy", kind=(FileNotFoundError, ValueError)):
        sw.load(tmp_path / "emb")


def test_a_named_pipe_among_the_shards_is_an_error_and_not_a_hang(command, tmp_path):
    save_shards(tmp_path, [np.zeros(2)])
    os.mkfifo(tmp_path / "shard_0001.npy")
    assert "shard_0001.npy" in command("read", tmp_path, status=2).stderr


@pytest.mark.parametrize("keep_folder", [False, True])
def test_a_glob_notices_a_hole_in_numbered_folders(tmp_path, keep_folder):
    for rank in (0, 1, 3):
        (tmp_path / f"rank{rank}").mkdir()
        np.save(tmp_path / f"rank{rank}" / "e.npy", [rank])
    if keep_folder:
        (tmp_path / "rank2").mkdir()
    with pytest.raises(FileNotFoundError, match="rank2"):
        sw.load(tmp_path / "rank*" / "e.npy")
    assert sw.load(tmp_path / "rank*" / "e.npy", allow_gaps=True).tolist() == [0, 1, 3]


def test_a_glob_notices_the_lost_last_shard_of_a_saved_folder(tmp_path):
    sw.save(tmp_path, np.arange(6), num_shards=3)
    assert sw.load(tmp_path / "shard_000[01].npy").tolist() == [0, 1, 2, 3]
    (tmp_path / "shard_0002.npy").unlink()
    with pytest.raises(FileNotFoundError, match=r"shard_0002\.npy"):
        sw.load(tmp_path / "*.npy")


@pytest.mark.parametrize("suffix", ["_0", "-00001"])
def test_the_first_files_of_two_series_are_ambiguous(tmp_path, suffix):
    for value, stem in enumerate("xy"):
        np.save(tmp_path / f"{stem}{suffix}", [value])
    with refused("ambiguous", f"x{suffix[0]}*.npy"):
        sw.load(tmp_path)
    assert sw.load(tmp_path / "*.npy").tolist() == [0, 1]


def test_a_lone_first_file_beside_a_series_is_ambiguous(tmp_path):
    for name in ("train_0", "train_1", "val_0"):
        np.save(tmp_path / name, [1])
    with pytest.raises(ValueError, match=r"train_\*\.npy"):
        sw.load(tmp_path)


@pytest.mark.parametrize(
    "patterns", [("train_#", "train_labels_#"), ("#", "y_#"), ("a_1b2c3d4e_#", "b_1b2c3d4e_#")]
)
def test_each_suggested_glob_reads_one_series(tmp_path, patterns):
    for value, pattern in enumerate(patterns):
        for number in "01":
            np.save(tmp_path / pattern.replace("#", number), [value])
    with pytest.raises(ValueError, match="ambiguous") as caught:
        sw.load(tmp_path)
    *globs, everything = str(caught.value).split("'")[1::2]
    assert sorted(sw.load(glob).tolist() for glob in globs) == [[0, 0], [1, 1]]
    assert sorted(sw.load(everything)) == [0, 0, 1, 1]


def test_more_files_than_the_names_say_is_an_error(tmp_path):
    for number in range(3):
        np.save(tmp_path / f"p-{number}-of-2", [number])
    with pytest.raises(ValueError, match="one too many"):
        sw.load(tmp_path)


def test_a_glob_that_would_drop_data_is_refused(tmp_path):
    sw.save(tmp_path / "r0", [1])
    np.save(tmp_path / "stats", [2])
    with pytest.raises(ValueError, match="both files"):
        sw.load(tmp_path / "*")
    with pytest.raises(ValueError, match="not supported"):
        sw.load(tmp_path / "**" / "*.npy")


def test_a_glob_refuses_a_folder_whose_commit_is_unfinished(tmp_path):
    sw.save(tmp_path, [1, 2], num_shards=2)
    (tmp_path / ".shardwise-commit").write_text('{"version": 1, "install": [], "remove": []}')
    with pytest.raises(OSError, match="Name the folder itself"):
        sw.load(tmp_path / "*.npy")
    assert sw.load(tmp_path).tolist() == [1, 2]
