"""`load(dtype=...)` against NumPy's and ml_dtypes' `astype`, for every pair of types."""

import functools
import pickle
import platform
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw
from helpers import refused

EXTENSIONS = [np.dtype(getattr(ml_dtypes, n)) for n in ("float8_e4m3fn", "float8_e5m2", "bfloat16")]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = EXTENSIONS + [np.dtype(t) for t in (np.float16, np.float32, np.float64, np.longdouble)]
REALS = [np.dtype(bool), *INTEGERS, *FLOATS]
COMPLEXES = [np.dtype(t) for t in (np.complex64, np.complex128, np.clongdouble)]

# Elsewhere NumPy converts float16 in hardware, which changes the bits of a signalling NaN.
NAN_BITS_ARE_FIXED = platform.machine() == "x86_64"

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def all_codes(dtype):
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def float_ties(dtype):
    """The midpoints of every small float, the limits of every integer, and their neighbours."""
    points = [2.0 ** np.arange(65), [0, np.inf, np.nan]]
    for small in (t for t in FLOATS if t.itemsize <= 2):
        ladder = all_codes(small).astype(np.float64)
        ladder = np.unique(ladder[np.isfinite(ladder) & (ladder >= 0)])
        ladder = np.append(ladder, 2 * ladder[-1] - ladder[-2])
        points.append((ladder[:-1] + ladder[1:]) / 2)
    ties = np.concatenate(points).astype(dtype)
    near = np.concatenate([ties, *(np.nextafter(ties, dtype.type(end)) for end in (0, np.inf))])
    return np.concatenate([near, -near])


def integer_ties(dtype):
    powers = np.uint64(1) << np.arange(64, dtype=np.uint64)
    ties = (powers[:, None] | powers).ravel()
    near = np.concatenate([ties - 1, ties, ties + 1])
    return np.concatenate([near, -near]).astype(dtype)


@functools.cache
def inputs(dtype):
    if dtype.kind == "b":
        return np.array([False, True] * 50)
    if dtype.kind == "c":
        return inputs(np.finfo(dtype).dtype).view(dtype)
    if dtype.itemsize <= 2:
        return all_codes(dtype)
    if dtype.itemsize > 8:
        return float_ties(dtype)
    noise = np.frombuffer(np.random.default_rng(0).bytes(50_000 * dtype.itemsize), dtype)
    return np.concatenate([integer_ties(dtype) if dtype in INTEGERS else float_ties(dtype), noise])


def fits(values, integer):
    whole = np.trunc(values.astype(np.longdouble))
    limits = np.iinfo(integer)
    return (whole >= np.longdouble(limits.min)) & (whole <= np.longdouble(limits.max))


def overflows(values, target):
    """Where NumPy wraps a value, or makes infinity or NaN of a finite one."""
    if target in INTEGERS:
        return ~fits(values, target)
    if values.dtype.kind == "c":
        parts = overflows(values.view(values.real.dtype), np.finfo(target).dtype)
        return parts.reshape(-1, 2).any(axis=1)
    return np.isfinite(values) & ~np.isfinite(values.astype(target))


def load_as(folder: Path, values, target, **options):
    path = folder / "values.npy"
    if values.dtype in EXTENSIONS:
        np.save(path, values.view(f"V{values.itemsize}"))
        return sw.load(path, dtype=target, stored_as=values.dtype, **options)
    np.save(path, values)
    return sw.load(path, dtype=target, **options)


def assert_identical(actual, expected):
    assert actual.dtype == expected.dtype
    if expected.dtype.kind == "c":
        actual, expected = (a.view(a.real.dtype) for a in (actual, expected))
    if expected.itemsize > 8 or (expected.dtype in FLOATS and not NAN_BITS_ARE_FIXED):
        # By value: NumPy leaves the padding of a long double undefined.
        np.testing.assert_array_equal(actual.astype(np.longdouble), expected.astype(np.longdouble))
        np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected))
    else:
        bits = f"u{expected.itemsize}"
        np.testing.assert_array_equal(actual.view(bits), expected.view(bits))


every_pair = pytest.mark.parametrize(
    ("source", "target"),
    [(s, t) for s in REALS for t in REALS + COMPLEXES]
    + [(s, t) for s in COMPLEXES for t in COMPLEXES],
    ids=str,
)


@every_pair
def test_a_cast_gives_the_bits_of_astype_or_refuses_an_overflow(tmp_path, source, target):
    values = inputs(source)
    too_large = overflows(values, target)
    good, bad = values[~too_large], values[too_large]
    assert_identical(load_as(tmp_path, good, target), good.astype(target))

    by_size = np.argsort(np.abs(bad.astype(np.clongdouble)))
    for index in [*by_size[:3], *by_size[-1:]]:
        with refused("values.npy", f"row {len(good)}", "cannot hold"):
            load_as(tmp_path, np.concatenate([good, bad[index : index + 1]]), target)


@every_pair
def test_allow_overflow_gives_the_bits_of_astype(tmp_path, source, target):
    values = inputs(source)
    if source in FLOATS and target in INTEGERS:  # For the rest, NumPy warns of an invalid value.
        values = values[fits(values, target) | fits(values, "i8" if target.itemsize == 8 else "i4")]
    actual = load_as(tmp_path, values, target, allow_overflow=True)
    if target in INTEGERS and source in [*EXTENSIONS, np.dtype(np.longdouble)]:
        # Their own casts give zeros, where those of the usual floats wrap.
        whole = values.astype(np.longdouble)
        values = np.where(whole < 0, whole.astype("i8").view("u8"), whole.astype("u8"))
    assert_identical(actual, values.astype(target))


OVERFLOWS = [
    (np.int32(70000), "uint16", "70000", "4464"),
    (np.int8(-1), "uint64", "-1", "18446744073709551615"),
    (np.uint64(2**63 + 1), "int64", "9223372036854775809", "-9223372036854775807"),
    (np.float32(7e4), "float16", "70000", "inf"),
    (np.float32(500), "float8_e4m3fn", "500", "nan"),
    (np.float32(3.4e38), "bfloat16", "3.4e+38", "inf"),
    (np.float64(300.5), "uint8", "300.5", "44"),
    (np.complex128(2 - 1e300j), "complex64", "(2-1e+300j)", "(2-infj)"),
]


def save_with(folder, value):
    """Two shards of ones, with `value` in row 7 of the second."""
    data = np.ones((20, 3), value.dtype)
    data[17, 1] = value
    for number, part in enumerate(np.split(data, 2)):
        np.save(folder / f"shard_{number}.npy", part)
    return data


@pytest.mark.parametrize(("value", "target", "shown", "result"), OVERFLOWS, ids=str)
def test_an_overflow_names_its_file_value_and_row(tmp_path, value, target, shown, result):
    save_with(tmp_path, value)
    with refused("shard_1.npy") as caught:
        sw.load(tmp_path, dtype=target)
    assert f"the value {shown} in row 7, which {target} cannot hold" in str(caught.value)
    assert f"become {result} with --allow-overflow (allow_overflow=True)" in str(caught.value)


@pytest.mark.parametrize(("value", "target"), [case[:2] for case in OVERFLOWS], ids=str)
def test_allow_overflow_holds_for_an_open_array_and_its_pickle(tmp_path, value, target):
    expected = save_with(tmp_path, value).astype(target)
    for source in (tmp_path, sw.open(tmp_path)):
        array = sw.open(source, dtype=target, allow_overflow=True)
        assert_identical(array[:], expected)
        assert_identical(pickle.loads(pickle.dumps(array))[:], expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_allow_overflow_invents_no_integer(tmp_path, value):
    with refused("row 1", "no defined result"):
        load_as(tmp_path, np.array([1, value]), "int32", allow_overflow=True)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_no_flag_is_offered_where_it_would_not_help(tmp_path, value):
    with refused("row 1", "no defined result") as caught:
        load_as(tmp_path, np.array([1, value]), "int32")
    assert "allow_overflow" not in str(caught.value)


@pytest.mark.parametrize("width", [1, 3, 600, 70_000])
@pytest.mark.parametrize("target", ["uint16", "float16"])
def test_only_the_rows_that_are_asked_for_can_overflow(tmp_path, width, target):
    random = np.random.default_rng(width)
    data = random.integers(0, 2000, (700_000 // width, width), np.int32)
    bad = [1, len(data) // 2]
    data[bad, -1] = 70000
    sw.save(tmp_path, data, num_shards=3)
    array = sw.open(tmp_path, dtype=target)
    good = np.delete(np.arange(len(data)), bad)
    for rows in (good, good[::2], good[::700], random.choice(good, 5000 // width + 3)):
        assert_identical(array[rows], data[rows].astype(target))
    with refused("70000", "row 1"):
        array[[3, 1, 5]]


@pytest.mark.parametrize("target", ["int8", "uint64", "float16", "float32", "complex128"])
def test_any_nonzero_bool_byte_is_one(tmp_path, target):
    values = np.arange(256, dtype=np.uint8).view(bool)
    assert_identical(load_as(tmp_path, values, target), values.astype(target))


@pytest.mark.parametrize("source", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("value", "target"),
    [(np.nan, "int64"), (np.inf, "int64"), (-np.inf, "int32"), (-1, "uint32"), (128, "int8")],
)
def test_a_float_that_the_integer_cannot_hold_is_an_error(tmp_path, source, value, target):
    values = np.ones(10_000)
    values[7777] = value
    with pytest.raises(sw.Error):
        load_as(tmp_path, values.astype(source), target)


@pytest.mark.parametrize("source", COMPLEXES, ids=str)
@pytest.mark.parametrize("target", ["bool", "int32", "float64"])
def test_dropping_an_imaginary_part_is_an_error(tmp_path, source, target):
    with pytest.raises(sw.Error):
        load_as(tmp_path, np.array([1 + 2j], source), target)
