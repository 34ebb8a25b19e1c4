"""Files that are joined along other axes, stacked, cut to a box, or have no header."""

import gzip
import pickle

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, numpy_load, random_array, refused, save_npy, save_shards
from mpi_helpers import require_mpi, spread
from scripted_server import Server

FIELD = random_array((6, 40, 9), "int32")
TOKENS = np.arange(3000, dtype="u2")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens").mkdir()
    for number, part in zip((9, 10, 11), np.split(TOKENS, [1000, 1000]), strict=True):
        (tmp_path / f"tokens/train_{number}.bin").write_bytes(b"\xff" * 1024 + part.tobytes())
    (tmp_path / "tokens/meta.json").write_text("{}")
    return {"raw": "uint16", "offset": 1024}


@pytest.mark.parametrize("axis", [1, 2, -1, -3])
def test_slabs_join_on_any_axis(tmp_path, axis):
    save_shards(tmp_path / "d", np.split(FIELD, [1, 1, 4], axis))
    assert_same(sw.load("d", axis=axis), FIELD)
    assert_same(sw.load("d", axis=axis, rows=[4, 1], dtype="i8"), FIELD[[4, 1]].astype("i8"))


def test_steps_stack_and_each_is_one_row(tmp_path):
    save_shards(tmp_path / "d", FIELD)
    assert [shard.rows for shard in sw.open("d", stack=True).shards] == [1] * 6
    assert_same(sw.load("d", stack=True, axis=-1), np.moveaxis(FIELD, 0, -1))
    assert_same(sw.load("d/shard_0002.npy", stack=True), FIELD[2:3])
    assert_same(sw.load(save_shards(tmp_path / "losses", FIELD[0, 0]), stack=True), FIELD[0, 0])


def test_of_several_folders_each_is_one_step():
    for number, step in enumerate(FIELD):
        sw.save(f"run/step_{number}", step, num_shards=1 + number % 3)
    assert_same(sw.load("run/step_*", stack=True), FIELD)
    assert_same(sw.load(["run/step_2", "run/step_1"], axis=1), np.hstack([FIELD[2], FIELD[1]]))


def test_a_list_of_one_folder_means_that_folder():
    sw.save("d", FIELD, num_shards=2)
    assert_same(sw.load(["d"], stack=True), np.stack(np.split(FIELD, 2)))
    assert_same(sw.stack(["d"])[:], FIELD[None])


@pytest.mark.parametrize("options", [{"stack": True}, {"axis": 1}], ids=str)
def test_the_files_of_a_folders_key_are_not_passed_over(tmp_path, options):
    (tmp_path / "d").mkdir()
    for number, step in enumerate(FIELD, 10):
        np.save(f"d/u_{number}.npy", step)
        np.savez(f"d/s_{number}.npz", a=step, b=step)
    join = np.stack if "stack" in options else np.hstack
    for source, glob in [("d/:u", "d/u_*.npy"), ("d/:s.npz:b", "d/s_*.npz:b")]:
        with refused(glob):
            sw.open(source, **options)
        assert_same(sw.load(glob, **options), join(FIELD))
        assert_same(sw.load(source, axis=-2), np.vstack(FIELD))
        assert_same(sw.load([source] * 2, **options), join([np.vstack(FIELD)] * 2))


def test_tiles_take_the_same_options(tokens):
    source = "tokens/train_{9..9}.bin"
    tiles = sw.load_tiles(source, ["cpu"] * 2, **tokens, row_shape=10, stack=True, axis=1)
    assert [first for first, _ in tiles] == [0, 50]
    whole = np.concatenate([np.from_dlpack(tile) for _, tile in tiles])
    assert_same(whole, TOKENS[:1000].reshape(-1, 1, 10))


def test_files_that_do_not_fit_are_named(tmp_path):
    save_shards(tmp_path / "d", [FIELD, FIELD[1:]])
    with refused("shard_0001.npy", "(5, 40, 9)", "axis 2"):
        sw.open("d", axis=2)
    with refused("shard_0001.npy", "stacked"):
        sw.open("d", stack=True)
    with refused("axis 3"):
        sw.open("d", axis=3)


def test_a_file_that_could_be_another_slab_makes_the_folder_ambiguous(tmp_path):
    for name, slab in [("part_0", FIELD), ("part_1", FIELD), ("last", FIELD[:, :3])]:
        save_npy(tmp_path / f"d/{name}.npy", slab)
    with refused("ambiguous", "last.npy"):
        sw.open("d", axis=1)


@pytest.mark.parametrize(
    "source", ["tokens", "tokens/*", "tokens/*.bin", "tokens/train_{9..11}.bin"]
)
def test_raw_files_join_in_numeric_order(tokens, source):
    assert_same(sw.load(source, **tokens), TOKENS)
    assert_same(sw.open(source, **tokens, row_shape=(2, 5), mmap=True)[:], TOKENS.reshape(-1, 2, 5))


def test_raw_files_have_a_byte_order_and_can_be_mapped_and_served(tmp_path):
    data = np.arange(12, dtype="f4")
    data.astype(">f4").tofile("dump.0001")
    data.tofile("dump")
    assert_same(sw.load("dump.0001", raw=">f4", row_shape=3), data.reshape(4, 3))
    assert_same(sw.load("dump", raw=np.float32, mmap=True, offset=8), data[2:])
    with Server() as server:
        server.files["/a.bin"] = data.tobytes()
        assert_same(sw.load(f"{server.url}/a.bin", raw="f4"), data)
        with refused("network"):
            sw.open(f"{server.url}/a.bin", raw="f4", mmap=True)


def test_another_build_opens_a_pickle_with_the_same_options(tokens):
    array = sw.open(
        "tokens/train_{9..9}.bin", **tokens, row_shape=10, stack=True, axis=1, mmap=True
    )
    packed, *rest = array.__getstate__()
    shape = np.array(array.shape, "<u8").tobytes()
    array = sw.Array.__new__(sw.Array)
    array.__setstate__((packed[: packed.index(shape) + len(shape)] + b"a build.", *rest))
    assert_same(pickle.loads(pickle.dumps(array))[:], TOKENS[:1000].reshape(-1, 1, 10))


def test_raw_files_that_do_not_add_up_are_refused(tokens, tmp_path):
    with refused("train_9.bin", "2000 bytes", "rows of 14 bytes", "12 are left"):
        sw.open("tokens", **tokens, row_shape=7)
    with refused("train_10.bin", "offset of 1026"):
        sw.open("tokens", raw="u2", offset=1026)
    with refused("0 bytes"):
        sw.open("tokens", **tokens, row_shape=0)
    with refused("raw="):
        sw.open("tokens", offset=4)
    (tmp_path / "tokens/train_10.bin").rename("tokens/train_12.bin")
    for source in "tokens", "tokens/*.bin":
        with refused("train_10.bin", kind=FileNotFoundError):
            sw.open(source, **tokens)
    (tmp_path / "tokens/val.dat").touch()
    with refused("ambiguous", "val.dat"):
        sw.open("tokens", **tokens)
    with refused("different kinds"):
        sw.open("tokens/*", **tokens)


def test_a_file_with_a_header_is_not_taken_for_raw(tmp_path):
    save_npy(tmp_path / "a.bin", TOKENS)
    for offset in None, 0:
        with refused("an .npy file", "offset=128"):
            sw.open("a.bin", raw="u2", offset=offset)
    assert_same(sw.load("a.bin", raw="u2", offset=128), TOKENS)
    np.savez("b.npz", x=TOKENS)
    (tmp_path / "c.bin.gz").write_bytes(gzip.compress(TOKENS.tobytes()))
    for name, kind in [("b.npz", "zip"), ("c.bin.gz", "gzip")]:
        with refused(kind, "offset=0"):
            sw.open(name, raw="u1")
        assert_same(sw.load(name, raw="u1", offset=0), np.fromfile(name, "u1"))


@pytest.mark.parametrize("name", ["train.npy", "train.bin", "."])
def test_a_file_in_no_known_format_gets_a_hint(command, name):
    TOKENS.tofile("train.bin" if name == "." else name)
    assert "--raw" in command("info", name, status=2).stderr


def test_the_commands_take_a_box_of_stacked_raw_files(command, tmp_path):
    for number, step in enumerate(FIELD):
        (tmp_path / f"t{number}.dat").write_bytes(b"abc" + step.astype(">i4").tobytes())
    flags = ["t*.dat", "--raw", ">i4", "--row-shape", "9", "--offset", 3, "--stack", "--axis", -2]
    flags += ["--select", "-30:, ::-2, 4"]
    expected = np.stack(FIELD, -2)[-30:, ::-2, 4]
    assert command.json("info", *flags)["shape"] == [30, 3]
    assert command.json("digest", *flags)["digest"] == sw.digest(expected)
    command("read", *flags, "--out", "box.npy")
    assert_same(np.load("box.npy"), expected)
    command("reshard", *flags, "copy", "--num-shards", 2)
    assert_same(numpy_load(tmp_path / "copy"), expected)


def test_a_box_is_not_held_to_the_record_of_the_whole(command):
    sw.save("d", FIELD, num_shards=2)
    assert command.json("digest", "d", "--select", "::-1")["digest"] == sw.digest(FIELD[::-1])
    assert command.json("read", "d", "--select", "::-1")["verified"] is True
    command("write", "--shard-dir", "sample", "--shape", "40,4")
    assert command.json("read", "sample", "--select", "3:,1")["verified"] is None
    assert "--seed" in command("read", "sample", "--select", "3:", "--seed", 0, status=2).stderr


@pytest.mark.parametrize("text", ["1:2:3:4", "a", "0,,1", "::0", "6", "0,0,0,0", ""])
def test_a_bad_selection_is_refused(command, tmp_path, text):
    path = save_npy(tmp_path / "a.npy", FIELD)
    assert "(6, 40, 9)" in command("info", path, "--select", text, status=2).stderr


def test_a_file_of_the_source_is_not_overwritten_though_the_box_leaves_it_out(command, tmp_path):
    save_shards(tmp_path / "d", FIELD)
    source, out = "d/shard_{0000..0005}.npy", "d/shard_0005.npy"
    result = command("read", source, "--select", ":3,1", "--out", out, "--overwrite", status=2)
    assert "part of the source" in result.stderr


@pytest.mark.parametrize("select", ["...", "1:, ::-3", "2, 5, 7"])
def test_ranks_divide_a_box_of_slabs(tmp_path, select):
    require_mpi()
    save_shards(tmp_path / "d", np.split(FIELD, [2, 7], 2))
    report = spread(3, "digest", "d", "--axis", 2, "--select", select)
    assert report["digest"] == sw.digest(eval(f"FIELD[{select}]"))


def test_ranks_read_raw_files_and_find_damage_in_slabs(tokens, tmp_path):
    require_mpi()
    report = spread(2, "digest", "tokens", "--raw", "u2", "--offset", 1024)
    assert report["digest"] == sw.digest(TOKENS)
    sw.save("d", FIELD, num_shards=2)
    with (tmp_path / "d/shard_0001.npy").open("r+b") as file:
        file.seek(-4, 2)
        file.write(b"oops")
    assert "shard_0001.npy" in spread(3, "digest", "d", "--axis", 1, status=1)["damage"]
