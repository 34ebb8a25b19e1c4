"""`compare` and `assert_close`."""

from __future__ import annotations

import contextlib
import os
import re
import zipfile
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _arguments, _dtypes, _memory, _native, _verbs
from ._array import Array, Provider, describe
from ._device_array import DeviceArray
from ._errors import InvalidError, NotCloseError, WrongTypeError
from ._verdict import Verdict

_VOID = re.compile(r"\|?V[0-9]+")


def _contents(archive: zipfile.ZipFile) -> list[tuple[str, int, int, int]]:
    return [(one.filename, one.header_offset, one.file_size, one.CRC) for one in archive.infolist()]


def _require_unchanged(archive: zipfile.ZipFile, path: str) -> None:
    """`np.savez` writes over a file in place, so an archive that is open reads the new bytes."""
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as now:
        if _contents(now) == _contents(archive):
            return
    raise InvalidError(
        f"{path!r} has been rewritten since np.load opened it, so the arrays that it had are gone. "
        "To keep them, read them before it is written: dict(np.load(path))."
    )


def _file_behind(archive: np.lib.npyio.NpzFile) -> str | None:
    """The path of what `np.load` opened, if that still names the same .npz file."""
    if archive.zip is None or archive.zip.fp is None:
        raise InvalidError("The NpzFile is closed. Compare it while it is open, or pass its path.")
    path = archive.zip.filename
    if not isinstance(path, str):
        return None
    try:
        if not os.path.samestat(os.stat(path), os.fstat(archive.zip.fp.fileno())):
            return None
    except (AttributeError, OSError):
        return None
    _require_unchanged(archive.zip, path)
    return path if path.endswith(".npz") else None


def paths_in(data: object) -> list[bytes]:
    """The paths that a side names. Another mapping than a dict may read a value to give it."""
    values = data.values() if isinstance(data, dict) else [data]
    paths = [value.filename if isinstance(value, np.memmap) else value for value in values]
    return [os.fsencode(path) for path in paths if isinstance(path, str | bytes | os.PathLike)]


def _label(data: object) -> bytes:
    if isinstance(data, Array):
        label = data._name()
    elif isinstance(data, Provider):
        label = repr(data)
    elif _arguments.names_files(data):
        label = describe(_arguments.paths(data))
    else:
        label = f"<{_arguments.type_name(data)}>"
    return label.encode(errors="backslashreplace")


def _placed(error: InvalidError, place: str) -> InvalidError:
    return type(error)(f"{place}: {error}")


class Opener(NamedTuple):
    """Opens one side of a comparison. `stored_as` applies to void data alone."""

    stored_as: _native.DType | None
    allow_gaps: bool
    verify: bool
    threads: int

    def side(self, role: str, data: Any) -> _native.ArraySet:
        try:
            if isinstance(data, np.lib.npyio.NpzFile):
                # NumPy would read each member whole, and all of them would be held at once.
                data = _file_behind(data) or data
            if _arguments.names_files(data):
                return _native.ArraySet.open(_arguments.paths(data), *self)
            if _memory.is_data_frame(data):  # As a matrix, its columns would lose their names.
                if not data.columns.is_unique:
                    raise InvalidError("The DataFrame has two columns of one name.")
                data = dict(data.items())
            if not isinstance(data, Mapping):
                return _native.ArraySet.of_one(self._array(data), _label(data))
        except InvalidError as error:
            raise _placed(error, role) from None
        return _native.ArraySet.of_named(self._named(role, data), _label(data))

    def _named(self, role: str, arrays: Mapping[Any, Any]) -> list[tuple[bytes, _native.Array]]:
        keys: dict[bytes, object] = {}
        for key in arrays:
            name = _arguments.text(f"In {role}, the key", key if isinstance(key, str) else str(key))
            if name in keys:
                raise InvalidError(
                    f"{role} has the keys {keys[name]!r} and {key!r}, which are the same as text. "
                    "Rename one of them."
                )
            keys[name] = key
        named = []
        for name, key in keys.items():
            try:
                named.append((name, self._array(arrays[key])))
            except InvalidError as error:
                raise _placed(error, f"{role}[{key!r}]") from None
            except zipfile.BadZipFile as error:
                raise InvalidError(
                    f"{role}[{key!r}]: The archive is damaged, or has been rewritten since it was "
                    f"opened: {error}"
                ) from None
            except FileNotFoundError as error:
                raise error from InvalidError(f"{role}[{key!r}] is taken for a path.")
        return named

    def _open(self, source: object, stored_as: _native.DType | None) -> _native.Array:
        options = _native.OpenOptions(None, stored_as, self.allow_gaps, self.verify, False)
        return _native.open(_arguments.paths(source), options, self.threads, False).array()

    def _array(self, data: object) -> _native.Array:
        if isinstance(data, Array | Provider | DeviceArray):
            return _verbs.resolve(data, None, False)[0]
        if _arguments.names_files(data):
            array = self._open(data, None)
            if self.stored_as and _VOID.fullmatch(array.dtype.name):
                return self._open(data, self.stored_as)
            return array
        if self.stored_as and isinstance(data, np.ndarray) and _is_void(data.dtype):
            return _memory.view_as(data, self.stored_as)
        return _memory.view_or_fetch(data)


def _is_void(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and dtype.names is None and not _dtypes.is_from_ml_dtypes(dtype)


Side: TypeAlias = "_verbs.Data | Mapping[Any, _verbs.Data]"

# These four make one rule, so an entry of `tolerances` inherits either all of them or none.
_NO_RULE = {"rtol": None, "atol": None, "ulps": None, "exact": False}


class Comparison(Verdict):
    """What `compare` found. It is true if it passed, and `str` gives the command's text."""

    __slots__ = ()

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
    partial: bool = False,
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
            path of a set: an .npz file, a safetensors file or a model's folder.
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
        partial: Compare the names and the rows that both sides have, and list the rest.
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
    opener = Opener(
        _dtypes.parse_stored_as(stored_as),
        _arguments.flag("allow_gaps", allow_gaps),
        _arguments.flag("verify", verify),
        _arguments.thread_count(threads),
    )
    report = _native.compare(
        lambda: (opener.side("actual", actual), opener.side("expected", expected)),
        _tolerance(options),
        [] if tolerances is None else _by_name(tolerances, options),
        _arguments.flag("partial", partial),
        _arguments.optional_path("out", out),
        _arguments.optional_path("html", html),
        _arguments.flag("overwrite", overwrite),
        [*paths_in(actual), *paths_in(expected)],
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
