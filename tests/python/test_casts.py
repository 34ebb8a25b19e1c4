"""`load(dtype=...)` against NumPy's and ml_dtypes' `astype`, for every pair of types."""

import functools
import platform
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw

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


def load_as(folder: Path, values, target):
    path = folder / "values.npy"
    if values.dtype in EXTENSIONS:
        np.save(path, values.view(f"V{values.itemsize}"))
        return sw.load(path, dtype=target, stored_as=values.dtype)
    np.save(path, values)
    return sw.load(path, dtype=target)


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


@pytest.mark.parametrize(
    ("source", "target"),
    [(s, t) for s in REALS for t in REALS + COMPLEXES]
    + [(s, t) for s in COMPLEXES for t in COMPLEXES],
    ids=str,
)
def test_a_cast_gives_the_bits_of_astype(tmp_path, source, target):
    values = inputs(source)
    if source in FLOATS and target in INTEGERS:
        values = values[fits(values, target)]
    assert_identical(load_as(tmp_path, values, target), values.astype(target))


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
