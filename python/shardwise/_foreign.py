"""Arrays that another library reads for us. Neither h5py nor Zarr is imported unless it is used."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _dtypes, _memory, _native
from ._array import Provider
from ._errors import Error, FileError, InvalidError

Box: TypeAlias = tuple[slice, ...]


def foreign_array(
    name: str,
    dtype: np.dtype[Any],
    shape: Sequence[int],
    read: Callable[[Box], Any],
    *,
    chunk_rows: int = 0,
    groups: Sequence[int] = (),
    read_unchecked: Callable[[Box], Any] | None = None,
    needs_caller: bool = False,
) -> _native.Array:
    """An array whose reads call `read` with a slice for each axis.

    `chunk_rows` are best read together. One thread goes through the rows between two of `groups`.
    `read_unchecked` serves `verify=False`. Any thread may read, unless it `needs_caller`.
    """
    element = _native.DType.parse(_dtypes.describe(dtype))
    native = _dtypes.to_numpy(element.name)

    def read_bytes(box: Box, verify: bool) -> NDArray[np.uint8]:
        chosen = read if verify else read_unchecked or read
        try:
            values = np.ascontiguousarray(chosen(box), native)
        except (Error, MemoryError):
            raise
        except Exception as error:
            raise unreadable(name, error) from error
        return values.reshape(-1).view(np.uint8)

    return _native.foreign(
        os.fsencode(name), element, shape, read_bytes, chunk_rows, groups, needs_caller
    )


def unreadable(name: str, error: Exception) -> FileError:
    return FileError(f"{name} cannot be read: {type(error).__name__}: {error}")


def _is_h5py(value: object) -> bool:
    return _memory.is_instance(value, "h5py", "Dataset")


def is_wrappable(value: object) -> bool:
    return _is_h5py(value) or _memory.is_instance(value, "zarr", "Array")


def _reopen_h5py(path: str, name: str) -> "Wrapped":
    import h5py

    try:
        return Wrapped(h5py.File(path, "r")[name])
    except (OSError, KeyError) as error:
        raise unreadable(f"{path}:{name}", error) from error


def _is_found_by_name(dataset: Any, path: str) -> bool:
    """Whether `_reopen_h5py` would give it. Other drivers read memory, a stream or many files."""
    if not dataset or not dataset.name or dataset.file.driver != "sec2" or not os.path.exists(path):
        return False
    file = dataset.file
    is_same_file = os.path.samestat(os.fstat(file.id.get_vfd_handle()), os.stat(path))
    return is_same_file and bool(file.get(dataset.name) == dataset)


class Wrapped(Provider):
    """An h5py dataset or a Zarr array."""

    __slots__ = ("_label", "_path", "_stored")

    def __init__(self, stored: Any) -> None:
        self._stored, self._threads, self._path = stored, 0, None
        if not _is_h5py(stored):
            where = getattr(stored, "store_path", None) or getattr(
                stored.store, "path", "in memory"
            )
            self._label = (
                f"the Zarr array {_native.without_secrets(os.fsencode(str(where))).decode()}"
            )
        elif not stored or stored.shape is None:
            raise FileError("The h5py dataset is closed, or has no shape.")
        else:
            self._path = os.path.join(os.getcwd(), stored.file.filename)
            self._label = f"{stored.file.filename}:{stored.name}"

    def _native_array(self) -> _native.Array:
        stored = self._stored
        chunk_rows = stored.chunks[0] if stored.chunks else 0
        # NumPy makes further axes of a type such as ("f4", (2,)).
        element, axes = np.empty(0, stored.dtype), len(stored.shape)

        def read(box: Box) -> Any:
            values = stored[box[:axes]]
            return values[(..., *box[axes:])] if box[axes:] else values

        return foreign_array(
            self._label,
            element.dtype,
            (*stored.shape, *element.shape[1:]),
            read,
            chunk_rows=chunk_rows,
            # h5py has one lock, which it holds throughout `items()` and `visititems`.
            needs_caller=self._path is not None,
        )

    def __repr__(self) -> str:
        return self._label

    def __reduce__(self) -> tuple[Any, ...]:
        if self._path is None:
            return Wrapped, (self._stored,)
        if not _is_found_by_name(self._stored, self._path):
            raise InvalidError(
                f"{self._label} cannot be pickled: opening {self._path} would not give this "
                "dataset.\nKeep the file open, by its absolute path and with h5py's default "
                "driver, or make a copy with shardwise.save."
            )
        return _reopen_h5py, (self._path, self._stored.name)  # h5py's objects do not pickle.

    def __dask_tokenize__(self) -> str:
        # Its owner may write to it. A name that matches no other is better than a stale result.
        return os.urandom(16).hex()
