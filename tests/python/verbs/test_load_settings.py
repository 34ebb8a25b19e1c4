"""The loader's settings change how it reads, and never what it gives."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import shardwise as sw
from cache_helpers import cached_share, evict, require_storage
from device_helpers import on_fake_gpus
from helpers import (
    assert_same,
    flip_bit,
    header_text,
    mentions,
    npy_bytes,
    refused,
    require,
    save_npy,
    save_shards,
)
from mpi_helpers import require_mpi, spread
from scripted_server import Server

KIB = 1024
ARRAY = np.random.default_rng(0).standard_normal((40_003, 37), np.float32)
DEFAULTS = {"threads": "auto", "task_bytes": "auto", "tile_order": "runs", "read_method": "pread"}
METHODS = ["mmap", "uncached"]
VARIED = [
    {"read_method": method, **schedule}
    for method in ["pread", *METHODS]
    for schedule in [
        {"threads": 1, "task_bytes": "1GiB"},
        {"threads": 3, "task_bytes": 70_001, "tile_order": "interleaved"},
        {"threads": 2, "task_bytes": "300KiB", "tile_order": "shuffled"},
    ]
]


def saved(path, settings):
    path.write_text(json.dumps(settings))
    return path


def with_payload_at(path, offset):
    path.write_bytes(
        npy_bytes(header_text("<f4", ARRAY.shape), ARRAY.tobytes(), payload_offset=offset)
    )
    return path


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Every way to store ARRAY without compression."""
    folder = tmp_path_factory.mktemp("sources")
    np.savez(folder / "stored.npz", before=np.arange(3), x=ARRAY)
    sw.save(folder / "saved", ARRAY, num_shards=3)
    entry = {"dtype": "F32", "shape": ARRAY.shape, "data_offsets": [0, ARRAY.nbytes]}
    header = json.dumps({"x": entry}).encode()
    (folder / "m.safetensors").write_bytes(
        len(header).to_bytes(8, "little") + header + ARRAY.tobytes()
    )
    return {
        "odd offset": with_payload_at(folder / "odd.npy", 131),
        "page offset": with_payload_at(folder / "page.npy", 4096),
        "tiny shards": save_shards(folder / "tiny", np.split(ARRAY, [0, 1, 1, 2, 30, 40_002])),
        "saved": folder / "saved",
        "fortran": save_npy(folder / "fortran.npy", np.asfortranarray(ARRAY)),
        "big-endian": save_npy(folder / "big.npy", ARRAY.astype(">f4")),
        "npz": f"{folder}/stored.npz:x",
        "safetensors": f"{folder}/m.safetensors:x",
    }


@pytest.fixture(autouse=True)
def _on_real_storage(tmp_path):
    require_storage(tmp_path)


@pytest.mark.parametrize("settings", VARIED, ids=lambda s: "-".join(map(str, s.values())))
def test_every_source_gives_the_same_bytes(sources, settings):
    picked = [40_002, 7, 8, 7, 0, 20_000, 20_003]
    for source in sources.values():
        assert_same(sw.load(source, settings=settings), ARRAY)
        assert_same(sw.load(source, rows=slice(29, 39_001), settings=settings), ARRAY[29:39_001])
        assert_same(sw.load(source, rows=picked, settings=settings), ARRAY[picked])
        assert_same(sw.load(source, rows=slice(0, 0), settings=settings), ARRAY[:0])
        assert_same(sw.load(source, dtype="float64", settings=settings), ARRAY.astype("f8"))


@pytest.mark.parametrize("shift", [0, 131, 4095])
def test_uncached_reads_write_nothing_outside_out(sources, shift):
    memory = np.full(ARRAY.nbytes + 4 * 4096, 0xA5, np.uint8)
    start = 4096 + (shift - memory.ctypes.data) % 4096
    out = memory[start : start + ARRAY.nbytes].view("f4").reshape(ARRAY.shape)
    for name in ["odd offset", "page offset"]:
        out[:] = 0
        sw.load(sources[name], out=out, settings={"read_method": "uncached"})
        assert out.tobytes() == ARRAY.tobytes()
        assert set(memory[:start]) == set(memory[start + ARRAY.nbytes :]) == {0xA5}


def test_only_uncached_reads_leave_the_page_cache_empty(tmp_path):
    path = save_npy(tmp_path / "a.npy", ARRAY)
    array = sw.open(path)
    for method, share in [("uncached", 0), ("mmap", 1), ("pread", 1)]:
        evict(path)
        sw.load(array, settings={"read_method": method})
        assert cached_share(path) == share


def test_a_method_ends_with_its_load(tmp_path):
    path = save_npy(tmp_path / "a.npy", ARRAY)
    array = sw.open(path)
    evict(path)
    sw.load(array, threads=1, settings={"read_method": "uncached"})
    sw.load(array, threads=1)
    assert cached_share(path) == 1


@pytest.mark.parametrize("method", METHODS)
def test_a_changed_file_is_noticed(tmp_path, method):
    path = save_npy(tmp_path / "a.npy", ARRAY)
    array = sw.open(path)
    os.utime(path, (1, 1))
    with refused("a.npy", "written to", kind=OSError):
        sw.load(array, settings={"read_method": method})
    os.truncate(path, 5000)
    with refused("a.npy", "now has 5000", kind=OSError):
        sw.load(array, settings={"read_method": method})


@pytest.mark.parametrize("method", METHODS)
def test_a_damaged_member_is_noticed(tmp_path, method):
    np.savez(tmp_path / "a.npz", x=ARRAY)
    flip_bit(tmp_path / "a.npz", 100_000)
    with refused("CRC"):
        sw.load(f"{tmp_path}/a.npz:x", settings={"read_method": method, "tile_order": "shuffled"})


@pytest.mark.parametrize("method", METHODS)
def test_compressed_and_remote_sources_refuse_a_method_but_take_the_rest(
    tmp_path, monkeypatch, method
):
    from servers import isolate  # The process of the device test cannot import it.

    np.savez_compressed(tmp_path / "a.npz", x=ARRAY[:5000])
    with Server() as server:
        server.files["/a.npy"] = save_npy(tmp_path / "a.npy", ARRAY[:5000]).read_bytes()
        isolate(monkeypatch, tmp_path / "home", server.url)
        for source, why in [
            (f"{tmp_path}/a.npz:x", "compressed"),
            (server.url + "/a.npy", "network"),
        ]:
            with refused(method, why):
                sw.load(source, settings={"read_method": method})
            settings = {"task_bytes": "100KiB", "tile_order": "shuffled"}
            assert_same(sw.load(source, settings=settings), ARRAY[:5000])


def test_a_file_system_in_memory_refuses_uncached_reads():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        path = save_npy(Path(folder) / "a.npy", ARRAY[:10])
        with refused("a.npy", "O_DIRECT"):
            sw.load(path, settings={"read_method": "uncached"})


@pytest.mark.parametrize(
    "setting", [{"task_bytes": 4096}, {"tile_order": "shuffled"}, {"read_method": "mmap"}]
)
def test_a_mapped_array_takes_threads_alone(sources, setting):
    assert_same(sw.load(sources["saved"], mmap=True, settings={**DEFAULTS, "threads": 2}), ARRAY)
    with refused("mmap", *setting):
        sw.load(sources["saved"], mmap=True, settings=setting)


@on_fake_gpus
def test_settings_apply_on_the_way_to_a_device(tmp_path):
    path = save_npy(tmp_path / "a.npy", ARRAY)
    array = sw.open(path)
    for settings in VARIED:
        evict(path)
        assert sw.digest(sw.load(array, backend="cuda", settings=settings)) == sw.digest(ARRAY)
        assert cached_share(path) == (settings["read_method"] != "uncached")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_is_read_as_people_save_it(command, sources, tmp_path, encoding):
    text = '{"version": 1.0, "threads": "3",\r\n"task_bytes": "2 MiB", "tile_order": "Shuffled"}'
    (tmp_path / "s.json").write_bytes(text.encode(encoding))
    report = command.json("read", sources["saved"], "--settings", tmp_path / "s.json")
    used = {**DEFAULTS, "threads": 3, "task_bytes": 2 << 20, "tile_order": "shuffled"}
    assert (report["settings"], report["threads"], report["verified"]) == (used, 3, True)
    assert_same(sw.load(sources["saved"], settings=tmp_path / "s.json"), ARRAY)


def test_explicit_threads_win_over_the_file(command, sources, tmp_path):
    path = saved(tmp_path / "s.json", {"threads": 3})
    report = command.json("read", sources["saved"], "--settings", path, "--threads", 5)
    assert report["threads"] == report["settings"]["threads"] == 5
    assert command.json("read", sources["saved"])["settings"] == DEFAULTS


@pytest.mark.parametrize(
    ("settings", "fragments"),
    [
        ({"thraeds": 2}, ["Did you mean 'threads'"]),
        ({"tile_order": "shufled"}, ["Did you mean 'shuffled'"]),
        ({"threads": 0}, ["threads", "from 1"]),
        ({"threads": True}, ["threads", "true"]),
        ({"threads": 2.5}, ["threads", "2.5"]),
        ({"task_bytes": 8}, ["task_bytes", "4KiB"]),
        ({"task_bytes": "4MB"}, ["task_bytes", "MiB"]),
        ({"task_bytes": f"{2**34 + 1}GiB"}, ["task_bytes"]),
        ({"colour": 1, "version": 2}, ["version '2'"]),
    ],
)
def test_a_bad_setting_is_named(command, sources, tmp_path, settings, fragments):
    path = saved(tmp_path / "s.json", settings)
    error = command("read", sources["saved"], "--settings", path, status=2).stderr
    assert mentions(error, "s.json", *fragments), error
    with refused("settings", *fragments):
        sw.load(sources["saved"], settings=settings)


def test_settings_must_be_a_file_or_a_dict(sources, tmp_path):
    with refused("absent.json", kind=FileNotFoundError):
        sw.load(sources["saved"], settings=tmp_path / "absent.json")
    with refused("list.json"):
        sw.load(sources["saved"], settings=saved(tmp_path / "list.json", [1]))
    with refused("path or a dict", kind=TypeError):
        sw.load(sources["saved"], settings=4)
    assert_same(sw.load(sources["saved"], settings={"threads": np.int64(2)}), ARRAY)


@pytest.mark.large
def test_every_rank_follows_the_settings(tmp_path):
    require_mpi()
    path = save_npy(tmp_path / "a.npy", np.tile(ARRAY, (4, 1)))
    settings = saved(tmp_path / "s.json", {"threads": 3, "read_method": "uncached"})
    evict(path)
    report = spread(2, "read", path, "--settings", settings)
    assert (report["threads"], report["settings"]["read_method"]) == (3, "uncached")
    assert cached_share(path) < 0.25  # The header is read as ever.


@pytest.fixture
def trace(command, tmp_path):
    """For each thread of a `read`, its calls on a file of 64 blocks of 256 KiB after one page."""
    require("strace", shutil.which("strace"))
    path = tmp_path / "traced.npy"
    header = header_text("|u1", (64, 256 * KIB))
    path.write_bytes(npy_bytes(header, bytes(64 * 256 * KIB), payload_offset=4096))

    def run(**settings):
        logs = Path(tempfile.mkdtemp(dir=tmp_path))
        read = command.argv("read", path, "--settings", saved(tmp_path / "s.json", settings))
        # The delay lets every thread begin before any has finished.
        strace = ["strace", "-ff", "-s0", "-P", path, "-e", "inject=pread64:delay_exit=5000"]
        subprocess.run([*strace, "-o", logs / "t", *read], check=True, capture_output=True)
        return [log.read_text() for log in logs.iterdir()]

    return run


def payload_reads(log):
    """The block and the size of each, in order."""
    found = re.findall(r"pread64\(.*, (\d+), (\d+)\)", log)
    return [(int(at) // (256 * KIB), int(size)) for size, at in found if int(size) >= 128 * KIB]


@pytest.mark.large
def test_the_task_size_and_the_order_decide_the_reads(trace):
    def blocks(**settings):
        logs = trace(task_bytes="256KiB", **settings)
        return sorted(filter(None, ([block for block, _ in payload_reads(log)] for log in logs)))

    (log,) = trace(threads=1, task_bytes="4MiB")
    assert payload_reads(log) == [(block, 4096 * KIB) for block in range(0, 64, 16)]
    assert [run[:2] for run in blocks(threads=4)] == [[0, 1], [16, 17], [32, 33], [48, 49]]
    interleaved = blocks(threads=4, tile_order="interleaved")
    assert [run[:2] for run in interleaved] == [[0, 4], [1, 5], [2, 6], [3, 7]]
    (shuffled,) = blocks(threads=1, tile_order="shuffled")
    assert shuffled != sorted(shuffled) == list(range(64))


@pytest.mark.large
def test_the_method_decides_the_system_calls(trace):
    calls = {m: "".join(trace(read_method=m, task_bytes="16MiB")) for m in ["pread", *METHODS]}
    assert [m for m in calls if "O_DIRECT" in calls[m]] == ["uncached"]
    assert [m for m in calls if "mmap(" in calls[m]] == ["mmap"]
    assert payload_reads(calls["mmap"]) == []
    # Larger than any buffer, so it went straight into place.
    assert payload_reads(calls["uncached"]) == [(0, 64 * 256 * KIB)]
