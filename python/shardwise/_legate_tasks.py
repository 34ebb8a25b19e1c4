"""The tasks behind `shardwise.legate`. Importing this starts Legate's runtime.

Legate replicates control: every node runs the same script, must launch the same tasks with the
same arguments, and runs its own share of their points. So a task's only argument is a serial
number, under which each node has filed the Python function that its own points are to call.
"""

import contextlib
import itertools
import os
import pickle
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import cupynumeric
import legate.core as lg
import numpy as np
from legate.core.task import OutputStore, task

from . import _native, _out
from ._errors import Error, FileError, InvalidError

T = TypeVar("T")

_TYPES = {
    name: getattr(lg.types, "bool_" if name == "bool" else name)
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "float32", "float64", "complex64", "complex128"),
    )
}

# Legate aborts on an exception that takes over 4 KiB, pickled and with its traceback.
_MESSAGE_BYTES = 1000

_serials = itertools.count()
_work: dict[int, Callable[[Any, Any], None]] = {}


def _abridge(error: Error) -> Error:
    text = str(error).encode(errors="backslashreplace")
    if len(text) > _MESSAGE_BYTES:
        text = text[: _MESSAGE_BYTES // 4] + b" ... " + text[-_MESSAGE_BYTES * 3 // 4 :]
    message = text.decode(errors="replace")
    if isinstance(error, FileError):
        name = error.filename if len(os.fsencode(error.filename or "")) <= _MESSAGE_BYTES else None
        return type(error)(error.errno, message, name)
    return type(error)(message)


def _body(context: lg.TaskContext, store: OutputStore, serial: int) -> None:
    try:
        _work[serial](context, store)
        return
    except Error as error:
        abridged = _abridge(error)
    raise abridged  # Out here it has no context to carry along.


_TASK = task(
    variants=(lg.VariantCode.CPU, lg.VariantCode.OMP, lg.VariantCode.GPU),
    options=lg.VariantOptions(may_throw_exception=True, has_allocations=False),
)(_body)


@contextlib.contextmanager
def _filed(work: Callable[[Any, Any], None]) -> Iterator[int]:
    serial = next(_serials)
    _work[serial] = work
    try:
        with lg.Scope(exception_mode=lg.ExceptionMode.IMMEDIATE):
            yield serial
    finally:
        # After Ctrl-C, points may still be waiting to run.
        lg.get_legate_runtime().issue_execution_fence(block=True)
        del _work[serial]


def _launch(work: Callable[[Any, Any], None], store: Any, tile_rows: int) -> None:
    """Calls `work(context, tile)` for each tile of whole rows. Every node gets the first error."""
    rows, *row_shape = store.shape
    with _filed(work) as serial:
        points = (-(-rows // tile_rows), *[1] * len(row_shape))
        launch = lg.get_legate_runtime().create_manual_task(_TASK.library, _TASK.task_id, points)
        launch.add_output(store.partition_by_tiling((tile_rows, *row_shape)))
        launch.add_scalar_arg(serial, lg.types.int64)
        launch.throws_exception(Exception)
        launch.execute()


def _broadcast(count: int, make: Callable[[], bytes]) -> bytes:
    """The `count` bytes that `make` gives on the first CPU of the machine."""
    runtime = lg.get_legate_runtime()

    def work(_context: Any, tile: Any) -> None:
        np.asarray(tile)[:] = np.frombuffer(make(), np.uint8)

    with runtime.machine.only(lg.TaskTarget.CPU)[0]:
        store = runtime.create_store(lg.types.uint8, (count,))
        _launch(work, store, count)
    return np.asarray(store.get_physical_store(target=lg.StoreTarget.SYSMEM)).tobytes()


def on_one_node(function: Callable[[], T]) -> T:
    """Gives all nodes the result, or the error, of one call. They cannot then disagree."""
    message = b""

    def measure() -> bytes:
        nonlocal message
        message = pickle.dumps(function())
        return len(message).to_bytes(8, "little")

    size = int.from_bytes(_broadcast(8, measure), "little")
    result: T = pickle.loads(_broadcast(size, lambda: message))
    return result


def once(function: Callable[[], T]) -> T:
    runtime = lg.get_legate_runtime()
    if runtime.node_count == 1:
        return function()
    if runtime.config().single_controller_execution:
        raise InvalidError(
            "shardwise.legate.load must be called on every node, as Legate does by default. "
            "Run without --single-controller-execution."
        )
    return on_one_node(function)


def _default_threads(variant: Any) -> int:
    """The cores that Legate has set aside for a processor of this kind."""
    runtime = lg.get_legate_runtime()
    if variant == lg.VariantCode.OMP:
        return max(1, int(runtime.config().num_omp_threads))
    if variant == lg.VariantCode.GPU:
        gpus = runtime.machine.get_processor_range(lg.TaskTarget.GPU).per_node_count
        return max(1, len(os.sched_getaffinity(0)) // max(1, int(gpus)))
    return 1


def filler(array: _native.Array, threads: int) -> Callable[[Any, Any], None]:
    """What each point of the launch does, in any variant."""
    # Here, because a task may not call the runtime.
    variants = lg.VariantCode.CPU, lg.VariantCode.OMP, lg.VariantCode.GPU
    counts = {variant: threads or _default_threads(variant) for variant in variants}
    is_divided = lg.get_legate_runtime().node_count > 1

    def fill(context: Any, tile: Any) -> None:
        variant, domain = context.get_variant_kind(), tile.domain
        rows = array.slice(domain.lo[0], domain.hi[0] + 1)
        into = _out.fill_on_device if variant == lg.VariantCode.GPU else _out.fill_on_host
        into(rows, tile, counts[variant])
        if is_divided:  # No node reads all of a shard that lies across two of them.
            array.finish_checks(domain.lo[0], domain.hi[0] + 1)

    return fill


def check(array: _native.Array, name: str) -> None:
    if array.dtype.name not in _TYPES:
        raise InvalidError(
            f"{name} would load as {array.dtype.name}, which cuPyNumeric does not have. It has "
            f"{', '.join(_TYPES)}. To convert numbers while loading, pass dtype=."
        )
    if len(array.shape) > lg.LEGATE_MAX_DIM:
        raise InvalidError(
            f"{name} has {len(array.shape)} axes, but this build of Legate takes at most "
            f"{lg.LEGATE_MAX_DIM}."
        )


def load(array: _native.Array, threads: int) -> Any:
    """One tile for each processor of the kind that the current scope prefers."""
    runtime, shape = lg.get_legate_runtime(), tuple(array.shape)
    if 0 in shape:
        return cupynumeric.empty(shape, array.dtype.name)
    store = runtime.create_store(_TYPES[array.dtype.name], shape)
    processors = runtime.machine.count(runtime.machine.preferred_target)
    _launch(filler(array, threads), store, -(-shape[0] // processors))
    return cupynumeric.asarray(store)
