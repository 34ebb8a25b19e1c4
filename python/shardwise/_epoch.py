"""What `set_epoch` has said, in this process and in its DataLoader's workers.

A DistributedSampler lives in the main process, so its `set_epoch` holds for persistent workers too.
Batches are copied into the workers instead. To match, the epoch is put in a file that they share,
just before one is forked or spawned. Any other copy has an epoch of its own.
"""

import os
import struct
import sys
import tempfile
import weakref
from typing import Any, NamedTuple

from . import _arguments
from ._ranks import in_worker


class Start(NamedTuple):
    """Where a loop begins."""

    epoch: int
    position: int


class _Cell:
    """A `Start` in a file that has no name. Only the process that made it writes to it."""

    _FORM = struct.Struct("QQ")

    def __init__(self, inherited: Any = None) -> None:
        if inherited is None:
            with tempfile.TemporaryFile() as file:
                self._descriptor, self.owner = os.dup(file.fileno()), os.getpid()
        else:
            self._descriptor, self.owner = inherited.detach(), 0
        weakref.finalize(self, os.close, self._descriptor)

    def read(self) -> Start:
        return Start(*self._FORM.unpack(os.pread(self._descriptor, self._FORM.size, 0)))

    def write(self, start: Start) -> None:
        os.pwrite(self._descriptor, self._FORM.pack(*start), 0)

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.reduction import DupFd

        return _Cell, (DupFd(self._descriptor),)


class Epoch:
    def __init__(self, start: Start, is_set: bool = False, cell: _Cell | None = None) -> None:
        self._start, self._is_set, self._cell = start, is_set, cell
        _epochs.add(self)

    def get(self) -> Start:
        return self._cell.read() if self._cell and in_worker() else self._start

    def set(self, epoch: object) -> None:
        number = _arguments.integer("epoch", epoch, 0, 2**63 - 1)
        # A resumed run skips steps in the epoch that it resumes, and not in every later one.
        resumes = not self._is_set or number == self._start.epoch
        self._start, self._is_set = Start(number, self._start.position if resumes else 0), True
        if self._cell and self._cell.owner == os.getpid():
            self._cell.write(self._start)
        else:
            self._cell = None

    def share(self) -> None:
        if in_worker() or "torch.utils.data" not in sys.modules:
            return
        if not self._cell or self._cell.owner != os.getpid():
            cell = _Cell()
            cell.write(self._start)
            self._cell = cell

    def copy(self) -> "Epoch":
        """For a pickle or a copy of the batches."""
        context = sys.modules.get("multiprocessing.context")
        if not (context and context.get_spawning_popen()):
            return Epoch(self.get(), self._is_set)
        self.share()
        return Epoch(self.get(), self._is_set, self._cell)

    def __reduce__(self) -> tuple[Any, ...]:
        return Epoch, (self._start, self._is_set, self._cell)


_epochs: "weakref.WeakSet[Epoch]" = weakref.WeakSet()


def _share_all() -> None:
    for epoch in list(_epochs):
        epoch.share()


os.register_at_fork(before=_share_all)
