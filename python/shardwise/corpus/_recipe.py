"""`Recipe` and `generate`: rows that are made when they are asked for."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _backends, _dask, _native, _rows
from .._array import Provider
from .._errors import BadIndexError, InvalidError, OutOfMemoryError, WrongTypeError

Family: TypeAlias = Literal["gp", "spikes", "tsi", "calendar", "ets", "sarima", "ou"]


def _check_rows(lowest: int, highest: int, last_row: int) -> None:
    if lowest < 0 or highest > last_row:
        row = lowest if lowest < 0 else highest
        raise BadIndexError(f"Row {row} is out of range: rows go from 0 to {last_row}.")


class Recipe(Provider, _backends.Placed):
    """One shard of a synthetic corpus, as a float32 array whose rows are generated when indexed.

    It takes any index that NumPy does, and `shardwise.load`, `save` and `digest` take it. It may be
    shared by threads, inherited through a fork, and pickled; a pickle needs no TOML file.

    Args:
        recipe: "pretrain", "default", "kernelsynth", "tinycast", the path of a TOML file, or a
            dict with such a file's keys.
        length: Values in a row. This, `seed` and `series` replace the recipe's own.
        seed: From 0 to 2**64 - 1.
        shard: Shards of one seed are independent of each other.
        series: Rows in the shard.
        family: Draw every row from this family.
        threads: By default, every CPU that the process may use.
        backend: Where the recursions of gp rows run. It never changes the result, and a pickle
            opens it again. A device cannot be used by a child that is forked afterwards.
    """

    __slots__ = ("_handle",)
    _handle: _native.Recipe

    def __init__(
        self,
        recipe: _arguments.PathLike | Mapping[str, Any] = "default",
        *,
        length: int | None = None,
        seed: int | None = None,
        shard: int = 0,
        series: int | None = None,
        family: Family | None = None,
        threads: int | None = None,
        backend: str | None = None,
    ) -> None:
        if not isinstance(family, str | None):
            raise WrongTypeError(f"family must be a name such as 'gp', or None, not {family!r}.")
        self._threads = _arguments.thread_count(threads)
        device = _backends.open(backend)  # First, so that it refuses before a TOML file is read.
        self._handle = _native.Recipe.make(
            b"" if isinstance(recipe, Mapping) else _arguments.path("recipe", recipe),
            _arguments.integer("shard", shard),
            _arguments.optional_integer("seed", seed),
            _arguments.optional_integer("length", length),
            _arguments.optional_integer("series", series),
            None if family is None else family.encode(errors="backslashreplace"),
            _arguments.json_text("recipe", recipe) if isinstance(recipe, Mapping) else None,
        ).on(device)

    def _on(self, backend: str) -> Recipe:
        moved = Recipe.__new__(Recipe)
        moved._handle, moved._threads = self._handle.on(_backends.open(backend)), self._threads
        return moved

    @property
    def name(self) -> str:
        return os.fsdecode(self._handle.name)

    @property
    def seed(self) -> int:
        return self._handle.seed

    @property
    def shard(self) -> int:
        return self._handle.shard

    @property
    def shape(self) -> tuple[int, int]:
        return self._handle.series, self._handle.length

    chunks = _dask.WholeRows()

    def family(self, row: int) -> str:
        """Such as "gp" or "ets". As in `generate`, the row may be past the shard."""
        return self._handle.family(self._row(row))

    def formula(self, row: int) -> str:
        """How the row is made, such as "(rbf(0.1) + periodic(24)) * linear(1), with a trend"."""
        return self._handle.formula(self._row(row))

    def scale_factor(self, row: int) -> float:
        """What a shard stores beside the row. It has not been applied to the row."""
        return self._handle.scale_factor(self._row(row))

    def _row(self, row: object) -> int:
        (number,) = _arguments.row_numbers([row])
        if number < 0:
            return _arguments.position("row", number, self._handle.series)
        _check_rows(number, number, self._handle.last_row)
        return number

    def _native_array(self) -> _native.Array:
        return self._handle.slice(0, self._handle.series)

    def __len__(self) -> int:
        return self._handle.series

    def __getitem__(self, key: Any) -> Any:
        return _rows.index(self._native_array(), key, self._threads)

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        return iter(self._as_array())

    def __repr__(self) -> str:
        return (
            f"<shardwise.corpus.Recipe {self.name!r}: "
            f"seed={self.seed}, shard={self.shard}, shape={self.shape}>"
        )

    def __dask_tokenize__(self) -> str:
        return _dask.token(self._handle.record())  # Threads and back end never change a row.

    def __getstate__(self) -> tuple[bytes, int, str]:
        return self._handle.record(), self._threads, self._handle.device.label

    def __setstate__(self, state: tuple[bytes, int, str]) -> None:
        record, self._threads, backend = state
        self._handle = _native.Recipe.from_record(record).on(_backends.open(backend))


RecipeLike: TypeAlias = _arguments.PathLike | Mapping[str, Any] | Recipe


def resolve(recipe: RecipeLike, backend: str | None, **settings: Any) -> Recipe:
    """The recipe that a function's arguments name. A setting that is None was not given."""
    given = {name: value for name, value in settings.items() if value is not None}
    if not isinstance(recipe, Recipe):
        return Recipe(recipe, backend=backend, **given)
    if given:
        raise InvalidError(
            f"{' and '.join(given)} cannot be given with a Recipe, which has its own settings. "
            "Pass them to Recipe(...) instead."
        )
    return recipe if backend is None else recipe._on(backend)


def _select(recipe: _native.Recipe, rows: object) -> _native.Array:
    if isinstance(rows, range) and rows:
        lowest, highest = sorted((rows[0], rows[-1]))
        _check_rows(lowest, highest, recipe.last_row)
        if rows.step == 1:
            return recipe.slice(lowest, highest + 1)
        try:
            numbers = np.fromiter(rows, np.uint64, len(rows))
        except (MemoryError, OverflowError, ValueError):
            raise OutOfMemoryError(f"There is not enough memory for the rows {rows}.") from None
        return recipe.take(numbers)
    listed = _arguments.row_numbers(rows)
    _check_rows(min(listed, default=0), max(listed, default=0), recipe.last_row)
    return recipe.take(np.array(listed, np.uint64))


def generate(
    rows: _arguments.RowNumbers,
    *,
    recipe: RecipeLike = "default",
    length: int | None = None,
    seed: int | None = None,
    shard: int | None = None,
    family: Family | None = None,
    threads: int | None = None,
    backend: str | None = None,
    progress: bool = False,
) -> NDArray[np.float32]:
    """Makes rows of a recipe, as float32 of shape (rows, length). They are not normalised.

    Args:
        rows: A range or a sequence of row numbers, up to 2**63. "tinycast" has only the rows of its
            plan, and one that fails to factorise is NaN.
        recipe: A `Recipe`, or what makes one: a name such as "pretrain", a path or a dict.
        length: Values in a row. By default, the recipe's own.
        seed: By default, the recipe's own.
        shard: By default, 0.
        family: Draw every row from this family.
        threads: By default, every CPU that the process may use. It never changes the result.
        backend: Where the recursions of gp rows run: by default the CPU, or a `Recipe`'s own. The
            result is a NumPy array with the same bits.
        progress: Draw a bar on standard error, if that is a terminal.
    """
    workers, progress = _arguments.thread_count(threads), _arguments.flag("progress", progress)
    made = resolve(recipe, backend, length=length, seed=seed, shard=shard, family=family)
    return _rows.read(_select(made._handle, rows), workers or made._threads, progress)
