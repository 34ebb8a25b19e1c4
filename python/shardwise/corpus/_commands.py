"""`build`, `verify`, `plot` and `to_arrow`: the functions that work on whole shards."""

import importlib
import json
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _backends, _native, _rows
from .._errors import InvalidError, MissingPackageError
from .._new_file import new_file
from . import _corpus, _recipe


@dataclass(frozen=True)
class BuildReport:
    """What `build` wrote.

    `series_resumed` of the rows had been made by an interrupted build. `dropped_rows` are the
    planned rows that failed to factorise. `actual_device` is what the runtime says ran the
    recursions.
    """

    folder: str
    series_written: int
    series_resumed: int
    dropped_rows: tuple[int, ...]
    backend: str
    actual_device: str
    device_name: str


@dataclass(frozen=True)
class VerifyReport:
    """What `verify` found. It is true if it passed, and `str` gives the command's text.

    `actual_device` and `device_name` are None if no row was regenerated.
    """

    passed: bool
    backend: str
    actual_device: str | None
    device_name: str | None
    _json: str = field(repr=False)
    _text: str = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The command's JSON."""
        report: dict[str, Any] = json.loads(self._json)
        return report

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self._text.rstrip("\n")


def build(
    folder: _arguments.PathLike | None = None,
    *,
    recipe: _recipe.RecipeLike = "default",
    length: int | None = None,
    seed: int | None = None,
    shard: int | None = None,
    series: int | None = None,
    max_series: int | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    backend: str | None = None,
    progress: bool = False,
) -> BuildReport:
    """Writes a shard, which appears whole or not at all. An interrupted build resumes.

    Args:
        folder: By default "corpus{length}_{shard}", or for "tinycast", "synth4096_{shard}".
        recipe: As for `generate`, like `length`, `seed`, `shard` and `backend`.
        series: Rows in the shard. By default, the recipe's own number.
        max_series: Stop after this many rows, which are an exact prefix of the shard.
        overwrite: Replace the folder's shard, discard unfinished rows that this build cannot use,
            and build beside other arrays or shards.
        threads: By default, every CPU that the process may use. It never changes the result.
        progress: Draw a bar on standard error, if that is a terminal.
    """
    made = _recipe.resolve(recipe, backend, length=length, seed=seed, shard=shard, series=series)
    path, written, resumed, dropped, owner, messages = _native.build_corpus(
        made._handle,
        None if folder is None else _arguments.path("folder", folder),
        _arguments.optional_integer("max_series", max_series, 1),
        _arguments.flag("overwrite", overwrite),
        _arguments.thread_count(threads) or made._threads,
        _arguments.flag("progress", progress),
    )
    for message in messages:
        warnings.warn(message.decode(errors="backslashreplace"), stacklevel=2)
    where = made.backend, owner.backend, owner.name
    return BuildReport(os.fsdecode(path), written, resumed, tuple(dropped), *where)


def verify(
    source: _arguments.PathLike,
    *,
    shard: int | None = None,
    rows: int | Literal["all"] | None = None,
    sample: int = 0,
    scale_factors: int = 4096,
    exact: bool = False,
    threads: int | None = None,
    backend: str | None = None,
    progress: bool = False,
) -> VerifyReport:
    """Checks a shard's structure and checksums, and compares it with its recipe.

    Damage is a failed check. Of a remote payload only the compared rows are fetched.

    Args:
        source: A shard's folder.
        shard: Which of TinyCast's it is, if it has no recipe.json.
        rows: How many of the first rows to regenerate, or "all".
        sample: How many rows to regenerate that are spread over the shard, the last among them.
            With neither this nor `rows`, 20.
        scale_factors: How many of the first scale factors to compare, besides those rows' own.
        exact: Allow no difference in the payload, even where the recipe matches only to rounding.
        threads: By default, every CPU that the process may use.
        backend: Where the rows are regenerated. By default, the CPU.
        progress: Draw a bar on standard error, if that is a terminal.
    """
    if isinstance(rows, str) and rows != "all":
        raise InvalidError(f"rows must be a number of rows or 'all', not {rows!r}.")
    passed, report, text = _native.verify_corpus(
        _arguments.path("source", source),
        _arguments.optional_integer("shard", shard),
        _arguments.LARGEST if isinstance(rows, str) else _arguments.optional_integer("rows", rows),
        _arguments.integer("sample", sample),
        _arguments.integer("scale_factors", scale_factors),
        _arguments.flag("exact", exact),
        _backends.open(backend),
        _arguments.thread_count(threads),
        _arguments.flag("progress", progress),
    )
    found = json.loads(os.fsdecode(report))
    where = found["backend"], found["actual_device"], found["device_name"]
    return VerifyReport(passed, *where, os.fsdecode(report), text.decode(errors="backslashreplace"))


def plot(
    source: _corpus.CorpusLike,
    path: _arguments.PathLike,
    rows: _arguments.RowNumbers | None = None,
    *,
    overwrite: bool = False,
    verify: bool = True,
) -> list[int]:
    """Writes an SVG picture of rows, each with its family and formula. Returns the rows drawn.

    Args:
        source: A `Corpus`, or what `open` takes.
        path: The file to write.
        rows: By default, a dozen that show every family.
        overwrite: Replace the file if it exists.
        verify: As for `open`.
    """
    file, overwrite = _arguments.path("path", path), _arguments.flag("overwrite", overwrite)
    corpus = _corpus.open(source, verify=verify)
    chosen = [] if rows is None else _arguments.row_numbers(rows)
    if rows is not None and not chosen:
        raise InvalidError("rows is empty. Leave it out for a sample of the corpus.")
    positions = [_arguments.position("row", row, len(corpus)) for row in chosen]
    return corpus._handle.plot(file, positions, overwrite)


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
        yield corpus._read(rows), corpus.lengths[rows]


def _generated(recipe: _recipe.Recipe, threads: int) -> Iterator[Block]:
    series, length = recipe.shape
    step = _corpus.BLOCK_VALUES // length
    for begin in range(0, series, step):
        rows = _rows.read(recipe._handle.slice(begin, min(begin + step, series)), threads)
        if (failed := np.isnan(rows[:, 0])).any():
            rows = rows[~failed]
        yield rows.ravel(), np.full(len(rows), length, np.int32)


def to_arrow(
    source: _corpus.CorpusLike | _recipe.Recipe,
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
    if isinstance(source, _recipe.Recipe):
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
