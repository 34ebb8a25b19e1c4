"""What is already there is replaced only on request."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import shardwise as sw
from helpers import assert_same, flip_bit, mentions, names_in, refused, save_shards

DATA = np.arange(24, dtype="float32").reshape(6, 4)
SMALL = ["--shape", "6,4", "--num-shards", 2]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_read_replaces_a_file_only_on_request_and_refuses_before_it_reads(command):
    Path("out.npy").write_text("precious")
    sw.save("d", DATA)
    flip_bit(Path("d/shard_0000.npy"), -1)
    assert "--overwrite" in command("read", "d", "--out", "out.npy", status=2).stderr
    command("read", "d", "--out", "out.npy", "--overwrite", status=1)
    assert Path("out.npy").read_text() == "precious"
    flip_bit(Path("d/shard_0000.npy"), -1)
    command("read", "d", "--out", "out.npy", "--overwrite")
    assert_same(np.load("out.npy"), DATA)


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("m/model.safetensors:a", "m/model.safetensors"),
        ("m:a", "m/model.safetensors"),
        ("m/model.safetensors:a", "m/rest.safetensors"),
        ("m/model.safetensors:a", "link"),
        ("run.npz:a", "./run.npz"),
        ("d", "d/shard_0001.npy"),
        ("d", "d/shard_0002.npy"),
        ("d", "d/_shardwise.json"),
        ("d/*.npy", "d/all.npy"),
    ],
)
def test_read_never_writes_over_its_source(command, source, out):
    Path("m").mkdir()
    save_file({"a": DATA, "b": DATA}, "m/model.safetensors")
    save_file({"c": DATA}, "m/rest.safetensors")
    Path("link").symlink_to("m/model.safetensors")
    np.savez("run.npz", a=DATA, b=DATA)
    sw.save("d", DATA, num_shards=2)
    before = everything()
    assert "source" in command("read", source, "--out", out, "--overwrite", status=2).stderr
    assert everything() == before


def with_other_values(command):
    command("write", "--shard-dir", "d", *SMALL)
    for path in Path("d").glob("*.npy"):
        np.save(path, np.load(path) + 1)


def with_one_more_shard(command):
    command("write", "--shard-dir", "d", *SMALL)
    np.save("d/shard_0002.npy", DATA)


DATASETS = {
    "from np.save": lambda _: save_shards(Path("d"), [DATA, DATA]),
    "from save": lambda _: sw.save("d", DATA, num_shards=2),
    "in a sample's place": with_other_values,
    "added to a sample": with_one_more_shard,
}


@pytest.mark.parametrize("make", DATASETS.values(), ids=DATASETS)
@pytest.mark.parametrize(
    ("verb", "flag"), [(["write", *SMALL], "--overwrite"), (["clean"], "--force")]
)
def test_write_and_clean_spare_what_is_not_a_sample(command, make, verb, flag):
    make(command)
    Path("d/notes.txt").write_text("mine")
    before = everything()
    assert mentions(command(*verb, "--shard-dir", "d", status=2).stderr, "not a sample", flag)
    assert everything() == before
    command(*verb, "--shard-dir", "d", flag)
    sample = ["_meta.json", "notes.txt", "shard_0000.npy", "shard_0001.npy"]
    assert names_in(Path("d")) == (sample if "write" in verb else ["notes.txt"])


def test_a_sample_needs_no_flag_even_if_it_has_lost_a_shard(command):
    command("write", "--shard-dir", "d", *SMALL)
    command("write", "--shard-dir", "d", *SMALL, "--seed", 5)
    Path("d/shard_0000.npy").unlink()
    assert command.json("clean", "--shard-dir", "d")["folder_removed"]


@pytest.mark.parametrize("names", [["emb_0.npy", "emb_1.npy"], ["emb.npy"]])
@pytest.mark.parametrize("verb", [["reshard", "x.npy", "d"], ["write", "--shard-dir", "d", *SMALL]])
def test_shards_do_not_hide_a_folders_arrays_unasked(command, names, verb):
    np.save("x.npy", DATA)
    Path("d").mkdir()
    for name in names:
        np.save(f"d/{name}", DATA + 1)
    before = everything()
    assert mentions(command(*verb, status=2).stderr, names[0], "hide")
    with refused(names[0], "overwrite=True", kind=FileExistsError):
        sw.save("d", DATA)
    assert everything() == before

    hidden = [f"d/{name}" for name in names]
    assert command.json(*verb, "--overwrite")["hidden"] == hidden
    with pytest.warns(UserWarning, match="Left in place"):
        assert list(sw.save("d", DATA, overwrite=True).hidden) == hidden
    assert before.items() <= everything().items()
    assert_same(sw.load("d"), DATA)


def test_shards_may_go_beside_labels():
    Path("d").mkdir()
    np.save("d/labels.npy", np.arange(6))
    np.save("d/mean.npy", DATA[0])
    assert sw.save("d", DATA).hidden == ()


def test_shards_do_not_hide_a_corpus_shard_or_a_model():
    sw.corpus.build("c", length=16, series=2)
    Path("m").mkdir()
    save_file({"a": DATA}, "m/model.safetensors")
    for folder, name in [("c", "series.f16"), ("m", "model.safetensors")]:
        with refused(name, "hide", kind=FileExistsError):
            sw.save(folder, DATA)


def test_rows_of_a_private_shard_stay_private_in_whichever_file_they_end():
    sw.save("d", DATA, num_shards=2)
    Path("d/shard_0001.npy").chmod(0o600)
    sw.save("d", "d", num_shards=1, overwrite=True)
    assert Path("d/shard_0000.npy").stat().st_mode & 0o777 == 0o600
