"""A sweep keeps no secret, and destroys nothing that it did not write."""

import json
import shutil
import signal
import subprocess

import numpy as np
import pytest

from helpers import mentions, names_in, save_npy
from scripted_server import Server
from servers import isolate
from sweep_rig import Rig, by_name, wait_until

TOKEN = "tok-9f8e7d6c"
ADDRESS = "https://me:hunter2@host/a?sig=abc123"
SECRETS = [TOKEN, "hunter2", "abc123"]
CHECK = {"output": "out.npy", "expected": "good.npy"}


@pytest.fixture
def rig(command, tmp_path):
    rig = Rig(command, tmp_path)
    np.save(rig.folder / "good.npy", np.ones(3))
    rig.env["TOKEN"] = TOKEN
    return rig


def has_secret(text):
    return any(secret in text for secret in SECRETS)


def exposed(folder):
    """What has a secret in its name, or has one in it and is open to others."""
    return [
        path
        for path in folder.rglob("*")
        if has_secret(str(path.relative_to(folder)))
        or (
            path.is_file()
            and has_secret(path.read_text(errors="replace"))
            and (path.parent == folder or path.stat().st_mode & 0o077)
        )
    ]


def write_with_secrets(rig, address=ADDRESS):
    rig.program('echo "$1 $TOKEN" >> calls; echo "ms=1 for $1 $TOKEN"; [ "$1" = plain ]')
    rig.write(
        command=["./bench", "{url}", "{key}"],
        environment=["TOKEN"],
        files={"job.txt": "{url}"},
        control={"params": {"url": "plain", "key": "none"}},
        grid={"url": [address, address + "4"]},
    )


def test_programs_get_the_secrets_and_nothing_else_does(rig):
    write_with_secrets(rig)
    flags = ["--set", f"key={TOKEN}"]
    report = rig.run(*flags, status=1)
    assert f"{ADDRESS} {TOKEN}" in rig.lines()
    assert len(by_name(report)) == 3
    assert mentions(report["cases"][1]["detail"], "https://host/a $TOKEN")
    printed = [
        json.dumps(report),
        rig.text(*flags, status=1),
        json.dumps(rig.run(*flags, "--list")),
    ]
    assert not has_secret("".join(printed))
    assert exposed(rig.output) == []


def test_a_case_is_named_with_its_secret_or_as_it_is_shown(rig):
    write_with_secrets(rig)
    shown = rig.run(status=1)["cases"][2]["name"]
    rig.run("--accept", f"url={ADDRESS}", "--accept", shown)


def test_a_changed_secret_is_noticed_and_not_shown(rig):
    write_with_secrets(rig)
    rig.run(status=1)
    changed = rig.error(env={"TOKEN": TOKEN + "0"})
    assert mentions(changed, "'TOKEN' in the environment has changed")
    write_with_secrets(rig, ADDRESS.replace("hunter2", "hunter22"))
    assert mentions(rig.error(), "another cohort")
    assert not has_secret(changed + rig.error())


@pytest.mark.parametrize("keys", [{"environment": [f"TOKEN={TOKEN}"]}, {"prepare": ADDRESS}])
def test_a_mistake_in_the_file_is_quoted_without_its_secret(rig, keys):
    rig.simple(**keys)
    assert not has_secret(rig.error())


def test_a_sweep_of_a_signed_address_keeps_no_secret(command, tmp_path, monkeypatch):
    with Server() as server:
        server.files["/a.npy"] = save_npy(tmp_path / "a.npy", np.ones(9)).read_bytes()
        isolate(monkeypatch, tmp_path / "home", server.url)
        address = server.url.replace("://", "://me:hunter2@") + "/a.npy?sig=abc123"
        brief = ["--only", "control", "--warmup", 0, "--rounds", 1]
        result = command("sweep", "load", address, "--output", tmp_path / "out", *brief)
    assert not has_secret(result.stdout + result.stderr)
    shutil.rmtree(tmp_path / "out/frozen", ignore_errors=True)
    assert exposed(tmp_path / "out") == []


def test_a_folder_of_format_1_resumes_and_loses_its_secrets(rig):
    name = f"url={ADDRESS}"
    rig.program('echo >> calls; cat "$2/built" && cp good.npy out.npy && echo ms=1')
    rig.write(
        command=["./bench", "{url}", "{dir}"],
        prepare=["touch", "{dir}/built"],
        check=CHECK,
        environment=["TOKEN"],
        control={"params": {"url": "plain"}},
        grid={"url": [ADDRESS]},
    )
    shown = rig.run()["cases"][1]["name"]
    # As release 0.1.0 left it, four samples from the end.
    path = rig.output / "manifest.json"
    today = path.read_text()
    old = today.replace(shown, name).replace(json.loads(today)["cases"][shown]["url"], ADDRESS)
    path.write_text(json.dumps(json.loads(old) | {"format": 1, "environment": {"TOKEN": TOKEN}}))
    (folder,) = rig.output.glob("cases/001-*")
    folder.rename(folder.with_name("001-url_https___me_hunter2_host_a_sig_abc123"))
    (rig.output / "check-outputs.json").unlink()
    (rig.output / "journal.jsonl").write_bytes(b"".join(rig.journal().splitlines(True)[:-4]))

    assert not has_secret(rig.error(env={"TOKEN": "another"}))
    calls = len(rig.lines())
    assert set(by_name(rig.run()).values()) == {"passed"}
    assert len(rig.lines()) == calls + 4
    assert path.read_text() == today
    assert exposed(rig.output) == []


def test_the_suggested_flag_is_safe_to_paste(rig):
    name = "bob's $(touch ran) `touch ran`\n\x1b"
    rig.simple('[ "$1" != 5 ] || exit 1', {name: 5})
    advice = rig.text(status=1).partition("stand with ")[2].splitlines()[0]
    shell = ["bash", "-c", f'"$@" {advice}', "bash", *rig.command.argv(*rig.arguments())]
    subprocess.run(shell, cwd=rig.folder, env=rig.env | {"PATH": "/usr/bin:/bin"}, check=True)
    assert by_name(rig.run(), "accepted")[name] is True
    assert not (rig.folder / "ran").exists()


def test_the_copy_of_a_private_program_is_private(rig):
    rig.simple()
    (rig.folder / "bench").chmod(0o700)
    rig.run()
    assert (rig.output / "frozen/bench").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("output", ["out.npy", "{dir}/../../../project/out.npy"])
def test_an_existing_output_is_removed_only_when_told(rig, output):
    (rig.folder / "out.npy").write_text("mine")
    rig.simple("cp good.npy out.npy", check=CHECK | {"output": output}, prepare=["./bench", "1"])
    assert mentions(rig.error(), "out.npy exists already", "--overwrite")
    assert (rig.folder / "out.npy").read_text() == "mine"
    assert not rig.lines()
    assert not rig.output.exists()
    assert rig.run("--overwrite")["winner"] == "fast"


def test_an_output_that_is_found_after_a_kill_is_kept(rig):
    rig.simple("cp good.npy out.npy", {"fast": 5, "slow": 20}, check=CHECK)
    rig.run("--only", "fast")
    (rig.output / "check-outputs.json").write_text('{"running": true, "left": []}')
    (rig.folder / "out.npy").write_text("mine")
    rig.run()
    assert [path.read_text() for path in rig.output.glob("replaced-*/out.npy")] == ["mine"]


def test_resuming_removes_its_own_output_and_no_other(rig):
    rig.simple("cp good.npy out.npy", {"fast": 5, "slow": 20, "last": 30}, check=CHECK)
    rig.run("--only", "fast")
    rig.run("--only", "slow")
    (rig.folder / "out.npy").write_text("mine")
    rig.run("--only", "slow")  # Nothing is left to run.
    assert mentions(rig.error(), "out.npy exists already")
    assert (rig.folder / "out.npy").read_text() == "mine"
    (rig.folder / "out.npy").rename(rig.folder / "mine.npy")
    assert set(by_name(rig.run()).values()) == {"passed"}


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_the_output_of_a_sample_that_was_stopped_is_the_sweeps_own(rig, stop):
    rig.simple("cp good.npy out.npy; [ -e go ] || { touch waiting; sleep 60; }", check=CHECK)
    with rig.started() as process:
        wait_until((rig.folder / "waiting").exists)
        process.send_signal(stop)
        process.wait()
    (rig.folder / "go").touch()
    assert rig.run()["winner"] == "fast"


@pytest.mark.parametrize(
    "name",
    [
        "manifest.json",
        "journal.jsonl",
        "report.html",
        "frozen/bench",
        "cases/000-control/sample.log",
        "shared/out.npy",
    ],
)
def test_files_in_a_folder_that_is_no_sweeps_are_replaced_only_when_told(rig, name):
    check = CHECK | {"output": "{shared}/out.npy"}
    rig.simple('cp good.npy "$2"', command=["./bench", "{ms}", check["output"]], check=check)
    theirs, beside = rig.output / name, (rig.output / name).with_name("notes.txt")
    theirs.parent.mkdir(parents=True)
    for path in theirs, beside:
        path.write_text("mine")
    before = names_in(rig.output)
    assert mentions(rig.error(), name.partition("/")[0], "--overwrite")
    assert (theirs.read_text(), names_in(rig.output)) == ("mine", before)
    assert rig.run("--overwrite")["winner"] == "fast"
    assert beside.read_text() == "mine"


def test_overwrite_resumes_the_same_cohort_and_replaces_another(rig):
    rig.simple()
    report, calls = rig.run(), rig.lines()
    assert (rig.run("--overwrite"), rig.lines()) == (report, calls)
    (rig.output / "results.json").chmod(0o600)
    rig.simple(cases={"other": 3})
    assert mentions(rig.error(), "another cohort", "--overwrite")
    report = rig.run("--overwrite")
    assert (report["winner"], report["samples"]) == ("other", len(rig.lines()) - len(calls))
    assert names_in(rig.output / "cases") == ["000-control", "001-other"]
    assert (rig.output / "results.json").stat().st_mode & 0o777 == 0o600


def test_what_a_replaced_cohort_built_is_neither_reused_nor_deleted(rig):
    def write(fast):
        rig.write(
            prepare=["sh", "-c", '[ -e "$0" ] || echo ms=$1 > "$0"', "{dir}/built", "{ms}"],
            command=["cat", "{dir}/built"],
            control={"params": {"ms": 10}},
            case=[{"name": "fast", "params": {"ms": fast}}],
        )

    write(5)
    rig.run()
    write(20)
    report = rig.run("--overwrite")
    assert by_name(report, "value")["fast"] == 20
    assert (rig.output / report["set_aside"] / "cases/001-fast/built").read_text() == "ms=5\n"


def test_the_steps_of_the_built_in_sweeps_replace_a_file_only_when_told(command, rig):
    path = rig.folder / "mine"
    tiny = ["--set", "m=16", "--set", "inner=64", "--set", "hidden=64"]
    for step in (
        ["mlp-reference", path, *tiny],
        ["sweep", "load-sample", rig.folder / "good.npy", "--digest-to", path],
    ):
        path.write_text("mine")
        assert "exists already" in command(*step, status=2).stderr
        assert path.read_text() == "mine"
        command(*step, "--overwrite")
        assert path.read_bytes() != b"mine"
