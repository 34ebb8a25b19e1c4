"""`open`, `load`, `load_tiles`, `save` and `digest`."""

import json
import operator
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar, overload

from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _arguments, _backends, _memory, _native, _out, _rows
from ._array import Array, Provider, Shard, open_options, to_shards
from ._device_array import DeviceArray
from ._errors import InvalidError, WrongTypeError

if TYPE_CHECKING:
    import torch
    from typing_extensions import Unpack

Source: TypeAlias = _arguments.Paths | Array | Provider
Data: TypeAlias = "Source | ArrayLike | _memory.SupportsDLPack"
Type: TypeAlias = "DTypeLike | torch.dtype | None"
Settings: TypeAlias = _arguments.PathLike | Mapping[str, object]
Out = TypeVar("Out")


@dataclass(frozen=True)
class SaveReport:
    """What `save` wrote. `digest` is what `shardwise.digest` gives for it.

    `hidden` has the arrays that are still in the folder, but that loading it will not give.
    """

    shards: tuple[Shard, ...]
    digest: str
    hidden: tuple[str, ...] = ()


def _derive(source: Array | Provider, options: _native.OpenOptions, threads: object) -> Array:
    """An open array, under the options of `open` or `load`."""
    if isinstance(source, Provider):
        source = source._as_array()
    workers = _arguments.thread_count(threads) or source._threads
    return Array._make(source._opened.with_options(options, workers), source._provider, workers)


def resolve(
    data: object, threads: object, progress: bool, verify: object = True
) -> tuple[_native.Array, int]:
    """The array that files or memory hold, and the threads to work on it with."""
    options = open_options(verify=verify)
    if isinstance(data, Array | Provider) or _arguments.names_files(data):
        return _select(data, None, options, threads, progress)
    array = data._handle.array() if isinstance(data, DeviceArray) else _memory.view(data)
    return array, _arguments.thread_count(threads)


def _select(
    source: object,
    rows: _rows.Rows | None,
    options: _native.OpenOptions,
    threads: object,
    progress: bool,
) -> tuple[_native.Array, int]:
    """The array that a load is to read, and the threads to read it with."""
    if isinstance(source, Array | Provider):
        derived = _derive(source, options, threads)
        array, workers = derived._handle, derived._threads
    else:
        workers = _arguments.thread_count(threads)
        array = _native.open(_arguments.paths(source), options, workers, progress).array()
    return array if rows is None else _rows.select(array, rows), workers


def open(
    source: Source,
    *,
    dtype: Type = None,
    stored_as: Type = None,
    allow_gaps: bool = False,
    allow_overflow: bool = False,
    verify: bool = True,
    threads: int | None = None,
) -> Array:
    """Reads the headers of `source`, and gives an array whose rows are read on demand.

    The arguments are those of `load`.
    """
    options = open_options(dtype, stored_as, allow_gaps, verify, allow_overflow)
    if isinstance(source, Array | Provider):
        return _derive(source, options, threads)
    workers = _arguments.thread_count(threads)
    sources = [_arguments.absolute(path) for path in _arguments.paths(source)]
    return Array._make(_native.open(sources, options, workers, False), None, workers)


def _parse_settings(settings: object) -> _native.LoadSettings:
    if _arguments.is_path(settings):
        return _native.settings_in_file(_arguments.path("settings", settings))
    if not isinstance(settings, Mapping):
        raise WrongTypeError(
            f"settings must be a path or a dict, not {_arguments.type_name(settings)}."
        )
    try:
        text = json.dumps(dict(settings), default=operator.index, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise WrongTypeError(f"settings may hold only integers and strings: {error}.") from None
    return _native.settings_in_json(text)


class _Options(TypedDict, total=False):
    """The arguments of `load` that do not decide the type of its result."""

    rows: _rows.Rows | None
    dtype: Type
    stored_as: Type
    allow_gaps: bool
    allow_overflow: bool
    verify: bool
    threads: int | None
    mmap: bool
    settings: Settings | None
    progress: bool


@overload
def load(
    source: Source,
    *,
    backend: Literal["cpu"] | None = None,
    out: None = None,
    **options: "Unpack[_Options]",
) -> NDArray[Any]: ...
@overload
def load(
    source: Source,
    *,
    backend: Literal["cuda", "rocm", "xpu", "opencl"],
    out: None = None,
    **options: "Unpack[_Options]",
) -> DeviceArray: ...
@overload
def load(
    source: Source, *, backend: str | None, out: None = None, **options: "Unpack[_Options]"
) -> NDArray[Any] | DeviceArray: ...
@overload
def load(
    source: Source, *, backend: str | None = None, out: Out, **options: "Unpack[_Options]"
) -> Out: ...
def load(
    source: Source,
    *,
    rows: _rows.Rows | None = None,
    dtype: Type = None,
    stored_as: Type = None,
    allow_gaps: bool = False,
    allow_overflow: bool = False,
    verify: bool = True,
    threads: int | None = None,
    backend: str | None = None,
    out: object = None,
    mmap: bool = False,
    settings: Settings | None = None,
    progress: bool = False,
) -> object:
    """Reads `source` in parallel into one array, in C order and native byte order.

    Args:
        source: An .npy file, a folder of shards, a glob, "FILE.npz:KEY", "FILE.safetensors:KEY",
            a list of those to join along the first axis, an `Array`, or a `corpus.Recipe` or
            `corpus.Corpus`.
        rows: A slice, a range, row numbers or a boolean mask. Only those rows are read.
        dtype: Convert to this type while loading.
        stored_as: What data saved as void really is, such as "bfloat16".
        allow_gaps: Accept a numbered series of files that has holes.
        allow_overflow: Let `dtype` wrap integers and turn floats into infinity, as NumPy does.
        verify: Test each saved shard's checksum whenever all of the shard is read.
        threads: By default, every CPU that the process may use.
        backend: Where the result goes. None and "cpu" give a NumPy array. "cuda", "rocm", "xpu" and
            "opencl", with or without ":INDEX", give a `DeviceArray` or raise `BackendUnavailable`.
        out: A writable, C-contiguous array with the result's shape and type: a NumPy array, a CPU
            tensor, or any DLPack producer on a CUDA or ROCm device. It is filled and returned.
        mmap: Map the files side by side as one read-only array, and copy nothing. This works for
            one file and for what `save` writes. Truncating a mapped file kills the process.
        settings: The file that `shardwise sweep load` writes, or a dict with any of its keys:
            threads, task_bytes, tile_order and read_method. The argument `threads` wins over it.
        progress: Draw a bar on standard error, if that is a terminal.
    """
    mmap, progress = _arguments.flag("mmap", mmap), _arguments.flag("progress", progress)
    if mmap and out is not None:
        raise InvalidError(
            "mmap=True copies nothing, so it cannot fill out. Pass only one of them."
        )
    request = _backends.optional(backend)
    target = None if out is None else _out.find(out, request)
    on_device = request not in (None, _backends.CPU)
    if mmap and on_device:
        raise InvalidError(
            f"mmap=True maps files into the host's memory, so it cannot load onto {request}. "
            "Pass only one of mmap and backend."
        )
    place = target.place if target else request if on_device else None
    device = place.open() if place else None  # First, so that it refuses before any file is read.
    tuning = None if settings is None else _parse_settings(settings)
    if tuning and threads is None:
        threads = tuning.threads or None
    options = open_options(dtype, stored_as, allow_gaps, verify, allow_overflow)
    array, workers = _select(source, rows, options, threads, progress)

    if device and target:
        target.fill(array, device, workers, progress, tuning)
        return out
    if device:
        return DeviceArray._make(_native.load_onto(array, device, workers, progress, tuning))
    if mmap:
        return _rows.map_read_only(array, workers, progress, tuning)
    if out is None:
        return _rows.read(array, workers, progress, tuning)
    _native.load_into(array, _out.destination(out, array), workers, progress, tuning)
    return out


def load_tiles(
    source: Source,
    backends: Sequence[str],
    *,
    rows: _rows.Rows | None = None,
    dtype: Type = None,
    stored_as: Type = None,
    allow_gaps: bool = False,
    allow_overflow: bool = False,
    verify: bool = True,
    threads: int | None = None,
    progress: bool = False,
) -> list[tuple[int, DeviceArray]]:
    """Divides the rows evenly among `backends`, in order, and loads all the tiles at once.

    Returns each tile after its first row, which is counted among the rows chosen. A device may be
    named more than once, and "cpu" gives a `DeviceArray` too. The options are those of `load`.
    """
    progress = _arguments.flag("progress", progress)
    if isinstance(backends, str | bytes) or not isinstance(backends, Sequence):
        raise WrongTypeError(
            f'backends must be a list such as ["cuda:0", "cuda:1"], not {backends!r}.'
        )
    if not backends:
        raise InvalidError("backends is an empty list. It must name at least one device.")
    requests = [_backends.parse(f"backends[{at}]", name) for at, name in enumerate(backends)]
    devices = [request.open() for request in requests]
    options = open_options(dtype, stored_as, allow_gaps, verify, allow_overflow)
    array, workers = _select(source, rows, options, threads, progress)
    if not array.shape:
        raise InvalidError("A 0-d array has no rows to divide. Use load.")
    tiles = _native.load_tiles(array, devices, workers, progress)
    return [(first_row, DeviceArray._make(handle)) for first_row, handle in tiles]


def save(
    folder: _arguments.PathLike,
    array: Data,
    *,
    num_shards: int | None = None,
    overwrite: bool = False,
    verify: bool = True,
    threads: int | None = None,
    progress: bool = False,
) -> SaveReport:
    """Writes `array` to `folder` as .npy shards, which appear whole or not at all.

    Args:
        folder: Made if it is missing. Files in it that are not shards are left alone.
        array: A NumPy array, a CPU tensor, a `DeviceArray`, anything that `np.asarray` takes, or a
            source as for `load`. It is streamed, so no second copy of it is made.
        num_shards: By default, one for each GiB.
        overwrite: Replace the shards that the folder already has, or hide its other arrays from
            later loads. Those stay in place, and a warning names them.
        verify: As for `load`, if `array` is a source.
        threads: By default, every CPU that the process may use.
        progress: Draw a bar on standard error, if that is a terminal.
    """
    path = _arguments.path("folder", folder)
    num_shards = _arguments.count("num_shards", num_shards)
    overwrite = _arguments.flag("overwrite", overwrite)
    progress = _arguments.flag("progress", progress)
    handle, workers = resolve(array, threads, progress, verify)
    shards, checksum, hidden = _native.save(handle, path, num_shards, overwrite, workers, progress)
    report = SaveReport(to_shards(shards), checksum, tuple(map(os.fsdecode, hidden)))
    if report.hidden:
        more = f" and {len(hidden) - 1} more" if len(hidden) > 1 else ""
        message = f"Left in place, but not part of the folder's array: {report.hidden[0]!r}{more}."
        warnings.warn(message, stacklevel=2)
    return report


def digest(
    array: Data, *, verify: bool = True, threads: int | None = None, progress: bool = False
) -> str:
    """A checksum of the dtype, the shape and the values of anything that `save` takes.

    It does not depend on sharding, byte order, memory order or `threads`.
    """
    progress = _arguments.flag("progress", progress)
    handle, workers = resolve(array, threads, progress, verify)
    return _native.digest(handle, workers, progress)
