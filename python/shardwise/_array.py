"""`Array`: rows on demand."""

import abc
import math
import os
import pickle
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _arguments, _dask, _dtypes, _indexing, _native, _packing, _rows
from ._errors import InvalidError, WrongTypeError
from ._properties import Shaped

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
        origin = Origin((), provider=self)
        return Array._make(self._native_array(), origin, self._threads)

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

    def __dask_tokenize__(self) -> str:
        folders = [shard.name for shard in getattr(self, "shards", ())]
        return _dask.token(pickle.dumps(self), _dask.stamps(folders))


class Reading(NamedTuple):
    """The arguments of `open` that say how files are read. Types go by their names."""

    dtype: str | None = None
    stored_as: str | None = None
    allow_gaps: bool = False
    verify: bool = True
    allow_overflow: bool = False

    @classmethod
    def parse(
        cls,
        dtype: object = None,
        stored_as: object = None,
        allow_gaps: object = False,
        verify: object = True,
        allow_overflow: object = False,
    ) -> "Reading":
        cast, stored = _dtypes.parse("dtype", dtype), _dtypes.parse_stored_as(stored_as)
        return cls(
            cast.name if cast else None,
            stored.name if stored else None,
            _arguments.flag("allow_gaps", allow_gaps),
            _arguments.flag("verify", verify),
            _arguments.flag("allow_overflow", allow_overflow),
        )

    def native(self) -> _native.OpenOptions:
        dtype = _native.DType.parse(self.dtype) if self.dtype else None
        stored_as = _native.DType.parse(self.stored_as) if self.stored_as else None
        return _native.OpenOptions(
            dtype, stored_as, self.allow_gaps, self.verify, self.allow_overflow
        )


class Origin(NamedTuple):
    """All that another process needs to open the same array."""

    sources: tuple[bytes, ...]
    reading: Reading = Reading()
    later_casts: tuple[tuple[str, bool], ...] = ()
    """Each one's type, and whether it allows overflow."""
    provider: Provider | None = None

    def open(self, threads: int, progress: bool = False) -> _native.Array:
        if self.provider is not None:
            array = self.provider._native_array()
        else:
            array = _native.open(self.sources, self.reading.native(), threads, progress)
        for name, allow_overflow in self.later_casts:
            array = array.cast(_native.DType.parse(name), allow_overflow)
        return array

    def __str__(self) -> str:
        if self.provider is not None:
            return repr(self.provider)
        return describe(self.sources)


class Array(Shaped):
    """An array on disk whose rows are read when they are indexed. `shardwise.open` makes one.

    It takes any index that NumPy does, and gives what NumPy would, in new memory. It holds no file
    open, and may be shared by threads, inherited through a fork, and pickled.
    """

    __slots__ = ("__weakref__", "_handle", "_origin", "_threads")
    _handle: _native.Array
    _origin: Origin
    _threads: int

    def __init__(self, *_args: object, **_kwargs: object) -> None:
        raise WrongTypeError("An Array is made by shardwise.open(source).")

    @classmethod
    def _make(cls, handle: _native.Array, origin: Origin, threads: int) -> "Array":
        self = cls.__new__(cls)
        self._handle, self._origin, self._threads = handle, origin, threads
        return self

    @property
    def size(self) -> int:
        return math.prod(self._handle.shape)

    @property
    def shards(self) -> tuple[Shard, ...]:
        """The files, in order."""
        if _dask.is_calling():
            return None  # type: ignore[return-value]  # Dask would take them for Zarr's.
        return to_shards(self._handle.shards())

    chunks = _dask.WholeRows()

    def __getitem__(self, key: Any) -> Any:
        return _indexing.index(self._handle, key, self._threads)

    def __getitems__(self, keys: Sequence[Any]) -> list[Any]:
        """PyTorch's DataLoader asks for a batch here, which is then one read and not one a row."""
        if all(type(key) is int or isinstance(key, np.integer) for key in keys):
            return list(self[list(keys)])
        return [self[key] for key in keys]

    def __iter__(self) -> Iterator[Any]:
        step = _indexing.rows_per_block(self._handle, _ITERATION_BYTES)
        return (row for begin in range(0, len(self), step) for row in self[begin : begin + step])

    def __contains__(self, value: object) -> bool:
        step = _indexing.rows_per_block(self._handle, _ITERATION_BYTES)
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
            f"<shardwise.Array {self._origin}: shape={self.shape}, "
            f"dtype={self._handle.dtype.name}, shards={len(self._handle.shards())}>"
        )

    def __copy__(self) -> "Array":
        return self

    def __deepcopy__(self, memo: object) -> "Array":
        return self

    def __dask_tokenize__(self) -> str:
        if (provider := self._origin.provider) is not None:
            return _dask.token(provider.__dask_tokenize__(), self._origin.later_casts)
        # The packed form has each file's path, size and time, and what is done to its values.
        return _dask.token(_packing.pack(self._handle))

    def __getstate__(self) -> tuple[Any, ...]:
        packed = None if self._origin.provider is not None else _packing.pack(self._handle)
        return tuple(self._origin), self._threads, self.shape, self._handle.dtype.name, packed

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        origin, self._threads, shape, dtype, packed = state
        if len(origin) == 6:  # Release 0.1.0 pickled it.
            sources, cast, stored_as, allow_gaps, casts, provider = origin
            reading = Reading(cast, stored_as, allow_gaps)
            origin = sources, reading, tuple((name, False) for name in casts), provider
        self._origin = Origin(*origin)
        self._handle = _packing.unpack(packed) or self._origin.open(self._threads)
        if (self.shape, self._handle.dtype.name) != (shape, dtype):
            raise InvalidError(
                f"{self._origin} has changed since it was opened: it was {dtype} of shape {shape}, "
                f"and is now {self._handle.dtype.name} of shape {self.shape}. Open it again."
            )
