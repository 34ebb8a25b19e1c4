"""Checks of plain arguments, so that a mistake is named before it reaches the extension."""

import math
import numbers
import operator
import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._errors import InvalidError, WrongTypeError

PathLike: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths: TypeAlias = PathLike | Sequence[PathLike]

_LARGEST_COUNT = 2**31 - 1


def type_name(value: object) -> str:
    return type(value).__name__


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | int | np.bool_):
        raise WrongTypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def count(name: str, value: Any) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise WrongTypeError(f"{name} must be an integer or None, not {value!r}.")
    if not 1 <= value <= _LARGEST_COUNT:
        raise InvalidError(f"{name} must be between 1 and {_LARGEST_COUNT}, not {value}.")
    return operator.index(value)


def natural(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise WrongTypeError(f"{name} must be an integer, not {value!r}.")
    if not 0 <= value < 2**64:
        raise InvalidError(f"{name} must be between 0 and 2**64 - 1, not {value}.")
    return operator.index(value)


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
