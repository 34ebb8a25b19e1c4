"""What `Batches`, `Windows` and `Stream` have in common: one rank's batches, as a sequence.

The library decides what each batch holds. This finds out which of them the caller is to get.
"""

import abc
from collections.abc import Iterator
from typing import Any, Generic, NoReturn, Protocol, TypeVar

from . import _arguments
from ._epoch import Epoch, Start
from ._errors import InvalidError
from ._ranks import ALONE, Place, Ranks, in_worker, refuse_sampler, worker_share

Batch_co = TypeVar("Batch_co", covariant=True)


class Share(Protocol[Batch_co]):
    """One rank's batches from one start. One thread at a time uses it."""

    @property
    def size(self) -> int: ...

    def read(self, index: int, ahead: bool, threads: int, /) -> Batch_co:
        """`ahead` says that the following batches will be wanted next."""


class Steps(abc.ABC, Generic[Batch_co]):
    def __init__(
        self, batch_size: int, position: int, ranks: Ranks, split_workers: bool | None, threads: int
    ) -> None:
        self._batch_size = _arguments.integer("batch_size", batch_size, 1, _arguments.LARGEST_COUNT)
        self._epoch = Epoch(Start(0, _arguments.integer("position", position)))
        self._ranks = ranks
        self._split_workers = (
            None if split_workers is None else _arguments.flag("split_workers", split_workers)
        )
        self._threads = threads
        # If the ranks are not known yet, refuse now what even one rank could not do.
        self._share(self._epoch.get(), ranks.given or ALONE)

    @abc.abstractmethod
    def _share(self, start: Start, rank: Place) -> Share[Batch_co]: ...

    @abc.abstractmethod
    def _is_endless(self) -> bool: ...

    def _indices(self, share: Share[Batch_co]) -> range:
        worker = worker_share(self._split_workers, iterating=False)
        return range(worker.number, share.size, worker.size)

    def _read(self, share: Share[Batch_co], index: int, *, in_order: bool) -> Batch_co:
        if in_worker():  # The DataLoader runs it ahead of the model already.
            return share.read(index, False, self._threads or 1)
        return share.read(index, in_order, self._threads)

    def __len__(self) -> int:
        rank = self._ranks.settle()
        refuse_sampler(endless=self._is_endless(), world_size=rank.size)
        return len(self._indices(self._share(self._epoch.get(), rank)))

    def __getitem__(self, index: int) -> Batch_co:
        key = self._epoch.get(), self._ranks.settle()
        # A DataLoader indexes, so what was read ahead is kept between calls. While one thread has
        # taken it, another makes its own.
        latest_key, share, following = vars(self).pop("_latest", (None, None, None))
        if latest_key != key:
            share, following = self._share(*key), None
        indices = self._indices(share)
        wanted = indices[_arguments.position("batch", index, len(indices))]
        batch = self._read(share, wanted, in_order=wanted == following)
        self._latest = key, share, wanted + 1
        return batch

    def __getitems__(self, indices: object) -> NoReturn:
        """A DataLoader calls this only when it is about to make batches of our batches."""
        raise InvalidError(
            f"Each item of a {type(self).__name__} is a batch already. "
            "Use DataLoader(batches, batch_size=None)."
        )

    def __iter__(self) -> Iterator[Batch_co]:
        return self._from(self._epoch.get())

    def _from(self, start: Start) -> Iterator[Batch_co]:
        share = self._share(start, self._ranks.settle())
        for index in range(share.size):
            # Asked each time, since workers may be forked from an iteration that has begun.
            worker = worker_share(self._split_workers, iterating=True)
            if index % worker.size == worker.number:
                yield self._read(share, index, in_order=True)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_epoch": self._epoch.copy()}
        state.pop("_latest", None)
        return state

    def __repr__(self) -> str:
        rank, start = self._ranks.known(), self._epoch.get()
        try:
            size = self._share(start._replace(position=0), Place(0, (rank or ALONE).size)).size
        except InvalidError:  # Not one step can be made.
            size = 0
        return (
            f"<{type(self).__module__}.{type(self).__name__}: batch_size={self._batch_size}, "
            f"{f'epoch {start.epoch}, ' if start.epoch else ''}"
            f"steps {start.position} to {'no end' if self._is_endless() else size}"
            f"{f', rank {rank.number} of {rank.size}' if rank else ''}>"
        )
