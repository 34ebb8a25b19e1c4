"""`open`, `load`, `save` and `digest`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _arguments, _dtypes, _memory, _native, _rows
from ._array import Array, Origin, Provider, Shard, absolute, to_shards
from ._errors import InvalidError

if TYPE_CHECKING:
    import torch

Source: TypeAlias = _arguments.Paths | Array | Provider
Data: TypeAlias = "Source | ArrayLike | _memory.SupportsDLPack"
Type: TypeAlias = "DTypeLike | torch.dtype | None"
Out = TypeVar("Out")


@dataclass(frozen=True)
class SaveReport:
    """What `save` wrote. `digest` is what `shardwise.digest` gives for it."""

    shards: tuple[Shard, ...]
    digest: str


def _origin(source: object, dtype: object, stored_as: object, allow_gaps: object) -> Origin:
    cast, stored = _dtypes.parse("dtype", dtype), _dtypes.parse("stored_as", stored_as)
    if stored and _dtypes.is_swapped(stored_as):
        raise InvalidError("stored_as must be in native byte order.")
    return Origin(
        sources=tuple(_arguments.paths(source)),
        dtype=cast.name if cast else None,
        stored_as=stored.name if stored else None,
        allow_gaps=_arguments.flag("allow_gaps", allow_gaps),
    )


def _derive(source: Array | Provider, dtype: object, stored_as: object, threads: object) -> Array:
    """An open array, under the options of `open` or `load`."""
    if stored_as is not None:
        raise InvalidError(
            "stored_as cannot be given for an open Array. Pass it to the first open."
        )
    if isinstance(source, Provider):
        source = source._as_array()
    handle, origin = source._handle, source._origin
    if cast := _dtypes.parse("dtype", dtype):
        handle = handle.cast(cast)
        origin = origin._replace(later_casts=(*origin.later_casts, cast.name))
    return Array._make(handle, origin, _arguments.thread_count(threads) or source._threads)


def _resolve(data: object, threads: object, progress: bool) -> tuple[_native.Array, int]:
    """The array that files or memory hold, and the threads to work on it with."""
    workers = _arguments.thread_count(threads)
    if isinstance(data, Provider):
        data = data._as_array()
    if isinstance(data, Array):
        return data._handle, workers or data._threads
    if _arguments.names_files(data):
        return _origin(data, None, None, False).open(workers, progress), workers
    return _memory.view(data), workers


def open(
    source: Source,
    *,
    dtype: Type = None,
    stored_as: Type = None,
    allow_gaps: bool = False,
    threads: int | None = None,
) -> Array:
    """Reads the headers of `source`, and gives an array whose rows are read on demand.

    The arguments are those of `load`.
    """
    if isinstance(source, Array | Provider):
        return _derive(source, dtype, stored_as, threads)
    workers = _arguments.thread_count(threads)
    origin = _origin(source, dtype, stored_as, allow_gaps)
    origin = origin._replace(sources=tuple(map(absolute, origin.sources)))
    return Array._make(origin.open(workers), origin, workers)


@overload
def load(
    source: Source,
    *,
    rows: _rows.Rows | None = None,
    dtype: Type = None,
    stored_as: Type = None,
    allow_gaps: bool = False,
    threads: int | None = None,
    out: None = None,
    mmap: bool = False,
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
    threads: int | None = None,
    out: Out,
    mmap: bool = False,
    progress: bool = False,
) -> Out: ...
def load(
    source: Source,
    *,
    rows: _rows.Rows | None = None,
    dtype: Type = None,
    stored_as: Type = None,
    allow_gaps: bool = False,
    threads: int | None = None,
    out: object = None,
    mmap: bool = False,
    progress: bool = False,
) -> object:
    """Reads `source` in parallel into one NumPy array, in C order and native byte order.

    Args:
        source: An .npy file, a folder of shards, a glob, "FILE.npz:KEY", "FILE.safetensors:KEY",
            a list of those to join along the first axis, an `Array`, or a `corpus.Recipe` or
            `corpus.Corpus`.
        rows: A slice, a range, row numbers or a boolean mask. Only those rows are read.
        dtype: Convert to this type while loading.
        stored_as: What data saved as void really is, such as "bfloat16".
        allow_gaps: Accept a numbered series of files that has holes.
        threads: By default, every CPU that the process may use.
        out: A writable, C-contiguous NumPy array or CPU tensor with the result's shape and type.
            It is filled and returned.
        mmap: Map the files side by side as one read-only array, and copy nothing. This works for
            one file and for what `save` writes. Truncating a mapped file kills the process.
        progress: Draw a bar on standard error, if that is a terminal.
    """
    mmap, progress = _arguments.flag("mmap", mmap), _arguments.flag("progress", progress)
    if mmap and out is not None:
        raise InvalidError(
            "mmap=True copies nothing, so it cannot fill out. Pass only one of them."
        )
    if isinstance(source, Array | Provider):
        derived = _derive(source, dtype, stored_as, threads)
        array, workers = derived._handle, derived._threads
    else:
        workers = _arguments.thread_count(threads)
        array = _origin(source, dtype, stored_as, allow_gaps).open(workers, progress)
    if rows is not None:
        array = _rows.select(array, rows)

    if mmap:
        return _rows.map_read_only(array, workers, progress)
    if out is None:
        return _rows.read(array, workers, progress)
    _native.load_into(array, _memory.destination(out, array), workers, progress)
    return out


def save(
    folder: _arguments.PathLike,
    array: Data,
    *,
    num_shards: int | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    progress: bool = False,
) -> SaveReport:
    """Writes `array` to `folder` as .npy shards, which appear whole or not at all.

    Args:
        folder: Made if it is missing. Files in it that are not shards are left alone.
        array: A NumPy array, a CPU tensor, anything that `np.asarray` takes, or a source as for
            `load`. It is streamed, so no second copy of it is made.
        num_shards: By default, one for each GiB.
        overwrite: Replace the shards that the folder already has.
        threads: By default, every CPU that the process may use.
        progress: Draw a bar on standard error, if that is a terminal.
    """
    path = _arguments.path("folder", folder)
    num_shards = _arguments.count("num_shards", num_shards)
    overwrite = _arguments.flag("overwrite", overwrite)
    progress = _arguments.flag("progress", progress)
    handle, workers = _resolve(array, threads, progress)
    shards, checksum = _native.save(handle, path, num_shards, overwrite, workers, progress)
    return SaveReport(to_shards(shards), checksum)


def digest(array: Data, *, threads: int | None = None, progress: bool = False) -> str:
    """A checksum of the dtype, the shape and the values of anything that `save` takes.

    It does not depend on sharding, byte order, memory order or `threads`.
    """
    progress = _arguments.flag("progress", progress)
    handle, workers = _resolve(array, threads, progress)
    return _native.digest(handle, workers, progress)
