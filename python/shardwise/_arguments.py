"""Checks of plain arguments, so that a mistake is named before it reaches the extension."""

import json
import math
import numbers
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import BadIndexError, InvalidError, WrongTypeError

PathLike: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths: TypeAlias = PathLike | Sequence[PathLike]
RowNumbers: TypeAlias = Sequence[int] | NDArray[np.integer[Any]]

LARGEST_COUNT = 2**31 - 1
LARGEST = 2**64 - 1
MOST_AXES = 64


def type_name(value: object) -> str:
    return type(value).__name__


def listed(names: Sequence[str], most: int = 8) -> str:
    """For messages: "'a', 'b' and 3 more"."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | int | np.bool_):
        raise WrongTypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def count(name: str, value: object) -> int | None:
    return optional_integer(name, value, 1, LARGEST_COUNT)


def limit(name: str, value: Any) -> float:
    """A tolerance, or another bound on an error."""
    if isinstance(value, bool) or not isinstance(value, float | numbers.Real):
        raise WrongTypeError(f"{name} must be a number, not {value!r}.")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not 0 <= number < math.inf:
        raise InvalidError(f"{name} must be finite and not negative, not {number}.")
    return number


def text(name: str, value: object) -> bytes:
    if not isinstance(value, str):
        raise WrongTypeError(f"{name} must be a str, not {type_name(value)}.")
    try:
        return value.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise InvalidError(f"{name} {value!r} is not valid Unicode.") from None


def thread_count(value: object) -> int:
    """As the extension takes it: 0 for every CPU."""
    return count("threads", value) or 0


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def names_files(value: object) -> bool:
    """Tells paths from data. An empty list is most likely a glob that matched nothing."""
    if isinstance(value, list | tuple):
        return not value or is_path(value[0])
    return is_path(value)


def path(name: str, value: Any) -> bytes:
    if not is_path(value):
        raise WrongTypeError(f"{name} must be a str or an os.PathLike, not {type_name(value)}.")
    try:
        encoded = os.fsencode(value)
    except (TypeError, ValueError) as error:
        raise InvalidError(f"{name} cannot be a path: {error}.") from None
    if not encoded:
        raise InvalidError(f"{name} is an empty string. Use '.' for the working directory.")
    if b"\0" in encoded:
        raise InvalidError(f"{name} cannot be a path: it has a null character.")
    return encoded


def optional_path(name: str, value: object) -> bytes | None:
    return None if value is None else path(name, value)


def absolute(source: bytes) -> bytes:
    """A source that means the same from any working directory."""
    if _native.is_address(source) or os.path.isabs(source):
        return source
    # Not abspath, which would resolve ".." before symbolic links and rewrite slashes in a key.
    # A glob needs no escaping here: the library takes leading folders that exist literally.
    return os.path.join(os.getcwdb(), source)


def paths(source: object) -> list[bytes]:
    if is_path(source):
        return [path("source", source)]
    if not isinstance(source, Sequence):
        raise WrongTypeError(
            f"source must be a path, a list of paths or a shardwise.Array, not {type_name(source)}."
        )
    if not source:
        raise InvalidError("source is an empty list. It must name at least one file.")
    return [path(f"source[{position}]", item) for position, item in enumerate(source)]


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


def optional_integer(
    name: str, value: object, lowest: int = 0, highest: int = LARGEST
) -> int | None:
    return None if value is None else integer(name, value, lowest, highest)


def integers(name: str, value: Any, lowest: int = 0) -> list[int]:
    """A shape or some axes. As in NumPy, one number stands for a tuple of it."""
    is_several = isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0
    return [integer(name, item, lowest, 2**63 - 1) for item in (value if is_several else [value])]


def axis(value: object, axes: int) -> int:
    number = _exact("axis", value)
    if not -axes <= number < axes:
        raise BadIndexError(f"Axis {number} is out of range for an array of {axes} axes.")
    return number % axes


def position(name: str, value: object, size: int) -> int:
    """An index into `size` things, counted from the end if it is negative."""
    number = _exact(name, value)
    if not -size <= number < size:
        raise BadIndexError(f"{name.capitalize()} {number} is out of range: there are {size}.")
    return number % size


def row_numbers(rows: Any) -> list[int]:
    # One by one, because NumPy makes floats of a list that has both 5 and 2**63.
    if getattr(rows, "ndim", None) == 1:
        rows = rows.tolist()
    if not isinstance(rows, Sequence) or isinstance(rows, str | bytes):
        raise WrongTypeError(
            f"rows must be a range or a 1-D sequence of integers, not {type_name(rows)}. "
            "For the first n rows, pass range(n)."
        )
    return [_exact("A row number", row) for row in rows]


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufU":
        return value.tolist()
    raise TypeError(f"it holds a {type_name(value)}")


def _require_text_keys(value: object) -> None:
    """JSON would turn the others into text, and they would not be found again."""
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"it has the key {key!r}, which is not a string")
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            _require_text_keys(item)


def json_text(name: str, given: object) -> str:
    """A dict as JSON. NumPy's numbers and arrays become Python's."""
    if not isinstance(given, Mapping):
        raise WrongTypeError(f"{name} must be a dict, not {type_name(given)}.")
    try:
        text = json.dumps(dict(given), default=_plain)
        _require_text_keys(dict(given))
    except (TypeError, ValueError) as error:
        raise WrongTypeError(f"{name} cannot be saved as JSON: {error}.") from None
    return text
