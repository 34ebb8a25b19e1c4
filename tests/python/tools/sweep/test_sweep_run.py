"""What a sweep file means."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import mentions
from sweep_rig import Rig, by_name

EXAMPLES = Path(__file__).parents[4] / "examples"
SMALLEST = """command = ["./bench", "--tile", "{tile}"]
metric = "ms"

[control]
params = { tile = 64 }

[[case]]
name = "größer"
params = { tile = 128 }
"""


@pytest.fixture
def rig(command, tmp_path):
    return Rig(command, tmp_path)


def arguments_given(rig, words, params, *flags):
    rig.program("printf '%s\\n' \"$@\" > given; echo ms=1")
    rig.write(command=["./bench", *words], control={"params": params})
    rig.run(*flags)
    return rig.lines("given")


def test_the_smallest_file_finds_its_winner(rig):
    rig.program('echo "ms=$((1280 / $2))"')
    rig.file.write_text(SMALLEST)
    report = rig.run()
    assert (report["winner"], by_name(report, "verdict")["größer"]) == ("größer", "faster")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_encoding_and_line_ends_make_no_difference(rig, encoding):
    rig.file.write_text(SMALLEST)
    expected = rig.run("--list")
    rig.file.write_text(SMALLEST, encoding=encoding, newline="\r\n")
    assert rig.run("--list") == expected
    assert by_name(expected, "valid") == {"control": True, "größer": True}
    assert not rig.output.exists()


def test_placeholders_are_filled_once_and_no_shell_sees_them(rig):
    params = {"a": "{b} {{", "b": "$(touch x); *", "n": -3, "x": 0.5, "on": True}
    params |= {"some": ["-u", 2, "{b}"], "none": [], "empty": ""}
    words = ["{a}", "{b}", "{{b}}", "{{{n}}}", "{x},{on}", "{some}", "{none}", "{empty}", 7]
    assert arguments_given(rig, words, params) == [
        *["{b} {{", "$(touch x); *", "{b}", "{-3}", "0.5,true", "-u", "2", "{b}", "", "7"]
    ]


def test_set_gives_the_program_what_was_typed(rig):
    typed = {"a": "007", "b": "1.50", "c": "x=[1]", "some": '["p q", 2]', "new": "1e3"}
    flags = [word for key, text in typed.items() for word in ("--set", f"{key}={text}")]
    params = {"a": 1, "b": 1.0, "c": "", "some": []}
    given = arguments_given(rig, [f"{{{key}}}" for key in typed], params, *flags)
    assert given == ["007", "1.50", "x=[1]", "p q", "2", "1e3"]
    assert mentions(rig.error("--set", "some=p"), "--set some", "a list")
    assert mentions(rig.error("--set", "smoe=p"), "--set", "did you mean 'some'")


def test_cases_and_grid_points_are_the_control_but_for_what_they_give(rig):
    rig.write(
        command=["./absent", "{tile}", "{unroll}", "{size}"],
        control={"name": "today", "params": {"tile": 8, "unroll": 1, "size": 1}},
        case=[{"name": "small", "params": {"size": 2}}],
        grid={"unroll": [2, 4], "tile": [64, 128]},
    )
    listed = by_name(rig.run("--list", "--set", "size=9"), "params")
    assert list(listed.items()) == [
        ("today", {"tile": 8, "unroll": 1, "size": 9}),
        ("small", {"tile": 8, "unroll": 1, "size": 2}),
        *[
            (f"tile={tile},unroll={unroll}", {"tile": tile, "unroll": unroll, "size": 9})
            for tile in (64, 128)
            for unroll in (2, 4)
        ],
    ]
    assert mentions(rig.error("--set", "size=9"), "absent does not exist")


@pytest.mark.parametrize(
    ("keys", "fragments"),
    [
        ({"metrc": "ms"}, ["'metrc'", "did you mean 'metric'"]),
        ({"control": {"parms": {}}}, ["'control.parms'", "did you mean 'params'"]),
        ({"case": [{"name": "a", "rounds": 3}]}, ["'case.rounds'", "above the first"]),
        ({"check": {"markr": "x"}}, ["did you mean 'marker'"]),
        ({"command": "./bench {ms}"}, ["'command'", "a list"]),
        ({"command": []}, ["'command' is empty"]),
        ({"command": ["", "{ms}"]}, ["names no program"]),
        ({"command": ["./bench"]}, ["'ms'", "no placeholder"]),
        ({"command": ["./bench"], "inputs": ["{ms}"]}, ["'ms'", "no placeholder"]),
        ({"command": ["./bench", "{ms}", "{mss}"]}, ["'mss'", "did you mean 'ms'"]),
        ({"command": ["./bench", "{ms}", "{ms"]}, ["unmatched brace", "{{"]),
        ({"command": ["./bench", "{ms}}"]}, ["unmatched brace"]),
        ({"command": ["./bench", "{ms}\0"]}, ["NUL"]),
        ({"command": ["./bench", "-t{ms}"], "grid": {"ms": [[1]]}}, ["whole argument"]),
        ({"command": ["{dir}/bench", "{ms}"]}, ["'prepare'"]),
        ({"case": [{"name": "a", "params": {"mss": 1}}]}, ["'mss' of 'a'", "did you mean 'ms'"]),
        ({"case": [{"name": "a", "params": {"ms": {}}}]}, ["'ms' of 'a' must be"]),
        ({"case": [{"name": "a", "params": {"dir": "x"}}]}, ["named 'dir'"]),
        ({"case": [{"params": {"ms": 1}}]}, ["no 'name'"]),
        ({"case": [{"name": "control"}]}, ["two cases are named 'control'"]),
        ({"case": {"name": "a"}}, ["[[case]]"]),
        ({"grid": {"ms": []}}, ["'grid.ms' has no values"]),
        ({"grid": {"mss": [1]}}, ["did you mean 'ms'"]),
        ({"grid": {f"p{i}": [1, 2] for i in range(70)}}, ["limit of 4096"]),
        ({"command": ["./bench", "{ms}" * 5000], "grid": {"ms": ["x" * 20000]}}, ["too large"]),
        ({"files": {"../x": ""}}, ["plain file names"]),
        ({"files": {"sample.log": ""}}, ["plain file names"]),
        ({"check": {}}, ["'check' is empty"]),
        ({"check": []}, ["'check' is empty"]),
        ({"check": {"marker": "{ms}"}, "grid": {"ms": [""]}}, ["check of 'ms=' is empty"]),
        ({"check": ["{ms}"], "grid": {"ms": [[]]}}, ["check of 'ms=' is empty"]),
        ({"check": {"output": "a.npy"}}, ["both 'output' and 'expected'"]),
        ({"check": {"output": "a.npy", "expected": "./a.npy"}}, ["removed before each sample"]),
        ({"environment": ["A=1"]}, ["cannot set"]),
        ({"rejected_status": 0}, ["1 to 255"]),
        ({"rounds": 0}, ["rounds must be"]),
        ({"alpha": "small"}, ["'alpha'"]),
        ({"freeze": "no"}, ["true or false"]),
    ],
)
def test_a_mistake_is_named_before_anything_runs(rig, keys, fragments):
    rig.simple(**keys)
    assert mentions(rig.error(), "sweep.toml", *fragments)
    assert not rig.output.exists()


def test_files_are_written_into_the_folder_of_each_case(rig):
    rig.write(
        command=["cat", "{dir}/result"],
        files={"result": "ms={ms}", "order.json": '{{"order": {order}}}'},
        control={"params": {"ms": 10, "order": [0, 1]}},
        case=[
            {"name": "a", "params": {"order": [1, 0]}},
            {"name": "b", "files": {"result": "ms=2"}},
        ],
    )
    assert rig.run()["winner"] == "b"
    orders = [json.loads(path.read_text()) for path in sorted(rig.output.rglob("order.json"))]
    assert orders == [{"order": [0, 1]}, {"order": [1, 0]}, {"order": [0, 1]}]


def test_arrays_are_compared_and_an_old_output_never_passes(rig):
    expected = np.arange(1.0, 9.0)
    for name, array in {"same": expected, "near": expected * 1.001, "far": expected * 1.1}.items():
        np.save(rig.folder / name, array)
    (rig.folder / "junk.npy").write_text("junk")
    rig.program('cp "$1.npy" "$2"; echo ms=1')
    rig.write(
        command=["./bench", "{result}", "{shared}/out.npy"],
        check={"output": "{shared}/out.npy", "expected": "same.npy", "rtol": 0.01},
        control={"params": {"result": "same"}},
        grid={"result": ["near", "far", "junk", "none"]},
    )
    statuses = list(by_name(rig.run(status=1)).values())
    assert statuses == ["passed", "passed", "wrong", "wrong", "wrong"]


def test_a_missing_reference_is_not_held_against_a_case(rig):
    np.save(rig.folder / "result.npy", np.ones(3))
    rig.simple("cp result.npy out.npy", check={"output": "out.npy", "expected": "good.npy"})
    assert mentions(rig.error(), "good.npy")
    shutil.copy(rig.folder / "result.npy", rig.folder / "good.npy")
    assert rig.run()["winner"] == "fast"


def test_the_file_may_be_named_from_anywhere(rig):
    rig.simple(inputs=["bench"])
    report = rig.run()
    rig.file = Path("../project/./sweep.toml")
    assert rig.run(cwd=rig.output) == report


@pytest.mark.parametrize(
    ("start", "keys"),
    [
        (["./bench"], {"freeze": False}),
        (["sh", "-e", "bench"], {}),
        (["/bin/sh", "bench"], {}),
        (["/usr/bin/env", "A=1", "./bench"], {}),
        (["env", "A=1", "nice", "-n", "1", "sh", "bench"], {}),
    ],
)
def test_a_script_that_is_not_frozen_is_pinned_and_its_log_is_not(rig, start, keys):
    (rig.folder / "calls").touch()
    rig.simple(command=[*start, "{ms}", "calls"], **keys)
    assert rig.run() == rig.run()
    assert not (rig.output / "frozen").exists()
    rig.program("echo ms=1")
    assert mentions(rig.error(), "another cohort")


def test_the_arguments_of_inline_code_are_not_pinned(rig):
    (rig.folder / "log").touch()
    rig.simple(command=["sh", "-ec", 'echo >> "$0"; echo ms={ms}', "log"])
    assert rig.run()["winner"] == "fast"


def test_an_interpreter_runs_where_it_lies(rig):
    (rig.folder / "bench.py").write_text("import sys; print('ms=1', sys.prefix)")
    rig.write(command=[sys.executable, "bench.py"], rounds=1)
    rig.run()
    assert sys.prefix in next(rig.output.rglob("sample.log")).read_text()


def test_cases_with_programs_of_their_own_pin_each(rig):
    rig.program("echo ms=2", "old")
    rig.program("echo ms=1", "new")
    rig.write(command=["./{p}"], control={"params": {"p": "old"}}, grid={"p": ["new"]})
    assert rig.run()["winner"] == "p=new"
    rig.program("echo ms=3", "new")
    assert mentions(rig.error(), "another cohort", "inputs")


def test_the_preparation_may_build_the_program(rig):
    rig.program('printf "#!/bin/sh\\necho ms=$1" > "$2"; chmod +x "$2"', "build")
    rig.simple(prepare=["./build", "{ms}", "{dir}/built"], command=["{dir}/built"])
    assert rig.run()["winner"] == "fast"


def test_the_sort_example_runs(rig):
    rig.file = EXAMPLES / "sweep.toml"
    report = rig.run("--set", "lines=500", "--rounds", 1, "--confirm-rounds", 1)
    assert list(by_name(report).values()) == ["passed"] * 6


def test_the_ipu_example_drives_a_stand_in(rig):
    rig.file = EXAMPLES / "ipu_stack.toml"
    assert len(rig.run("--list")["cases"]) == 23
    binary = rig.program(
        'flock -n "$5" true || exit 1; echo "$@" > "${11}"\n'
        'case "${19}" in *:5x3:*) echo 900;; *) echo 1000;; esac > "${13}"\n'
        "echo effectiveGemmTflops=1 cycles=7 hardwareTest=PASS"
    )
    cli = rig.program(
        '[ "$1" = profile-query ] && echo "{\\"profileSpanCycles\\": $(cat "$2")}"', "cli"
    )
    config = rig.folder / "card.ipucfg"
    config.touch()
    settings = {"sdk": "/sdk", "config": config, "binary": binary, "cli": cli}
    flags = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    best = "mapping-block-92-2-mixed"
    assert rig.run(*flags, "--only", best, "--only", "mapping-transpose-16")["winner"] == best

    control, transposed, blocked = sorted((rig.output / "cases").iterdir())
    assert (control / "model.ipuexe").read_text().strip() == (
        f"{config} --sdk /sdk --device-lock {control}/program.lock "
        f"--workload siglip-mlp-benchmark --mlp-batch 1 --package {control}/model.ipuexe "
        f"--profile-output {control}/execution.ipuprofile "
        f"--tile-mapping {control}/tile-mapping.json "
        "--gemm-plan-constraint 0:4x92x4:4x1:48:interleaved:normal:complete:direct "
        "--gemm-plan-constraint 2:4x24x15:15x1:48:standard:normal:complete:direct"
    )
    for folder, checksum in {
        control: 1062085536,
        transposed: 815781296,
        blocked: 1061583216,
    }.items():
        mapping = json.loads((folder / "tile-mapping.json").read_text())
        assert np.arange(1472) @ mapping == checksum
