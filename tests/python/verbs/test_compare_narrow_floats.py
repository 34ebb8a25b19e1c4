"""Floats of up to 32 bits are screened in float32, which passes over most blocks quickly.

So each test hides something late in an array, behind blocks that have already set the records.
"""

import itertools

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw
from compare_oracle import assert_reports
from helpers import save_shards

BLOCK = 2048
BF16, F16, F32 = map(np.dtype, (ml_dtypes.bfloat16, np.float16, np.float32))
TYPES = [BF16, F16, F32]
PAIRS = [(BF16, BF16), (F16, F16), (F32, F32), (BF16, F32), (F32, F16), (F16, BF16)]
TOLERANCES = [{}, {"rtol": 0}, {"rtol": 2**-7}, {"atol": 2**-6}, {"rtol": 0.05, "atol": 0.1}]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def entry_of(actual, expected, **options):
    (entry,) = sw.compare(actual, expected, **options).to_dict()["arrays"]
    return entry


def check(actual, expected, **options):
    entry = entry_of(actual, expected, threads=1, **options)
    assert_reports(entry, actual, expected, **options)
    return entry


def stepped(values, steps):
    bits = values.view(f"i{values.itemsize}")
    return (bits + np.asarray(steps).astype(bits.dtype)).view(values.dtype)


def pair_of(rng, kind, size, types):
    values = rng.standard_normal(size)
    noisy = values + 0.03 * rng.standard_normal(size)
    if kind == "rectified":
        noisy, values = np.maximum(noisy, 0), np.maximum(values, 0)
    if kind in ("equal", "steps"):
        noisy = values = values.astype(BF16).astype(F16).astype(np.float64)
    if kind == "unrelated":
        noisy = rng.standard_normal(size)
    actual, expected = noisy.astype(types[0]), values.astype(types[1])
    if kind == "steps":
        actual = stepped(actual, rng.integers(-1, 2, size) * (actual != 0))
    return actual, expected


def late(pair, actual, expected):
    """Ten copies of a block, which fill the list of the worst, and one with these values in it."""
    sides = [np.tile(side, 11) for side in pair]
    sides[0][-77], sides[1][-77] = actual, expected
    return sides


@pytest.mark.parametrize("types", PAIRS, ids=str)
@pytest.mark.parametrize("kind", ["equal", "steps", "noise", "rectified", "unrelated"])
def test_many_blocks_agree_with_the_oracle(kind, types):
    rng = np.random.default_rng(0)
    for options, tail in zip(TOLERANCES, (0, 1, 64, 100, BLOCK - 1), strict=True):
        check(*pair_of(rng, kind, 8 * BLOCK + tail, types), **options)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("kind", ["equal", "steps"])
def test_any_two_special_values_in_a_late_block_are_seen(kind, dtype):
    rng = np.random.default_rng(1)
    info = ml_dtypes.finfo(dtype)
    tiny, least, most = map(float, (info.smallest_subnormal, info.smallest_normal, info.max))
    values = [0.0, -0.0, tiny, 2 * tiny, -tiny, least, 1.0, most, -most, np.inf, np.nan]
    pair = pair_of(rng, kind, BLOCK, (dtype, dtype))
    for a, e in itertools.product(values, repeat=2):
        actual, expected = (np.tile(side, 2) for side in pair)
        place = BLOCK + rng.integers(BLOCK)
        actual[place], expected[place] = a, e
        check(actual, expected, rtol=0.02)


@pytest.mark.parametrize("dtype", [BF16, F32], ids=str)
@pytest.mark.parametrize("kind", ["equal", "steps", "noise"])
def test_squares_that_float32_cannot_hold_are_not_lost(kind, dtype):
    pair = pair_of(np.random.default_rng(2), kind, 2 * BLOCK, (dtype, dtype))
    for exponent in -130, -100, -76, -70, -58, -50, -40, 56, 59, 64, 125:
        scaled = [np.ldexp(side.astype(np.float64), exponent).astype(dtype) for side in pair]
        check(*scaled, rtol=0.01)
        check(scaled[0], pair[1], rtol=0.01)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_an_error_that_float32_would_round_is_binned_and_judged_as_in_float64(dtype):
    small = 2.0**-24 if dtype == F16 else 2.0**-30
    expected = np.full(BLOCK, 4, dtype)
    for record in 4.0, 3.0:
        actual = expected.copy()
        actual[5] += record
        for a, e in (record, small), (record, -small), (small, record), (-small, record):
            pair = late((actual, expected), a, e)
            assert check(*pair, atol=record)["pass"] == (min(a, e) > 0)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_a_relative_error_just_above_the_record_is_seen(dtype):
    expected = np.full(BLOCK, 1.5, dtype)
    expected[0] = 1536  # So that the late error is not among the largest.
    for steps in 1, 3, 40:
        pair = stepped(expected, steps), expected
        below = stepped(np.array([1.5], dtype), -1)
        before = entry_of(*pair, rtol=0.5)["max_rel"]
        assert check(*late(pair, stepped(below, steps)[0], below[0]), rtol=0.5)["max_rel"] > before


def test_one_step_of_a_subnormal_is_a_large_relative_error():
    expected = np.ones(BLOCK, F16)
    pair = late((stepped(expected, 1), expected), 3 * 2.0**-24, 2 * 2.0**-24)
    entry = check(*pair, rtol=1e-3)
    assert (entry["max_rel"], entry["mismatches"]) == (0.5, 1)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_late_errors_on_either_side_of_the_tolerance_are_counted_as_in_float64(dtype):
    expected = np.full(BLOCK, 1, dtype)
    actual = expected.copy()
    actual[0] = 9
    pair = late((actual, expected), 3.5, 2)
    for rtol, atol in (0.5, 0.5), (0.75, 0), (0, 1.5):
        assert check(*pair, rtol=rtol, atol=atol)["mismatches"] == 11
        less = 1 - 2.0**-40
        assert check(*pair, rtol=rtol * less, atol=atol * less)["mismatches"] == 12


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_ulps_and_exact_see_a_late_block(dtype):
    expected = np.resize([1024, 1], BLOCK).astype(dtype)
    pair = late((stepped(expected, 1), expected), stepped(expected, 3)[1], 1)
    assert [check(*pair, ulps=ulps)["mismatches"] for ulps in (0, 2, 3)] == [11 * BLOCK, 1, 0]
    entry = entry_of(*late((expected, expected), 0.0, -0.0), exact=True)
    assert [item["index"] for item in entry["worst"]] == [[11 * BLOCK - 77]]


def test_the_cosine_of_close_arrays_keeps_its_distance_from_one():
    rng = np.random.default_rng(3)
    expected = rng.standard_normal(20 * BLOCK, F32)
    actual = expected + 1e-5 * rng.standard_normal(expected.size, F32)
    a, e = (side / np.linalg.norm(side) for side in (actual.astype(float), expected.astype(float)))
    assert 1 - entry_of(actual, expected)["cosine"] == pytest.approx(
        np.sum((a - e) ** 2) / 2, rel=1e-2, abs=0
    )


def test_errors_too_small_to_square_in_float64_still_have_an_rms():
    expected = np.array([1.0, 0.0, 0.0, 0.0])
    assert check(np.array([1.0, 2e-200, 0.0, 0.0]), expected)["rms_error"] == pytest.approx(
        1e-200, abs=0
    )


@pytest.mark.parametrize("types", PAIRS[:4], ids=str)
@pytest.mark.parametrize("kind", ["steps", "rectified"])
def test_no_figure_depends_on_which_blocks_a_thread_saw_first(tmp_path, kind, types):
    actual, expected = pair_of(np.random.default_rng(4), kind, 1_500_077, types)
    actual[300_000:400_000] = expected[300_000:400_000]
    reference = entry_of(actual, expected, threads=1)
    for threads in 2, 3, 8:
        assert entry_of(actual, expected, threads=threads) == reference
    if types[1] != BF16:  # NumPy would save it as void.
        shards = save_shards(tmp_path / "shards", np.split(expected, [1, 5000, 777_777]))
        assert entry_of(actual, shards, threads=3) == reference
