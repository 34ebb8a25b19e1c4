"""Loading into cuPyNumeric. Legate is imported, and its runtime started, by the first load."""

from typing import Any

from . import _arguments, _rows, _verbs
from ._errors import MissingPackageError

__all__ = ["load"]


def load(
    source: _verbs.Source,
    *,
    rows: _rows.Rows | None = None,
    dtype: _verbs.Type = None,
    stored_as: _verbs.Type = None,
    axis: int | None = None,
    stack: bool = False,
    raw: _verbs.Type = None,
    row_shape: _verbs.RowShape = None,
    offset: int | None = None,
    allow_gaps: bool = False,
    allow_overflow: bool = False,
    verify: bool = True,
    threads: int | None = None,
) -> Any:
    """Reads `source` into a `cupynumeric.ndarray`, each of Legate's processors its own rows.

    It returns when the array is full. On several nodes, all must call it with the same arguments.
    The options are those of `shardwise.load`, except:

    Args:
        threads: For each task. By default, one on a CPU, an OpenMP processor's own number, and on
            a GPU an equal share of the node's CPUs.
    """
    workers = _arguments.thread_count(threads)
    try:
        import cupynumeric

        from . import _legate_tasks as tasks
    except ImportError as error:
        raise MissingPackageError(
            f"shardwise.legate needs cuPyNumeric, which could not be imported: {error}. Run "
            "`pip install nvidia-cupynumeric`. Its wheels need NVIDIA's driver, even for CPUs."
        ) from None

    opened = tasks.once(
        lambda: _verbs.open(
            source,
            dtype=dtype,
            stored_as=stored_as,
            axis=axis,
            stack=stack,
            raw=raw,
            row_shape=row_shape,
            offset=offset,
            allow_gaps=allow_gaps,
            allow_overflow=allow_overflow,
            verify=verify,
        )
    )
    array = opened._handle if rows is None else _rows.select(opened._handle, rows)
    tasks.check(array, opened._name())
    if not array.shape:
        return cupynumeric.array(tasks.once(lambda: _rows.read(array, 1)))
    return tasks.load(array, workers or opened._threads)
