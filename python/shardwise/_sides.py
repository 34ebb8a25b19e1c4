"""One side of a comparison: an array, a mapping of arrays, or a source."""

from __future__ import annotations

import contextlib
import os
import re
import zipfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _arguments, _dtypes, _memory, _native, _verbs
from ._array import Array, Origin, Provider, Reading
from ._device_array import DeviceArray
from ._errors import InvalidError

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
        label = str(data._origin)
    elif isinstance(data, Provider):
        label = repr(data)
    elif _arguments.names_files(data):
        label = str(Origin(tuple(_arguments.paths(data))))
    else:
        label = f"<{_arguments.type_name(data)}>"
    return label.encode(errors="backslashreplace")


def _placed(error: InvalidError, place: str) -> InvalidError:
    return type(error)(f"{place}: {error}")


class Opener(NamedTuple):
    """`stored_as` applies to whatever is void, and leaves the rest alone."""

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

    def _array(self, data: object) -> _native.Array:
        if isinstance(data, Array | Provider | DeviceArray):
            return _verbs.resolve(data, None, False)[0]
        if _arguments.names_files(data):
            sources = tuple(_arguments.paths(data))
            reading = Reading(allow_gaps=self.allow_gaps, verify=self.verify)
            array = Origin(sources, reading).open(self.threads)
            if self.stored_as and _VOID.fullmatch(array.dtype.name):
                reading = reading._replace(stored_as=self.stored_as.name)
                return Origin(sources, reading).open(self.threads)
            return array
        if self.stored_as and isinstance(data, np.ndarray) and _is_void(data.dtype):
            return _memory.view_as(data, self.stored_as)
        return _memory.view_or_fetch(data)


def _is_void(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and dtype.names is None and not _dtypes.is_from_ml_dtypes(dtype)
