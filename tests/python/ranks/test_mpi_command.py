"""`--mpi` and the C++ example on real ranks, beside NumPy and one process."""

import collections
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from test_corpus_command import LENGTH, LONGER, ROWS, SMALL, contents, interrupt_a_build

import shardwise as sw
from device_helpers import FAKES
from helpers import (
    assert_same,
    flip_bit,
    mentions,
    names_in,
    numpy_load,
    payload_offset,
    require,
    save_npy,
    save_shards,
    shard_paths,
)
from mpi_helpers import (
    BUILD,
    COMMAND,
    SETTINGS,
    Rank,
    assert_balanced,
    launch,
    mpirun,
    report_of,
    require_mpi,
    shardwise,
    spread,
)
from scripted_server import Server
from servers import isolate

require_mpi()

EXAMPLE = BUILD / "bin" / "shardwise_ranks_example"
SEED = 11
# More than the blocks in which a digest or a comparison works, and no multiple of them.
ARRAY = np.random.default_rng(SEED).standard_normal((100_003, 13), np.float32)
CUTS = [7, 7, 60_000, 60_001]


@pytest.fixture
def folder(tmp_path):
    return save_shards(tmp_path / "shards", np.split(ARRAY, CUTS))


def without(report, *keys):
    return {key: value for key, value in report.items() if key not in keys}


def assert_as_alone(command, count, *args, status=0):
    """Ranks report just what one process does."""
    report, alone = spread(count, *args, status=status), command.json(*args, status=status)
    assert without(report, "ranks") == without(alone, "ranks")
    return report


def test_uneven_shards_are_read_as_even_tiles(folder):
    report = spread(3, "read", folder, "--seed", SEED)
    assert (report["shape"], report["bytes"]) == ([*ARRAY.shape], ARRAY.nbytes)
    assert (report["ranks"], report["shards"], report["verified"]) == (3, 5, True)
    assert_balanced(report["rank_rows"], 3, len(ARRAY))


def test_the_chosen_rows_are_what_is_divided(folder):
    flip_bit(shard_paths(folder)[-1], -1)  # Outside them.
    report = spread(3, "read", folder, "--rows", "59990:-40000", "--seed", SEED)
    assert (report["shape"], report["verified"]) == ([13, 13], True)
    assert_balanced(report["rank_rows"], 3, 13)


@pytest.mark.parametrize("rows", [0, 2, 9])
def test_ranks_may_outnumber_shards_and_rows(tmp_path, rows):
    source = save_npy(tmp_path / "one.npy", np.asfortranarray(ARRAY[:rows], ">f4"))
    report = spread(4, "read", source, "--seed", SEED)
    assert (report["shape"], report["verified"]) == ([rows, 13], True if rows else None)
    assert_balanced(report["rank_rows"], 4, rows)


def test_an_array_with_no_first_axis_has_its_usual_digest(tmp_path):
    source = save_npy(tmp_path / "scalar.npy", np.float64(2.5))
    assert spread(2, "digest", source)["digest"] == sw.digest(np.float64(2.5))


def test_a_deflated_member_is_divided_too(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=ARRAY[:5000])
    report = spread(3, "digest", f"{tmp_path}/a.npz:x", "--dtype", "float16")
    assert report["digest"] == sw.digest(ARRAY[:5000].astype("float16"))


def test_ranks_fetch_a_remote_array_once_between_them(folder, tmp_path, monkeypatch):
    with Server() as server:
        server.publish(folder, "")
        isolate(monkeypatch, tmp_path / "home", server.url)
        report = spread(3, "read", server.url + "/shard_{0000..0004}.npy", "--seed", SEED)
    assert report["verified"] is True
    assert_balanced(report["rank_rows"], 3, len(ARRAY))
    assert sum(request.sent for request in server.requests) < 1.1 * ARRAY.nbytes


@pytest.mark.parametrize("record", ["seed", "digest"])
def test_one_wrong_bit_in_the_last_ranks_rows_fails_the_read(tmp_path, command, record):
    source = tmp_path / "s"
    if record == "seed":
        command("write", "--shard-dir", source, "--shape", "50001,7")
    else:
        sw.save(source, ARRAY, num_shards=4)
    assert spread(3, "read", source)["verified"] is True
    flip_bit(shard_paths(source)[-1], -1)
    report = spread(3, "read", source, status=1)
    assert report["verified"] is False
    assert report["verification"] == command.json("read", source, status=1)["verification"]


@pytest.mark.parametrize("count", [2, 5])
def test_the_digest_does_not_depend_on_the_ranks(folder, count):
    assert spread(count, "digest", folder)["digest"] == sw.digest(ARRAY)


def test_a_comparison_has_the_figures_of_one_process_and_is_written_once(folder, tmp_path, command):
    expected = ARRAY + np.random.default_rng(1).normal(0, 1e-3, ARRAY.shape).astype("float32")
    expected[[3, 50_000, -1], [0, 5, 12]] += [4, 6, 5]
    sides = ("compare", folder, save_npy(tmp_path / "e.npy", expected), "--atol", 0.01)
    outputs = ("--out", tmp_path / "r.json", "--html", tmp_path / "r.html")
    report = spread(3, *sides, *outputs, status=1)
    alone = command.json(*sides, "--html", tmp_path / "alone.html", status=1)
    assert without(report, "ranks") == without(alone, "ranks")

    [array] = report["arrays"]
    errors = np.abs(ARRAY.astype(float) - expected)
    assert (array["mismatches"], array["max_abs"]) == ((errors > 0.01).sum(), errors.max())
    assert array["mean_abs"] == pytest.approx(errors.mean(), rel=1e-12)
    assert json.loads((tmp_path / "r.json").read_text())["arrays"] == report["arrays"]
    assert (tmp_path / "r.html").read_text() == (tmp_path / "alone.html").read_text()
    assert "r.json" in spread(3, *sides, *outputs, status=2)["error"]


def test_the_default_atol_follows_the_whole_array_and_not_a_ranks_share(tmp_path, command):
    expected = np.logspace(-9, -4, 30_000, dtype="float32")
    actual = expected * np.float32(1.01)
    sides = save_npy(tmp_path / "a.npy", actual), save_npy(tmp_path / "e.npy", expected)
    [array] = assert_as_alone(command, 3, "compare", *sides, status=1)["arrays"]
    close = np.isclose(actual.astype(float), expected.astype(float), array["rtol"], array["atol"])
    assert array["mismatches"] == np.sum(~close)


@pytest.mark.parametrize("status", [0, 1])
def test_sets_of_arrays_compare_as_in_one_process(tmp_path, command, status):
    arrays = {"big": ARRAY, "one": np.int64(7), "none": ARRAY[:0], "text": np.array(["a", "b"])}
    np.savez(tmp_path / "a.npz", **arrays)
    arrays["big"] = ARRAY.astype(float) + 1e-9
    if status:
        arrays["big"][-1, -1] = np.nan
        arrays |= {"text": np.array(["a", "c"]), "extra": np.zeros(3)}
    np.savez(tmp_path / "e.npz", **arrays)
    sides = (tmp_path / "a.npz", tmp_path / "e.npz")
    report = assert_as_alone(command, 3, "compare", *sides, status=status)
    assert report["ranks"] == 3
    failed = {array["name"] for array in report["arrays"] if array["mismatches"]}
    assert failed == ({"big", "text"} if status else set())


def test_a_baseline_and_hints_are_as_in_one_process(tmp_path, command):
    expected, noise = np.random.default_rng(0).standard_normal((2, 900, 90), np.float32)
    expected[:, 7] = -1e4  # A mask, which takes every pass that there is.
    np.savez(tmp_path / "a.npz", ids=np.arange(5), fine=expected - noise / 99, half=expected / 2)
    np.savez(tmp_path / "e.npz", ids=np.arange(5), fine=expected, half=expected)
    np.savez(tmp_path / "b.npz", fine=expected + noise / 99, half=expected + noise / 99)
    sides = (tmp_path / "a.npz", tmp_path / "e.npz", "--baseline", tmp_path / "b.npz")
    report = assert_as_alone(command, 3, "compare", *sides, status=1)
    assert report["hints"] == ["'half' is the expected values times 0.5."]
    assert report["arrays"][1]["noise_ratio"] == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(("count", "rows"), [(1, ROWS), (2, ROWS), (3, ROWS), (3, 2)])
def test_a_corpus_has_the_same_bytes_from_any_number_of_ranks(tmp_path, command, count, rows):
    build = ("corpus", "build", *SMALL, "--max-series", rows, "--out")
    report = spread(count, *build, tmp_path / "ranks")
    assert (report["ranks"], report["series_written"]) == (count, rows)
    command(*build, tmp_path / "alone")
    assert contents(tmp_path / "ranks") == contents(tmp_path / "alone")


def test_ranks_resume_what_one_process_began(tmp_path, command):
    interrupt_a_build(command, tmp_path / "a", signal.SIGKILL)
    report = spread(3, "corpus", "build", "--out", tmp_path / "a", *LONGER)
    assert 0 < report["series_resumed"] < report["series_written"]
    command("corpus", "build", "--out", tmp_path / "b", *LONGER)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_verify_finds_damage_in_every_ranks_rows(tmp_path, command):
    command("corpus", "build", "--out", tmp_path, *SMALL)
    verify = ("corpus", "verify", tmp_path, "--rows", "all")
    report = assert_as_alone(command, 3, *verify)
    assert (report["ranks"], report["rows_compared"]) == (3, ROWS)
    for row in (0, ROWS // 2, ROWS - 1):
        flip_bit(tmp_path / "series.f16", 2 * LENGTH * row)
    flip_bit(tmp_path / "scale_factors.f32", -8)
    report = assert_as_alone(command, 3, *verify, status=1)
    assert {bad["row"] for bad in report["first_bad_rows"]} == {0, ROWS // 2, ROWS - 2, ROWS - 1}
    assert (report["values_differing"], report["scale_factors_differing"]) == (3, 1)


def test_write_and_clean_happen_once(tmp_path):
    # Each rank has its own working directory, so a second writer would leave a second folder.
    homes = [tmp_path / name for name in "abc"]
    for home in homes:
        home.mkdir()

    def on_all(*args):
        return report_of([shardwise(*args, "--shard-dir", "s", cwd=home) for home in homes])

    assert sum(on_all("write", "--shape", "90,2", "--seed", 4)["per_shard_rows"]) == 90
    assert [names_in(home) for home in homes] == [["s"], [], []]
    expected = np.random.default_rng(4).standard_normal((90, 2), np.float32)
    assert_same(numpy_load(homes[0] / "s"), expected)

    shutil.copytree(homes[0] / "s", homes[2] / "s")
    assert on_all("clean")["files_removed"] == 5
    assert [names_in(home) for home in homes] == [[], [], ["s"]]


def test_a_bad_header_that_one_rank_reads_ends_all_with_its_error(folder, command):
    shard_paths(folder)[-1].write_text("this is no array")
    error = spread(3, "read", folder, status=2)["error"]
    assert error.startswith(command.json("read", folder, status=2)["error"])
    assert "rank 2" in error


def test_the_launcher_returns_the_commands_status(folder):
    save_npy(folder / "shard_0005.npy", ARRAY[:2, :5])
    job = mpirun("-n", 3, COMMAND, "digest", folder, "--mpi")
    assert (job.returncode, job.stdout, job.stderr.count("error:")) == (2, "", 1)
    assert mentions(job.stderr, "shard_0005.npy", "(5,)", "(13,)")


def fake_gpus(**settings):
    if not any(FAKES.glob("*.so.*")):
        pytest.skip("`make test` builds the fakes")
    return {"LD_LIBRARY_PATH": FAKES, "FAKE_GPU_DEVICES": 2} | {
        f"FAKE_GPU_{name.upper()}": value for name, value in settings.items()
    }


@pytest.mark.parametrize(
    ("fault", "status"), [({"devices": 0}, 3), ({"memory": 1000}, 2), ({"fail_copy": 1}, 2)]
)
def test_one_ranks_device_failing_ends_all(folder, fault, status):
    read = ("read", folder, "--backend", "cuda")
    ranks = [shardwise(*read, env=fake_gpus(**own)) for own in ({}, fault, {})]
    assert "rank 1" in report_of(ranks, status)["error"]


def test_a_rank_that_cannot_generate_leaves_the_old_corpus_whole(tmp_path, command):
    command("corpus", "build", "--out", tmp_path, *SMALL)
    before = contents(tmp_path)
    build = (
        "corpus",
        "build",
        "--out",
        tmp_path,
        "--series",
        9,
        "--overwrite",
        "--backend",
        "cuda",
    )
    ranks = [shardwise(*build, env=fake_gpus(devices=devices)) for devices in (2, 0)]
    assert mentions(report_of(ranks, 3)["error"], "NVIDIA_CUDA_UNAVAILABLE", "rank 1")
    assert contents(tmp_path) == before


def test_a_write_that_fails_midway_ends_all_and_publishes_nothing(tmp_path):
    # A full disk, as far as the writer can tell. Open MPI's own shared memory fits in the limit.
    limit = "import os, resource, signal, sys; signal.signal(signal.SIGXFSZ, signal.SIG_IGN);"
    limit += "resource.setrlimit(resource.RLIMIT_FSIZE, (9 << 20,) * 2);"
    limit += "os.execv(sys.argv[1], sys.argv[1:])"
    build = shardwise("corpus", "build", "--out", tmp_path / "c", *LONGER)
    limited = Rank((sys.executable, "-c", limit, *build.argv))
    assert mentions(report_of([limited, build], 2)["error"], "series.f16", "too large")
    assert not [*tmp_path.glob("c/[!.]*")]


def test_ranks_with_different_command_lines_say_so(folder):
    ranks = [shardwise("read", folder), shardwise("read", folder, "--rows", "1:")]
    assert mentions(report_of(ranks, 2)["error"], "different commands", "rank 1", "--rows")


def test_a_command_line_that_one_rank_cannot_parse_ends_the_job(folder):
    read = ("-n", 1, COMMAND, "read", folder, "--mpi")
    words = (*read, ":", *read, "--no-such-flag")
    try:
        job = mpirun(*words)
    except subprocess.TimeoutExpired:
        # The launcher itself hung, past its own time limit. A rank that hangs is ended at that
        # limit, and fails the assertions below.
        job = mpirun(*words)
    assert (job.returncode, job.stdout) == (2, "")
    assert "--no-such-flag" in job.stderr


def test_ranks_that_see_different_folders_say_so(tmp_path):
    for name, sign in (("a", 1), ("b", -1)):
        save_shards(tmp_path / name / "s", np.split(sign * ARRAY[:8], 4))
    ranks = [shardwise("digest", "s", cwd=tmp_path / name) for name in "ab"]
    assert mentions(report_of(ranks, 2)["error"], "different sources", "rank 1")


@pytest.mark.parametrize("difference", ["values", "one shard", "missing", "extra"])
def test_one_path_that_holds_other_files_on_another_rank_is_noticed(tmp_path, difference):
    ours = save_shards(tmp_path / "a", np.split(ARRAY[:8], 4))
    theirs = shutil.copytree(ours, tmp_path / "b")
    if difference == "values":
        save_shards(theirs, np.split(-ARRAY[:8], 4))
    elif difference == "one shard":  # Whose header and rows would both be rank 1's.
        save_npy(theirs / "shard_0002.npy", -ARRAY[4:6])
    elif difference == "missing":
        (theirs / "shard_0003.npy").unlink()
    else:
        save_npy(theirs / "shard_0004.npy", ARRAY[:2])
    # Like a disk that each machine has for itself, this path leads each rank somewhere else.
    script = 'exec "$@" 9<"$0"'
    digest = shardwise("digest", "/dev/fd/9/").argv
    ranks = [Rank(("sh", "-c", script, folder, *digest)) for folder in (ours, theirs)]
    assert "rank 1" in report_of(ranks, 2)["error"]


def test_a_damaged_member_that_is_divided_is_noticed(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, x=ARRAY)
    data = bytearray(path.read_bytes())
    data[1000] ^= 1
    path.write_bytes(data)
    assert "CRC" in spread(2, "digest", path, status=2)["error"]


def test_what_cannot_be_spread_is_refused(folder, tmp_path):
    assert "--mpi" in spread(2, "reshard", folder, tmp_path / "new", status=2)["error"]
    assert "--out" in spread(2, "read", folder, "--out", tmp_path / "a.npy", status=2)["error"]
    assert names_in(tmp_path) == ["shards"]


@pytest.mark.parametrize("content", [None, b"not a library"])
def test_without_a_usable_plugin_mpi_is_an_error_and_the_rest_works(folder, command, content):
    plugin = folder.with_name("plugin.so")
    if content:
        plugin.write_bytes(content)
    env = {"SHARDWISE_MPI_PLUGIN": str(plugin)}
    error = command.json("digest", folder, "--mpi", env=env, status=2)["error"]
    assert mentions(error, "MPI", plugin)
    assert command.json("digest", folder, env=env)["digest"] == sw.digest(ARRAY)


def test_a_launchers_ranks_without_the_flag_are_warned_and_work_alone(folder):
    ended = launch([Rank((COMMAND, "read", folder, "--json"))] * 2)
    assert [json.loads(rank.stdout)["rank_rows"] for rank in ended] == [[len(ARRAY)]] * 2
    assert mentions(ended[0].stderr, "warning", "--mpi")


def test_with_no_launcher_there_is_one_rank(folder, command):
    result = command("read", folder, "--mpi", "--json", env=SETTINGS)
    report = json.loads(result.stdout)
    assert (report["ranks"], report["rank_rows"], result.stderr) == (1, [len(ARRAY)], "")


def run_example(ranks):
    line = r"rank (\d+) of \d+: rows (\d+):(\d+) on (\S+), threads (\d+), digest (\S+)\n"
    ended = launch(ranks)
    assert [rank.returncode for rank in ended] == [0] * len(ranks), ended
    numbers, begins, ends, devices, threads, digests = zip(
        *(re.fullmatch(line, rank.stdout).groups() for rank in ended), strict=True
    )
    assert [*map(int, numbers)] == [*range(len(ranks))]
    assert ("0", *ends) == (*begins, str(len(ARRAY)))
    assert [*digests] == [sw.digest(part) for part in np.split(ARRAY, [*map(int, begins[1:])])]
    return [*devices], [*map(int, threads)]


def test_ranks_that_share_cpus_divide_them(folder, command):
    cpus = command.json("read", folder)["threads"]
    _, threads = run_example([Rank((EXAMPLE, folder))] * 2)
    assert min(threads) >= max(1, cpus // 2)
    assert sum(threads) <= max(2, cpus)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 4, reason="needs four CPUs")
def test_cpus_that_the_launcher_has_divided_are_not_divided_again(folder, command):
    if command.json("read", folder)["threads"] < 4:
        pytest.skip("the cgroup allows fewer than four CPUs")
    a, b, c, d, *_ = os.sched_getaffinity(0)
    ranks = [Rank(("taskset", "-c", own, EXAMPLE, folder)) for own in (f"{a},{b}", f"{c},{d}")]
    assert run_example(ranks)[1] == [2, 2]


@pytest.mark.parametrize(("backend", "indices"), [("cuda", [0, 1, 0]), ("cuda:1", [1, 1, 1])])
def test_devices_are_dealt_to_the_ranks_unless_one_is_named(folder, backend, indices):
    devices, _ = run_example([Rank((EXAMPLE, folder, backend), fake_gpus())] * 3)
    assert devices == [f"cuda:{index}" for index in indices]


@pytest.mark.parametrize(("devices", "words"), [(2, "shard_0004.npy"), (0, "CUDA_UNAVAILABLE")])
def test_every_rank_of_a_cpp_program_catches_the_same_error(folder, devices, words):
    shard_paths(folder)[-1].write_bytes(b"no array")
    ranks = [Rank((EXAMPLE, folder, "cuda"), fake_gpus(devices=n)) for n in (2, 2, devices)]
    [(status, message)] = {(rank.returncode, rank.stderr) for rank in launch(ranks)}
    assert status == 2
    assert mentions(message, words, "rank 2")


@pytest.mark.large
def test_each_header_is_read_once_and_each_rank_reads_only_its_tile(tmp_path):
    require("strace", shutil.which("strace"))
    parts = np.split(ARRAY, range(2_000, len(ARRAY), 9_000))
    paths = shard_paths(save_shards(tmp_path / "s", parts))
    traced = ("strace", "-ff", "-y", "-s0", "-e", "trace=pread64,preadv,read,mmap", "-o")
    read = shardwise("read", tmp_path / "s").argv
    report = report_of([Rank((*traced, tmp_path / f"trace{rank}", *read)) for rank in range(3)])

    first_rows = dict(zip(paths, np.cumsum([0, *map(len, parts[:-1])]), strict=True))
    bounds = np.cumsum([0, *report["rank_rows"]]) * ARRAY[0].nbytes
    headers = collections.Counter()
    for rank in range(3):
        times_read, own_headers = np.zeros(ARRAY.nbytes, np.uint8), 0
        lines = "".join(path.read_text() for path in tmp_path.glob(f"trace{rank}.*")).splitlines()
        for path in paths:
            for line in (line for line in lines if f"<{path}>" in line):
                offset, size = map(int, re.match(r"pread.*, (\d+)\) += (\d+)", line).groups())
                if offset == 0:
                    headers[path] += 1
                    own_headers += 1
                else:
                    begin = first_rows[path] * ARRAY[0].nbytes + offset - payload_offset(path)
                    times_read[begin : begin + size] += 1
        assert own_headers <= -(-len(paths) // 3)
        assert (times_read[bounds[rank] : bounds[rank + 1]] == 1).all()
        assert times_read.sum() == bounds[rank + 1] - bounds[rank]
    assert headers == dict.fromkeys(paths, 1)
