"""`load_into`."""

import bisect
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from . import _arguments, _backends, _members, _memory, _native, _out, _selection, _sets
from ._arguments import listed
from ._array import Array
from ._errors import InvalidError
from ._selection import Patterns, Renames
from ._slots import Slot, Target, needs_copy
from ._verbs import Type

_WIDE_FLOATS = {"float16", "bfloat16", "float32", "float64", "longdouble"}
_COMPLEX = {"complex64", "complex128", "clongdouble"}
_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)} | {"bool"}


@dataclass(frozen=True)
class LoadReport:
    """What `load_into` did not fill, and did not use."""

    missing: list[str]
    """The target's names that were not filled."""
    unexpected: list[str]
    """The source's names that the target lacks."""
    on_meta: list[str]
    """A module's parameters and buffers that are still on the meta device."""
    skipped: Mapping[str, str]
    """The source's values and files that were left out, each with the reason."""


def _rename_advice(missing: list[str], unexpected: list[str]) -> str:
    """Most often one side has a prefix, such as "module.", that the other lacks."""
    for wanted in missing[:50]:
        for given in unexpected:
            if wanted.endswith("." + given):
                return f' To add their prefix, pass rename={{"^": {wanted[: -len(given)]!r}}}.'
            if given.endswith("." + wanted):
                prefix = "^" + given[: -len(wanted)].replace(".", "[.]")
                return f' To drop their prefix, pass rename={{{prefix!r}: ""}}.'
    return ""


def _refuse_names(label: str, target: Target, missing: list[str], unexpected: list[str]) -> None:
    lines = [f"{label} does not have the target's names, so nothing was loaded."]
    if missing:
        lines.append(f"Missing from it: {listed(missing)}. A tied weight must be tied already.")
    if target.unfillable:
        lines.append(
            f"The module's state_dict does not give its own tensors for "
            f"{listed(target.unfillable)}, so those cannot be filled in place."
        )
    if unexpected:
        lines.append(
            f"Not in the target: {listed(unexpected)}."
            + (_rename_advice(missing, unexpected) or " Leave them out with ignore=.")
        )
    if len(missing) < len(target.unfillable) + sum(len(slot.names) for slot in target.slots):
        lines.append("To load the rest, and leave what is missing as it is, pass strict=False.")
    raise InvalidError("\n".join(lines))


def _fitted(array: _native.Array, slot: Slot, allow_overflow: bool) -> _native.Array:
    """The array in the slot's type, once it is known to have the slot's shape."""
    shape, wanted = tuple(array.shape), tuple(slot.tensor.shape)
    if shape != wanted:
        is_swapped = len(shape) > 1 and (*shape[:-2], shape[-1], shape[-2]) == wanted
        raise InvalidError(
            f"The source has shape {shape}, but the target has {wanted}."
            + (" To swap the last two axes, name it in transpose=." if is_swapped else "")
        )
    types = {array.dtype.name, slot.dtype.name}
    if len(types) > 1 and not any(types <= kind for kind in (_WIDE_FLOATS, _COMPLEX, _INTEGERS)):
        raise InvalidError(
            f"The source is {array.dtype.name}, but the target is {slot.dtype.name}. Quantized "
            "values mean nothing without their scales, so this is not cast by itself. If a cast is "
            "right, pass a mapping of the set's arrays, with .view.astype(type) on this one."
        )
    return array.cast(slot.dtype, allow_overflow)


def _require_equal_ties(
    ties: list[tuple[str, str]], arrays: Mapping[str, Any], threads: int
) -> None:
    for first, other in ties:
        if not _native.are_identical(arrays[first], arrays[other], threads):
            raise InvalidError(
                f"The target ties {first!r} to {other!r}, but the source has different values for "
                "them. Untie them, or leave one out with ignore=."
            )


def _addresses(value: Any) -> range:
    """The bytes that a tensor or an array may lie in. Two libraries can share the same ones."""
    if _memory.is_torch_tensor(value):
        is_plain = type(value).__torch_dispatch__ is sys.modules["torch"].Tensor.__torch_dispatch__
        if not is_plain or str(value.layout) != "torch.strided" or value.is_meta:
            return range(0)
        storage = value.untyped_storage()
        return range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
    if not isinstance(value, np.ndarray) or not value.size:
        return range(0)
    reaches = [(size - 1) * stride for size, stride in zip(value.shape, value.strides, strict=True)]
    lowest = value.ctypes.data + sum(min(reach, 0) for reach in reaches)
    return range(lowest, lowest + sum(map(abs, reaches)) + value.itemsize)


def _apart_from(source: Any, slots: Iterable[Slot]) -> Any:
    """The source, with copies of those of its values that the load would write over."""
    if not _members.is_set(source) or _members.is_stream(source) or isinstance(source, NpzFile):
        return source
    spans = [_addresses(slot.memory()) for slot in slots]
    starts, stops = sorted(span.start for span in spans), sorted(span.stop for span in spans)

    def apart(value: Any) -> Any:
        if isinstance(value, Array):  # One with no files may be a view of any memory.
            return value if value.shards else _members.snapshot(value._handle)
        own = _addresses(value)
        # Every written span that begins before this one ends has also ended before it begins.
        if not own or bisect.bisect_left(starts, own.stop) == bisect.bisect(stops, own.start):
            return value
        return value.copy() if isinstance(value, np.ndarray) else value.detach().clone()

    leaves = list(_members.leaves("source", source))
    values = {leaf.text: apart(leaf.value) for leaf in leaves}
    return source if all(values[leaf.text] is leaf.value for leaf in leaves) else values


class _Plan:
    """Every check is made while this is built, and nothing is written until `run`."""

    def __init__(self) -> None:
        self.direct: dict[_backends.Request, list[tuple[str, _native.Array, _out.DeviceOut]]]
        self.direct = defaultdict(list)
        self.copied: list[tuple[_native.Array, Any]] = []

    def add(self, name: str, array: _native.Array, memory: Any) -> None:
        if needs_copy(memory):
            self.copied.append((array, memory))
        else:
            out = _out.checked(memory, array)
            self.direct[out.place].append((name, array, out))

    def run(self, label: bytes, threads: int, progress: bool) -> None:
        devices = {place: place.open() for place in self.direct}
        for place, jobs in self.direct.items():
            named = [(_arguments.text("A name", name), array) for name, array, _ in jobs]
            for _, _, out in jobs:
                _out.mark_changed(out.keeper)
            addresses = [out.address for _, _, out in jobs]
            arrays = _native.ArraySet.of_named(named, label, [])
            _native.load_set_at(arrays, devices[place], addresses, threads, progress)
        for array, memory in self.copied:
            loaded = _native.load(array, threads, False, None)
            with sys.modules["torch"].inference_mode(memory.is_inference()):
                memory.copy_(_sets.torch_maker(array.dtype.name)(array.shape, loaded))


def load_into(
    target: Any,
    source: _sets.SetSource,
    *,
    strict: bool = True,
    backend: str | None = None,
    only: Patterns = None,
    ignore: Patterns = None,
    rename: Renames = None,
    transpose: Patterns = None,
    stored_as: Type = None,
    allow_gaps: bool = False,
    allow_overflow: bool = False,
    verify: bool = True,
    threads: int | None = None,
    progress: bool = False,
) -> LoadReport:
    """Fills a model's own tensors from a set, in one parallel pass and with no second copy.

    Names, shapes and types are checked before anything is written. If reading then fails, the
    target's values are unspecified.

    Args:
        target: A PyTorch module, or a mapping of tensors or arrays. Floats are cast to the target's
            type. A `DTensor` reads only this rank's part.
        source: As for `open_set`. So are the options that are not listed here.
        strict: A name that is on one side only is an error.
        backend: Where a module's tensors go if they are on the meta device. By default the CPU.
        progress: Draw a bar on standard error, if that is a terminal.
    """
    strict, progress = _arguments.flag("strict", strict), _arguments.flag("progress", progress)
    selection = _selection.parse(only, ignore, rename, transpose, None, allow_overflow)
    opener = _members.Opener.of(threads, verify, stored_as, allow_gaps)
    place = _backends.optional(backend) or _backends.CPU
    if place.backend == "opencl":
        raise InvalidError("PyTorch has no tensors on opencl.")
    place.open()
    into, label = Target.of(target), _members.label(source)
    if backend is not None and not any(slot.is_meta for slot in into.slots):
        raise InvalidError(
            "backend places tensors that are on the meta device, and the target has none. "
            "Leave it out, and move the target itself."
        )
    handle = opener.chosen(_apart_from(source, into.slots), selection)
    arrays = {name: handle.at(position) for position, name in enumerate(handle.names())}

    found = [(slot, [name for name in slot.names if name in arrays]) for slot in into.slots]
    missing = [name for slot, given in found if not given for name in slot.names] + into.unfillable
    known = {name for slot in into.slots for name in slot.names}
    unexpected = [name for name in arrays if name not in known]
    if strict and (missing or unexpected):
        _refuse_names(label.decode(), into, missing, unexpected)

    if not any(given for _, given in found):
        advice = _rename_advice(missing, unexpected)
        warnings.warn(f"No name matches, so nothing is loaded.{advice}", stacklevel=2)

    plan, fresh, ties = _Plan(), [], []
    for slot, given in found:
        if not given:
            continue
        with _members.placed(repr(given[0])):
            memory = slot.memory()
            parts = [slot.own_part(_fitted(arrays[name], slot, allow_overflow)) for name in given]
            if parts[0] is None:
                continue
            ties += [(given[0], name) for name in given[1:]]
            if slot.is_meta:
                if into.module is None:
                    raise InvalidError("It is on the meta device. Pass the module that holds it.")
                memory = slot.new_memory(parts[0], place)
                fresh.append((slot, memory))
            plan.add(given[0], parts[0], memory)
            arrays.update((name, part) for name, part in zip(given, parts, strict=True) if part)
    _require_equal_ties(ties, arrays, opener.threads)

    plan.run(label, opener.threads, progress)
    into.replace({id(slot.tensor): slot.replacement(memory) for slot, memory in fresh})
    on_meta = list(into.names_on_meta())
    if strict and on_meta:
        warnings.warn(
            f"Still on the meta device, since no checkpoint holds them: {listed(on_meta)}. "
            "Build the submodules that hold them again, outside the meta device.",
            stacklevel=2,
        )
    return LoadReport(missing, unexpected, on_meta, handle.skipped())
