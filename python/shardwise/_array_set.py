"""`ArraySet`: arrays with names, read on demand."""

import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _native
from ._array import Array, Provider
from ._errors import InvalidError, NoSuchNameError, WrongTypeError


class _Member(Provider):
    """An array of a set. Only another build opens the set again to unpickle it."""

    __slots__ = ("_array", "_label", "_name", "_reopen")

    def __init__(self, arrays: "ArraySet", name: str) -> None:
        self._array = arrays._handle.at(arrays._positions[name])
        self._name, self._label = name, arrays._label
        self._reopen, self._threads = arrays._reopen, arrays._threads

    def _native_array(self) -> _native.Array:
        return self._array

    def __repr__(self) -> str:
        return f"{self._label}[{self._name!r}]"

    def __getstate__(self) -> tuple[Any, ...]:
        try:
            packed = _native.pack_for_this_build(self._array)
        except InvalidError:  # It is in memory, and goes with the set's arguments.
            packed = None
        return packed, self._name, self._label, self._reopen, self._threads

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        packed, self._name, self._label, self._reopen, self._threads = state
        array = None if packed is None else _native.unpack_if_this_build(packed)
        self._array = self._reopen()[self._name]._handle if array is None else array


class ArraySet(Mapping[str, Array]):
    """A read-only mapping of names to `Array`s. `shardwise.open_set` makes one."""

    __slots__ = (
        "__weakref__",
        "_handle",
        "_label",
        "_positions",
        "_reopen",
        "_skipped",
        "_threads",
    )
    _handle: _native.ArraySet
    _label: str
    _positions: dict[str, int]
    _reopen: Callable[..., "ArraySet"]
    _skipped: Mapping[str, str]
    _threads: int

    def __init__(self, *_args: object, **_kwargs: object) -> None:
        raise WrongTypeError("An ArraySet is made by shardwise.open_set(source).")

    @classmethod
    def _make(
        cls, handle: _native.ArraySet, label: str, threads: int, reopen: Callable[..., "ArraySet"]
    ) -> "ArraySet":
        self = cls.__new__(cls)
        self._handle, self._label, self._threads, self._reopen = handle, label, threads, reopen
        self._positions = {name: position for position, name in enumerate(handle.names())}
        self._skipped = types.MappingProxyType(handle.skipped())
        return self

    @property
    def skipped(self) -> Mapping[str, str]:
        """The values and the files that were left out, each with the reason."""
        return self._skipped

    def __getitem__(self, name: str) -> Array:
        if name not in self._positions:
            reason = self.skipped.get(name)
            because = f" It was left out: {reason}." if reason else ""
            raise NoSuchNameError(f"{self._label} has no array named {name!r}.{because}")
        return _Member(self, name)._as_array()

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    # Mapping's would compare the handles, and not their values as it seems to.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<shardwise.ArraySet {self._label}: {len(self)} arrays>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()
