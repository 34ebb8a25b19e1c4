"""`save` and `digest`, of an array or a set."""

import dataclasses
import os
import warnings
from collections.abc import Mapping
from typing import Any

from . import _arguments, _members, _memory, _native, _selection, _verbs
from ._array import Shard, to_shards
from ._array_set import ArraySet
from ._selection import Patterns, Renames
from ._sets import SetSource

_WEIGHTS = (".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".distcp")


@dataclasses.dataclass(frozen=True)
class SaveReport:
    """What `save` wrote. `digest` is what `shardwise.digest` gives for it.

    For a set, a shard's `rows` is the number of its arrays. `hidden` has the arrays that are still
    in the folder, but that loading it will not give. `skipped` has the values and the files that
    were not saved, each with the reason. `copied` has a model's other files, such as its config.
    """

    shards: tuple[Shard, ...]
    digest: str
    hidden: tuple[str, ...] = ()
    skipped: Mapping[str, str] = dataclasses.field(default_factory=dict, hash=False)
    copied: tuple[str, ...] = ()


def _open(
    data: object, choices: tuple[object, ...], opener: _members.Opener, *, keeps_names: bool = False
) -> tuple[_native.ArraySet, int]:
    """The data as a set, and the threads to work on it with."""
    by_name = keeps_names or any(choice is not None for choice in choices)
    selection, threads = _selection.parse(*choices), opener.threads
    if _members.is_set(data) or _arguments.names_files(data) or _memory.is_torch_module(data):
        arrays = opener.set("array", data, prefers_array=not by_name)
        if not by_name and _arguments.names_files(data) and len(arrays.names()) == 1:
            weights = [name for name in arrays.skipped() if name.endswith(_WEIGHTS)]
            _warn("The source is taken for its one array, without", weights, stacklevel=4)
    else:
        array, threads = _verbs.resolve(data, threads or None, False, opener.verify)
        arrays = _native.ArraySet.of_one(array, _members.label(data))
    return arrays.select(selection), threads


def _comes_one_at_a_time(data: Any, choices: tuple[object, ...]) -> bool:
    """Pairs may be made as they are asked for, and a GPU's tensors need not all fit on the host."""
    if any(choice is not None for choice in choices):  # Those need all the names at once.
        return False
    if isinstance(data, dict):
        values = (leaf.value for leaf in _members.leaves("array", data))
        return any(_memory.is_torch_tensor(value) and not value.is_cpu for value in values)
    return _members.is_stream(data)


def _warn(what: str, names: list[str], stacklevel: int = 3) -> None:
    if names:
        warnings.warn(f"{what}: {_arguments.listed(names, 1)}.", stacklevel=stacklevel)


def save(
    folder: _arguments.PathLike,
    array: SetSource,
    *,
    num_shards: int | None = None,
    shard_bytes: int | None = None,
    overwrite: bool = False,
    only: Patterns = None,
    ignore: Patterns = None,
    rename: Renames = None,
    transpose: Patterns = None,
    verify: bool = True,
    threads: int | None = None,
    progress: bool = False,
) -> SaveReport:
    """Streams an array or a set into files, which appear whole or not at all.

    Args:
        folder: An array becomes .npy shards in it, and a set becomes safetensors files as Hugging
            Face lays them out. A name that ends in .safetensors, .npz or .npy is one file instead.
        array: A NumPy array, a CPU tensor, a `DeviceArray`, anything that `np.asarray` takes, or a
            source as for `load`. Or a set: a source as for `open_set`, a mapping such as a
            `state_dict()`, or (name, array) pairs. Values that are no arrays are skipped.
        num_shards: How many files.
        shard_bytes: Or their size. By default 1 GiB for an array, and 5 GB for a set.
        overwrite: Replace the shards that the folder already has, or hide its other arrays from
            later loads. Those stay in place, and a warning names them.
        only: As for `open_set`. So are `ignore`, `rename` and `transpose`.
        verify: As for `load`, if `array` is a source.
        threads: By default, every CPU that the process may use.
        progress: Draw a bar on standard error, if that is a terminal.
    """
    path = _arguments.path("folder", folder)
    num_shards = _arguments.count("num_shards", num_shards)
    shard_bytes = _arguments.optional_integer("shard_bytes", shard_bytes, 1)
    overwrite = _arguments.flag("overwrite", overwrite)
    progress = _arguments.flag("progress", progress)
    opener, choices = _members.Opener.of(threads, verify), (only, ignore, rename, transpose)
    passed_over: list[tuple[bytes, bytes]] = []
    data: Any
    if _comes_one_at_a_time(array, choices):
        pairs = opener.named("array", array, passed_over)
        data, workers = lambda: next(pairs, None), opener.threads
    else:
        data, workers = _open(array, choices, opener, keeps_names=_native.names_an_archive(path))

    shards, checksum, hidden, skipped, copied = _native.save(
        data, path, num_shards, shard_bytes, overwrite, workers, progress
    )
    skipped |= {os.fsdecode(name): reason.decode() for name, reason in passed_over}
    hidden_paths, copied_paths = (tuple(map(os.fsdecode, paths)) for paths in (hidden, copied))
    report = SaveReport(to_shards(shards), checksum, hidden_paths, skipped, copied_paths)
    _warn("Left in place, but not part of the folder's array", list(report.hidden))
    if _members.is_set(array) and not isinstance(array, ArraySet):
        lost = [name for name, reason in skipped.items() if reason.startswith(_members.NO_ARRAY)]
        _warn("Not saved, since only arrays are", lost)
    return report


def digest(
    array: SetSource,
    *,
    only: Patterns = None,
    ignore: Patterns = None,
    rename: Renames = None,
    transpose: Patterns = None,
    verify: bool = True,
    threads: int | None = None,
    progress: bool = False,
) -> str:
    """A checksum of the dtype, the shape and the values of anything that `save` takes.

    It does not depend on the format, sharding, byte order, memory order or `threads`. That of a set
    covers the names too, but not their order. A set of one has its array's digest.
    """
    progress = _arguments.flag("progress", progress)
    opener = _members.Opener.of(threads, verify)
    choices = only, ignore, rename, transpose
    if _comes_one_at_a_time(array, choices):
        return _native.digest_of_digests(
            [
                (name, _native.digest(_native.ArraySet.of_one(one, name), opener.threads, progress))
                for name, one in opener.named("array", array, [])
            ]
        )
    arrays, workers = _open(array, choices, opener)
    return _native.digest(arrays, workers, progress)
