"""The sweep engine, seen through `sweep run` and programs that record what is done to them."""

import fcntl
import json
import os
import random
import signal
import time
from collections import Counter

import numpy as np
import pytest

import shardwise as sw
from helpers import mentions, names_in
from sweep_rig import Rig, by_name, is_running, wait_until

ALL_PASSED = {"control": "passed", "fast": "passed", "slow": "passed"}
HANG = "trap '' TERM; sleep 60 & echo $! $$ > pids.new; mv pids.new pids; wait"


@pytest.fixture
def rig(command, tmp_path):
    return Rig(command, tmp_path)


def for_fast(body):
    return f'if [ "$1" = 5 ]; then {body}; fi'


def places(samples):
    return [(sample["series"], sample["round"], sample["case"]) for sample in samples]


def assert_all_end(rig):
    pids = rig.lines("pids")[0].split()
    wait_until(lambda: not any(map(is_running, pids)))


def test_rounds_are_shuffled_and_each_has_the_control_and_its_twin(rig):
    rig.simple(warmup=2, rounds=8)
    report = rig.run()
    assert by_name(report) == ALL_PASSED
    assert report["winner"] == "fast"
    calls = rig.lines()
    screening = [tuple(calls[at : at + 4]) for at in range(0, 40, 4)]
    assert all(sorted(one) == ["10", "10", "20", "5"] for one in screening)
    assert len(set(screening)) > 3
    confirmation = [sorted(calls[at : at + 3]) for at in range(40, len(calls), 3)]
    assert confirmation == [["10", "10", "5"]] * 6


def test_a_lead_that_fresh_rounds_do_not_confirm_is_no_winner(rig):
    rig.simple(for_fast('[ "$(grep -cx 5 calls)" -gt 2 ] && set 10'))
    report = rig.run()
    assert report["winner"] is None
    assert by_name(report, "verdict")["fast"] == "equivalent"


@pytest.mark.parametrize(
    ("body", "keys", "status", "exit_status"),
    [
        ("exit 7", {"rejected_status": 7}, "rejected", 0),
        ("exit 8", {"rejected_status": 7, "wrong_status": 8}, "wrong", 1),
        ("echo ms=5 PASS; exit 3", {"rejected_status": 7}, "crashed", 1),
        ("echo ms=5 PASS; kill -9 $$", {"rejected_status": 9}, "crashed", 1),
        ("echo ms=5; exit", {}, "wrong", 1),
        ("echo PASS; exit", {}, "crashed", 1),
        *[(f"set -- {ms}", {}, "crashed", 1) for ms in ("nan", "inf", 0, -1, "1,234", "12us")],
        (":", {"check": ["test", "{ms}", "!=", 5]}, "wrong", 1),
        (":", {"check": ["./check-{ms}"]}, "crashed", 1),
        (":", {"report": ["test", "{ms}", "!=", 5]}, "crashed", 1),
        (":", {"prepare": ["test", "{ms}", "!=", 5]}, "crashed", 1),
        (":", {"prepare": ["test", "{ms}", "!=", 5], "rejected_status": 1}, "rejected", 0),
    ],
)
def test_a_pass_needs_status_0_the_check_and_a_finite_metric(rig, body, keys, status, exit_status):
    rig.simple(for_fast(body) + "; echo PASS", **{"check": {"marker": "PASS"}, **keys})
    for passing in (10, 20):
        rig.program("", f"check-{passing}")
    report = rig.run(status=exit_status)
    assert by_name(report) == {**ALL_PASSED, "fast": status}
    assert report["winner"] is None
    assert rig.lines().count("5") <= 1


def test_a_case_that_goes_wrong_in_its_last_round_does_not_win(rig):
    rig.simple(for_fast('[ "$(grep -cx 5 calls)" = 8 ] && exit 8'), wrong_status=8)
    report = rig.run(status=1)
    assert (by_name(report)["fast"], report["winner"]) == ("wrong", None)


def test_nothing_is_judged_without_the_control(rig):
    rig.simple('[ "$1" = 10 ] && [ ! -e mended ] && exit 1')
    report = rig.run(status=1)
    assert by_name(report) == {"control": "crashed", "fast": "not_run", "slow": "not_run"}
    assert mentions(rig.error("--accept", "control"), "control cannot be accepted")
    (rig.folder / "mended").touch()
    assert rig.run("--retry")["winner"] == "fast"


@pytest.mark.parametrize("check", [None, ["true"], {"marker": "ms="}])
def test_a_result_that_nothing_checked_says_so(rig, check):
    rig.simple(**({"check": check} if check else {}))
    assert ("unchecked" in rig.text().replace(str(rig.output), "").lower()) == (check is None)
    assert set(by_name(rig.run(), "checked").values()) == {check is not None}


@pytest.mark.parametrize("failure", ["exit 8", "exit 3"])
def test_a_failure_lasts_until_it_is_retried(rig, failure):
    rig.simple(for_fast(f"[ -e mended ] || {failure}"), wrong_status=8)
    first = rig.run(status=1)
    calls = rig.lines()
    (rig.folder / "mended").touch()
    assert rig.run(status=1) == first
    assert rig.lines() == calls
    rig.run("--only", "slow", status=1)
    report = rig.run("--retry")
    assert (by_name(report), report["winner"]) == (ALL_PASSED, "fast")


def test_an_accepted_failure_is_still_shown_and_is_retried_only_by_name(rig):
    rig.simple(for_fast("[ -e mended ] || exit 3"))
    rig.run(status=1)
    assert mentions(rig.error("--accept", "slow"), "'slow' has not failed")
    assert by_name(rig.run("--accept", "fast"))["fast"] == "crashed"
    (rig.folder / "mended").touch()
    assert by_name(rig.run("--retry"))["fast"] == "crashed"
    assert rig.run("--retry", "--only", "fast")["winner"] == "fast"


@pytest.mark.parametrize("flag", ["--only", "--accept"])
def test_a_misspelt_case_is_an_error_before_anything_is_made(rig, flag):
    rig.simple()
    assert mentions(rig.error(flag, "fats"), "'fats'", "did you mean 'fast'")
    assert not rig.output.exists()


def test_a_subset_belongs_to_the_whole_cohort(rig):
    rig.simple()
    report = rig.run("--only", "slow")
    assert (by_name(report), report["winner"]) == ({**ALL_PASSED, "fast": "not_run"}, None)
    before = Counter(rig.lines())
    assert "5" not in before
    report = rig.run()
    assert (by_name(report), report["winner"]) == (ALL_PASSED, "fast")
    assert rig.lines().count("20") == before["20"]


@pytest.mark.parametrize("jobs", [1, 3])
def test_as_many_preparations_overlap_as_there_are_jobs(rig, jobs):
    # None ends before `jobs` have begun.
    rig.program(
        f'echo + >> log; until [ "$(grep -c + log)" -ge {jobs} ]; do sleep 0.01; done\n'
        "sleep 0.02; echo - >> log",
        "build",
    )
    rig.simple(cases={f"c{ms}": ms for ms in range(1, 6)}, prepare=["./build"])
    rig.run("--jobs", jobs, "--timeout", 20)
    log = rig.lines("log")
    assert len(log) == 12
    assert max(log[:end].count("+") - log[:end].count("-") for end in range(12)) == jobs


def test_two_sweeps_never_measure_at_once(command, tmp_path):
    rigs = [Rig(command, tmp_path, name) for name in "ab"]
    for rig in rigs:
        rig.program("touch ready; until [ -e ../a/ready -a -e ../b/ready ]; do :; done", "meet")
        rig.simple("echo + >> ../log; sleep 0.005; echo - >> ../log", prepare=["./meet"])
    with rigs[0].started() as first, rigs[1].started() as second:
        assert (first.wait(60), second.wait(60)) == (0, 0)
    assert rigs[0].lines("../log") == ["+", "-"] * 2 * len(rigs[0].lines())


def test_waiting_for_the_device_holds_up_neither_preparation_nor_the_timeout(rig, tmp_path):
    rig.simple(prepare=["touch", "ready"], device="card")
    other = Rig(rig.command, tmp_path, "other")
    other.simple(device="another")
    (tmp_path / "locks").mkdir()
    with (tmp_path / "locks" / "shardwise-device-card.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with rig.started("--timeout", 1.5) as process:
            wait_until((rig.folder / "ready").exists)
            assert by_name(other.run()) == ALL_PASSED
            time.sleep(1.7)
            assert rig.lines() == []
            lock.close()
            assert by_name(json.load(process.stdout)) == ALL_PASSED


def test_a_timeout_ends_the_whole_process_group_and_can_be_retried(rig):
    rig.simple(for_fast(f"[ -e pids ] || {{ {HANG}; }}"))
    assert by_name(rig.run("--timeout", 1.5, status=1)) == {**ALL_PASSED, "fast": "timed_out"}
    assert_all_end(rig)
    assert rig.run("--retry")["winner"] == "fast"


def test_what_a_sample_leaves_running_is_ended(rig):
    rig.simple("sleep 60 & printf '%s ' $! >> pids")
    rig.run()
    assert_all_end(rig)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("step", ["prepare", "command"])
def test_a_stopped_runner_leaves_no_process_and_blames_no_case(rig, stop, step):
    rig.program(f"[ -e pids ] || {{ {HANG}; }}; echo ms=$1", "hang")
    rig.simple(**{step: ["./hang", "{ms}"]})
    with rig.started("--jobs", 1) as process:
        wait_until((rig.folder / "pids").exists)
        process.send_signal(stop)
        assert process.wait(30) == -stop
    assert_all_end(rig)
    assert by_name(rig.run()) == ALL_PASSED


def test_a_program_that_has_only_just_started_ends_with_its_runner(rig):
    # Samples so short that many kills fall just as one begins.
    rig.simple("sleep 60 & printf '%s ' $! >> pids", rounds=5000)
    moments = random.Random(0)
    for _ in range(40):
        calls = len(rig.lines())
        with rig.started():
            wait_until(lambda n=calls: len(rig.lines()) > n + 2)
            time.sleep(moments.uniform(0, 0.008))
    assert_all_end(rig)


def test_killed_at_any_moment_it_loses_and_repeats_no_finished_sample(rig, tmp_path):
    whole = Rig(rig.command, tmp_path, "whole")
    for one in (rig, whole):
        one.simple("echo serial=$$; echo $$ >> serials", rounds=60, counters=["serial"])
    expected = whole.run()

    moments = random.Random(0)
    kills = 0
    while kills < 60 and not (rig.output / "report.html").exists():
        journal, calls, samples = rig.journal(), len(rig.lines()), len(rig.samples())
        with rig.started():
            if kills > 10:  # The first kills fall while the folder is being made.
                wait_until(lambda n=calls: len(rig.lines()) > n or len(rig.samples()) == 258)
            time.sleep(moments.uniform(0, 0.008))
        kills += 1
        assert rig.journal().startswith(journal)
        # Only the sample that was running may be missing, and one more that ended unseen before.
        assert len(rig.lines()) - calls - (len(rig.samples()) - samples) <= 2

    assert kills > 15
    report = rig.run()
    assert places(rig.samples()) == places(whole.samples())
    assert len(rig.lines()) <= len(whole.lines()) + kills
    serials = [str(int(sample["counters"]["serial"])) for sample in rig.samples()]
    assert not Counter(serials) - Counter(rig.lines("serials"))
    assert by_name(report, "verdict") == by_name(expected, "verdict")
    assert report["winner"] == "fast"


@pytest.mark.parametrize(("cut", "padding"), [(1, b""), (30, b""), (30, b"\0" * 500)])
def test_a_torn_last_line_costs_that_one_sample(rig, cut, padding):
    rig.simple()
    report = rig.run()
    journal, calls = rig.journal(), rig.lines()
    (rig.output / "journal.jsonl").write_bytes(journal[:-cut] + padding)
    assert rig.run() == report
    assert rig.lines() == [*calls, calls[-1]]
    assert (rig.output / "journal.jsonl").read_bytes() == journal


@pytest.mark.parametrize("damage", [lambda line: line[:20] + b"\n", lambda line: line * 2])
def test_damage_within_the_journal_is_an_error(rig, damage):
    rig.simple()
    rig.run()
    lines = rig.journal().splitlines(keepends=True)
    lines[6] = damage(lines[6])
    (rig.output / "journal.jsonl").write_bytes(b"".join(lines))
    assert mentions(rig.error(), "journal.jsonl is damaged", "line")


def test_a_finished_sweep_runs_nothing_and_prints_its_report_again(rig):
    rig.simple(prepare=["./bench", "prepare"])
    text = rig.text()
    calls = rig.lines()
    files = {
        name: (rig.output / name).read_bytes()
        for name in ("results.json", "results.csv", "report.html")
    }
    for name in files:
        (rig.output / name).unlink()
    assert rig.text() == text
    assert rig.lines() == calls
    assert {name: (rig.output / name).read_bytes() for name in files} == files


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"body": "# rebuilt"}, ["executable"]),
        ({"data": "new"}, ["inputs", "data.txt"]),
        ({"mode": "other"}, ["MODE", "has changed"]),
        ({"device": "card"}, ["device", "cpu", "card"]),
        ({"cases": {"fast": 5}}, ["'slow'", "gone"]),
        ({"cases": {"fast": 5, "slow": 20, "third": 7}}, ["'third'", "new"]),
        ({"cases": {"fast": 6, "slow": 20}}, ["'fast'", "5", "6"]),
        ({"cases": {"slow": 20, "fast": 5}}, ["order"]),
        ({"command": ["./bench", "{ms}", "-x"]}, ["command", "-x"]),
        ({"check": ["true"]}, ["check"]),
        ({"files": {"a": "b"}}, ["files"]),
        ({"rounds": 3}, ["rounds", "2", "3"]),
    ],
)
def test_a_changed_cohort_is_refused_with_what_changed(rig, change, named):
    def set_up(data="old", mode="usual", **keys):
        (rig.folder / "data.txt").write_text(data)
        rig.env["MODE"] = mode
        rig.simple(inputs=["data.txt"], environment=["MODE"], **keys)

    set_up()
    report = rig.run()
    calls = rig.lines()
    set_up(**change)
    assert mentions(rig.error(), "another cohort", *named)
    set_up()
    assert rig.run(env={"UNNAMED": "1"}) == report
    assert rig.lines() == calls


def test_a_rebuild_during_the_sweep_does_not_leak_into_it(rig):
    rig.program("echo leaked >> calls; echo ms=1", "rebuilt")
    step = ["./bench", "{ms}"]
    rig.simple("cat rebuilt > bench", prepare=step, report=step, check=step)
    assert rig.run()["winner"] == "fast"
    assert "leaked" in (rig.folder / "bench").read_text()
    assert "leaked" not in rig.lines()


def test_an_input_that_changes_during_the_sweep_ends_it(rig):
    (rig.folder / "data.txt").write_text("old")
    rig.simple('[ "$(wc -l < calls)" = 5 ] && echo new > data.txt', inputs=["data.txt"])
    assert mentions(rig.error(), "data.txt changed during the sweep")
    assert len(rig.samples()) == 4
    (rig.folder / "data.txt").write_text("old")
    assert rig.run()["winner"] == "fast"


def test_a_folder_has_one_runner_at_a_time(rig):
    rig.simple("until [ -e go ]; do sleep 0.01; done")
    with rig.started() as first:
        wait_until(rig.lines)
        assert mentions(rig.error(), "in use by another sweep")
        (rig.folder / "go").touch()
        assert json.load(first.stdout)["winner"] == "fast"
    assert len(rig.lines()) == len(rig.samples())


def test_the_results_of_something_else_are_not_replaced(rig):
    rig.simple()
    rig.output.mkdir()
    (rig.output / "results.json").write_text("mine")
    assert mentions(rig.error(), "results.json")
    assert (rig.output / "results.json").read_text() == "mine"


def test_names_never_become_paths(rig, tmp_path):
    names = ["../x", "../../../x", f"{tmp_path}/abs", "..", "a/b", "a_b", "\x1b[2J\n\t", "n" * 300]
    names += ["$(touch x)", "数据", "twin"]
    cases = {name: 20 + number for number, name in enumerate(names)}
    rig.simple(cases=cases, files={"f": ""}, device="../../card")
    assert by_name(rig.run()) == dict.fromkeys(["control", *names], "passed")
    assert "\x1b" not in rig.text() + rig.text("--list")
    assert names_in(tmp_path) == ["locks", "project", "project-results"]
    assert names_in(rig.folder) == ["bench", "calls", "sweep.toml"]
    assert len(names_in(tmp_path / "locks")) == 1
    folders = [path.parent.parent for path in rig.output.rglob("f")]
    assert folders == [rig.output / "cases"] * (len(names) + 1)


@pytest.mark.parametrize("ms", [5, 10])
def test_a_retried_case_is_really_measured_again(rig, ms):
    # It goes wrong in the confirmation, after a whole screening of good samples.
    count = f'[ "$1" != {ms} ] || [ "$(grep -cx {ms} calls)" -le 4 ] || exit 1'
    rig.simple(count)
    assert "crashed" in by_name(rig.run(status=1)).values()
    before = len(rig.lines())
    assert rig.run("--retry", status=1)["winner"] is None
    assert len(rig.lines()) > before


def test_a_later_subset_does_not_displace_a_better_winner(rig):
    rig.simple(cases={"best": 1, "good": 9})
    assert rig.run("--only", "best")["winner"] == "best"
    assert rig.run("--only", "good")["winner"] == "best"


def test_the_next_best_is_confirmed_when_every_finalist_fails(rig):
    rig.simple('[ "$1" != 1 ] || [ "$(grep -cx 1 calls)" -le 2 ] || exit 1', {"best": 1, "good": 9})
    assert rig.run(status=1)["winner"] == "good"


def test_a_timeout_ends_children_that_have_their_own_process_group(rig):
    rig.simple("timeout 60 sh -c 'echo $$ >> pids; exec sleep 60'")
    rig.run("--timeout", 1, status=1)
    assert rig.lines("pids")
    wait_until(lambda: not any(map(is_running, rig.lines("pids"))))


def test_a_program_on_the_path_behind_a_launcher_is_pinned(rig):
    rig.simple(command=["env", "A=1", "mybench", "{ms}"])
    (rig.folder / "bin").mkdir()
    rig.program('echo "ms=$1"', "bin/mybench")
    path = {"PATH": f"{rig.folder / 'bin'}:{os.environ['PATH']}"}
    rig.run("--only", "fast", env=path)
    rig.program('echo "ms=1"', "bin/mybench")
    assert "mybench" in rig.error(env=path)


@pytest.mark.parametrize(("name", "key"), [("shards", ""), ("a.npz", ":x")])
def test_an_output_may_be_a_folder_of_shards_or_a_member(rig, name, key):
    sw.save(rig.folder / "shards", np.arange(4))
    np.savez(rig.folder / "a.npz", x=np.arange(4))
    rig.simple(
        f'[ "$1" = 20 ] || cp -rT {name} "$2/{name}"',
        command=["./bench", "{ms}", "{dir}"],
        check={"output": f"{{dir}}/{name}{key}", "expected": "shards"},
    )
    assert by_name(rig.run(status=1)) == {"control": "passed", "fast": "passed", "slow": "wrong"}
