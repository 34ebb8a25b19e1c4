"""Checks of seeds, sizes and row numbers, which may be far larger than a count of files."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._arguments import type_name
from .._errors import BadIndexError, InvalidError, WrongTypeError

RowNumbers: TypeAlias = Sequence[int] | NDArray[np.integer[Any]]

LARGEST = 2**64 - 1


def _exact(name: str, value: Any) -> int:
    try:
        if not isinstance(value, bool | np.bool_):
            return operator.index(value)
    except TypeError:
        pass
    raise WrongTypeError(f"{name} must be an integer, not {value!r}.")


def integer(name: str, value: object, lowest: int = 0, highest: int = LARGEST) -> int:
    number = _exact(name, value)
    if number < lowest:
        raise InvalidError(f"{name} must be at least {lowest}, not {number}.")
    if number > highest:
        raise InvalidError(f"{name} must be at most {highest}, not {number}.")
    return number


def optional(name: str, value: object, lowest: int = 0) -> int | None:
    return None if value is None else integer(name, value, lowest)


def position(name: str, value: object, size: int) -> int:
    """An index into `size` things, counted from the end if it is negative."""
    number = _exact(name, value)
    if not -size <= number < size:
        raise BadIndexError(f"{name.capitalize()} {number} is out of range: there are {size}.")
    return number % size


def check_rows(lowest: int, highest: int, last_row: int) -> None:
    if lowest < 0 or highest > last_row:
        row = lowest if lowest < 0 else highest
        raise BadIndexError(f"Row {row} is out of range: rows go from 0 to {last_row}.")


def sequence(rows: Any) -> list[int]:
    # One by one, because NumPy makes floats of a list that has both 5 and 2**63.
    if getattr(rows, "ndim", None) == 1:
        rows = rows.tolist()
    if not isinstance(rows, Sequence) or isinstance(rows, str | bytes):
        raise WrongTypeError(
            f"rows must be a range or a 1-D sequence of integers, not {type_name(rows)}. "
            "For the first n rows, pass range(n)."
        )
    return [_exact("A row number", row) for row in rows]
