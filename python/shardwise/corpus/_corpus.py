"""`Corpus`: stored shards as one sequence of rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _native, _rows, _save
from .._array import Provider, Shard, describe, to_shards
from .._errors import BadIndexError, InvalidError, OutOfMemoryError, WrongTypeError

Integers: TypeAlias = NDArray[np.integer[Any]]

# Enough for a parallel read, and little enough that the first row comes at once.
BLOCK_VALUES = 2 << 20
_BLOCK_ROWS = 1 << 16


def new_values(count: int) -> NDArray[np.float32]:
    try:
        return np.empty(count, np.float32)
    except (MemoryError, ValueError) as error:  # The second is for a size that overflows.
        raise OutOfMemoryError(f"There is not enough memory for the rows: {error}") from None


class Corpus(Provider):
    """Shards on disk, whose rows are read and denormalised when indexed. `open` makes one.

    If all its rows have one length, it takes any index that NumPy does, and `shardwise.load`,
    `save` and `digest` take it. If not, a slice, a list or a mask gives a list of rows. It holds no
    file open, and may be shared by threads, inherited through a fork, and pickled.
    """

    __slots__ = ("_array", "_handle", "_lengths", "_sources", "_verify")
    _array: _native.Array | None
    _handle: _native.Corpus
    _lengths: NDArray[np.int32]
    _sources: tuple[bytes, ...]
    _verify: bool

    def __init__(self, *_args: object, **_kwargs: object) -> None:
        raise WrongTypeError("A Corpus is made by shardwise.corpus.open(source).")

    def _open(self, sources: tuple[bytes, ...], threads: int, verify: bool = True) -> None:
        self._sources, self._threads, self._verify = sources, threads, verify
        self._handle = _native.Corpus.open(sources, verify)
        self._lengths = lengths = self._handle.lengths()
        uniform = len(lengths) > 0 and lengths.min() == lengths.max()
        self._array = self._handle.array() if uniform else None

    @property
    def lengths(self) -> NDArray[np.int32]:
        """The number of values in each row. It is read-only."""
        return self._lengths.view()

    @property
    def scale_factors(self) -> NDArray[np.float32]:
        """What is stored beside each row, and has not been applied to it. It is read-only."""
        return self._handle.scale_factors()

    @property
    def shards(self) -> tuple[Shard, ...]:
        """The folders, in order."""
        return to_shards(self._handle.shards())

    def family(self, row: int) -> str | None:
        """The row's label, such as "gp", or None if its shard gives none."""
        label = self._handle.family(_arguments.position("row", row, len(self)))
        return label.decode(errors="backslashreplace") or None

    def formula(self, row: int) -> str | None:
        """How the row was made, or None if its shard records no recipe that says."""
        return self._handle.formula(_arguments.position("row", row, len(self))) or None

    def _read(self, rows: Integers) -> NDArray[np.float32]:
        """The rows, end to end."""
        out = new_values(int(self._lengths[rows].sum(dtype=np.int64)))
        self._handle.read_rows(rows.astype(np.uint64, copy=False), out, self._threads)
        return out

    def _read_rows(self, rows: Integers) -> list[NDArray[np.float32]]:
        return np.split(self._read(rows), np.cumsum(self._lengths[rows], dtype=np.int64))[:-1]

    def _blocks(self) -> Iterator[Integers]:
        """All the row numbers, in runs of about `BLOCK_VALUES` values."""
        begin = 0
        while begin < len(self):
            ends = np.cumsum(self._lengths[begin : begin + _BLOCK_ROWS], dtype=np.int64)
            count = max(1, int(np.searchsorted(ends, BLOCK_VALUES, side="right")))
            yield np.arange(begin, begin + count)
            begin += count

    def _choose(self, key: Any) -> Integers:
        """The row numbers that a key names in a ragged corpus; 0-d if it names a single row."""
        if isinstance(key, slice):
            return _native.rows_in_slice(key, len(self))
        refusal = BadIndexError(
            "The rows of this corpus differ in length, so an index must be an integer, a slice, or "
            "a 1-D list of integers or booleans. For a part of a row, write corpus[row][a:b]."
        )
        try:
            numbers = np.asarray(key)
        except (TypeError, ValueError):
            raise refusal from None
        if isinstance(key, tuple) or numbers.ndim > 1:
            raise refusal
        if numbers.dtype.kind not in ("iub" if numbers.ndim else "iu") and numbers.size:
            raise refusal
        if numbers.ndim == 0:
            return np.array(_arguments.position("row", numbers, len(self)))
        return _rows.rows_named(numbers, len(self))

    def _native_array(self) -> _native.Array:
        # Where there is none, the library says which rows differ.
        return self._array or self._handle.array()

    def __len__(self) -> int:
        return len(self._lengths)

    def __getitem__(self, key: Any) -> Any:
        if self._array is not None:
            return _rows.index(self._array, key, self._threads)
        rows = self._choose(key)
        return self._read_rows(rows) if rows.ndim else self._read_rows(rows.reshape(1))[0]

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        return (row for block in self._blocks() for row in self._read_rows(block))

    def _name(self) -> str:
        return describe(self._sources)

    def __repr__(self) -> str:
        shards = len(self._handle.shards())
        return f"<shardwise.corpus.Corpus {self._name()}: rows={len(self)}, shards={shards}>"

    def _fingerprint(self) -> list[str]:
        """Scale factors tell apart shards of different seeds, and a few rows different recipes."""
        rows = [self[row] for row in range(0, len(self), len(self) // 8 + 1)]
        columns = self._lengths, self.scale_factors, *rows
        return [_save.digest(column, threads=1) for column in columns]

    def __getstate__(self) -> tuple[Any, ...]:
        return self._sources, self._threads, self._fingerprint(), self._verify

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        sources, threads, fingerprint, *options = state
        self._open(sources, threads, *options)
        if self._fingerprint() != fingerprint:
            raise InvalidError(
                f"{self._name()} has changed since it was opened: its rows' lengths or scale "
                "factors differ. Open it again."
            )


CorpusLike: TypeAlias = _arguments.Paths | Corpus


def open(source: CorpusLike, *, threads: int | None = None, verify: bool = True) -> Corpus:
    """Reads and checks the indices of one or more shards, and gives their rows as one sequence.

    Args:
        source: A shard's folder, a glob of such folders, a folder that holds them, or a list of
            those. In a folder, a hole in the shards' numbers is an error.
        threads: By default, every CPU that the process may use.
        verify: Test the checksums that the shards record. A `Corpus` keeps its own setting.
    """
    workers, verify = _arguments.thread_count(threads), _arguments.flag("verify", verify)
    corpus = Corpus.__new__(Corpus)
    if isinstance(source, Corpus):
        corpus._sources, corpus._threads = source._sources, workers or source._threads
        corpus._handle, corpus._lengths = source._handle, source._lengths
        corpus._array, corpus._verify = source._array, source._verify
    elif _arguments.is_path(source) or isinstance(source, Sequence):
        corpus._open(tuple(map(_arguments.absolute, _arguments.paths(source))), workers, verify)
    else:
        raise WrongTypeError(
            "source must be a shard's path, a list of paths or a Corpus, "
            f"not {_arguments.type_name(source)}."
        )
    return corpus
