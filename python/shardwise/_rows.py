"""Choosing rows of an array, and bringing them into NumPy.

The library plans every read. This module translates Python's keys for it.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _dask, _dtypes, _native
from ._errors import BadIndexError, Error, InvalidError, WrongTypeError

Rows: TypeAlias = slice | Sequence[int] | NDArray[np.integer[Any]] | NDArray[np.bool_]


def select(array: _native.Array, rows: Any) -> _native.Array:
    """Applies `load`'s argument `rows`."""
    if not array.shape:
        raise InvalidError("rows cannot be chosen from a 0-d array.")
    if isinstance(rows, range) and rows:
        for row in sorted((rows[0], rows[-1])):
            array.index((row,))  # Unlike a slice, a range must name rows that exist.
        if min(rows[0], rows[-1]) >= 0:
            rows = slice(rows.start, rows.stop if rows.stop >= 0 else None, rows.step)
    if isinstance(rows, slice):
        return array.index((rows,))[0]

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
        array.index((int(numbers.max()),))
    return array.take(rows_named(numbers, array.shape[0]))


def read(
    array: _native.Array,
    threads: int,
    progress: bool = False,
    settings: _native.LoadSettings | None = None,
    *,
    shape: Sequence[int] | None = None,
) -> NDArray[Any]:
    # First, so that a type that NumPy lacks is reported before anything is read.
    dtype = _dtypes.to_numpy(array.dtype.name)
    loaded = _native.load(array, threads, progress, settings)
    return np.ndarray(array.shape if shape is None else shape, dtype, buffer=loaded)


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


Key: TypeAlias = tuple[Any, ...]


def rows_per_block(array: _native.Array, block_bytes: int) -> int:
    row_bytes = math.prod(array.shape[1:]) * array.dtype.itemsize
    return max(1, block_bytes // max(1, row_bytes))


def rows_named(item: NDArray[Any], length: int) -> NDArray[np.uint64]:
    """By a mask, or by integers of any type. As in NumPy, 2**64 - 1 in an array of them is -1."""
    if item.dtype.kind == "b":
        return _native.rows_in_mask(np.ascontiguousarray(item).view(np.uint8), length)
    return _native.rows_by_number(np.ascontiguousarray(item, np.int64), length)


def _normalise(item: Any) -> Any:
    """None, Ellipsis, a slice, an int or an array, as NumPy would understand the item."""
    if item is None or item is Ellipsis or type(item) in (slice, int):
        return item
    is_plain = not isinstance(item, np.ndarray | bool | np.bool_)
    if is_plain and getattr(item, "ndim", 0) == 0 and hasattr(item, "__index__"):
        return operator.index(item)
    converted = np.asarray(item)
    if is_plain and converted.size == 0:
        converted = converted.astype(np.intp)
    if converted.dtype.kind not in "iub":
        raise BadIndexError(
            "An index must be an integer, a slice, Ellipsis, None, or an array of integers or "
            f"booleans, not {type(item).__name__} (of {converted.dtype})."
        )
    return converted if converted.ndim or converted.dtype.kind == "b" else int(converted)


def _axes_used(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return item.ndim if isinstance(item, np.ndarray) and item.dtype.kind == "b" else 1


def _locate_rows(key: Key, ndim: int) -> tuple[Key, int]:
    """The key with the first axis spelled out, and the position of the item that falls on it."""
    unnamed = ndim - sum(map(_axes_used, key))
    if unnamed < 0:
        raise BadIndexError(f"Too many indices: {ndim - unnamed} for an array of {ndim} axes.")
    for position, item in enumerate(key):
        if item is Ellipsis and unnamed:
            return (*key[:position], slice(None), *key[position:]), position
        if _axes_used(item):
            return key, position
    return (*key, slice(None)), len(key)


def _placeholder(array: _native.Array) -> NDArray[Any]:
    """An array of the same shape and type that takes no memory, for NumPy to judge a key on."""
    return np.broadcast_to(np.zeros((), _dtypes.to_numpy(array.dtype.name)), array.shape)


def _apply(rows: NDArray[Any], key: Any) -> Any:
    result = rows[key]
    # A small view would keep all the rows alive.
    if isinstance(result, np.ndarray) and result.base is not None and result.nbytes < rows.nbytes:
        return result.copy()
    return result


def _index_with_arrays(array: _native.Array, key: Key, threads: int) -> Any:
    """Reads the rows that the key names, and lets NumPy apply the rest of the key to those."""
    shape = array.shape
    key, position = _locate_rows(key, len(shape))
    item = key[position]
    if not isinstance(item, np.ndarray):
        chosen, _ = array.index((item,))
        within: Any = slice(None) if isinstance(item, slice) else 0
    else:
        try:
            rows = rows_named(item, shape[0])
        except BadIndexError:
            # NumPy accepts rows that are not there if the key as a whole selects nothing.
            if (nothing := _placeholder(array)[key]).size:
                raise
            return nothing
        is_mask = item.dtype.kind == "b"
        if len(key) == 1 and not (is_mask and item.ndim > 1):
            lead = rows.shape if is_mask else item.shape
            return read(array.take(rows), threads, shape=(*lead, *shape[1:]))
        if is_mask:
            within = item[rows]
        else:
            rows, positions = _native.distinct_rows(rows)
            within = positions.view(np.int64).reshape(item.shape)
        chosen = array.take(rows)
    return _apply(read(chosen, threads), (*key[:position], within, *key[position + 1 :]))


def _names_fields(key: object) -> bool:
    return isinstance(key, str) or (
        isinstance(key, list) and any(isinstance(k, str) for k in key[:1])
    )


def _index(array: _native.Array, key: Any, threads: int) -> Any:
    if not _names_fields(key):
        key = tuple(map(_normalise, key)) if isinstance(key, tuple) else (_normalise(key),)
        if np.ndarray not in map(type, key):
            elements, shape = array.index(key)
            result = read(elements, threads, shape=shape)
            return result if shape or Ellipsis in key else result[()]
        if array.shape:
            return _index_with_arrays(array, key, threads)
    _placeholder(array)[key]  # so that a bad key fails before the read
    return _apply(read(array, threads), key)


def index(array: _native.Array, key: Any, threads: int) -> Any:
    try:
        return _index(array, key, threads or _dask.default_threads(key))
    except Error:
        raise
    except (IndexError, OverflowError) as error:
        raise BadIndexError(str(error)) from None
    except TypeError as error:
        raise WrongTypeError(str(error)) from None
    except (KeyError, ValueError) as error:
        raise InvalidError(str(error)) from None
