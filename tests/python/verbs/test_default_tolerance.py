"""The `atol` that `compare` chooses follows the scale of the expected array."""

import re

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw
from compare_oracle import assert_reports
from helpers import mentions, save_shards

NORMALS, OTHERS = np.random.default_rng(0).standard_normal((2, 5000))
TYPES = [ml_dtypes.bfloat16, np.float16, np.float32, np.float64, np.complex64]


def entry_of(actual, expected, **options):
    (entry,) = sw.compare(actual, expected, **options).to_dict()["arrays"]
    return entry


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("wrong", [-NORMALS, 0 * NORMALS, 1.2 * NORMALS, OTHERS])
def test_an_error_as_large_as_tiny_values_fails(dtype, wrong):
    for scale in (1e-6,) if dtype is np.float16 else (1e-6, 1e-9, 1e-30):
        actual, expected = ((scale * side).astype(dtype) for side in (wrong, NORMALS))
        entry = entry_of(actual, expected)
        assert not entry["pass"]
        assert_reports(entry, actual, expected)


@pytest.mark.parametrize(("dtype", "exponent"), [("f4", -140), ("f8", -1060), ("g", -16000)])
def test_the_smallest_values_of_a_type_are_not_taken_for_zeros(dtype, exponent):
    tiny = np.ldexp(NORMALS.astype(dtype), exponent)
    assert not sw.compare(-tiny, tiny)
    assert sw.compare(tiny, tiny)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("scale", [1e-6, 1e-4, 0.02, 1, 1000])
def test_rounding_passes_at_any_scale(dtype, scale):
    wide = scale * NORMALS
    for sides in (wide.astype(dtype), wide), (wide, wide.astype(dtype)):
        entry = entry_of(*sides)
        assert entry["pass"]
        assert_reports(entry, *sides)


def test_values_that_float16_loses_altogether_fail():
    assert not sw.compare((1e-9 * NORMALS).astype("f2"), 1e-9 * NORMALS)


@pytest.mark.parametrize("scale", [1e-20, 1e-6, 1e-3])
def test_a_product_in_float32_passes_even_where_its_terms_cancel(scale):
    left, right = np.random.default_rng(1).standard_normal((2, 200, 200))
    left *= scale
    sw.assert_close(left.astype("f4") @ right.astype("f4"), left @ right)


@pytest.mark.parametrize("expected", [np.zeros(5000), 0.01 * NORMALS, NORMALS])
def test_zeros_and_ordinary_values_have_the_atol_of_their_type(expected):
    expected = expected.astype("f4")
    entry = entry_of(expected + np.float32(9e-6), expected)
    assert (entry["pass"], entry["rtol"], entry["atol"]) == (True, 1.3e-6, 1e-5)


def test_infinities_and_other_arrays_lend_no_scale():
    tiny = np.r_[1e-9 * NORMALS, np.inf]
    actual = {"large": NORMALS, "tiny": np.r_[-tiny[:-1], np.inf]}
    report = sw.compare(actual, {"large": NORMALS, "tiny": tiny}).to_dict()
    assert [entry["pass"] for entry in report["arrays"]] == [True, False]


def test_the_atol_that_a_failure_offers_passes_and_is_not_scaled():
    actual, expected = (1e-6 * side.astype("f4") for side in (OTHERS, NORMALS))
    text = str(sw.compare(actual, expected))
    assert mentions(text, "mere noise")
    rtol, atol = map(float, re.search(r"Would pass with rtol=(\S+), atol=(\S+)\. ", text).groups())
    entry = entry_of(actual, expected, rtol=rtol, atol=atol)
    assert (entry["pass"], entry["atol"]) == (True, atol)


def test_outliers_are_counted_with_the_scaled_atol():
    expected = 1e-9 * NORMALS
    actual = np.r_[expected[:3] + 1e-9, expected[3:]]
    assert sw.compare(actual, expected, outliers=3)
    assert not sw.compare(actual, expected, outliers=2)


def test_the_scale_is_the_whole_arrays_whatever_the_threads_and_shards(tmp_path):
    rng = np.random.default_rng(2)
    expected = (rng.standard_normal((3000, 500)) * np.logspace(-9, -4, 3000)[:, None]).astype("f4")
    actual = expected + 3e-8 * rng.standard_normal(expected.shape, "f4")
    entry = entry_of(actual, expected, threads=1)
    close = np.isclose(actual.astype(float), expected.astype(float), entry["rtol"], entry["atol"])
    assert 0 < entry["mismatches"] == np.sum(~close)
    shards = save_shards(tmp_path / "shards", np.split(expected, [1, 40, 2000]))
    assert entry_of(actual, shards, threads=7) == entry


@pytest.mark.parametrize("count", [1, 2, 100])
def test_a_pass_states_its_tolerances(tmp_path, count):
    arrays = {str(number): np.full(3, 1 if number else 1e-6, "f4") for number in range(count)}
    report = sw.compare(arrays, arrays, html=tmp_path / "r.html")
    stated = "rtol=1.3e-06, atol=5e-09" + (f" to 1e-05, for {count} arrays" if count > 1 else "")
    assert report
    assert stated in str(report)
    assert stated in (tmp_path / "r.html").read_text()
