"""Mistakes that would otherwise lose data, or pass damaged data as sound."""

import json

import numpy as np
import pytest

import shardwise as sw


def test_resharding_does_not_give_damaged_data_a_fresh_digest(tmp_path, command):
    sw.save(tmp_path, np.arange(100), num_shards=2)
    with (tmp_path / "shard_0001.npy").open("r+b") as file:
        file.seek(-1, 2)
        file.write(b"\x01")
    with pytest.raises(ValueError, match="changed since it was saved"):
        sw.save(tmp_path, tmp_path, overwrite=True)
    assert "shard_0001.npy" in command("digest", tmp_path, status=1).stderr
    assert command("read", tmp_path, status=1).stdout.count("FAIL") == 1


def test_a_meta_file_about_something_else_is_kept_and_not_believed(tmp_path, command):
    np.save(tmp_path / "shard_0000.npy", np.ones(3, "f4"))
    text = json.dumps({"model": "mine", "seed": 42})
    (tmp_path / "_meta.json").write_text(text)
    assert json.loads(command("read", tmp_path, "--json").stdout)["verified"] is None
    assert "would be lost" in command("write", "--shard-dir", tmp_path, status=2).stderr
    command("clean", "--shard-dir", tmp_path, "--force")
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


@pytest.mark.parametrize(("source", "out"), [("", "all.npy"), ("e_*.npy", "e_1.npy")])
def test_out_may_not_change_the_source(tmp_path, command, source, out):
    for number in range(2):
        np.save(tmp_path / f"e_{number}", [number])
    result = command("read", tmp_path / source, "--out", tmp_path / out, status=2)
    assert "part of the source" in result.stderr
    assert sw.load(tmp_path).tolist() == [0, 1]


def test_an_open_archive_is_not_taken_for_an_array_of_its_keys(tmp_path):
    np.savez(tmp_path / "z.npz", a=[1], b=[2])
    with np.load(tmp_path / "z.npz") as archive:
        assert sw.digest(archive) == sw.digest({"a": [1], "b": [2]})
        with pytest.raises(sw.Error, match="several arrays"):
            sw.stack([archive])


def test_a_byte_order_in_stored_as_is_refused_and_not_ignored(tmp_path, command):
    np.save(tmp_path / "v.npy", np.array([1, 2], ">f2").view("V2"))
    with pytest.raises(sw.Error, match="native byte order"):
        sw.load(tmp_path, stored_as=">f2")
    assert "native byte order" in command("read", tmp_path, "--stored-as", ">f2", status=2).stderr


def test_membership_is_as_in_numpy(tmp_path):
    sw.save(tmp_path, np.arange(6).reshape(3, 2))
    assert 5 in sw.open(tmp_path)
    assert 6 not in sw.open(tmp_path)
