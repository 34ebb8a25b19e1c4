"""Every figure of `sw.compare` against the oracle, on seeded arrays of every numeric type."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw
from compare_oracle import COMPLEXES, FLOATS, INTEGERS, NUMBERS, assert_reports, widest
from helpers import save_npy, save_shards

BLOCK = 2048
SIZES = [1, 2, 3, 7, 8, 9, 15, 17, 31, 33, 65, BLOCK - 1, BLOCK, BLOCK + 1, 2 * BLOCK + 5]
TOLERANCES = [
    {},
    {"rtol": 0},
    {"atol": 0.5},
    {"rtol": 2**-6},
    {"rtol": 1e-3, "atol": 1e-3, "equal_nan": True},
    {"rtol": 3, "atol": 1e300, "equal_nan": True},
]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def entry_of(actual, expected, **options):
    report = sw.compare(actual, expected, **options).to_dict()
    (entry,) = report["arrays"]
    assert report["pass"] == entry["pass"]
    return entry


def check(actual, expected, **options):
    entry = entry_of(actual, expected, **options)
    assert_reports(entry, actual, expected, **options)
    return entry


def as_type(values, dtype):
    if dtype.kind != "c":
        values = values.real
    if dtype in INTEGERS:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.clip(np.rint(np.nan_to_num(values)), low, high).astype(dtype)
    return values.astype(np.float64 if dtype.itemsize <= 2 else dtype).astype(dtype)


def extremes(dtype, *, finite):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([low, low + 1, 0, 1, high // 2, high // 2 + 1, high - 1, high], dtype)
    info = ml_dtypes.finfo(dtype)
    values = [0, 1, 1 + float(info.eps), 1e-300, 1e-160, 1e-30, 1e30, 1e160, 1e300]
    if dtype.char not in "gG":
        values += map(float, (info.smallest_subnormal, info.smallest_normal, info.max / 4))
    values = np.array([*values, np.inf, np.nan])
    values = as_type(np.concatenate([values, -values]), dtype)
    return values[np.isfinite(values)] if finite else values


def noisy_pair(rng, size, types, noise):
    expected = rng.standard_normal(2 * size).view(np.complex128) * 20
    if any(dtype.kind != "c" for dtype in types):
        expected = expected.real
    actual = expected * (1 + noise * rng.standard_normal(size))
    return as_type(actual, types[0]), as_type(expected, types[1])


def sprinkle(rng, pair, count, *, finite):
    """Puts extreme values at a few places: on one side, or on both."""
    places = rng.integers(pair[0].size, size=count)
    for side in pair:
        chosen = places[rng.random(count) < 0.7]
        for part in (side.real, side.imag) if side.dtype.kind == "c" else (side,):
            part[chosen] = rng.choice(extremes(part.dtype, finite=finite), chosen.size)
    return pair


@pytest.mark.parametrize("actual_type", NUMBERS, ids=str)
def test_every_pair_of_types_agrees_with_the_oracle(actual_type):
    rng = np.random.default_rng(NUMBERS.index(actual_type))
    for expected_type, options in itertools.product(NUMBERS, TOLERANCES):
        size, noise = rng.integers(1, 70), rng.choice([0, 1e-7, 1e-3, 0.3])
        pair = noisy_pair(rng, size, (actual_type, expected_type), noise)
        check(*sprinkle(rng, pair, rng.choice([0, 2, size]), finite=rng.random() < 0.5), **options)


@pytest.mark.parametrize("dtype", [np.dtype("i4"), *FLOATS[2:6], COMPLEXES[0]], ids=str)
def test_sizes_around_a_vector_and_a_block_agree_with_the_oracle(dtype):
    rng = np.random.default_rng(1)
    for size, count in itertools.product(SIZES, (0, 3)):
        pair = noisy_pair(rng, size, (dtype, dtype), rng.choice([1e-7, 1e-2]))
        check(*sprinkle(rng, pair, count, finite=size % 3 == 0), **rng.choice(TOLERANCES))


@pytest.mark.parametrize("types", ["f4 f4", "f8 f8", "f2 f4", "bfloat16 bfloat16", "f8 f4"])
def test_a_few_hostile_values_in_a_large_clean_array_are_all_seen(types):
    rng = np.random.default_rng(2)
    for count, noise, finite in (0, 1e-7, True), (5, 0, True), (9, 1e-3, False):
        pair = noisy_pair(rng, 150 * 199, list(map(np.dtype, types.split())), noise)
        check(*(side.reshape(150, 199) for side in sprinkle(rng, pair, count, finite=finite)))


@pytest.mark.parametrize("dtype", FLOATS[2:6], ids=str)
@pytest.mark.parametrize("value", [np.nan, np.inf, 3.0])
def test_one_bad_element_is_found_wherever_it_is(dtype, value):
    expected = np.ones(BLOCK + 37, dtype)
    for place in [*range(34), *range(BLOCK - 3, expected.size)]:
        actual = expected.copy()
        actual[place] = value
        for entry in entry_of(actual, expected), entry_of(expected, actual):
            assert (entry["pass"], entry["mismatches"]) == (False, 1)
            assert [item["index"] for item in entry["worst"]] == [[place]]


@pytest.mark.parametrize("scale", [1e-320, 1e-300, 1e-160, 1e-40, 1e37, 1e160, 1e300, 4e307])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_figures_survive_at_any_scale(dtype, scale):
    rng = np.random.default_rng(3)
    actual, expected = (rng.uniform(-1, 1, (2, BLOCK + 9)) * scale).astype(dtype)
    check(actual, expected, rtol=0.5)


def test_long_doubles_are_compared_beyond_the_precision_and_the_range_of_float64():
    info = np.finfo(np.longdouble)
    expected = np.ldexp(np.longdouble([1, 1, 1, 5]), [0, 2000, -2000, 0])
    actual = expected * np.array([1 + info.eps, 1.5, 1.5, 1], np.longdouble)
    assert check(actual, expected, rtol=0)["mismatches"] == 3
    assert check(actual, expected, rtol=0.25)["mismatches"] == 2
    assert check(actual, expected, rtol=0.75)["pass"]


@pytest.mark.parametrize("dtype", FLOATS[2:] + COMPLEXES, ids=str)
def test_an_error_equal_to_the_tolerance_matches_and_the_next_does_not(dtype):
    expected = np.resize([4.0, -8.0, 16.0, 0.0], BLOCK + 3)
    actual = expected + np.copysign(0.5 + 0.25 * abs(expected), expected)
    actual, expected = actual.astype(dtype), expected.astype(dtype)
    assert check(actual, expected, rtol=0.25, atol=0.5)["pass"]
    assert check(actual, expected, rtol=0.25, atol=0.5 - 2**-45)["mismatches"] == actual.size


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_narrow_floats_on_either_side_of_the_tolerance_are_decided_as_in_float64(dtype):
    expected = np.random.default_rng(4).standard_normal(3 * BLOCK).astype(dtype)
    wide = expected.astype(np.float64)
    for rtol, atol in (0.1, 0.3), (1.3e-3, 1e-5), (1000.1, 0):
        check((wide - (atol + rtol * abs(wide))).astype(dtype), expected, rtol=rtol, atol=atol)


def test_integer_errors_beyond_float64_are_decided_exactly():
    zero = np.zeros(1, np.int64)
    assert check(zero + 2**60, zero, atol=2.0**60)["pass"]
    assert not check(zero + 2**60 + 1, zero, atol=2.0**60)["pass"]
    assert not check(np.array([2**64 - 1], np.uint64), zero - 1)["pass"]
    assert not check(np.array([2**64 - 1], np.uint64), zero - 2**62, atol=2.0**64)["pass"]
    assert not check(zero + 2**62 + 1, np.array([2.0**62]), rtol=0)["pass"]


@pytest.mark.parametrize("atol", [0, 1.5, 9])
def test_equal_errors_are_listed_by_position(atol):
    expected = np.zeros((5, 3 * BLOCK), np.float32)
    actual = np.random.default_rng(5).choice([0, 1, -2], expected.shape, p=[0.5, 0.4998, 0.0002])
    assert len(check(actual.astype(np.float32), expected, atol=atol)["worst"]) >= 2


def test_the_worst_are_mismatches_even_if_larger_errors_match():
    expected = np.full(3 * BLOCK, 1000, np.float32)
    expected[[5, -1]] = 0
    actual = expected + np.where(expected == 0, 0.5, 5).astype(np.float32)
    worst = check(actual, expected, rtol=0.01)["worst"]
    assert [item["index"] for item in worst] == [[5], [3 * BLOCK - 1]]


@pytest.mark.parametrize("dtype", [np.dtype("i8"), np.dtype("u1"), *FLOATS, *COMPLEXES], ids=str)
def test_min_atol_passes_and_a_little_less_fails(dtype):
    rng = np.random.default_rng(6)
    for rtol, size in itertools.product((0, 1.3e-6, 1e-3, 0.07), (50, 51, BLOCK + 1)):
        pair = noisy_pair(rng, size, (dtype, dtype), 0.2)
        least = entry_of(*pair, rtol=rtol)["min_atol"]
        assert entry_of(*pair, rtol=rtol, atol=least)["pass"]
        assert not entry_of(*pair, rtol=rtol, atol=least * (1 - 1e-12))["pass"]


@pytest.mark.parametrize("dtype", FLOATS + COMPLEXES, ids=str)
def test_ulps_forgive_steps_of_the_less_precise_type(dtype):
    rng = np.random.default_rng(7)
    eps = max(float(ml_dtypes.finfo(dtype).eps), 2**-52)
    for types, ulps in itertools.product([(dtype, dtype), (dtype, np.dtype("f8"))], (0, 1, 4)):
        pair = noisy_pair(rng, 200, types, 3 * eps)
        check(*pair, ulps=ulps)
        if dtype.kind != "c":
            check(*pair, ulps=ulps, rtol=1.37 * eps)
            check(*sprinkle(rng, pair, 40, finite=False), ulps=ulps)


@pytest.mark.parametrize("dtype", FLOATS[:4], ids=str)
def test_neighbours_are_one_step_apart_all_along_a_small_type(dtype):
    codes = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    ladder = np.unique(widest(codes[np.isfinite(codes)])).astype(np.float64).astype(dtype)
    entry = entry_of(ladder[1:], ladder[:-1], ulps=1)
    assert (entry["pass"], entry["max_ulp"]) == (True, 1)
    assert entry_of(ladder[2:], ladder[:-2], ulps=1)["mismatches"] == ladder.size - 2
    assert entry_of(ladder[:1], ladder[-1:])["max_ulp"] == ladder.size - 1


@pytest.mark.parametrize("dtype", FLOATS + COMPLEXES, ids=str)
def test_exact_tells_the_two_zeros_apart_and_still_refuses_nan(dtype):
    actual, expected = as_type(np.array([[1, 0.0, np.nan], [1, -0.0, np.nan]]), dtype)
    assert entry_of(actual, expected, exact=True)["mismatches"] == 2
    entry = entry_of(actual, expected, exact=True, equal_nan=True)
    assert [item["index"] for item in entry["worst"]] == [[1]]
    assert entry_of(actual, actual.copy(), exact=True, equal_nan=True)["pass"]


@pytest.mark.parametrize("dtype", ["U3", "S2", "M8[s]", "m8[D]", "i2,u4"])
def test_what_is_not_a_number_is_compared_by_its_bytes(dtype):
    expected = np.arange(50).astype(dtype)
    actual = expected.copy()
    assert entry_of(actual, expected)["pass"]
    actual[[7, 41]] = expected[0]
    entry = entry_of(actual, expected, atol=1e9)
    assert (entry["pass"], entry["mismatches"], entry["max_abs"]) == (False, 2, None)
    assert [item["index"] for item in entry["worst"]] == [[7], [41]]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "c8"])
def test_no_figure_depends_on_the_threads_or_on_how_the_arrays_are_stored(tmp_path, dtype):
    rng = np.random.default_rng(8)
    shape, dtype = (1201, 7, 101), np.dtype(dtype)
    pair = noisy_pair(rng, np.prod(shape), (dtype, dtype), 1e-2)
    if dtype.kind != "i":
        pair[0][rng.integers(pair[0].size, size=4)] = np.nan
    actual, expected = (side.reshape(shape) for side in pair)
    reference = entry_of(actual, expected, threads=1)
    error = np.abs(actual.astype(np.complex128) - expected)
    assert reference["mean_abs"] == pytest.approx(
        np.nanmean(error), rel=3e-6 if dtype == "f4" else 1e-12
    )
    assert reference["equal"] + sum(b["count"] for b in reference["histogram"]) == np.sum(
        error >= 0
    )

    np.savez_compressed(tmp_path / "deflated.npz", x=actual)
    swapped = actual.astype(dtype.newbyteorder())
    sources = [
        actual,
        np.asfortranarray(actual),
        save_shards(tmp_path / "uneven", np.split(actual, [1, 1, 4, 700])),
        save_npy(tmp_path / "fortran.npy", np.asfortranarray(actual)),
        save_npy(tmp_path / "swapped.npy", swapped),
        f"{tmp_path}/deflated.npz:x",
    ]
    others = [expected, save_shards(tmp_path / "even", np.array_split(expected, 37))]
    for (source, other), threads in zip(
        itertools.product(sources, others), itertools.cycle((2, 3, 8))
    ):
        assert entry_of(source, other, threads=threads) == reference
