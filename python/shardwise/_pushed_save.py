"""The set writer asks for one array after another. This lets hooks hand them to it instead."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator

from . import _native

_Named = tuple[bytes, _native.Array]


class _AbandonedError(Exception):
    """Ends the writer before it has published anything."""


@contextlib.contextmanager
def pushed_save(path: bytes, overwrite: bool) -> Iterator[Callable[[bytes, _native.Array], None]]:
    """Gives a function that returns once an array is on disk, so that none has to be copied.

    The set is published when the block ends, unless that is by an exception.
    """
    arrays = queue.SimpleQueue[_Named | _AbandonedError | None]()
    # The writer puts one here whenever it wants an array, and when it has ended.
    turns = queue.SimpleQueue[None]()
    errors: list[BaseException] = []

    def next_array() -> _Named | None:
        turns.put(None)
        if isinstance(item := arrays.get(), _AbandonedError):
            raise item
        return item

    def write() -> None:
        try:
            _native.save(next_array, path, None, None, overwrite, 0, False)
        except BaseException as error:
            errors.append(error)
        turns.put(None)

    def hand_over(item: _Named | None) -> None:
        if not errors:  # The caller may have caught the error and gone on.
            arrays.put(item)
            turns.get()
        if errors:
            raise errors[0]

    writer = threading.Thread(target=write, name="shardwise writer", daemon=True)
    writer.start()
    try:
        turns.get()
        if errors:
            raise errors[0]
        yield lambda name, array: hand_over((name, array))
        hand_over(None)
    finally:
        arrays.put(_AbandonedError())
        writer.join()
