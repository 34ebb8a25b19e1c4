"""`compare` and `assert_close`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from . import _arguments, _dtypes, _members, _memory, _native, _selection, _verbs
from ._capture import Captured
from ._errors import InvalidError, NotCloseError, WrongTypeError
from ._selection import Patterns, Renames
from ._verdict import Verdict


def paths_in(data: object) -> list[bytes]:
    """The paths that a side names. Another mapping than a dict may read a value to give it."""
    values = data.values() if isinstance(data, dict) else [data]
    paths = [value.filename if isinstance(value, np.memmap) else value for value in values]
    return [os.fsencode(path) for path in paths if isinstance(path, str | bytes | os.PathLike)]


def _side(opener: _members.Opener, role: str, data: Any, counts_bits: bool) -> _native.ArraySet:
    if _memory.is_data_frame(data):  # As a matrix, its columns would lose their names.
        if not data.columns.is_unique:
            raise InvalidError(f"{role}: The DataFrame has two columns of one name.")
        data = dict(data.items())
    arrays = opener.set(role, data)
    # Bit for bit, a capture must still equal the float32 that np.savez wrote of it.
    if isinstance(data, Captured) and not counts_bits:
        return data._narrowed(arrays, opener.threads)
    return arrays


def _require_other_run(baseline: object, actual: object) -> None:
    same = baseline is actual
    if isinstance(baseline, str | os.PathLike) and isinstance(actual, str | os.PathLike):
        same = os.path.realpath(baseline) == os.path.realpath(actual)
    if same:
        raise InvalidError("baseline is actual itself, so it would excuse its own errors.")


Side: TypeAlias = "_verbs.Data | Mapping[Any, _verbs.Data]"

_NOISE_FACTOR = 3.0
# These four make one rule, so an entry of `tolerances` inherits either all of them or none.
_NO_RULE = {"rtol": None, "atol": None, "ulps": None, "exact": False}


class Comparison(Verdict):
    """What `compare` found. It is true if it passed, and `str` gives the command's text."""

    __slots__ = ()

    @property
    def first_failure(self) -> str | None:
        """The name of the first array that failed, in the order of the actual side."""
        name: str | None = self.to_dict()["first_failure"]
        return name

    @property
    def hints(self) -> list[str]:
        """Sentences that say what would account for a failure. Each was tested on the data."""
        sentences: list[str] = self.to_dict()["hints"]
        return sentences

    @property
    def not_compared(self) -> list[dict[str, str]]:
        """What the two sources hold besides their arrays, each with its `name` and `reason`."""
        left_out: list[dict[str, str]] = self.to_dict()["not_compared"]
        return left_out


def _tolerance(options: Mapping[str, Any], place: str = "") -> _native.Tolerance:
    rtol, atol, ulps = options["rtol"], options["atol"], options["ulps"]
    return _native.Tolerance(
        None if rtol is None else _arguments.limit(place + "rtol", rtol),
        None if atol is None else _arguments.limit(place + "atol", atol),
        None if ulps is None else _arguments.integer(place + "ulps", ulps),
        _arguments.flag(place + "exact", options["exact"]),
        _arguments.flag(place + "equal_nan", options["equal_nan"]),
        _arguments.integer(place + "outliers", options["outliers"]),
        _arguments.limit(place + "outlier_fraction", options["outlier_fraction"]),
    )


def _by_name(tolerances: object, call: Mapping[str, Any]) -> list[tuple[bytes, _native.Tolerance]]:
    if not isinstance(tolerances, Mapping):
        raise WrongTypeError(
            f'tolerances must be a dict such as {{"*.bias": {{"atol": 1e-3}}}}, not {tolerances!r}.'
        )
    result = []
    for pattern, own in tolerances.items():
        name, place = _arguments.text("A key of tolerances", pattern), f"tolerances[{pattern!r}]"
        if not isinstance(own, Mapping):
            raise WrongTypeError(f'{place} must be a dict such as {{"atol": 1e-3}}, not {own!r}.')
        for option in own:
            if option not in call:
                raise InvalidError(f"{place} has {option!r}. The options are {', '.join(call)}.")
        inherited = call if _NO_RULE.keys().isdisjoint(own) else {**call, **_NO_RULE}
        result.append((name, _tolerance({**inherited, **own}, f"{place}: ")))
    return result


def compare(
    actual: Side,
    expected: Side,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    ulps: int | None = None,
    exact: bool = False,
    equal_nan: bool = False,
    outliers: int = 0,
    outlier_fraction: float = 0.0,
    tolerances: Mapping[str, Mapping[str, Any]] | None = None,
    baseline: Side | None = None,
    noise_factor: float | None = None,
    common_names: bool = False,
    partial: bool = False,
    only: Patterns = None,
    ignore: Patterns = None,
    rename: Renames = None,
    transpose: Patterns = None,
    expected_as: _verbs.Type = None,
    stored_as: _verbs.Type = None,
    allow_gaps: bool = False,
    verify: bool = True,
    out: _arguments.PathLike | None = None,
    html: _arguments.PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Compares two arrays, or two sets of named arrays, streaming both in parallel.

    An element matches if it is equal, or if both are finite and
    |actual - expected| <= atol + rtol |expected|. A difference is a result, not an error.

    Args:
        actual: An array, a tensor on any device, a source as for `load`, a mapping of those, or the
            path of a set, as for `open_set`.
        expected: The same.
        rtol: With none of `rtol`, `atol` and `ulps`, the less precise type sets the first two,
            and `atol` shrinks with an expected array of small values.
        atol: With any of the three, the others are 0.
        ulps: Forgive so many steps of the less precise float type.
        exact: The types and the bits must be the same.
        equal_nan: NaN matches NaN.
        outliers: An array passes with this many finite mismatches.
        outlier_fraction: An array passes with this share of finite mismatches.
        tolerances: The options above for the arrays that a name or a shell pattern matches. The
            last match applies. What it leaves out is the call's, except that any of `rtol`, `atol`,
            `ulps` and `exact` replaces all four.
        baseline: A trusted run at the actual side's precision, with the expected side's names. Its
            distance from `expected` sets the tolerance of each array of floats.
        noise_factor: An array fails if its RMS error is over so many times the baseline's. By
            default, 3.
        common_names: Compare only the names that both sides have, and list the rest.
        partial: Compare the names and the rows that both sides have, and list the rest.
        only: Names or shell patterns, after renaming. Other arrays are left out of both sides.
        ignore: The same, for arrays to leave out.
        rename: Regular expressions and their replacements, for the actual side's names.
        transpose: The actual arrays whose last two axes are swapped.
        expected_as: Cast the expected side's floats first. With `exact`, this proves a conversion.
        stored_as: What void data really is, such as "bfloat16".
        allow_gaps: Accept a numbered series of files that has holes.
        verify: Test the checksums of saved shards. An `Array` keeps what it was opened with.
        out: A new file for the report as JSON.
        html: A new file for the report as a page.
        overwrite: Replace `out` and `html` if they exist, unless they are inputs.
        threads: By default, every CPU that the process may use.
        progress: Draw a bar on standard error, if that is a terminal.
    """
    options = {
        "rtol": rtol,
        "atol": atol,
        "ulps": ulps,
        "exact": exact,
        "equal_nan": equal_nan,
        "outliers": outliers,
        "outlier_fraction": outlier_fraction,
    }
    sides = {"actual": actual, "expected": expected}
    if baseline is not None:
        _require_other_run(baseline, actual)
        sides["baseline"] = baseline
    elif noise_factor is not None:
        raise InvalidError("noise_factor needs a baseline.")
    opener = _members.Opener.of(threads, verify, stored_as, allow_gaps)
    opener = opener._replace(skips_scalars=False)
    by_name = [] if tolerances is None else _by_name(tolerances, options)
    rules = [options, *(tolerances or {}).values()]
    counts_bits = any(rule.get("exact") or rule.get("ulps") is not None for rule in rules)
    report = _native.compare(
        lambda: [_side(opener, role, data, counts_bits) for role, data in sides.items()],
        _tolerance(options),
        by_name,
        _arguments.flag("partial", partial),
        _arguments.flag("common_names", common_names),
        _NOISE_FACTOR if noise_factor is None else _arguments.limit("noise_factor", noise_factor),
        _selection.parse(only, ignore, rename, transpose),
        _dtypes.parse("expected_as", expected_as),
        _arguments.optional_path("out", out),
        _arguments.optional_path("html", html),
        _arguments.flag("overwrite", overwrite),
        [path for data in sides.values() for path in paths_in(data)],
        opener.threads,
        _arguments.flag("progress", progress),
    )
    return Comparison(report)


def assert_close(actual: Side, expected: Side, **options: Any) -> None:
    """Raises an `AssertionError` with the report as its message, unless `compare` passes.

    The arguments are those of `compare`.
    """
    __tracebackhide__ = True
    comparison = compare(actual, expected, **options)
    if not comparison.passed:
        raise NotCloseError(str(comparison))
