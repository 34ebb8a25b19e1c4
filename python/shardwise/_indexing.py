"""NumPy's indexing, for an array on disk.

Only the part of a key that falls on the first axis is interpreted here. The rows that it names are
read, that part is rewritten to name the same rows within what was read, and NumPy applies the whole
key to those. So the rules for mixing kinds of index are NumPy's own.
"""

import math
import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _dask, _dtypes, _native, _rows
from ._errors import BadIndexError, Error, InvalidError, WrongTypeError

Key: TypeAlias = tuple[Any, ...]

# How much is held at a time when only a part of each row is wanted.
BLOCK_BYTES = 32 << 20


def rows_per_block(array: _native.Array, block_bytes: int) -> int:
    row_bytes = math.prod(array.shape[1:]) * array.dtype.itemsize
    return max(1, block_bytes // max(1, row_bytes))


def _normalise(item: Any) -> Any:
    """None, Ellipsis, a slice, an int or an array, as NumPy would understand the item."""
    if item is None or item is Ellipsis or type(item) in (slice, int):
        return item
    if isinstance(item, np.ndarray):
        converted = np.asarray(item)
    elif isinstance(item, bool | np.bool_):
        return np.asarray(item)
    elif getattr(item, "ndim", 0) == 0 and hasattr(item, "__index__"):
        return operator.index(item)
    else:
        converted = np.asarray(item)
        if converted.size == 0:
            converted = converted.astype(np.intp)
    if converted.dtype.kind not in "iub":
        raise BadIndexError(
            "An index must be an integer, a slice, Ellipsis, None, or an array of integers or "
            f"booleans, not {type(item).__name__} (of {converted.dtype})."
        )
    return converted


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


def _replace(key: Key, position: int, item: Any) -> Key:
    return (*key[:position], item, *key[position + 1 :])


def _placeholder(array: _native.Array) -> NDArray[Any]:
    """An array of the same shape and type that takes no memory, for NumPy to judge a key on."""
    return np.broadcast_to(np.zeros((), _dtypes.to_numpy(array.dtype.name)), array.shape)


def _index_nothing(array: _native.Array, key: Key, refusal: str) -> Any:
    """For a key that names rows which are not there. NumPy accepts it if it selects nothing."""
    result = _placeholder(array)[key]
    if result.size:
        raise BadIndexError(refusal)
    return result


def _apply(rows: NDArray[Any], key: Any) -> Any:
    result = rows[key]
    # A small view would keep all the rows alive.
    if isinstance(result, np.ndarray) and result.base is not None and result.nbytes < rows.nbytes:
        return result.copy()
    return result


def _index_by_slice(array: _native.Array, key: Key, position: int, threads: int) -> Any:
    rows = _rows.resolve_slice(key[position], array.shape[0])
    key = _replace(key, position, slice(None))
    chosen = _rows.take_range(array, rows)
    step = rows_per_block(array, BLOCK_BYTES)
    if len(rows) > step and not any(isinstance(item, np.ndarray) for item in key):
        placeholder = _placeholder(chosen)
        wanted = placeholder[key]
        if wanted.size < placeholder.size:
            result = np.empty(wanted.shape, wanted.dtype)
            new_axes = (slice(None),) * key[:position].count(None)
            for begin in range(0, len(rows), step):
                block = _rows.read(_rows.take_range(array, rows[begin : begin + step]), threads)
                result[(*new_axes, slice(begin, begin + step))] = block[key]
            return result
    return _apply(_rows.read(chosen, threads), key)


def _index_by_array(array: _native.Array, key: Key, position: int, threads: int) -> Any:
    item, shape = key[position], array.shape
    if item.dtype.kind == "b":
        if item.shape[0] != shape[0]:
            refusal = f"The mask has {len(item)} entries, but the array {shape[0]} rows."
            return _index_nothing(array, key, refusal)
        rows = np.flatnonzero(item.any(axis=tuple(range(1, item.ndim))))
        if len(key) == item.ndim == 1:
            return _rows.read(_rows.take(array, rows), threads)
        rewritten = item[rows]
    else:
        try:
            rows = _rows.resolve_numbers(item, shape[0])
        except BadIndexError as error:
            return _index_nothing(array, key, str(error))
        if len(key) == 1 and item.ndim:
            return _rows.read(_rows.take(array, rows), threads).reshape(*item.shape, *shape[1:])
        rows, positions = np.unique(rows, return_inverse=True)
        rewritten = positions.reshape(item.shape)
    return _apply(_rows.read(_rows.take(array, rows), threads), _replace(key, position, rewritten))


def _names_fields(key: object) -> bool:
    return isinstance(key, str) or (
        isinstance(key, list) and any(isinstance(k, str) for k in key[:1])
    )


def _index(array: _native.Array, key: Any, threads: int) -> Any:
    if type(key) is slice and array.shape:
        rows = _rows.resolve_slice(key, array.shape[0])
        return _rows.read(_rows.take_range(array, rows), threads)
    shape = array.shape
    if not shape or _names_fields(key):
        _placeholder(array)[key]  # so that a bad key fails before the read
        return _apply(_rows.read(array, threads), key)

    items = tuple(map(_normalise, key if isinstance(key, tuple) else (key,)))
    items, position = _locate_rows(items, len(shape))
    item = items[position]
    if isinstance(item, int):
        _rows.check_bounds(item, item, shape[0])
        row = item % shape[0]
        return _apply(_rows.read(array.slice(row, row + 1), threads), _replace(items, position, 0))
    if isinstance(item, slice):
        return _index_by_slice(array, items, position, threads)
    return _index_by_array(array, items, position, threads)


def index(array: _native.Array, key: Any, threads: int) -> Any:
    try:
        return _index(array, key, threads or _dask.default_threads())
    except Error:
        raise
    except (IndexError, OverflowError) as error:
        raise BadIndexError(str(error)) from None
    except TypeError as error:
        raise WrongTypeError(str(error)) from None
    except (KeyError, ValueError) as error:
        raise InvalidError(str(error)) from None
