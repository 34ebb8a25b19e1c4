"""Loading and saving one array over the ranks of an mpi4py communicator."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _arguments, _backends, _dtypes, _members, _native, _parquet
from ._array import open_options, to_shards, with_layout
from ._device_array import DeviceArray
from ._errors import Error, InvalidError, MissingPackageError, WrongTypeError
from ._save import SaveReport
from ._verbs import Data, RowShape, Type

if TYPE_CHECKING:
    from mpi4py import MPI

__all__ = ["Tile", "load", "save"]

_inherited = False


class Tile(NamedTuple):
    """One rank's part of an array."""

    rows: Any
    """A NumPy array, or a `DeviceArray` if a back end other than the CPU was named."""
    offset: int
    """The number of its first row in the whole array."""


def load(
    source: _arguments.Paths,
    comm: "MPI.Intracomm | None" = None,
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
    backend: str | None = None,
) -> Tile:
    """Divides the rows of `source` evenly among the ranks, in order, and loads this rank's.

    Every rank of `comm` must call it. Each header is read by one rank, and each row by its owner.
    An error on one rank is raised on all, and `comm` stays usable.

    Args:
        source: A path or a list of paths as for `shardwise.load`, the same on every rank.
        comm: By default, `MPI.COMM_WORLD`.
        dtype: As for `shardwise.load`, and the same on every rank. So are all but the last two.
        stored_as: What data saved as void really is.
        axis: Join the files along this axis. It is still the rows that are divided.
        stack: Join them along a new axis.
        raw: The type of files that have no header.
        row_shape: With `raw`, the shape after the first axis.
        offset: With `raw`, how many bytes of each file to skip.
        allow_gaps: Accept a numbered series of files that has holes.
        allow_overflow: Let `dtype` wrap or overflow.
        verify: Test each saved shard's checksum, even if it is divided among ranks.
        threads: By default, this rank's share of the CPUs that it shares with others of `comm`.
        backend: With no ":INDEX", the ranks of a machine take its devices in turn.
    """
    comm = _communicator(comm)
    from mpi4py import MPI

    with _together(comm):
        if not _arguments.is_path(source) and not isinstance(source, list | tuple):
            raise WrongTypeError(
                f"source must be a path or a list of paths, not {_arguments.type_name(source)}."
            )
        sources = _arguments.paths(source)
        if any(map(_parquet.is_parquet, sources)):
            raise InvalidError(
                "shardwise.mpi.load does not read Parquet.\nLoad a copy made by shardwise.save, or "
                "each rank's own part with shardwise.load(source, rows=...)."
            )
        options = open_options(dtype, stored_as, allow_gaps, verify, allow_overflow)
        options = with_layout(options, axis, stack, raw, row_shape, offset)
        workers = _arguments.thread_count(threads)
        request = _backends.optional(backend) or _backends.CPU
        # A rank that cannot open the plug-in has only mpi4py to tell the others with.
        _native.check_communicator(MPI.COMM_SELF.py2f())

    offset, tile = _native.load_tile(comm.py2f(), sources, options, workers, str(request))
    with _together(comm):
        if not tile.shape:
            raise InvalidError("A 0-d array has no rows to divide. Use shardwise.load.")
        # One machine may lack ml_dtypes.
        rows = _to_numpy(tile) if request == _backends.CPU else DeviceArray._make(tile)
    return Tile(rows, offset)


def save(
    folder: _arguments.PathLike,
    rows: Data,
    comm: "MPI.Intracomm | None" = None,
    *,
    shard_bytes: int | None = None,
    overwrite: bool = False,
    threads: int | None = None,
) -> SaveReport:
    """Saves the ranks' rows, in the order of the ranks, as one folder: whole, or not at all.

    Every rank of `comm` must call it, and writes its own rows. An error on one rank is raised on
    all, and `comm` stays usable. Each gets the same report.

    Args:
        folder: One that all ranks see.
        rows: This rank's array, as for `shardwise.save`. It may have any number of rows. With none,
            its type and its shape do not matter.
        comm: By default, `MPI.COMM_WORLD`.
        shard_bytes: As for `shardwise.save`. Rank 0's counts, and so does its `overwrite`.
        overwrite: Replace the shards that the folder already has.
        threads: By default, this rank's share of the CPUs that it shares with others of `comm`.
    """
    comm = _communicator(comm)
    from mpi4py import MPI

    with _together(comm):
        path = _arguments.path("folder", folder)
        size = _arguments.optional_integer("shard_bytes", shard_bytes, 1)
        overwrite = _arguments.flag("overwrite", overwrite)
        if _members.is_set(rows):
            raise WrongTypeError("rows must be one array. Save each of several in its own folder.")
        opener = _members.Opener.of(threads, True)
        array = opener._array(np.empty(0) if isinstance(rows, list) and not rows else rows)
        _native.check_communicator(MPI.COMM_SELF.py2f())

    shards, digest, hidden = _native.save_on_ranks(
        comm.py2f(), array, path, size, overwrite, opener.threads
    )
    return SaveReport(to_shards(shards), digest, tuple(map(os.fsdecode, hidden)))


def _to_numpy(tile: _native.DeviceArray) -> Any:
    dtype = _dtypes.to_numpy(tile.dtype.name)
    return np.ndarray(tile.shape, dtype, buffer=_native.host_bytes(tile))


def _communicator(comm: object) -> "MPI.Intracomm":
    """What this refuses is refused on this rank alone: it has no way to reach the others."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # The second is for a missing MPI library.
        raise MissingPackageError(
            f"shardwise.mpi needs mpi4py and an MPI library: {error}\n"
            "Install Open MPI, and run `pip install mpi4py`."
        ) from None
    if _inherited:
        raise InvalidError("MPI was started before this process was forked, and is the parent's.")
    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise InvalidError("MPI is not running: call this between MPI.Init and MPI.Finalize.")
    if comm is None:
        return MPI.COMM_WORLD
    if not isinstance(comm, MPI.Comm):
        raise WrongTypeError(
            f"comm must be an mpi4py communicator, not {_arguments.type_name(comm)}."
        )
    if comm == MPI.COMM_NULL:
        raise InvalidError("comm is the null communicator: it was freed, or leaves this rank out.")
    if comm.Is_inter():
        raise InvalidError("comm is an inter-communicator. Pass one group's own, or comm.Merge().")
    return MPI.Intracomm(comm)


@contextlib.contextmanager
def _together(comm: "MPI.Intracomm") -> Iterator[None]:
    """Raises on all ranks the error of the lowest one on which the block raised."""
    from mpi4py import MPI

    own = None
    try:
        yield
    except Exception as error:
        own = error
    first = np.array([comm.size if own is None else comm.rank], np.intc)
    comm.Allreduce(MPI.IN_PLACE, first, MPI.MIN)
    if (rank := int(first[0])) == comm.size:
        return
    if own is not None and comm.size == 1:
        raise own
    shared = None if own is None else _from_rank(own, comm.rank, comm.size)
    raise comm.bcast(shared, root=rank) from own


def _from_rank(error: Exception, rank: int, size: int) -> Error:
    """A copy that says where it happened. It is always one of ours, which are sure to pickle."""
    note = f"\n(on rank {rank} of {size})"
    if not isinstance(error, Error):
        return Error(f"{type(error).__name__}: {error}{note}")
    if isinstance(error, OSError):
        return type(error)(error.errno, f"{error}{note}", error.filename)
    return type(error)(f"{error}{note}")


def _note_fork() -> None:
    global _inherited  # noqa: PLW0603
    module = sys.modules.get("mpi4py.MPI")
    _inherited = module is not None and module.Is_initialized()


os.register_at_fork(after_in_child=_note_fork)
