"""Every threaded path of the command gives on many threads what NumPy, or one thread, does.

`make tsan` runs these against a command built with ThreadSanitizer.
"""

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, numpy_load, save_npy, save_shards
from scripted_server import Server
from servers import isolate

MANY = ("--threads", 7)
# Large enough for several tiles, and for a deflated member to be shared among threads.
DATA = np.random.default_rng(0).standard_normal((12_000, 512), np.float32)
SOURCES = ["uneven", "fortran.npy", "stored.npz:x", "deflated.npz:x"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("files")
    save_shards(root / "uneven", np.split(DATA, [1, 1, *range(5000, 11_900, 23)]))
    save_npy(root / "whole.npy", DATA)
    save_npy(root / "fortran.npy", np.asfortranarray(DATA).astype(">f4"))
    arrays = {"x": DATA, **{f"layer{i}": DATA[i : i + 40] for i in range(30)}}
    np.savez(root / "stored.npz", **arrays)
    np.savez_compressed(root / "deflated.npz", **arrays)
    return root


@pytest.mark.parametrize("source", SOURCES)
def test_reading_digesting_and_resharding(command, files, source, tmp_path):
    command("read", files / source, "--dtype", "float16", "--out", tmp_path / "a.npy", *MANY)
    assert_same(np.load(tmp_path / "a.npy"), DATA.astype(np.float16))
    assert command.json("digest", files / source, *MANY)["digest"] == sw.digest(DATA, threads=1)
    command("reshard", files / source, tmp_path / "even", "--num-shards", 5, *MANY)
    assert_same(numpy_load(tmp_path / "even"), DATA)
    assert command.json("read", tmp_path / "even", *MANY)["verified"] is True


def test_writing_and_verifying_a_sample(command, tmp_path):
    command("write", "--shard-dir", tmp_path, "--shape", "12000,512", "--num-shards", 9, *MANY)
    assert_same(numpy_load(tmp_path), DATA)
    assert command.json("read", tmp_path, *MANY)["verified"] is True


def test_comparing(command, files, tmp_path):
    command("compare", files / "deflated.npz", files / "stored.npz", *MANY)
    noisy = save_npy(tmp_path / "noisy.npy", DATA.astype(np.float16).astype(np.float32))
    one, many = (
        command.json("compare", noisy, files / "uneven", *threads, status=1)["arrays"]
        for threads in [("--threads", 1), MANY]
    )
    assert many == one


def test_building_and_verifying_a_corpus(command, tmp_path):
    for name, threads in [("one", ("--threads", 1)), ("many", MANY)]:
        size = ("--length", 128, "--series", 1500)
        command("corpus", "build", "--out", tmp_path / name, *size, *threads)
    assert sw.digest(tmp_path / "many") == sw.digest(tmp_path / "one")
    assert command.json("corpus", "verify", tmp_path / "one", "--rows", "all", *MANY)["pass"]


def test_an_error_in_one_thread_stops_the_others(command, files, tmp_path):
    damaged = bytearray((files / "deflated.npz").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    (tmp_path / "damaged.npz").write_bytes(damaged)
    for source, dtype in [(tmp_path / "damaged.npz:x", "float32"), (files / "uneven", "uint8")]:
        assert "error:" in command("read", source, "--dtype", dtype, *MANY, status=2).stderr


@pytest.mark.parametrize("source", ["uneven/shard_{0000..0302}.npy", "whole.npy", "deflated.npz:x"])
def test_reading_from_a_server(command, files, source, monkeypatch, tmp_path):
    with Server() as server:
        isolate(monkeypatch, tmp_path, server.url)
        server.publish(files, "/site")
        report = command.json("digest", f"{server.url}/site/{source}", *MANY)
    assert report["digest"] == sw.digest(DATA)


def test_preparing_a_sweeps_cases_side_by_side(command, tmp_path):
    (tmp_path / "sweep.toml").write_text(
        'prepare = ["true"]\ncommand = ["echo", "ms={ms}"]\nmetric = "ms"\n'
        "[control]\nparams = { ms = 9 }\n[grid]\nms = [3, 4, 5, 6]\n"
    )
    report = command.json(
        "sweep", "run", "sweep.toml", "--output", "out", "--jobs", 4, cwd=tmp_path
    )
    assert "3" in report["winner"]
