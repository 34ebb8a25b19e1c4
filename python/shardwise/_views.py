"""Arrays made of other arrays: `Array.view`, `concatenate` and `stack`. Nothing here reads."""

import math
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _arguments, _dask, _memory, _native, _rows, _save, _verbs
from ._array import Array, Provider, open_options
from ._errors import BadIndexError, InvalidError, WrongTypeError

# Flattening copies a join's list of parts, so a longer one stays whole.
_MOST_FLATTENED = 1024


def _indexed(parts: list[_native.Array], key: _rows.Key) -> _native.Array:
    (array,) = parts
    if key and isinstance(key[0], np.ndarray):
        array, key = _rows.select(array, key[0]), (slice(None), *key[1:])
    elements, shape = array.index(key)
    return elements.reshape(shape)


# Users keep pickles, which have these names and the arguments that go with them.
_STEPS: dict[str, Callable[[list[_native.Array], Any], _native.Array]] = {
    "index": _indexed,
    "transpose": lambda parts, axes: parts[0].transpose(axes),
    "reshape": lambda parts, shape: parts[0].reshape(shape),
    "concatenate": _native.concatenate,
    "stack": _native.stack,
}


class _Step(Provider):
    """One operation on some Arrays. It is pickled as those, and the library collapses the views."""

    __slots__ = ("_argument", "_operation", "_parts")

    def __init__(self, operation: str, parts: Sequence[Array], argument: object) -> None:
        self._operation, self._parts, self._argument = operation, tuple(parts), argument
        self._threads = max(part._threads for part in parts)

    def _native_array(self) -> _native.Array:
        return _STEPS[self._operation]([part._handle for part in self._parts], self._argument)

    def __repr__(self) -> str:
        first, others = self._parts[0]._name().removeprefix("a view of "), len(self._parts) - 1
        return f"a view of {first}" + (f" and {others} more" if others else "")

    def __dask_tokenize__(self) -> str:
        parts = [part.__dask_tokenize__() for part in self._parts]
        return _dask.token(self._operation, pickle.dumps(self._argument), parts)


class _InMemory(Provider):
    """The caller's own array or tensor, which is not copied."""

    __slots__ = ("_value",)

    def __init__(self, value: Any) -> None:
        self._value, self._threads = value, 0

    def _native_array(self) -> _native.Array:
        return _memory.view(self._value)

    def __repr__(self) -> str:
        return f"<{_arguments.type_name(self._value)}>"

    def __dask_tokenize__(self) -> str:
        return _save.digest(self._value)


class Views:
    """What `Array.view` gives. Each member makes an `Array` as NumPy's would a view."""

    __slots__ = ("_array",)
    __iter__ = None  # Python would otherwise iterate by indexing.

    def __init__(self, array: Array) -> None:
        self._array = array

    def _then(self, operation: str, argument: object) -> Array:
        return _Step(operation, [self._array], argument)._as_array()

    def __getitem__(self, key: Any) -> Array:
        """Takes integers, slices, `...` and `None`; and first, row numbers or a mask of rows."""
        items = [_rows.normalise(item) for item in (key if isinstance(key, tuple) else (key,))]
        for at, item in enumerate(items):
            if not isinstance(item, np.ndarray):
                continue
            if at > 0 or item.ndim != 1:
                raise BadIndexError(
                    "A view takes an array only as its first index, and of one axis. Index the "
                    "Array itself, or join slices of it with shardwise.concatenate."
                )
            items[at] = item.copy()  # The caller may change it before this is pickled.
        return self._then("index", tuple(items))

    @property
    def T(self) -> Array:
        return self.transpose()

    def transpose(self, *axes: int | Sequence[int] | None) -> Array:
        """With no axes, it reverses them."""
        count = self._array.ndim
        given = axes[0] if len(axes) == 1 else axes or None
        if given is None:
            return self._then("transpose", list(reversed(range(count))))
        numbers = _arguments.integers("axes", given, -_arguments.MOST_AXES)
        return self._then("transpose", [_arguments.axis(axis, count) for axis in numbers])

    def reshape(self, *shape: int | Sequence[int]) -> Array:
        """In C order. One length may be -1, for whatever is left."""
        lengths = _arguments.integers("shape", shape[0] if len(shape) == 1 else shape, -1)
        if -1 in lengths:
            known = math.prod(length for length in lengths if length != -1)
            if lengths.count(-1) > 1 or not known or self._array.size % known:
                raise InvalidError(
                    f"{self._array._name()} has shape {self._array.shape}, so it cannot be "
                    f"reshaped to {tuple(lengths)}."
                )
            lengths[lengths.index(-1)] = self._array.size // known
        return self._then("reshape", lengths)

    def astype(self, dtype: _verbs.Type, *, allow_overflow: bool = False) -> Array:
        """As the arguments of these names do in `shardwise.open`."""
        if dtype is None:
            raise WrongTypeError('dtype must be a data type, such as "float32", not None.')
        options = open_options(dtype, allow_overflow=allow_overflow)
        return self._array._under(options, self._array._threads)


def as_array(data: Any, threads: int | None = None) -> Array:
    """A source, opened; or the caller's memory, not copied."""
    if _verbs.is_source(data):
        return _verbs.open(data, threads=threads)
    return _InMemory(data)._as_array()


def _parts_of(arrays: object) -> list[Array]:
    is_one = _arguments.is_path(arrays) or isinstance(arrays, Array | Provider | Mapping)
    if is_one or not isinstance(arrays, Iterable):
        raise WrongTypeError(
            f"arrays must be a list of arrays or sources, not {_arguments.type_name(arrays)}. To "
            "join the files of one source, open it with axis= or stack=True."
        )
    parts = [as_array(item) for item in arrays]
    if not parts:
        raise InvalidError("arrays is empty. It must have at least one array.")
    wanted = parts[0]._handle.dtype.name
    for position, part in enumerate(parts):
        if (own := part._handle.dtype.name) != wanted:
            raise InvalidError(
                f"arrays[{position}] has dtype {own}, but arrays[0] has {wanted}.\nCast it first: "
                "an Array with .view.astype, a source with shardwise.open(source, dtype=...)."
            )
    return parts


def _pieces_of(part: Array, axis: int) -> Sequence[Array]:
    """A join that is extended in a loop must not nest, or it would be too deep to pickle."""
    step = part._provider
    if not isinstance(step, _Step) or step._operation != "concatenate" or step._argument != axis:
        return [part]
    is_flattened = part._opened.is_its_base and len(step._parts) < _MOST_FLATTENED
    return step._parts if is_flattened else [part]


def concatenate(arrays: Iterable[_verbs.Data], axis: int = 0) -> Array:
    """Joins Arrays, sources and arrays in memory along an axis, and reads nothing.

    They must have one type. What is in memory is not copied, so a change to it shows in the result.
    """
    parts = _parts_of(arrays)
    axis = _arguments.axis(axis, parts[0].ndim)
    step = _Step("concatenate", [piece for part in parts for piece in _pieces_of(part, axis)], axis)
    step._threads = max(part._threads for part in parts)
    return step._as_array()


def stack(arrays: Iterable[_verbs.Data], axis: int = 0) -> Array:
    """As `concatenate`, but along a new axis, which is `axis` in the result."""
    parts = _parts_of(arrays)
    return _Step("stack", parts, _arguments.axis(axis, parts[0].ndim + 1))._as_array()
