"""A column of Parquet files as an array. pyarrow decodes it, one row group at a time."""

import bisect
import copy
import glob
import itertools
import math
import os
import re
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from . import _arguments, _dask, _native
from ._array import Provider, describe
from ._errors import Error, FileError, InvalidError, MissingPackageError, NotFoundError
from ._foreign import Box, foreign_array, unreadable

_SOURCE = re.compile(rb"(.*?\.parquet/?)(?::(.*))?", re.IGNORECASE | re.DOTALL)
# What comes before the key in a glob of archives or folders.
_HAS_KEYS = re.compile(rb".*(/|\.(npy|npz|safetensors|json|pt|pth|ckpt|bin))", re.IGNORECASE)

# Row groups that a read has left unfinished, the oldest first. There is no lock, which a fork could
# leave held: each step is one operation on the dict, and a race costs a second decoding at worst.
_unfinished: dict[tuple[object, ...], NDArray[Any]] = {}
_UNFINISHED_BYTES = 256 << 20
# But two for each thread, however large they are, since a comparison reads two arrays in step.
_UNFINISHED_GROUPS = 2 * len(os.sched_getaffinity(0))


def _ends_in_key(path: bytes) -> bool:
    """As "k.npz:t.parquet" does."""
    if os.path.exists(path):
        return False
    for colon in re.finditer(rb":", path):
        head, rest = path[: colon.start()], path[colon.end() :]
        is_folder = os.path.isdir(head) and b"/" not in rest
        if is_folder or os.path.isfile(head) or _HAS_KEYS.fullmatch(head):
            return True
    return False


def _is_table(folder: bytes) -> bool:
    """Spark writes a table as a folder of Parquet files and a few markers."""
    names = glob.glob(b"[!_]*", root_dir=folder)
    return bool(names) and all(name.lower().endswith(b".parquet") for name in names)


def _split(source: bytes) -> tuple[bytes, str | None] | None:
    if (match := _SOURCE.fullmatch(source)) is None:
        return None
    path, column = match.groups()
    if os.path.isdir(path):
        is_ours = _is_table(path)
    else:
        is_ours = not path.endswith(b"/") and not _ends_in_key(path)
    return (path, None if column is None else os.fsdecode(column)) if is_ours else None


def is_parquet(source: bytes) -> bool:
    return _split(source) is not None


def _pyarrow() -> Any:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise MissingPackageError(
            "Parquet files are read by pyarrow. Run `pip install pyarrow`."
        ) from None
    return pyarrow


def _is_list(kind: Any) -> bool:
    types = _pyarrow().types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _stamp(path: str) -> tuple[int, int]:
    try:
        status = os.stat(path)
    except OSError as error:
        kind = NotFoundError if isinstance(error, FileNotFoundError) else FileError
        raise kind(error.errno, f"{path} cannot be read: {error.strerror}.", path) from None
    return status.st_size, status.st_mtime_ns


def _set_aside(key: tuple[object, ...], rows: NDArray[Any]) -> None:
    _unfinished[key] = rows
    held = _unfinished.copy()
    size = sum(group.nbytes for group in held.values())
    for oldest in list(held)[:-_UNFINISHED_GROUPS]:
        if size > _UNFINISHED_BYTES:
            size -= held[oldest].nbytes
            _unfinished.pop(oldest, None)


class _Column:
    """One version of one file's column. It holds no descriptor."""

    def __init__(self, path: str, name: str | None, verify: bool) -> None:
        self.path, self.stamp, self.verify = path, _stamp(path), verify
        pyarrow = _pyarrow()
        try:
            with pyarrow.parquet.ParquetFile(path) as file:
                self.metadata, schema = file.metadata, file.schema_arrow
        except (OSError, pyarrow.ArrowException) as error:
            raise InvalidError(
                f"{path} is not a Parquet file that pyarrow can read: {error}"
            ) from None
        self.name = self._choose(name, schema.names)
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        self.starts = [0, *itertools.accumulate(group.num_rows for group in groups)]

        kind = whole = schema.field(self.name).type
        self.declared: list[int | None] = []
        while _is_list(kind):
            self.declared.append(getattr(kind, "list_size", None))
            kind = kind.value_type
        types = pyarrow.types
        if not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
            raise InvalidError(
                f"{self} holds {whole}. Only numbers, booleans and lists of them make an array."
            )
        self.dtype = np.dtype(kind.to_pandas_dtype())

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"

    def _choose(self, name: str | None, names: list[str]) -> str:
        if name is None and len(names) == 1:
            return names[0]
        if name is not None and names.count(name) == 1:
            return name
        listed = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
        if name is None:
            raise InvalidError(
                f"{self.path} has {len(names)} columns: {listed}.\nName one, as in "
                "FILE.parquet:COLUMN."
            )
        problem = "more than one column" if name in names else "no column"
        raise InvalidError(f"{self.path} has {problem} named {name!r}.\nIt has {listed}.")

    def _open(self) -> Any:
        self._require_unchanged()
        return _pyarrow().parquet.ParquetFile(
            self.path, metadata=self.metadata, page_checksum_verification=self.verify
        )

    def _require_unchanged(self) -> None:
        if _stamp(self.path) != self.stamp:
            raise FileError(f"{self.path} changed after it was opened.\nOpen it again.")

    def row_shape(self) -> tuple[int, ...]:
        """That of the first row, where the type does not say."""
        if None not in self.declared or not self.starts[-1]:
            return tuple(length or 0 for length in self.declared)
        try:
            with self._open() as file:
                batches = file.iter_batches(1, columns=[self.name], use_threads=False)
                values = next(batches).column(self.name)
        except Error:
            raise
        except (OSError, _pyarrow().ArrowException) as error:
            raise unreadable(str(self), error) from error
        shape = []
        for declared in self.declared:
            if values.null_count:
                self._refuse_null(0)
            shape.append(len(values[0]) if len(values) else declared or 0)
            values = values.flatten()
        if not math.prod(shape):  # No read would ever look at the other rows.
            for group in range(len(self.starts) - 1):
                self._decode(group, tuple(shape))
        return tuple(shape)

    def _refuse_null(self, row: int) -> NoReturn:
        raise InvalidError(f"{self} has a null in row {row}.\nFill or drop the nulls with pyarrow.")

    def _decode(self, group: int, row_shape: tuple[int, ...]) -> NDArray[Any]:
        # Without pyarrow's threads, which a fork does not bring along.
        with self._open() as file:
            table = file.read_row_group(group, [self.name], use_threads=False)
        self._require_unchanged()
        first, blocks = self.starts[group], []
        for chunk in table.column(self.name).chunks:
            blocks.append(self._to_numpy(chunk, first, row_shape))
            first += len(chunk)
        if first != self.starts[group + 1]:
            raise InvalidError(
                f"{self} is damaged: row group {group} has not the rows that it says."
            )
        if len(blocks) == 1:
            return blocks[0]
        return np.concatenate([np.empty((0, *row_shape), self.dtype), *blocks])

    def _to_numpy(self, values: Any, first: int, row_shape: tuple[int, ...]) -> NDArray[Any]:
        rows, each = len(values), 1
        for length in (*row_shape, None):
            if values.null_count:
                nulls = values.is_null().to_numpy(zero_copy_only=False)
                self._refuse_null(first + int(nulls.argmax()) // each)
            if length is None:
                break
            lengths = values.value_lengths().to_numpy()
            if (others := np.flatnonzero(lengths != length)).size:
                raise InvalidError(
                    f"{self} has a list of {lengths[others[0]]} in row "
                    f"{first + others[0] // each}, but the array's first row has one of {length}.\n"
                    "All rows must have one shape: pad them with pyarrow."
                )
            values, each = values.flatten(), each * length
        flat: NDArray[Any] = values.to_numpy(zero_copy_only=False)
        return flat.reshape(rows, *row_shape)

    def read(self, box: Box, row_shape: tuple[int, ...]) -> NDArray[Any]:
        wanted, blocks = range(self.starts[-1])[box[0]], []
        while wanted:
            group = bisect.bisect_right(self.starts, wanted.start) - 1
            first, end = self.starts[group : group + 2]
            key = (self.path, self.stamp, self.name, self.verify, row_shape, group)
            rows = _unfinished.get(key)
            if rows is None:
                rows = self._decode(group, row_shape)
            own = range(wanted.start, min(end, wanted.stop), wanted.step)
            blocks.append(rows[(slice(own.start - first, own.stop - first, own.step), *box[1:])])
            if own[-1] + own.step < end:
                _set_aside(key, rows)
            else:
                _unfinished.pop(key, None)
            wanted = wanted[len(own) :]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def array(self, row_shape: tuple[int, ...]) -> _native.Array:
        unchecked = copy.copy(self)
        unchecked.verify = False
        return foreign_array(
            str(self),
            self.dtype,
            (self.starts[-1], *row_shape),
            lambda box: self.read(box, row_shape),
            groups=self.starts,
            read_unchecked=lambda box: unchecked.read(box, row_shape),
        )


class Parquet(Provider):
    """The same column of some files, joined as `options` say."""

    __slots__ = ("_allow_overflow", "_axis", "_columns", "_dtype", "_label", "_shapes", "_stack")

    def __init__(
        self, sources: Sequence[bytes], options: _native.OpenOptions, threads: int
    ) -> None:
        if options.stored_as or options.is_for_plain_files:
            raise InvalidError(
                "stored_as, raw, row_shape, offset and mmap do not apply to Parquet."
            )
        self._threads, self._label, self._columns = threads, describe(sources), []
        self._axis, self._stack = options.axis or 0, options.stack
        self._dtype = options.dtype.name if options.dtype else None
        self._allow_overflow = options.allow_overflow
        for source in sources:
            if (split := _split(source)) is None:
                raise InvalidError(
                    f"{describe([source])} is not Parquet, as others in the list are.\nJoin them "
                    "with shardwise.concatenate."
                )
            if _native.is_address(source):
                raise InvalidError(
                    f"{describe([source])} is remote, and Parquet is read only from local files."
                    "\nDownload it first."
                )
            if os.path.isdir(split[0]):
                files = os.path.join(glob.escape(os.fsdecode(split[0])), "*.parquet")
                files += "" if split[1] is None else f":{split[1]}"
                raise InvalidError(
                    f"{describe([source])} is a folder of Parquet files.\n"
                    f"Name them, as in {files!r}."
                )
            paths = _native.files_of(_arguments.absolute(split[0]), options.allow_gaps)
            self._columns += [
                _Column(os.fsdecode(path), split[1], options.verify) for path in paths
            ]
        if self._axis or self._stack:
            self._shapes = [column.row_shape() for column in self._columns]
        else:
            self._shapes = [self._common_row_shape()] * len(self._columns)

    def _common_row_shape(self) -> tuple[int, ...]:
        first = next((column for column in self._columns if column.starts[-1]), self._columns[0])
        shape = first.row_shape()
        for column in self._columns:
            if len(column.declared) != len(shape):
                raise InvalidError(
                    f"{column} has {len(column.declared)} levels of lists, but {first} has "
                    f"{len(shape)}.\nAll shards must agree after the first axis."
                )
            if not math.prod(shape) and column.starts[-1] and column.row_shape() != shape:
                raise InvalidError(f"{column} has values in row 0, but {first} has empty lists.")
        return shape

    def _native_array(self) -> _native.Array:
        parts = list(map(_Column.array, self._columns, self._shapes))
        if self._dtype is not None:
            parts = [
                part.cast(_native.DType.parse(self._dtype), self._allow_overflow) for part in parts
            ]
        axis = _arguments.axis(self._axis, len(parts[0].shape) + self._stack)
        return (_native.stack if self._stack else _native.concatenate)(parts, axis)

    def __repr__(self) -> str:
        return self._label

    def __dask_tokenize__(self) -> str:
        files = [(str(column), column.stamp, column.verify) for column in self._columns]
        return _dask.token(files, self._axis, self._stack, self._dtype, self._allow_overflow)
