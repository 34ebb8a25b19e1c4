"""`open`, `load` and `load_tiles`."""

import json
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar, overload

from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _arguments, _backends, _foreign, _memory, _native, _out, _parquet, _rows
from ._array import Array, Provider, open_options, with_layout
from ._device_array import DeviceArray
from ._errors import InvalidError, WrongTypeError

if TYPE_CHECKING:
    import torch
    from typing_extensions import Unpack


class Chunked(Protocol):
    """An h5py dataset or a Zarr array."""

    @property
    def chunks(self) -> Any: ...
    def __getitem__(self, key: Any, /) -> Any: ...


Source: TypeAlias = _arguments.Paths | Array | Provider | Chunked
Data: TypeAlias = "Source | ArrayLike | _memory.SupportsDLPack"
Type: TypeAlias = "DTypeLike | torch.dtype | None"
Settings: TypeAlias = _arguments.PathLike | Mapping[str, object]
RowShape: TypeAlias = int | Sequence[int] | None
Out = TypeVar("Out")


def is_source(data: object) -> bool:
    """Tells what `open` takes from data in memory."""
    is_open = isinstance(data, Array | Provider) or _foreign.is_wrappable(data)
    return is_open or _arguments.names_files(data)


def open_source(
    source: object,
    options: _native.OpenOptions,
    threads: object,
    progress: bool = False,
    *,
    lasting: bool = False,
) -> Array:
    """A `lasting` one is pickled with paths that mean the same from any working directory."""
    workers = _arguments.thread_count(threads)
    if _foreign.is_wrappable(source):
        source = _foreign.Wrapped(source)
    if isinstance(source, Provider):
        source = source._as_array()
    if isinstance(source, Array):
        return source._under(options, workers or source._threads)
    sources = _arguments.paths(source)
    if any(map(_parquet.is_parquet, sources)):
        return _parquet.Parquet(sources, options, workers)._as_array()
    if lasting:
        sources = [_arguments.absolute(path) for path in sources]
    return Array._make(_native.open(sources, options, workers, progress), None, workers)


def resolve(
    data: object, threads: object, progress: bool, verify: object = True
) -> tuple[_native.Array, int]:
    """The array that files or memory hold, and the threads to work on it with."""
    options = open_options(verify=verify)
    if is_source(data):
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
    opened = open_source(source, options, threads, progress)
    array, workers = opened._handle, opened._threads
    return array if rows is None else _rows.select(array, rows), workers


def open(
    source: Source,
    *,
    dtype: Type = None,
    stored_as: Type = None,
    axis: int | None = None,
    stack: bool = False,
    raw: Type = None,
    row_shape: RowShape = None,
    offset: int | None = None,
    allow_gaps: bool = False,
    allow_overflow: bool = False,
    verify: bool = True,
    threads: int | None = None,
    mmap: bool = False,
) -> Array:
    """Reads the headers of `source`, and gives an array whose rows are read on demand.

    The arguments are those of `load`, except:

    Args:
        mmap: Map each file as it is, and copy from there, which makes small reads fast. Truncating
            a mapped file kills the process.
    """
    options = open_options(dtype, stored_as, allow_gaps, verify, allow_overflow)
    options = with_layout(options, axis, stack, raw, row_shape, offset, mmap)
    return open_source(source, options, threads, lasting=True)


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
    axis: int | None
    stack: bool
    raw: Type
    row_shape: RowShape
    offset: int | None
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
    axis: int | None = None,
    stack: bool = False,
    raw: Type = None,
    row_shape: RowShape = None,
    offset: int | None = None,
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
            "FILE.parquet:COLUMN", a list of those to join, an `Array`, an h5py dataset, a Zarr
            array, or a `corpus.Recipe` or `corpus.Corpus`.
        rows: A slice, a range, row numbers or a boolean mask. Only those rows are read.
        dtype: Convert to this type while loading.
        stored_as: What data saved as void really is, such as "bfloat16".
        axis: Join the files along this axis, and not the first.
        stack: Join them along a new axis, which is `axis` in the result.
        raw: The files have no header, and hold this type, such as "uint16" or the big-endian ">f4".
        row_shape: With `raw`, the shape after the first axis. By default there is none.
        offset: With `raw`, how many bytes to skip at the start of each file.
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
    if mmap:
        _backends.require_host_for_mmap(request)
    place = target.place if target else request if on_device else None
    device = place.open() if place else None  # First, so that it refuses before any file is read.
    tuning = None if settings is None else _parse_settings(settings)
    if tuning and threads is None:
        threads = tuning.threads or None
    options = open_options(dtype, stored_as, allow_gaps, verify, allow_overflow)
    options = with_layout(options, axis, stack, raw, row_shape, offset)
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
    axis: int | None = None,
    stack: bool = False,
    raw: Type = None,
    row_shape: RowShape = None,
    offset: int | None = None,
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
    options = with_layout(options, axis, stack, raw, row_shape, offset)
    array, workers = _select(source, rows, options, threads, progress)
    if not array.shape:
        raise InvalidError("A 0-d array has no rows to divide. Use load.")
    tiles = _native.load_tiles(array, devices, workers, progress)
    return [(first_row, DeviceArray._make(handle)) for first_row, handle in tiles]
