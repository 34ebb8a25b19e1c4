"""`to_arrow`: a corpus as a GluonTS dataset."""

import importlib
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _rows
from .._errors import InvalidError, MissingPackageError
from .._new_file import new_file
from . import _corpus
from ._recipe import Recipe

# Rows end to end, and their lengths.
Block: TypeAlias = tuple[NDArray[np.float32], NDArray[np.int32]]

# GluonTS needs a date. This is the one that Chronos gives its own synthetic series.
_START = np.datetime64("2000-01-01T00:00", "s")


def _import_pyarrow() -> ModuleType:
    try:
        return importlib.import_module("pyarrow")
    except ImportError as error:
        raise MissingPackageError(
            f"to_arrow needs pyarrow ({error}). Install it with: pip install pyarrow"
        ) from None


def _stored(corpus: _corpus.Corpus) -> Iterator[Block]:
    for rows in corpus._blocks():
        lengths = corpus.lengths[rows]
        yield corpus._read(rows, 0, lengths, corpus._threads), lengths


def _generated(recipe: Recipe, threads: int) -> Iterator[Block]:
    series, length = recipe.shape
    step = _corpus.BLOCK_VALUES // length
    for begin in range(0, series, step):
        rows = _rows.read(recipe._handle.slice(begin, min(begin + step, series)), threads)
        if (failed := np.isnan(rows[:, 0])).any():
            rows = rows[~failed]
        yield rows.ravel(), np.full(len(rows), length, np.int32)


def to_arrow(
    source: _corpus.CorpusLike | Recipe,
    path: _arguments.PathLike,
    *,
    overwrite: bool = False,
    threads: int | None = None,
    verify: bool = True,
) -> int:
    """Writes an Arrow file that GluonTS's `FileDataset`, and so Chronos's trainer, reads.

    It has the columns `start` and `target` (float32, not normalised). Rows are streamed, and the
    file appears whole or not at all. Returns the number of rows written.

    Args:
        source: A `Corpus`, what `open` takes, or a `Recipe`. A recipe's rows that fail to factorise
            are left out with a warning.
        path: It must end in ".arrow" or ".feather". Its folder is made if it is missing.
        overwrite: Replace the file if it exists.
        threads: By default, every CPU that the process may use.
        verify: As for `open`.
    """
    target, overwrite = _arguments.path("path", path), _arguments.flag("overwrite", overwrite)
    if not target.endswith((b".arrow", b".feather")):
        raise InvalidError(
            f"path must end in .arrow or .feather, by which GluonTS knows the format: {path!r}."
        )
    pa = _import_pyarrow()
    if isinstance(source, Recipe):
        blocks = _generated(source, _arguments.thread_count(threads) or source._threads)
    else:
        source = _corpus.open(source, threads=threads, verify=verify)
        blocks = _stored(source)

    schema = pa.schema([("start", pa.timestamp("s")), ("target", pa.list_(pa.float32()))])
    written = 0
    with new_file(target, overwrite=overwrite) as file, pa.ipc.new_file(file, schema) as writer:
        for values, lengths in blocks:
            offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
            columns = [np.full(len(lengths), _START), pa.ListArray.from_arrays(offsets, values)]
            writer.write_batch(pa.record_batch(columns, schema=schema))
            written += len(lengths)
    if written < len(source):
        warnings.warn(
            f"{len(source) - written} rows failed to factorise, and were left out.", stacklevel=2
        )
    return written
