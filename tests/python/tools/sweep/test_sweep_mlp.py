"""`shardwise sweep mlp`: its lists, a user's own sizes and plans, and what a sample checks."""

import json
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[4] / "examples" / "mlp_plans.toml"
BRIEF = ["--warmup", 0, "--rounds", 1, "--finalists", 1, "--confirm-rounds", 1]

BASE = [
    "control",
    *(f"up-result-{grid}" for grid in ["1x2", "2x1", "2x2", "1x4"]),
    *(f"down-result-{grid}" for grid in ["1x3", "3x1", "5x1", "5x3", "3x5", "1x15"]),
    *(f"up-batch-{batch}" for batch in [1, 2]),
    *(f"down-batch-{batch}" for batch in [1, 2, 4, 7]),
    *(f"mapping-transpose-{width}" for width in [2, 4, 16, 32, 46, 92, 184, 368]),
]
FOLLOWUP = [
    "mixed-control",
    "mixed-repeat",
    "both-mixed",
    *(f"down-result-{grid}" for grid in ["2x3", "3x3", "4x3", "6x2", "7x2"]),
    *(
        f"mapping-block-{shape}-{plans}"
        for shape in ["368-92", "368-4", "360-24", "360-15", "92-2"]
        for plans in ["base", "mixed"]
    ),
    "mapping-transpose-4-mixed",
    "mapping-transpose-92-mixed",
]
CONFIRM = ["winner-repeat-1", "winner-repeat-2"]
REJECTED = ["up-result-1x4", "down-result-3x5", "down-result-1x15"]


def settings(**values):
    return [word for key, value in values.items() for word in ("--set", f"{key}={value}")]


TINY = settings(m=9, inner=40, hidden=70, tiles=8)


def by_name(report):
    return {case["name"]: case for case in report["cases"]}


def listed(command, *args):
    return by_name(command.json("sweep", "mlp", "--list", *args))


@pytest.mark.parametrize("rows", [729, 121])
@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ([], BASE),
        (["--followup"], FOLLOWUP),
        (["--confirm"], CONFIRM),
        (["--confirm", "--followup"], CONFIRM),
    ],
)
def test_each_list_has_its_cases_in_order_and_three_break_the_column_rule(
    command, flags, names, rows
):
    cases = listed(command, *flags, *settings(m=rows))
    assert list(cases) == names
    rejected = [name for name in names if not cases[name]["valid"]]
    assert rejected == (REJECTED if names is BASE else [])
    assert all("column rule rc <=" in cases[name]["reason"] for name in rejected)


def test_published_cycles_are_given_only_for_what_was_published(command):
    case = listed(command)["down-result-5x3"]
    assert case["published"] == {"cycles": 173_442, "change_cycles": -1698}
    assert case["modelled"]["predicted_change_cycles"] == -96
    assert case["modelled"]["down_bytes_f16"] == 25_136_896
    assert not any(case["published"] for case in listed(command, *settings(m=121)).values())
    assert not listed(command, *settings(up="2x46x4"))["down-result-5x3"]["published"]


def test_other_sizes_shrink_the_control_and_reject_what_no_longer_fits(command):
    cases = listed(command, *settings(Rows=64, d=256, hidden=1024, tiles=96))
    assert cases["control"]["params"]["up"].startswith("0:4x6x4:4x1:")
    assert cases["mapping-transpose-32"]["valid"]
    assert "46 does not divide 96" in cases["mapping-transpose-46"]["reason"]
    assert "rr*rc <= K" in cases["down-result-5x3"]["reason"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"hiden": 64}, "Did you mean 'hidden'?"),
        ({"m": 0}, "m must be from 1"),
        ({"m": "many"}, "whole number"),
        ({"m": 8, "rows": 9}, "m is set twice"),
        ({"m": 10**6, "hidden": 10**6}, "too large"),
        ({"tiles": 10**12}, "tiles must be from 1 to 65536"),
        ({"down": "3x5"}, "the control cannot run: down breaks the column rule"),
        ({"up": "4x92"}, "rr*rc <= K"),
        ({"mapping": "transpose(5)"}, "5 does not divide 1472"),
        ({"mapping": "block(4)"}, "is not a mapping"),
        ({"mapping": "absent.json"}, "absent.json does not exist"),
        ({"tiles": 3, "mapping": "[0, 1, 1]"}, "tile 1 comes twice"),
        ({"tiles": 3, "mapping": "[0, 1, 2.0]"}, "not a permutation"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_made(command, tmp_path, values, message):
    result = command("sweep", "mlp", "--output", tmp_path / "out", *settings(**values), status=2)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m = 9", "no [[case]]"),
        ("[case]\nname = 'a'", "[[case]]"),
        ("[[case]]\nup = '1x1'", "no name"),
        ("[[case]]\nname = 'a'\ndwon = '1x1'", "Did you mean 'down'?"),
        ("[[case]]\nname = 'a'\nup = 'swapped'", "bad case, 'a'"),
        ("[[case]]\nname = 'a'\nmapping = [1, 0]", "2 entries for 1472 tiles"),
    ],
)
def test_a_bad_file_of_plans_is_named_with_the_cause(command, tmp_path, text, message):
    (tmp_path / "plans.toml").write_text(text)
    result = command("sweep", "mlp", "--list", "--plans", tmp_path / "plans.toml", status=2)
    assert "plans.toml" in result.stderr
    assert message in result.stderr


def test_a_case_called_control_is_the_control_wherever_it_stands(command, tmp_path):
    plans = tmp_path / "plans.toml"
    plans.write_text(
        "[[case]]\nname = 'a'\ndown = 'streamed'\n[[case]]\nname = 'control'\ndown = '5x3'"
    )
    cases = listed(command, "--plans", plans)
    assert list(cases) == ["control", "a"]
    assert cases["a"]["params"]["down"] == "2:4x24x15:5x3:48:standard:normal:batch-1:direct"


def assert_counted_as_modelled(case):
    assert case["status"] == "passed"
    assert case["checked"]
    measured, modelled = case["measured"], case["modelled"]
    assert measured["reduction_bytes"] == modelled["reduction_bytes_f32"]
    assert measured["peak_scratch_bytes"] == modelled["peak_scratch_bytes_f32"]
    assert measured["epochs"] == modelled["up_epochs"] + modelled["down_epochs"]
    assert 0 < measured["max_error"] < 1e-4


def test_the_repeats_really_run_beside_an_added_control(command, tmp_path):
    flags = ["--confirm", "--threads", 3, *settings(m=121), *BRIEF]
    cases = by_name(command.json("sweep", "mlp", "--output", tmp_path, *flags))
    assert list(cases) == ["control", *CONFIRM]
    for case in cases.values():
        assert_counted_as_modelled(case)
        assert 0 < case["measured"]["bytes_across_workers"] < case["measured"]["bytes_moved"]
    logs = [Path(tmp_path, cases[name]["folder"], "sample.log").read_text() for name in CONFIRM]
    assert logs[0] != logs[1]


def test_the_example_runs_and_its_mapping_changes_only_what_crosses_workers(command, tmp_path):
    flags = ["--plans", EXAMPLE, "--threads", 2, *settings(m=64), *BRIEF]
    cases = by_name(command.json("sweep", "mlp", "--output", tmp_path, *flags))
    assert len(cases) == 6
    for case in cases.values():
        assert_counted_as_modelled(case)
    assert cases["no-reduction"]["measured"]["reduction_bytes"] == 0
    control, transposed = cases["control"]["measured"], cases["transposed"]["measured"]
    assert {key for key in control if control[key] != transposed[key]} == {"bytes_across_workers"}


def test_other_workers_or_another_listed_mapping_make_another_cohort(command, tmp_path):
    mapping, plans = tmp_path / "order.json", tmp_path / "plans.toml"
    mapping.write_text(json.dumps([7, 6, 5, 4, 3, 2, 1, 0]))
    plans.write_text("[[case]]\nname = 'reversed'\nmapping = 'order.json'")
    sweep = ["sweep", "mlp", "--plans", plans, "--output", tmp_path / "out", *TINY, *BRIEF]
    case = by_name(command.json(*sweep, "--threads", 1))["reversed"]
    assert_counted_as_modelled(case)
    assert case["measured"]["bytes_across_workers"] == 0
    assert "workers" in command(*sweep, "--threads", 2, status=2).stderr
    mapping.write_text(json.dumps([6, 7, 5, 4, 3, 2, 1, 0]))
    assert "reversed" in command(*sweep, "--threads", 1, status=2).stderr


def test_one_wrong_element_leaves_a_sample_without_a_time(command, tmp_path):
    path = tmp_path / "reference.f64"
    command("mlp-reference", path, *TINY)
    assert "seconds=" in command("mlp-sample", path, *TINY).stdout
    reference = np.fromfile(path)
    reference[-1] += 1e-3
    reference.tofile(path)
    result = command("mlp-sample", path, *TINY, status=1)
    assert "1 of 360 elements differ" in result.stderr
    assert result.stdout == ""
