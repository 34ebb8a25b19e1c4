"""The command's flags, reports, exit statuses and help."""

import os
import pty
import select
import subprocess

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, names_in, random_array, save_npy, save_shards, sparse_npy

COMMANDS = ["demo", "write", "read", "clean", "info", "digest", "reshard"]
ARRAY = random_array((100, 3), "int16")


@pytest.fixture
def folder(tmp_path):
    return save_shards(tmp_path / "emb", np.split(ARRAY, [10, 70]))


@pytest.mark.parametrize("flags", [[], ["--help"]], ids=str)
def test_the_help_lists_every_command(command, flags):
    words = command(*flags).stdout.split()
    assert [name for name in COMMANDS if name not in words] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example(command, name):
    _, heading, examples = command(name, "--help").stdout.lower().partition("example")
    assert heading
    assert f"shardwise {name}" in examples


def test_the_command_and_the_package_have_one_version(command):
    assert sw.__version__ in command("--version").stdout


def test_the_demo_verifies_prints_a_speed_and_clears_up(command):
    output = command("demo").stdout
    assert "verified" in output.lower()
    assert output.count("B/s") == 2
    assert names_in(command.tmpdir) == []


def test_the_demo_and_clean_print_one_json_object(command, folder):
    assert command.json("demo")["verified"] is True
    assert command.json("clean", "--shard-dir", folder, "--force")


def test_read_reports_every_promised_key(command, folder):
    report = command.json("read", folder)
    expected = {
        "shape": [100, 3],
        "dtype": "int16",
        "shards": 3,
        "bytes": 600,
        "backend": "cpu",
        "ranks": 1,
        "rank_rows": [100],
        "verified": None,
    }
    assert {key: report[key] for key in expected} == expected
    assert report["seconds"] > 0
    assert report["actual_device"]


def test_info_reports_the_headers_without_reading_the_rows(command, tmp_path):
    sparse_npy(tmp_path / "huge.npy", (2**30, 256), "float32")
    report = command.json("info", tmp_path / "huge.npy")
    assert (report["shape"], report["dtype"], report["shards"]) == ([2**30, 256], "float32", 1)


def test_plain_output_has_the_facts_and_standard_error_is_quiet(command, folder):
    for name, fact in [("info", "int16"), ("read", "int16"), ("digest", sw.digest(ARRAY))]:
        result = command(name, folder)
        assert fact in result.stdout
        assert result.stderr == ""


def test_json_stays_valid_whatever_a_path_holds(command, tmp_path):
    folder = save_shards(tmp_path / os.fsdecode(b'caf\xe9 "\\\n'), [ARRAY])
    for name in ["info", "read", "digest"]:
        assert command.json(name, folder)
    assert command.json("reshard", folder, folder, "--overwrite")["shards"] == 1


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("5:80", slice(5, 80)),
        (":12", slice(12)),
        ("95:", slice(95, None)),
        ("-20:-5", slice(-20, -5)),
        ("90:1000", slice(90, 1000)),
        ("50:40", slice(0)),
    ],
)
def test_read_writes_the_chosen_rows_to_a_file(command, folder, tmp_path, text, rows):
    out = tmp_path / "out.npy"
    report = command.json("read", folder, f"--rows={text}", "--dtype", "float32", "--out", out)
    expected = ARRAY[rows].astype("float32")
    assert_same(np.load(out), expected)
    assert report["shape"] == list(expected.shape)
    assert (report["dtype"], report["bytes"]) == ("float32", expected.nbytes)
    assert report["rank_rows"] == [len(expected)]


def test_read_takes_stored_as(command, tmp_path):
    array = np.linspace(-3, 3, 24).astype(ml_dtypes.bfloat16)
    source, out = save_npy(tmp_path / "in.npy", array), tmp_path / "out.npy"
    command("read", source, "--stored-as", "bfloat16", "--dtype", "float32", "--out", out)
    assert_same(np.load(out), array.astype("f4"))


def test_read_takes_allow_gaps(command, folder):
    (folder / "shard_0001.npy").unlink()
    assert "--allow-gaps" in command("read", folder, status=2).stderr
    assert command.json("read", folder, "--allow-gaps")["shape"] == [40, 3]


def test_a_source_may_be_relative_a_glob_or_a_member(command, folder):
    np.savez(folder / "both.npz", x=ARRAY, y=ARRAY[:1])
    for source in [".", "../emb/", "shard_*.npy", "both.npz:x"]:
        assert command.json("digest", source, cwd=folder)["digest"] == sw.digest(ARRAY)


@pytest.mark.parametrize(
    ("arguments", "culprit"),
    [
        (["frobnicate"], "frobnicate"),
        (["--frobnicate"], "--frobnicate"),
        (["read", ".", "--frobnicate"], "--frobnicate"),
        (["read", ".", "--shard-dir", "."], "--shard-dir"),
        (["read", ".", "--rows", "5"], "rows"),
        (["read", ".", "--rows", "a:b"], "rows"),
        (["read", ".", "--rows", "1:9:2"], "rows"),
        (["read", ".", "--dtype", "flaot32"], "flaot32"),
        (["read", ".", "--threads", "-1"], "threads"),
        (["read", ".", "--threads", "many"], "threads"),
        (["read", ".", "--out", "shard_0000.npy/out.npy"], "shard_0000.npy"),
        (["read", "absent"], "absent"),
        (["info"], "source"),
        (["digest"], "source"),
        (["reshard", "."], "dir"),
        (["reshard", ".", "out", "--num-shards", "0"], "shards"),
        (["reshard", ".", "shard_0000.npy"], "shard_0000.npy"),
    ],
    ids=str,
)
def test_bad_usage_or_input_is_status_2_on_standard_error(command, folder, arguments, culprit):
    result = command(*arguments, status=2, cwd=folder)
    assert culprit in result.stderr.lower()
    assert result.stdout == ""


def test_an_error_under_json_is_still_one_json_object(command, tmp_path):
    assert "absent" in str(command.json("read", tmp_path / "absent", status=2))


def test_a_report_that_cannot_be_written_is_status_2(command, folder):
    with open("/dev/full", "w") as full:
        result = subprocess.run(command.argv("digest", folder), stdout=full, check=False)
    assert result.returncode == 2


def test_progress_is_drawn_on_a_terminal_and_nowhere_else(command, tmp_path):
    sparse_npy(tmp_path / "endless.npy", (2**40,))
    argv = command.argv("digest", tmp_path / "endless.npy", "--threads", 1)
    screen, terminal = pty.openpty()
    piped = subprocess.Popen(argv, stderr=subprocess.PIPE)
    shown = subprocess.Popen(argv, stderr=terminal, env={**os.environ, "TERM": "xterm"})
    drawn = b""
    try:
        # The piped run started first, so after several frames it has had its chance to draw.
        while drawn.count(b"%") < 5 and select.select([screen], [], [], 30)[0]:
            drawn += os.read(screen, 4096)
    finally:
        for process in [piped, shown]:
            process.kill()
            process.wait()
        os.close(screen)
        os.close(terminal)
    assert drawn.count(b"%") >= 5
    assert b"\r" in drawn
    assert piped.communicate()[1] == b""
