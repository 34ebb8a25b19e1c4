"""The arguments that choose and change the arrays of a set."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from . import _arguments, _dtypes, _native
from ._errors import InvalidError, WrongTypeError

Patterns: TypeAlias = str | Iterable[str] | None
Renames: TypeAlias = Mapping[str, str] | None


def _patterns(name: str, value: Any) -> list[bytes]:
    if value is None:
        return []
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        value = [value]
    return [_arguments.text(f"A pattern of {name}", pattern) for pattern in value]


def _renames(rules: object) -> list[tuple[bytes, bytes]]:
    if rules is None:
        return []
    if not isinstance(rules, Mapping):
        raise WrongTypeError(f'rename must be a dict such as {{"^module[.]": ""}}, not {rules!r}.')
    return [
        (_arguments.text("A key of rename", expression), _arguments.text("A value of rename", text))
        for expression, text in rules.items()
    ]


def _types(dtype: object) -> list[tuple[bytes, _native.DType | None]]:
    if dtype is None:
        return []
    rules = dtype if isinstance(dtype, Mapping) else {"*": dtype}
    return [
        (_arguments.text("A key of dtype", pattern), _dtypes.parse("dtype", wanted))
        for pattern, wanted in rules.items()
    ]


def parse(
    only: object = None,
    ignore: object = None,
    rename: object = None,
    transpose: object = None,
    dtype: object = None,
    allow_overflow: object = False,
) -> _native.Selection:
    chosen = _patterns("only", only)
    if only is not None and not chosen:
        raise InvalidError("only is an empty list. It must name at least one array.")
    return _native.Selection(
        chosen,
        _patterns("ignore", ignore),
        _renames(rename),
        _patterns("transpose", transpose),
        _types(dtype),
        _arguments.flag("allow_overflow", allow_overflow),
    )
