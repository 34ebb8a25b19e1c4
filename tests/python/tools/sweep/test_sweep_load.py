"""`shardwise sweep load`."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

import shardwise as sw
from cache_helpers import cached_share, evict, require_storage
from helpers import (
    assert_same,
    flip_bit,
    mentions,
    random_array,
    save_npy,
    save_shards,
    shard_paths,
)
from scripted_server import Server
from servers import isolate

ARRAY = random_array((30_000, 32))
DEFAULTS = {"threads": "auto", "task_bytes": "auto", "tile_order": "runs", "read_method": "pread"}
BRIEF = ("--warmup", 0, "--rounds", 6, "--confirm-rounds", 8)


def only(**lists):
    """Flags to try these values, and no others."""
    return [flag for key in DEFAULTS for flag in ("--set", f"try.{key}={lists.get(key, '')}")]


def by_name(report):
    return {case["name"]: case for case in report["cases"]}


@pytest.fixture
def source(tmp_path):
    require_storage(tmp_path)
    return save_shards(tmp_path / "data", np.array_split(ARRAY, 3))


@pytest.fixture
def sweep(command, tmp_path):
    def run(source, *flags, status=0):
        output = ("--output", tmp_path / "out")
        return command.json("sweep", "load", source, *output, *BRIEF, *flags, status=status)

    return run


def test_each_case_differs_from_the_default_in_one_setting(command, source):
    control, *others = command.json("sweep", "load", source, "--list")["cases"]
    assert (control["name"], control["params"]) == ("control", DEFAULTS)
    varied = [[key for key in DEFAULTS if case["params"][key] != DEFAULTS[key]] for case in others]
    assert varied == [[case["name"].split("=")[0]] for case in others]
    assert {key for (key,) in varied} == set(DEFAULTS)
    # Every task size beyond the array's own does the same.
    assert "task_bytes=128MiB" not in [case["name"] for case in others]


def test_set_changes_the_control_and_the_values_to_try(command, source):
    flags = ("--threads", 3, "--set", "read_method=mmap", *only(task_bytes="64KiB, 1 MiB,65536"))
    cases = by_name(command.json("sweep", "load", source, "--list", *flags))
    control = {**DEFAULTS, "threads": 3, "read_method": "mmap"}
    assert {name: case["params"] for name, case in cases.items()} == {
        "control": control,
        "task_bytes=64KiB": {**control, "task_bytes": 65536},
        "task_bytes=1MiB": {**control, "task_bytes": 1 << 20},
    }


@pytest.mark.parametrize(
    ("flags", "fragment"),
    [
        (["--set", "try.thread=1"], "Did you mean 'try.threads'"),
        (["--set", "threads=1,2"], "try.threads"),
        (["--set", "try.threads=1,many"], "many"),
        (["--set", "cache=tepid"], "warm or cold"),
        (["--set", "cache=warm", "--cold"], "not both"),
    ],
)
def test_a_bad_choice_is_named(command, source, flags, fragment):
    assert fragment in command("sweep", "load", source, "--list", *flags, status=2).stderr


def test_the_settings_are_the_winners_or_else_the_controls(command, sweep, source):
    report = sweep(source, "--set", "task_bytes=4KiB", *only(task_bytes="auto"), "--dtype", "f8")
    assert [(case["status"], case["checked"]) for case in report["cases"]] == [("passed", True)] * 2
    written = json.loads(Path(report["settings"]).read_text())
    chosen = by_name(report)[report["winner"] or "control"]
    assert chosen["name"] in written.pop("origin")
    assert written == {"version": 1, **chosen["params"]}
    used = command.json("read", source, "--settings", report["settings"])["settings"]
    assert used == chosen["params"]
    assert_same(sw.load(source, settings=report["settings"]), ARRAY)


def test_a_method_that_cannot_apply_is_a_rejected_case(sweep, tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=ARRAY[:100])
    report = sweep(f"{tmp_path}/a.npz:x", *only(read_method="mmap,uncached"))
    assert [case["status"] for case in report["cases"]] == ["passed", "rejected", "rejected"]
    assert "compressed" in report["cases"][1]["detail"]
    assert "no winner" in json.loads(Path(report["settings"]).read_text())["origin"]


def test_a_file_system_in_memory_has_no_uncached_case_and_no_cold_sweep(command):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        path = save_npy(Path(folder) / "a.npy", ARRAY[:10])
        cases = command.json("sweep", "load", path, "--list")["cases"]
        assert [case["name"] for case in cases if not case["valid"]] == ["read_method=uncached"]
        assert "in memory" in command("sweep", "load", path, "--cold", "--list", status=2).stderr


def test_a_remote_source_is_swept_but_not_cold(sweep, tmp_path, monkeypatch):
    with Server() as server:
        server.files["/a.npy"] = save_npy(tmp_path / "a.npy", ARRAY[:100]).read_bytes()
        isolate(monkeypatch, tmp_path / "home", server.url)
        report = sweep(server.url + "/a.npy", *only(threads="2", read_method="mmap"))
        assert [case["status"] for case in report["cases"]] == ["passed", "passed", "rejected"]
        assert "server" in sweep(server.url + "/a.npy", "--cold", status=2)["error"]


def test_a_cold_sample_comes_from_storage(sweep, tmp_path):
    require_storage(tmp_path)
    np.savez(tmp_path / "a.npz", x=ARRAY)  # Not yet on the disk, and named by its key.
    for case in sweep(f"{tmp_path}/a.npz:x", "--cold", *only(read_method="mmap"))["cases"]:
        assert case["measured"]["bytes_from_storage"] >= ARRAY.nbytes


def test_a_warm_sample_does_not_although_the_source_was_cold(command, source):
    for path in shard_paths(source):
        evict(path)
    printed = dict(
        line.split("=") for line in command("sweep", "load-sample", source).stdout.split()
    )
    assert int(printed["bytes_from_storage"]) < ARRAY.nbytes / 4
    assert printed["digest"] == sw.digest(ARRAY)
    assert cached_share(shard_paths(source)[0]) == 1


def test_a_cold_sweep_says_when_eviction_does_not_work(sweep, source):
    held = sw.load(shard_paths(source)[0], mmap=True)
    held.tobytes()  # Pages that a process has mapped cannot be evicted.
    control = sweep(source, "--cold", *only(), status=1)["cases"][0]
    assert mentions(control["detail"], "cannot be made cold", "stay cached")


def test_a_load_without_the_sources_digest_is_wrong(sweep, source):
    flags = only(threads="3,5")
    sweep(source, *flags, "--only", "threads=3")
    path = shard_paths(source)[1]
    before = path.stat()
    flip_bit(path, -1)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    report = sweep(source, *flags, "--only", "threads=5", status=1)
    assert any(case["status"] == "wrong" and "digest" in case["detail"] for case in report["cases"])


def test_a_sweep_resumes_only_on_the_same_files(sweep, source):
    first = sweep(source, *only())
    assert sweep(source, *only()) == first
    assert "cache" in sweep(source, *only(), "--cold", status=2)["error"]
    os.utime(shard_paths(source)[2], (1, 1))
    assert "source's files" in sweep(source, *only(), status=2)["error"]


def test_an_empty_source_is_refused(sweep, tmp_path):
    assert "is empty" in sweep(save_npy(tmp_path / "a.npy", ARRAY[:0]), status=2)["error"]
