"""What a comparison's text tells its reader. The page has the same sentences."""

import collections
import re

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw

RNG = np.random.default_rng(0)
X, OTHER = RNG.standard_normal((2, 40, 40))
WOBBLE = RNG.choice([-1.0, 1.0], X.shape)


def text_of(actual, expected, **options):
    return str(sw.compare(actual, expected, **options))


def fact(text, label):
    return re.search(rf"^ *{label}  +(.*)", text, re.MULTILINE)[1]


@pytest.mark.parametrize("wrong", [OTHER, X[:3]], ids=["values", "shape"])
def test_the_first_failure_comes_first_among_hundreds_of_arrays(wrong):
    expected = {f"layer{i}": X for i in range(300)}
    text = text_of(expected | {"layer228": wrong, "layer229": OTHER}, expected)
    assert text.split("\n\n")[2].startswith("The first to fail is layer228: ")
    assert re.findall(r"^FAIL +(\S+)", text, re.MULTILINE) == ["layer228", "layer229"]


def test_hints_follow_the_facts_and_take_the_place_of_a_tolerance():
    report = sw.compare({"w": X.T, "b": X}, {"w": X, "b": X})
    hints = report.to_dict()["hints"]
    assert str(report).split("\n\n")[2].splitlines() == [f"hint: {hint}" for hint in hints]
    assert "Would pass" not in str(report)


def test_a_small_error_that_a_hint_explains_is_offered_no_tolerance():
    text = text_of(X * 1.01, X)
    assert "hint: " in text
    assert "Would pass" not in text


@pytest.mark.parametrize(("error", "is_offered"), [(0.05, True), (0.2, False), (3, False)])
@pytest.mark.parametrize("scale", [0.01, 1000])
def test_an_atol_is_offered_only_if_it_is_small_beside_the_values(error, is_offered, scale):
    actual, expected = scale * (X + error * WOBBLE), scale * X
    offer = re.search(r"Would pass with rtol=(\S+), atol=(\S+)\.", text_of(actual, expected))
    assert bool(offer) == is_offered
    if offer:
        assert sw.compare(actual, expected, rtol=float(offer[1]), atol=float(offer[2]))


@pytest.mark.parametrize(("steps", "is_offered"), [(3, True), (200, False)])
def test_ulps_are_offered_only_if_they_are_a_small_part_of_a_value(steps, is_offered):
    expected = X.astype(ml_dtypes.bfloat16)
    actual = expected.copy()
    actual.view(np.uint16)[0, 0] += steps
    assert (f"ulps={steps}" in text_of(actual, expected, rtol=0)) == is_offered


def test_a_baseline_is_advised_only_for_errors_of_the_size_of_rounding():
    assert "--baseline" in text_of((X + 0.005 * WOBBLE).astype(ml_dtypes.bfloat16), X)
    assert "--baseline" not in text_of(OTHER.astype(ml_dtypes.bfloat16), X)
    assert "--baseline" not in text_of((X + 0.005 * WOBBLE).astype("f4"), X)


def test_a_pass_names_the_baseline_the_factor_and_the_highest_ratio(tmp_path):
    expected = {f"l{i}": X for i in range(100)}
    baseline = dict.fromkeys(expected, X + 1e-3 * WOBBLE)
    np.savez(tmp_path / "trusted.npz", **baseline)
    actual = baseline | {"l70": X - 3.5e-3 * WOBBLE}
    text = text_of(actual, expected, baseline=tmp_path / "trusted.npz", noise_factor=4)
    assert text.startswith("PASS")
    assert fact(text, "baseline").endswith("trusted.npz")
    assert fact(text, "tolerance") == "an RMS error of 4 times the baseline's noise, for 100 arrays"
    assert fact(text, "highest ratio") == "3.5, in l70"


@pytest.mark.parametrize(("ratio", "shown"), [(5, "5"), (3.0001, "3.01")])
def test_a_failure_by_the_ratio_alone_says_so_and_is_offered_no_tolerance(ratio, shown):
    text = text_of(X + ratio * 1e-3 * WOBBLE, X, baseline=X - 1e-3 * WOBBLE)
    assert text.startswith(f"FAIL: the RMS error is {shown} times the noise, and the limit is 3.")
    assert "Would pass" not in text
    assert "elements match" not in text


def test_a_gross_error_beside_a_baseline_is_offered_no_tolerance():
    actual = X + 1e-3 * WOBBLE
    actual[3, 4] += 0.02
    text = text_of(actual, X, baseline=X - 1e-3 * WOBBLE)
    assert text.startswith("FAIL: 1 of 1600 elements")
    assert "The RMS error is within the limit" in text
    assert "Would pass" not in text


def test_an_infinite_ratio_is_put_in_words():
    text = text_of(X, 0 * X, baseline=0 * X)
    assert text.startswith("FAIL: there are errors where the baseline has none")
    assert "noise ratio infinite" in text


def test_arrays_for_which_zeros_would_pass_are_named():
    expected = {"quiet": X, "noisy": X, "zeros": 0 * X}
    baseline = {"quiet": X + 0.3 * OTHER, "noisy": X + 0.4 * OTHER, "zeros": 0 * X}
    assert "even zeros could pass: 'noisy'\n" in text_of(expected, expected, baseline=baseline)
    report = sw.compare(dict.fromkeys(expected, 0 * X), expected, baseline=baseline).to_dict()
    assert [array["pass"] for array in report["arrays"]] == [False, True, True]


def test_names_that_are_not_common_are_said_to_be_left_out():
    text = text_of({"a": X, "b": X, "c": X}, {"a": X, "b": X}, common_names=True)
    assert text.startswith("PASS: 2 arrays match; 1 name on one side only, left out.")
    assert "only in actual: 'c'" in text
    assert fact(text, "actual").endswith("(3 arrays)")


class Labelled(dict):
    label = "the outputs of Net"


class Dotted(dict):
    __getattr__ = dict.__getitem__


@pytest.mark.parametrize(
    ("side", "label"),
    [
        (X, "a NumPy array"),
        ([1.0, 2.0], "a list"),
        ({"a": X, "b": X}, "a dict of NumPy arrays (2 arrays of float64)"),
        (collections.OrderedDict(a=X, b=1), "an OrderedDict (2 arrays of float64 and int64)"),
        pytest.param(Dotted(a=X), "a Dotted of NumPy arrays", id="dotted"),
        (Labelled(a=X, b=X), "the outputs of Net (2 arrays of float64)"),
    ],
)
def test_a_side_in_memory_is_called_what_it_is(side, label):
    text = text_of(side, side)
    assert fact(text, "actual") == fact(text, "expected") == label
