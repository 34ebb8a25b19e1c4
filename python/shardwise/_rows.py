"""Choosing rows of an array, and bringing them into NumPy.

The library plans every read. This module translates Python's keys for it.
"""

import contextlib
import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _dask, _dtypes, _native
from ._errors import BadIndexError, Error, InvalidError, WrongTypeError

Rows: TypeAlias = slice | Sequence[int] | NDArray[np.integer[Any]] | NDArray[np.bool_]

# An index that picks from within rows reads them in blocks of this size, and keeps what it names.
_BLOCK_BYTES = 16 << 20
_MOST_PASSES = 8
# It reads its positions on an axis as a few runs, which are at least this far apart.
_MOST_RUNS = 16
_SMALLEST_GAP_BYTES = 8 << 10
# Planning that takes as long as reading this much.
_SMALLEST_PICKED_BYTES = 1 << 20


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
    return np.ndarray(array.shape if shape is None else shape, dtype, loaded)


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
    rows = max(1, block_bytes // max(1, row_bytes))
    if rows < (length := array.shape[0] if array.shape else 0) and array.wants_order:
        # Each block may cost a pass over a stream, so there are as few as in a verb's own loop.
        return max(rows, min(array.batch_rows, math.ceil(length / _MOST_PASSES)))
    return rows


def rows_named(item: NDArray[Any], length: int) -> NDArray[np.uint64]:
    """By a mask, or by integers of any type. As in NumPy, 2**64 - 1 in an array of them is -1."""
    if item.dtype.kind == "b":
        return _native.rows_in_mask(np.ascontiguousarray(item).view(np.uint8), length)
    return _native.rows_by_number(np.ascontiguousarray(item, np.int64), length)


def normalise(item: Any) -> Any:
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


def _runs_with(
    array: _native.Array, axis: int, positions: NDArray[np.intp]
) -> tuple[_native.Array, NDArray[np.intp]]:
    """A few runs of the axis that have all these ascending positions, and where those then are."""
    gaps = np.diff(positions) - 1
    widest = np.argsort(gaps)[1 - _MOST_RUNS :]
    item_bytes = math.prod(array.shape[axis + 1 :]) * array.dtype.itemsize
    cuts = np.sort(widest[gaps[widest] * item_bytes >= _SMALLEST_GAP_BYTES]) + 1
    if cuts.size and array.wants_order:  # Each run would take a pass of its own.
        cuts = cuts[:0]
    runs, places, length = [], [], 0
    for run in np.split(positions, cuts):
        begin, end = (int(run[0]), int(run[-1]) + 1) if run.size else (0, 0)
        runs.append(array.index((*[slice(None)] * axis, slice(begin, end)))[0])
        places.append(run - begin + length)
        length += end - begin
    return _native.concatenate(runs, axis), np.concatenate(places)


def _read_picked(
    array: _native.Array, picks: dict[int, NDArray[np.intp]], threads: int
) -> NDArray[Any]:
    """Only these ascending positions of some later axes, in little more memory than they take."""
    shape, places = array.shape, {}
    for axis, positions in picks.items():
        array, within = _runs_with(array, axis, positions)
        shape[axis] = len(positions)
        if array.shape[axis] > len(positions):
            places[axis] = within
    if not places:
        return read(array, threads)
    result = np.empty(shape, _dtypes.to_numpy(array.dtype.name))
    step = rows_per_block(array, _BLOCK_BYTES)
    for begin in range(0, len(result), step):
        block = read(array.slice(begin, min(len(result), begin + step)), threads)
        for axis, within in places.items():
            block = block.take(within, axis)
        result[begin : begin + step] = block
    return result


def _positions_named(item: NDArray[Any], axis: int, length: int) -> tuple[NDArray[np.intp], Any]:
    """Those of an axis, in order and once each, and the item that names the same among them."""
    if item.dtype.kind == "b":
        if len(item) != length:
            raise BadIndexError(f"The mask has {len(item)} entries, but axis {axis} has {length}.")
        return np.flatnonzero(item), item[item]
    numbers = item.astype(np.intp)
    for number in (numbers.min(), numbers.max()) if numbers.size else ():
        if not -length <= number < length:
            raise BadIndexError(f"Index {number} is out of range: axis {axis} has length {length}.")
    positions, places = _native.distinct_rows(rows_named(numbers, length))
    return positions.view(np.intp), places.view(np.intp).reshape(item.shape)


def _read_within_rows(rows: _native.Array, key: Key, position: int, threads: int) -> Any:
    """`rows[key]`, reading only what the items after `position`, that of the rows, name."""
    shape, rest = rows.shape, list(key)
    box: list[Any] = [slice(None)] * len(shape)
    picks = {}
    is_large = math.prod(shape) * rows.dtype.itemsize >= _SMALLEST_PICKED_BYTES
    axis = _axes_used(key[position])
    for at, item in enumerate(key[position + 1 :], position + 1):
        if item is Ellipsis:
            axis += len(shape) - sum(map(_axes_used, key))
        elif isinstance(item, slice | int):
            box[axis], rest[at] = item, slice(None) if isinstance(item, slice) else 0
        elif is_large and _axes_used(item) == 1:
            positions, among_them = _positions_named(item, axis, shape[axis])
            if (
                3 * len(positions) <= shape[axis]
            ):  # Or the extra copy would cost more than it saves.
                picks[axis], rest[at] = positions, among_them
        axis += _axes_used(item)
    return _apply(_read_picked(rows.index(tuple(box))[0], picks, threads), tuple(rest))


def _index_with_arrays(array: _native.Array, key: Key, threads: int) -> Any:
    """Reads what the key names on each axis, and lets NumPy arrange that."""
    shape = array.shape
    key, position = _locate_rows(key, len(shape))
    item = key[position]
    if not isinstance(item, np.ndarray):
        chosen, _ = array.index((item,))
        within: Any = slice(None) if isinstance(item, slice) else 0
    else:
        rows = rows_named(item, shape[0])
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
    key = (*key[:position], within, *key[position + 1 :])
    return _read_within_rows(chosen, key, position, threads)


def _names_fields(key: object) -> bool:
    return isinstance(key, str) or (
        isinstance(key, list) and any(isinstance(k, str) for k in key[:1])
    )


def _index(array: _native.Array, key: Any, threads: int) -> Any:
    # A batch of row numbers, which takes so little time that the general way would be felt.
    if type(key) is np.ndarray and key.ndim == 1 and key.dtype.kind in "iu":
        lengths = array.shape
        if lengths and all(lengths):
            return read(array.take_numbered(np.ascontiguousarray(key, np.int64)), threads)
    if not _names_fields(key):
        key = tuple(map(normalise, key)) if isinstance(key, tuple) else (normalise(key),)
        if np.ndarray not in map(type, key):
            elements, shape = array.index(key)
            result = read(elements, threads, shape=shape)
            return result if shape or Ellipsis in key else result[()]
        if array.shape:
            try:
                return _index_with_arrays(array, key, threads)
            except BadIndexError:
                # NumPy accepts positions that are not there if the whole key selects nothing.
                with contextlib.suppress(IndexError, OverflowError):
                    if not (nothing := _placeholder(array)[key]).size:
                        return nothing
                raise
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
