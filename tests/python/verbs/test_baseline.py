"""A baseline's distance from the expected side sets each array's tolerance."""

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw
from helpers import refused

BF16 = ml_dtypes.bfloat16
EXPECTED, NOISE, OTHER_NOISE = np.random.default_rng(0).standard_normal((3, 400, 500), np.float32)
BASELINE = (EXPECTED + 0.02 * NOISE).astype(BF16)


def rms(values):
    return np.sqrt(np.mean(np.square(values.astype(float))))


def entry_of(actual, expected=EXPECTED, baseline=BASELINE, **options):
    (entry,) = sw.compare(actual, expected, baseline=baseline, **options).to_dict()["arrays"]
    return entry


@pytest.mark.parametrize(
    ("times", "factor", "passes"),
    [(1, None, True), (2.8, None, True), (3.2, None, False), (3.2, 4, True), (2, 1.5, False)],
)
def test_an_array_fails_past_so_many_times_the_baselines_error(times, factor, passes):
    actual = (EXPECTED + times * 0.02 * OTHER_NOISE).astype(BF16)
    entry = entry_of(actual, noise_factor=factor)
    error = rms(actual.astype(float) - EXPECTED)
    assert entry["pass"] == passes
    assert entry["rms_error"] == pytest.approx(error, rel=1e-5)
    assert entry["relative_rms"] == pytest.approx(error / rms(EXPECTED), rel=1e-5)
    assert entry["noise_ratio"] == pytest.approx(error / rms(BASELINE - EXPECTED), rel=1e-5)


@pytest.mark.parametrize("dtype", [BF16, np.float16, np.float32])
def test_a_baseline_with_no_error_still_allows_the_types_rounding(dtype):
    expected = EXPECTED.astype(float) * 1.1
    assert entry_of(expected.astype(dtype), expected, expected.copy())["pass"]
    off = expected * (1 + 2 * float(ml_dtypes.finfo(dtype).eps))
    assert not entry_of(off.astype(dtype), expected, expected.copy())["pass"]


@pytest.mark.parametrize("wrong", [2.5, np.nan, np.inf])
def test_one_gross_error_fails_though_the_rms_hides_it(wrong):
    actual = BASELINE.copy()
    actual[7, 9] += BF16(wrong)
    entry = entry_of(actual)
    assert entry["noise_ratio"] < 1.1
    assert (entry["pass"], entry["mismatches"], entry["worst"][0]["index"]) == (False, 1, [7, 9])


@pytest.mark.parametrize("huge", [-100, -1e4, -1e9, float(ml_dtypes.finfo(BF16).min)])
@pytest.mark.parametrize("masked", [np.tri(400, 500, dtype=bool), np.arange(500) == 7])
def test_the_rounding_of_a_masks_huge_values_excuses_no_others(masked, huge):
    expected, baseline, clean, wrong = (
        np.where(masked, huge, side.astype(np.float32)).astype(np.float32)
        for side in (EXPECTED, BASELINE, EXPECTED + 0.02 * OTHER_NOISE, EXPECTED * 1.07)
    )
    assert entry_of(clean.astype(BF16), expected, baseline.astype(BF16))["pass"]
    entry = entry_of(wrong.astype(BF16), expected, baseline.astype(BF16))
    errors = [np.where(masked, 0, side - expected) for side in (wrong, baseline)]
    assert entry["noise_ratio"] == pytest.approx(rms(errors[0]) / rms(errors[1]), rel=0.01)
    assert not entry["pass"]


def test_the_rounding_of_a_mask_is_not_taken_for_a_factor():
    expected, wrong = (np.where(np.arange(500) == 7, -1e4, EXPECTED * k) for k in (1, 1.02))
    report = sw.compare(wrong.astype(BF16), expected, baseline=expected.astype(BF16))
    assert (report.passed, report.hints) == (False, [])


def test_zeros_stay_exact_and_so_do_integers():
    expected = {"zeros": np.zeros(9, np.float32), "ids": np.arange(9)}
    baseline = {"zeros": np.zeros(9, BF16), "ids": np.arange(9) + 1}
    assert sw.compare({**baseline, "ids": np.arange(9)}, expected, baseline=baseline)
    actual = {"zeros": np.full(9, 1e-20, BF16), "ids": baseline["ids"]}
    arrays = sw.compare(actual, expected, baseline=baseline).to_dict()["arrays"]
    assert [array["pass"] for array in arrays] == [False, False]


def test_each_array_has_its_own_noise_and_a_named_tolerance_comes_first():
    expected = dict.fromkeys(("noisy", "calm", "given"), EXPECTED)
    baseline = {"noisy": EXPECTED + 0.1 * NOISE, "calm": EXPECTED + 1e-4 * NOISE}
    actual = dict.fromkeys(expected, EXPECTED + 0.01 * OTHER_NOISE)
    report = sw.compare(actual, expected, baseline=baseline, tolerances={"given": {"atol": 1}})
    ratios = [array["noise_ratio"] for array in report.to_dict()["arrays"]]
    assert ratios == [pytest.approx(0.1, rel=0.02), pytest.approx(100, rel=0.02), None]
    assert report.first_failure == "calm"


def test_the_command_takes_a_baseline_with_the_expected_names(tmp_path, command):
    paths = [tmp_path / f"{name}.safetensors" for name in ("actual", "expected", "baseline")]
    sw.save(paths[0], {"module.w": (EXPECTED + 0.04 * OTHER_NOISE).astype(BF16)})
    sw.save(paths[1], {"w": EXPECTED, "unused": EXPECTED})
    sw.save(paths[2], {"w": BASELINE})
    flags = (*paths[:2], "--baseline", paths[2], "--rename", r"^module\.=", "--common-names")
    report = command.json("compare", *flags)
    assert report["arrays"][0]["noise_ratio"] == pytest.approx(2, rel=0.02)
    assert (report["first_failure"], report["only_in_expected"]) == (None, ["unused"])
    assert command.json("compare", *flags, "--noise-factor", 1.5, status=1)["first_failure"] == "w"
    error = command("compare", *flags, "--out", paths[2], "--overwrite", status=2).stderr
    assert "baseline.safetensors" in error
    assert "own errors" in command("compare", *paths[:2], "--baseline", paths[0], status=2).stderr
    assert "--baseline" in command("compare", *paths[:2], "--noise-factor", 2, status=2).stderr


def test_a_baseline_that_is_no_evidence_is_refused():
    sides = {"a": BASELINE.copy(), "b": BASELINE.copy()}, {"a": EXPECTED, "b": EXPECTED}
    with refused("baseline", "no array 'b'", "ignore"):
        sw.compare(*sides, baseline={"a": BASELINE})
    assert sw.compare(*sides, baseline={"a": BASELINE}, ignore="b")
    with refused("baseline", "'b'", "shapes differ"):
        sw.compare(*sides, baseline={"a": BASELINE, "b": BASELINE[1:]})
    with refused("own errors"):
        sw.compare(*sides, baseline=sides[0])
    with refused("baseline", "rtol"):
        sw.compare(*sides, baseline=dict(sides[0]), rtol=0.1)
    with refused("noise factor", "above 0"):
        sw.compare(*sides, baseline=dict(sides[0]), noise_factor=0)
    with refused("needs a baseline"):
        sw.compare(*sides, noise_factor=2)


def test_common_names_forgive_no_shape_and_no_empty_overlap():
    actual, expected = {"a": NOISE, "b": NOISE}, {"a": NOISE, "c": EXPECTED}
    assert not sw.compare(actual, expected)
    assert sw.compare(actual, expected, common_names=True)
    assert sw.compare({"a": NOISE[:5]}, expected, partial=True)
    assert not sw.compare({"a": NOISE[:5]}, expected, common_names=True)
    assert not sw.compare({"b": NOISE}, expected, common_names=True)
