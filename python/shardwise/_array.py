"""`Array`: rows on demand."""

import abc
import math
import os
import pickle
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _arguments, _dask, _dtypes, _native, _rows
from ._errors import InvalidError, WrongTypeError

if TYPE_CHECKING:
    from ._views import Views

# Enough for a parallel read, and little enough that the first row comes at once.
_ITERATION_BYTES = 8 << 20


class Shard(NamedTuple):
    """One file of an array."""

    name: str
    rows: int


def to_shards(pairs: list[tuple[bytes, int]]) -> tuple[Shard, ...]:
    return tuple(Shard(os.fsdecode(name), rows) for name, rows in pairs)


class NotAnArrayError(InvalidError, AttributeError):
    """A ragged corpus was asked for its shape, which `hasattr` may do too."""


def describe(sources: Sequence[bytes]) -> str:
    """For messages, and so without the secrets that an address may hold."""
    first, others = repr(os.fsdecode(_native.shown(sources[0]))), len(sources) - 1
    return f"{first} and {others} more" if others else first


class Provider(abc.ABC):
    """A picklable object that can stand for an `Array`, such as a recipe or a corpus."""

    __slots__ = ("__weakref__", "_threads")
    _threads: int

    @abc.abstractmethod
    def _native_array(self) -> _native.Array: ...

    def _as_array(self) -> "Array":
        return Array._make(_native.OpenedArray(self._native_array()), self, self._threads)

    @property
    def shape(self) -> tuple[int, ...]:
        try:
            return tuple(self._native_array().shape)
        except InvalidError as error:
            raise NotAnArrayError(str(error)) from None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[np.float32]:
        return np.dtype(np.float32)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InvalidError(
                f"A {type(self).__name__} is not in memory, so copy=False cannot be honoured."
            )
        return self._as_array().__array__(dtype)

    def __dask_tokenize__(self) -> str:
        folders = [shard.name for shard in getattr(self, "shards", ())]
        return _dask.token(pickle.dumps(self), _dask.stamps(folders))


def open_options(
    dtype: object = None,
    stored_as: object = None,
    allow_gaps: object = False,
    verify: object = True,
    allow_overflow: object = False,
) -> _native.OpenOptions:
    return _native.OpenOptions(
        _dtypes.parse("dtype", dtype),
        _dtypes.parse_stored_as(stored_as),
        _arguments.flag("allow_gaps", allow_gaps),
        _arguments.flag("verify", verify),
        _arguments.flag("allow_overflow", allow_overflow),
    )


def with_layout(
    options: _native.OpenOptions,
    axis: object,
    stack: object,
    raw: object,
    row_shape: object,
    offset: object,
    mmap: object = False,
) -> _native.OpenOptions:
    """Adds the arguments that say how files make an array."""
    return options.with_layout(
        _arguments.optional_integer("axis", axis, -_arguments.MOST_AXES, _arguments.MOST_AXES),
        _arguments.flag("stack", stack),
        _with_byte_order("raw", raw),
        None if row_shape is None else _arguments.integers("row_shape", row_shape),
        _arguments.optional_integer("offset", offset),
        _arguments.flag("mmap", mmap),
    )


def _with_byte_order(name: str, value: Any) -> str | None:
    parsed = _dtypes.parse(name, value)
    if parsed is None:
        return None
    try:
        return _dtypes.describe(np.dtype(value))
    except TypeError:  # A type that NumPy lacks, or PyTorch's name for one.
        return parsed.name


class _HasShape(Protocol):
    @property
    def _handle(self) -> _native.Array | _native.DeviceArray: ...


class Shaped:
    """What NumPy's arrays say about themselves."""

    __slots__ = ()

    @property
    def shape(self: _HasShape) -> tuple[int, ...]:
        return tuple(self._handle.shape)

    @property
    def dtype(self: _HasShape) -> np.dtype[Any]:
        return _dtypes.to_numpy(self._handle.dtype.name)

    @property
    def ndim(self: _HasShape) -> int:
        return len(self._handle.shape)

    @property
    def nbytes(self: _HasShape) -> int:
        """The memory that all of it takes once it is loaded."""
        return math.prod(self._handle.shape) * self._handle.dtype.itemsize

    def __len__(self: _HasShape) -> int:
        if not self._handle.shape:
            raise WrongTypeError("A 0-d array has no length.")
        return self._handle.shape[0]


class Array(Shaped):
    """An array on disk whose rows are read when they are indexed. `shardwise.open` makes one.

    It takes any index that NumPy does, and gives what NumPy would, in new memory. It holds no file
    open, and may be shared by threads, inherited through a fork, and pickled.
    """

    __slots__ = ("__weakref__", "_handle", "_opened", "_provider", "_threads")
    _handle: _native.Array
    _opened: _native.OpenedArray
    _provider: Provider | None
    _threads: int

    def __init__(self, *_args: object, **_kwargs: object) -> None:
        raise WrongTypeError("An Array is made by shardwise.open(source).")

    @classmethod
    def _make(cls, opened: _native.OpenedArray, provider: Provider | None, threads: int) -> "Array":
        self = cls.__new__(cls)
        self._opened, self._provider, self._threads = opened, provider, threads
        self._handle = opened.array()
        return self

    def _under(self, options: _native.OpenOptions, threads: int) -> "Array":
        """With the options of `open` or `load`."""
        return Array._make(self._opened.with_options(options), self._provider, threads)

    def _name(self) -> str:
        return describe(self._opened.sources()) if self._provider is None else repr(self._provider)

    @property
    def size(self) -> int:
        return math.prod(self._handle.shape)

    @property
    def shards(self) -> tuple[Shard, ...]:
        """The files, in order."""
        if _dask.is_asking():
            return None  # type: ignore[return-value]  # Dask would take them for Zarr's.
        return to_shards(self._handle.shards())

    @property
    def view(self) -> "Views":
        """Makes other Arrays of this one, and reads nothing: `ds.view[:, 2:4]`, `ds.view.T`."""
        from ._views import Views  # That module builds on this one.

        return Views(self)

    chunks = _dask.WholeRows()

    def __getitem__(self, key: Any) -> Any:
        return _rows.index(self._handle, key, self._threads)

    def __getitems__(self, keys: Sequence[Any]) -> list[Any]:
        """PyTorch's DataLoader asks for a batch here, which is then one read and not one a row."""
        if all(type(key) is int or isinstance(key, np.integer) for key in keys):
            return list(self[list(keys)])
        return [self[key] for key in keys]

    def __iter__(self) -> Iterator[Any]:
        step = _rows.rows_per_block(self._handle, _ITERATION_BYTES)
        return (row for begin in range(0, len(self), step) for row in self[begin : begin + step])

    def __contains__(self, value: object) -> bool:
        step = _rows.rows_per_block(self._handle, _ITERATION_BYTES)
        return any(value in self[begin : begin + step] for begin in range(0, len(self), step))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InvalidError(
                "A shardwise.Array is on disk, so copy=False cannot be honoured. "
                "shardwise.load(source, mmap=True) gives an array without copying."
            )
        return np.asarray(_rows.read(self._handle, self._threads), dtype)

    def __repr__(self) -> str:
        return (
            f"<shardwise.Array {self._name()}: shape={self.shape}, "
            f"dtype={self._handle.dtype.name}, shards={len(self._handle.shards())}>"
        )

    def __copy__(self) -> "Array":
        return self

    def __deepcopy__(self, memo: object) -> "Array":
        return self

    def __dask_tokenize__(self) -> str:
        # The packed form has each file's path, size and time, and what is done to its values.
        provided = None if self._provider is None else self._provider.__dask_tokenize__()
        return _dask.token(self._opened.pack(), provided)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._opened.pack(), self._provider, self._threads

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if isinstance(state[0], bytes):
            packed, self._provider, self._threads = state
            base = None if self._provider is None else self._provider._native_array()
            self._opened = _native.OpenedArray.unpack(packed, base, self._threads)
        else:
            self._open_as_first_release(state)
        self._handle = self._opened.array()

    def _open_as_first_release(self, state: tuple[Any, ...]) -> None:
        """From what release 0.1.0 pickled."""
        (sources, *options, casts, self._provider), self._threads, shape, dtype, _ = state
        types = [name and _native.DType.parse(name) for name in (*options[:2], *casts)]
        if self._provider is None:
            first = _native.OpenOptions(types[0], types[1], options[2], True, False)
            self._opened = _native.open(sources, first, self._threads, False)
        else:
            self._opened = _native.OpenedArray(self._provider._native_array())
        for cast in types[2:]:
            later = _native.OpenOptions(cast, None, False, True, False)
            self._opened = self._opened.with_options(later)
        self._opened.require_spec(_native.DType.parse(dtype), shape)
