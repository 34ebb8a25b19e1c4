"""Reading rows into a tile of memory that an engine owns."""

from typing import Any

import numpy as np

from . import _device_out, _indexing, _memory, _native, _rows
from ._errors import InvalidError


def fill_on_host(rows: _native.Array, tile: Any, threads: int) -> None:
    """`tile` has NumPy's array interface, with any strides."""
    view = np.asarray(tile)
    if view.flags.c_contiguous:
        _native.load_into(rows, _memory.destination(view, rows), threads, False)
        return
    step = _indexing.rows_per_block(rows, _indexing.BLOCK_BYTES)
    for begin in range(0, len(view), step):
        end = min(begin + step, len(view))
        view[begin:end] = _rows.read(rows.slice(begin, end), threads)


def fill_on_device(rows: _native.Array, tile: Any, threads: int) -> None:
    """`tile` is a DLPack producer. It may be in the host's memory, which a GPU can also map."""
    target = _device_out.find(tile, None)
    if target is None:
        fill_on_host(rows, tile, threads)
    elif target.contiguous:
        target.fill(rows, target.place.open(), threads, False, None)
    else:
        raise InvalidError(
            f"The engine laid out a tile on {target.place} in another order than C's, which "
            "cannot be filled in place. Load on its CPUs instead, and let it move the array."
        )
