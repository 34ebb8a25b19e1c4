"""`open`, `load`, `load_tiles`, `save` and `digest`."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, overload

from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _arguments, _backends, _device_out, _memory, _native, _rows, _settings
from ._array import Array, Origin, Provider, Reading, Shard, to_shards
from ._device_array import DeviceArray
from ._errors import InvalidError, WrongTypeError

if TYPE_CHECKING:
    import torch

Source: TypeAlias = _arguments.Paths | Array | Provider
Data: TypeAlias = "Source | ArrayLike | _memory.SupportsDLPack"
Type: TypeAlias = "DTypeLike | torch.dtype | None"
Out = TypeVar("Out")


@dataclass(frozen=True)
class SaveReport:
    """What `save` wrote. `digest` is what `shardwise.digest` gives for it.

    `hidden` has the arrays that are still in the folder, but that loading it will not give.
    """

    shards: tuple[Shard, ...]
    digest: str
    hidden: tuple[str, ...] = ()


def _derive(source: Array | Provider, reading: Reading, threads: object) -> Array:
    """An open array, under the options of `open` or `load`."""
    if reading.stored_as is not None:
        raise InvalidError(
            "stored_as cannot be given for an open Array. Pass it to the first open."
        )
    if isinstance(source, Provider):
        source = source._as_array()
    workers = _arguments.thread_count(threads) or source._threads
    handle, origin = source._handle, source._origin

    # Its checks are part of it, so to go without them it is opened again.
    if not reading.verify and origin.reading.verify:
        origin = origin._replace(reading=origin.reading._replace(verify=False))
    if reading.allow_overflow and not reading.dtype:
        origin = origin._replace(
            reading=origin.reading._replace(allow_overflow=True),
            later_casts=tuple((name, True) for name, _ in origin.later_casts),
        )
    if origin is not source._origin:
        handle = origin.open(workers)

    if reading.dtype:
        handle = handle.cast(_native.DType.parse(reading.dtype), reading.allow_overflow)
        cast = reading.dtype, reading.allow_overflow
        origin = origin._replace(later_casts=(*origin.later_casts, cast))
    return Array._make(handle, origin, workers)


def resolve(
    data: object, threads: object, progress: bool, verify: object = True
) -> tuple[_native.Array, int]:
    """The array that files or memory hold, and the threads to work on it with."""
    reading = Reading.parse(verify=verify)
    if isinstance(data, Array | Provider) or _arguments.names_files(data):
        return _select(data, None, reading, threads, progress)
    array = data._handle.array() if isinstance(data, DeviceArray) else _memory.view(data)
    return array, _arguments.thread_count(threads)


def _select(
    source: object, rows: _rows.Rows | None, reading: Reading, threads: object, progress: bool
) -> tuple[_native.Array, int]:
    """The array that a load is to read, and the threads to read it with."""
    if isinstance(source, Array | Provider):
        derived = _derive(source, reading, threads)
        array, workers = derived._handle, derived._threads
    else:
        workers = _arguments.thread_count(threads)
        array = Origin(tuple(_arguments.paths(source)), reading).open(workers, progress)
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
    reading = Reading.parse(dtype, stored_as, allow_gaps, verify, allow_overflow)
    if isinstance(source, Array | Provider):
        return _derive(source, reading, threads)
    workers = _arguments.thread_count(threads)
    origin = Origin(tuple(map(_arguments.absolute, _arguments.paths(source))), reading)
    return Array._make(origin.open(workers), origin, workers)


@overload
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
    backend: Literal["cpu"] | None = None,
    out: None = None,
    mmap: bool = False,
    settings: _settings.Settings | None = None,
    progress: bool = False,
) -> NDArray[Any]: ...
@overload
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
    backend: Literal["cuda", "rocm", "xpu", "opencl"],
    out: None = None,
    mmap: bool = False,
    settings: _settings.Settings | None = None,
    progress: bool = False,
) -> DeviceArray: ...
@overload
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
    backend: str | None,
    out: None = None,
    mmap: bool = False,
    settings: _settings.Settings | None = None,
    progress: bool = False,
) -> NDArray[Any] | DeviceArray: ...
@overload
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
    out: Out,
    mmap: bool = False,
    settings: _settings.Settings | None = None,
    progress: bool = False,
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
    settings: _settings.Settings | None = None,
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
    target = None if out is None else _device_out.find(out, request)
    on_device = request not in (None, _backends.CPU)
    if mmap and on_device:
        raise InvalidError(
            f"mmap=True maps files into the host's memory, so it cannot load onto {request}. "
            "Pass only one of mmap and backend."
        )
    place = target.place if target else request if on_device else None
    device = place.open() if place else None  # First, so that it refuses before any file is read.
    tuning = None if settings is None else _settings.parse(settings)
    if tuning and threads is None:
        threads = tuning.threads or None
    reading = Reading.parse(dtype, stored_as, allow_gaps, verify, allow_overflow)
    array, workers = _select(source, rows, reading, threads, progress)

    if device and target:
        target.fill(array, device, workers, progress, tuning)
        return out
    if device:
        return DeviceArray._make(_native.load_onto(array, device, workers, progress, tuning))
    if mmap:
        return _rows.map_read_only(array, workers, progress, tuning)
    if out is None:
        return _rows.read(array, workers, progress, tuning)
    _native.load_into(array, _memory.destination(out, array), workers, progress, tuning)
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
    reading = Reading.parse(dtype, stored_as, allow_gaps, verify, allow_overflow)
    array, workers = _select(source, rows, reading, threads, progress)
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
