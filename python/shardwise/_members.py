"""Whatever the caller gives as a set, as one that the library can read."""

from __future__ import annotations

import contextlib
import os
import re
import zipfile
from collections.abc import ItemsView, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _arguments, _backends, _dtypes, _memory, _native, _parquet, _verbs
from ._array import Array, Provider, describe, open_options
from ._array_set import ArraySet
from ._device_array import DeviceArray
from ._errors import InvalidError, WrongTypeError

_VOID = re.compile(r"\|?V[0-9]+")
_DEEPEST = 200
NO_ARRAY = "it is no array"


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
        raise InvalidError("The NpzFile is closed. Use it while it is open, or pass its path.")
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


def _kind(value: object) -> tuple[str, str]:
    """A noun for what it is, and where it lies if that is not the host's memory."""
    if _memory.is_torch_tensor(value):
        device = str(getattr(value, "device", "cpu"))
        return "PyTorch tensor", "" if device == "cpu" else f" on {device}"
    if isinstance(value, np.ndarray):
        return "NumPy array", ""
    return _arguments.type_name(value), ""


def _described(data: object) -> str:
    """Such as "a NumPy array", or "a dict of PyTorch tensors on cuda:0"."""
    with contextlib.suppress(AttributeError):
        # Not `getattr`, which in some dicts looks up a key, or adds one.
        own = object.__getattribute__(data, "label")
        if _memory.is_mapping(data) and isinstance(own, str):
            return own
    noun, place = _kind(data)
    # Another mapping than a dict may read a value to give it.
    if isinstance(data, dict):
        values = dict.values(data)
        kinds = set(map(_kind, values))
        if len(kinds) == 1 and all(map(_memory.is_array_like, values)):
            [(held, place)] = kinds
            noun = f"{noun} of {held}s"
    return f"{'an' if noun[:1].lower() in 'aeio' else 'a'} {noun}{place}"


def label(data: object) -> bytes:
    """What reports and messages call it. A mapping can name itself, with a string `label`."""
    if isinstance(data, Array):
        text = data._name()
    elif isinstance(data, Provider):
        text = repr(data)
    elif _arguments.names_files(data):
        text = describe(_arguments.paths(data))
    else:
        text = _described(data)
    return text.encode(errors="backslashreplace")


def _is_void(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and dtype.names is None and not _dtypes.is_from_ml_dtypes(dtype)


def is_stream(data: object) -> bool:
    """Whether it gives pairs as they are asked for. Each may then reuse the memory of the last."""
    return isinstance(data, Iterator) and not _memory.is_array_like(data)


def snapshot(array: _native.Array) -> DeviceArray:
    """A copy in the host's memory, of any type."""
    return DeviceArray._make(_native.load_onto(array, _backends.CPU.open(), 0, False, None))


def is_set(data: object) -> bool:
    """Whether it is a mapping, or (name, array) pairs."""
    if _memory.is_torch_module(data):  # A ModuleDict has keys.
        return False
    if _memory.is_mapping(data) or isinstance(data, ItemsView) or is_stream(data):
        return True
    match data[0] if isinstance(data, list | tuple) and data else None:
        case tuple((str(), value)):
            return _memory.is_array_like(value)
    return False


def _checked_pairs(role: str, pairs: Iterable[Any]) -> Iterator[tuple[object, object]]:
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2 or not isinstance(pair[0], str):
            raise WrongTypeError(
                f"{role} must give (name, array) pairs, not {_arguments.type_name(pair)}."
            )
        yield pair[0], pair[1]


def _items(place: str, mapping: Mapping[Any, Any]) -> Iterator[tuple[object, object]]:
    keys = mapping.keys()
    for key in keys:
        try:
            yield key, mapping[key]
        except zipfile.BadZipFile as error:
            raise InvalidError(
                f"{place}[{key!r}]: The archive is damaged, or has been rewritten since it was "
                f"opened: {error}"
            ) from None


def _is_branch(value: Any) -> bool:
    """A list is one array, unless its items could not be the rows of one."""
    if not isinstance(value, list | tuple):
        return _memory.is_mapping(value) and not _memory.is_torch_module(value)
    if any(item is None or _memory.is_mapping(item) for item in value):
        return True
    return len({tuple(item.shape) for item in value if hasattr(item, "shape")}) > 1


class Leaf(NamedTuple):
    name: bytes
    place: str
    """How the caller would write it, for messages."""
    value: Any

    @property
    def text(self) -> str:
        return self.name.decode(errors="surrogateescape")


def leaves(role: str, data: Any, *, opens_lists: bool = False) -> Iterator[Leaf]:
    """The values of a mapping or of pairs. Nested names are joined by dots.

    With `opens_lists`, no list is one value.
    """
    places: dict[bytes, str] = {}

    def walk(items: Iterable[Any], prefix: bytes, above: str, depth: int) -> Iterator[Leaf]:
        if depth > _DEEPEST:
            raise InvalidError(f"{role} holds itself, or is nested over {_DEEPEST} levels deep.")
        for key, value in items:
            text = key if isinstance(key, str) else str(key)
            name, place = prefix + _arguments.text(f"In {role}, the key", text), f"{above}[{key!r}]"
            if _is_branch(value) or (opens_lists and isinstance(value, list | tuple)):
                inner = _items(place, value) if _memory.is_mapping(value) else enumerate(value)
                yield from walk(inner, name + b".", place, depth + 1)
                continue
            if name in places:
                raise InvalidError(
                    f"{places[name]} and {place} have the same name as text. Rename one of them."
                )
            places[name] = place
            yield Leaf(name, place, value)

    items = _items(role, data) if _memory.is_mapping(data) else _checked_pairs(role, data)
    return walk(items, b"", role, 0)


def _why_no_array(leaf: Leaf) -> str | None:
    value = leaf.value
    if _memory.is_array_like(value) or isinstance(value, os.PathLike):
        return None
    if hasattr(value, "state_dict"):
        kind = _arguments.type_name(value)
        raise WrongTypeError(f"{leaf.place} is a {kind}. Pass its .state_dict().")
    if isinstance(value, list | tuple) and value:
        return f"{NO_ARRAY}, but a list of text" if isinstance(value[0], str | bytes) else None
    return f"{NO_ARRAY}, but of type {_arguments.type_name(value)}"


class Opener(NamedTuple):
    """Opens an array or a set. `stored_as` applies to void data alone."""

    stored_as: _native.DType | None
    allow_gaps: bool
    verify: bool
    threads: int
    skips_scalars: bool = True
    """If not, a number in a mapping is an array, and a string is a path."""

    @classmethod
    def of(
        cls,
        threads: object,
        verify: object,
        stored_as: object = None,
        allow_gaps: object = False,
    ) -> Opener:
        return cls(
            _dtypes.parse_stored_as(stored_as),
            _arguments.flag("allow_gaps", allow_gaps),
            _arguments.flag("verify", verify),
            _arguments.thread_count(threads),
        )

    def set(self, role: str, data: Any, *, prefers_array: bool = False) -> _native.ArraySet:
        """With `prefers_array`, a source that `load` takes is that array, whatever is beside it."""
        if isinstance(data, ArraySet):
            return data._handle
        with placed(role):
            if isinstance(data, np.lib.npyio.NpzFile):
                # NumPy would read each member whole, and all of them would be held at once.
                data = _file_behind(data) or data
            sources = _arguments.paths(data) if _arguments.names_files(data) else []
            if sources and not any(map(_parquet.is_parquet, sources)):
                options = self._options(self.stored_as)
                return _native.ArraySet.open(sources, options, prefers_array, self.threads, False)
            if _memory.is_torch_module(data):
                raise WrongTypeError("A module is no set of arrays. Pass its .state_dict().")
            if not is_set(data):
                return _native.ArraySet.of_one(self._array(data), label(data))
        skipped: list[tuple[bytes, bytes]] = []
        named = list(self.named(role, self.held(role, data), skipped))
        return _native.ArraySet.of_named(named, label(data), skipped)

    def chosen(self, source: Any, selection: _native.Selection) -> _native.ArraySet:
        """The selected arrays of a source, with their headers read."""
        return self.set("source", source).select(selection).opened(self.threads)

    def held(self, role: str, data: Any) -> Any:
        """A stream as a dict, with copies of what it had in memory. Anything else as it is."""
        if not is_stream(data):
            return data
        values = {}
        for leaf in leaves(role, data):
            value = leaf.value
            if _memory.is_array_like(value) and not _verbs.is_source(value):
                with placed(leaf.place):
                    value = snapshot(self._array(value))
            values[leaf.text] = value
        return values

    def named(
        self, role: str, data: Any, skipped: list[tuple[bytes, bytes]]
    ) -> Iterator[tuple[bytes, _native.Array]]:
        """The arrays of a mapping or of pairs. The other values go into `skipped`."""
        for leaf in leaves(role, data):
            if leaf.value is None:
                skipped.append((leaf.name, b"it is None"))
            elif self.skips_scalars and (reason := _why_no_array(leaf)):
                skipped.append((leaf.name, reason.encode()))
            else:
                try:
                    with placed(leaf.place):
                        array = self._array(leaf.value)
                except FileNotFoundError as error:
                    raise error from InvalidError(f"{leaf.place} is taken for a path.")
                yield leaf.name, array

    def _options(self, stored_as: _native.DType | None) -> _native.OpenOptions:
        name = None if stored_as is None else stored_as.name
        return open_options(stored_as=name, allow_gaps=self.allow_gaps, verify=self.verify)

    def _open(self, source: object, stored_as: _native.DType | None) -> _native.Array:
        return _verbs.open_source(source, self._options(stored_as), self.threads or None)._handle

    def _array(self, data: object) -> _native.Array:
        if isinstance(data, DeviceArray):
            return data._handle.array()
        if _verbs.is_source(data):
            array = self._open(data, None)
            if (
                self.stored_as
                and _arguments.names_files(data)
                and _VOID.fullmatch(array.dtype.name)
            ):
                return self._open(data, self.stored_as)
            return array
        if self.stored_as and isinstance(data, np.ndarray) and _is_void(data.dtype):
            return _memory.view_as(data, self.stored_as)
        return _memory.view_or_fetch(data)


@contextlib.contextmanager
def placed(place: str) -> Iterator[None]:
    try:
        yield
    except InvalidError as error:
        raise type(error)(f"{place}: {error}") from None
