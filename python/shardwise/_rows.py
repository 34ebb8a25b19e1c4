"""Choosing rows of an array, and bringing them into NumPy."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _dtypes, _native
from ._errors import BadIndexError, InvalidError, WrongTypeError

Rows: TypeAlias = slice | Sequence[int] | NDArray[np.integer[Any]] | NDArray[np.bool_]


def resolve_slice(rows: slice, length: int) -> range:
    try:
        return range(length)[rows]
    except TypeError:
        raise WrongTypeError(f"The bounds of {rows} must be integers or None.") from None
    except ValueError:
        raise InvalidError("The step of a slice cannot be zero.") from None


def check_bounds(lowest: int, highest: int, length: int) -> None:
    if lowest < -length or highest >= length:
        row = lowest if lowest < -length else highest
        raise BadIndexError(f"Row {row} is out of range: the array has {length} rows.")


def resolve_numbers(numbers: NDArray[Any], length: int) -> NDArray[np.int64]:
    """The rows that integers of any type mean, with the negative ones counted from the end."""
    if numbers.size == 0:
        return np.empty(numbers.shape, np.int64)
    if numbers.ndim:  # As in NumPy, where 2**64 - 1 in an array of indices is -1.
        numbers = numbers.astype(np.int64, copy=False)
    lowest = int(numbers.min())
    check_bounds(lowest, int(numbers.max()), length)
    wide = numbers.astype(np.int64, copy=False)
    return np.where(wide < 0, wide + length, wide) if lowest < 0 else wide


def take(array: _native.Array, rows: NDArray[np.int64]) -> _native.Array:
    return array.take(rows.ravel().view(np.uint64))


def take_range(array: _native.Array, rows: range) -> _native.Array:
    if not rows:
        return array.slice(0, 0)
    if rows.step == 1 or len(rows) == 1:
        return array.slice(rows[0], rows[-1] + 1)
    return take(array, rows.start + rows.step * np.arange(len(rows), dtype=np.int64))


def select(array: _native.Array, rows: Any) -> _native.Array:
    """Applies `load`'s argument `rows`."""
    if not array.shape:
        raise InvalidError("rows cannot be chosen from a 0-d array.")
    length = array.shape[0]
    if isinstance(rows, slice):
        return take_range(array, resolve_slice(rows, length))
    if isinstance(rows, range):
        lowest, highest = sorted((rows[0], rows[-1])) if rows else (0, -1)
        check_bounds(lowest, highest, length)
        if lowest >= 0:
            return take_range(array, rows)

    expected = "rows must be a slice, a range, or a 1-D sequence of integers or booleans"
    try:
        numbers = np.asarray(rows)
    except (TypeError, ValueError) as error:
        raise WrongTypeError(f"{expected}: {error}") from None
    if numbers.ndim == 0:
        raise WrongTypeError(f"{expected}, not {rows!r}.")
    if numbers.ndim > 1 or (numbers.dtype.kind not in "iub" and numbers.size):
        raise WrongTypeError(f"{expected}, but it is {numbers.ndim}-D and holds {numbers.dtype}.")
    if numbers.dtype.kind == "u" and numbers.size:  # These are row numbers, and never wrap.
        check_bounds(0, int(numbers.max()), length)
    if numbers.dtype.kind != "b":
        return take(array, resolve_numbers(numbers, length))
    if len(numbers) != length:
        raise BadIndexError(f"The mask has {len(numbers)} entries, but the array {length} rows.")
    return take(array, np.flatnonzero(numbers))


def read(
    array: _native.Array,
    threads: int,
    progress: bool = False,
    settings: _native.LoadSettings | None = None,
) -> NDArray[Any]:
    # First, so that a type that NumPy lacks is reported before anything is read.
    dtype = _dtypes.to_numpy(array.dtype.name)
    return np.ndarray(array.shape, dtype, buffer=_native.load(array, threads, progress, settings))


def read_widened(array: _native.Array) -> NDArray[Any]:
    """A copy in a type that NumPy has and saves: bfloat16 and float8 fit exactly in float32."""
    if array.dtype.name in _dtypes.NOT_IN_NUMPY:
        array = array.cast(_native.DType.parse("float32"), False)
    return read(array, 1)


def map_read_only(
    array: _native.Array, threads: int, progress: bool, settings: _native.LoadSettings | None
) -> NDArray[Any]:
    dtype = _dtypes.to_numpy(array.dtype.name)
    return np.ndarray(array.shape, dtype, buffer=_native.map(array, threads, progress, settings))
