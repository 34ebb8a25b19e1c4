"""`Windows` and `Stream`: batches for training.

Both number their samples 0, 1, 2, ..., and a sample is a pure function of the seed and its number.
At step n, rank r takes the `batch_size` samples from (n * world_size + r) * batch_size on. Nothing
has state, so any worker can make any batch, and resuming is choosing the first step.
"""

import abc
import sys
from collections.abc import Iterator
from typing import Any, NoReturn, TypedDict

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _native, _rows
from .._errors import InvalidError
from . import _corpus, _hashing, _numbers, _recipe, _trainer

# Sample numbers fit in an int64, and their count in a `len`.
_MOST_SAMPLES = 2**63 - 1
# What each key that is derived from the seed is for.
_ORDER, _STARTS, _STREAM_STARTS = range(3)


class Batch(TypedDict):
    """Sample i is `window[i]`: the values of row `row[i]` from `start[i]` on."""

    window: NDArray[np.float32]
    scale_factor: NDArray[np.float32]
    row: NDArray[np.int64]
    start: NDArray[np.int64]


class _Batches(abc.ABC):
    """One rank's share of numbered samples, as a sequence of batches."""

    def __init__(
        self,
        samples: int | None,
        batch_size: int,
        position: int,
        ranks: _trainer.Ranks,
        split_workers: bool | None,
        threads: int,
    ) -> None:
        self._batch_size = _numbers.integer("batch_size", batch_size, 1, 2**31 - 1)
        self._position = _numbers.integer("position", position)
        self._ranks = ranks
        self._split_workers = (
            None if split_workers is None else _arguments.flag("split_workers", split_workers)
        )
        self._threads = threads
        self._endless = samples is None
        self._total = min(samples or _MOST_SAMPLES, _MOST_SAMPLES)
        self._steps(ranks.given or _trainer.ALONE)  # What one rank cannot do, more cannot either.

    def _steps(self, rank: _trainer.Place) -> range:
        end = self._total // (self._batch_size * rank.size)
        if not end:
            raise InvalidError(
                f"One step takes {self._batch_size * rank.size} samples (batch_size x "
                f"world_size), but there are only {self._total}. Use smaller batches or more "
                "epochs."
            )
        return range(_numbers.integer("position", self._position, 0, end), end)

    def _indexed_steps(self, rank: _trainer.Place) -> range:
        worker = _trainer.worker_share(self._split_workers, iterating=False)
        return self._steps(rank)[worker.number :: worker.size]

    def _batch(self, step: int, rank: _trainer.Place) -> Batch:
        first = (step * rank.size + rank.number) * self._batch_size
        return self._make(first, self._threads or int(_trainer.in_worker()))

    @abc.abstractmethod
    def _make(self, first: int, threads: int) -> Batch:
        """The batch that begins with sample `first`."""

    def _samples(self, first: int) -> NDArray[np.uint64]:
        return np.uint64(first) + np.arange(self._batch_size, dtype=np.uint64)

    def __len__(self) -> int:
        rank = self._ranks.settle()
        # Asking for the length is all that a sampler does to its dataset before it allocates an
        # index for each item, so this is the only place to tell the user what is wrong.
        caller = sys._getframe(1)
        if caller.f_code.co_varnames[:1] == ("self",):
            asker = caller.f_locals.get("self")
            _trainer.refuse_sampler(asker, endless=self._endless, world_size=rank.size)
        return len(self._indexed_steps(rank))

    def __getitem__(self, index: int) -> Batch:
        rank = self._ranks.settle()
        steps = self._indexed_steps(rank)
        return self._batch(steps[_numbers.position("batch", index, len(steps))], rank)

    def __getitems__(self, indices: object) -> NoReturn:
        """A DataLoader calls this only when it is about to make batches of our batches."""
        raise InvalidError(
            f"Each item of a {type(self).__name__} is a batch already. "
            "Use DataLoader(batches, batch_size=None)."
        )

    def __iter__(self) -> Iterator[Batch]:
        rank = self._ranks.settle()
        for index, step in enumerate(self._steps(rank)):
            # Asked each time, since workers may be forked from an iteration that has begun.
            worker = _trainer.worker_share(self._split_workers, iterating=True)
            if index % worker.size == worker.number:
                yield self._batch(step, rank)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_rank" in state:  # Release 0.1.0 pickled it, with its rank settled.
            rank, size = state.pop("_rank"), state.pop("_world_size")
            total = state.pop("_steps") * state["_batch_size"] * size
            state |= {"_ranks": _trainer.Ranks(rank, size), "_total": total, "_split_workers": None}
        vars(self).update(state)

    def __repr__(self) -> str:
        rank = self._ranks.known()
        end = self._total // (self._batch_size * (rank or _trainer.ALONE).size)
        return (
            f"<shardwise.corpus.{type(self).__name__}: batch_size={self._batch_size}, "
            f"steps {self._position} to {'no end' if self._endless else end}"
            f"{f', rank {rank.number} of {rank.size}' if rank else ''}>"
        )


class Windows(_Batches):
    """Batches of random windows of a stored corpus, for `DataLoader(..., batch_size=None)`.

    An epoch takes one window from each row that is long enough, in an order of its own. Epochs
    follow each other with no gap. Every batch is full, so the end of the last epoch, if it is too
    short for a step on every rank, is left out.

    Args:
        source: A `Corpus`, or what `open` takes.
        window: Values in a window. Shorter rows are left out, and counted in `rows_too_short`.
        batch_size: Windows in a batch, on each rank.
        seed: Fixes the order of the rows and the starts. It must be the same on every rank.
        epochs: None for no end.
        position: Skip this many steps. To resume, pass the number that this rank has trained on.
        rank: By default, from torch.distributed if it is initialised when batches are taken, or
            else from the variables RANK and WORLD_SIZE. If neither says, it is 0 of 1, but an error
            where mpirun or srun has started several processes.
        world_size: The number of ranks. Give it together with `rank`.
        split_workers: Needed only inside an IterableDataset of your own, with several workers. True
            gives each worker its own share, and False all the batches, for your dataset to split.
        threads: By default, one in a DataLoader's worker, and elsewhere every CPU.
    """

    def __init__(
        self,
        source: _corpus.CorpusLike,
        *,
        window: int,
        batch_size: int,
        seed: int = 0,
        epochs: int | None = 1,
        position: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        split_workers: bool | None = None,
        threads: int | None = None,
    ) -> None:
        self._window = _numbers.integer("window", window, 1, 2**31 - 1)
        self._seed = _numbers.integer("seed", seed)
        epochs = _numbers.optional("epochs", epochs, 1)
        self._corpus = _corpus.open(source, threads=threads)
        lengths = self._corpus.lengths
        self._eligible = np.flatnonzero(lengths >= self._window)
        if not len(self._eligible):
            raise InvalidError(
                f"No row of {self._corpus._name()} is long enough for a window of {window}: "
                f"the longest has {lengths.max(initial=0)} values."
            )
        self._starts_key = _hashing.derive(self._seed, _STARTS)
        self._latest_order = (-1, self._eligible)
        samples = None if epochs is None else epochs * len(self._eligible)
        ranks = _trainer.Ranks(rank, world_size)
        super().__init__(samples, batch_size, position, ranks, split_workers, self._corpus._threads)

    @property
    def rows_too_short(self) -> int:
        """How many rows are left out because they are shorter than the window."""
        return len(self._corpus) - len(self._eligible)

    def _order(self, epoch: int) -> NDArray[np.intp]:
        # Read once and replaced whole, so that threads need no lock.
        latest, order = self._latest_order
        if latest != epoch:
            key = _hashing.derive(self._seed, _ORDER, epoch)
            order = self._eligible[_hashing.permutation(key, len(self._eligible))]
            self._latest_order = (epoch, order)
        return order

    def _make(self, first: int, threads: int) -> Batch:
        rows = np.empty(self._batch_size, np.int64)
        filled = 0
        while filled < len(rows):
            epoch, offset = divmod(first + filled, len(self._eligible))
            run = self._order(epoch)[offset : offset + len(rows) - filled]
            rows[filled : filled + len(run)] = run
            filled += len(run)
        choices = self._corpus.lengths[rows].astype(np.int64) - (self._window - 1)
        starts = _hashing.below(self._starts_key, self._samples(first), choices)
        values = self._corpus._read(rows, starts, self._window, threads)
        return {
            "window": values.reshape(len(rows), self._window),
            "scale_factor": self._corpus.scale_factors[rows],
            "row": rows,
            "start": starts,
        }


class Stream(_Batches):
    """Endless batches that are generated on the fly, for `DataLoader(..., batch_size=None)`.

    Sample k is row k of the recipe, so no row comes twice.

    Args:
        recipe: As for `generate`, like `length`, `seed`, `shard`, `family` and `backend`. Not
            "tinycast", which ends. On a device, a DataLoader's workers must be spawned.
        batch_size: Rows in a batch, on each rank.
        window: Cut a random window of this many values from each row. By default, the whole row.
        normalise: Subtract the whole row's mean and divide by its deviation, as a shard does before
            it rounds to float16.
        position: As for `Windows`, like `rank`, `world_size`, `split_workers` and `threads`.
    """

    def __init__(
        self,
        recipe: _recipe.RecipeLike = "default",
        *,
        batch_size: int,
        window: int | None = None,
        normalise: bool = False,
        length: int | None = None,
        seed: int | None = None,
        shard: int | None = None,
        family: _recipe.Family | None = None,
        position: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        split_workers: bool | None = None,
        threads: int | None = None,
        backend: str | None = None,
    ) -> None:
        made = _recipe.resolve(
            recipe, backend, length=length, seed=seed, shard=shard, family=family
        )
        if made._handle.last_row < _MOST_SAMPLES - 1:
            raise InvalidError(
                f"The recipe {made.name!r} has only {len(made)} rows, so it cannot be streamed "
                "without end. Build its shards, and use Windows."
            )
        self._recipe = made
        self._window = _numbers.optional("window", window, 1) or made.shape[1]
        if self._window > made.shape[1]:
            raise InvalidError(
                f"A window of {window} does not fit in rows of {made.shape[1]} values. "
                "Pass a greater length."
            )
        self._normalise = _arguments.flag("normalise", normalise)
        self._starts_key = _hashing.derive(made.seed, _STREAM_STARTS, made.shard)
        workers = _arguments.thread_count(threads) or made._threads
        ranks = _trainer.Ranks(rank, world_size)
        super().__init__(None, batch_size, position, ranks, split_workers, workers)

    def _make(self, first: int, threads: int) -> Batch:
        recipe = self._recipe._handle
        values = _rows.read(recipe.slice(first, first + self._batch_size), threads)
        if self._normalise:
            _native.normalise(values)
        rows = self._samples(first)
        choices = np.full(len(rows), recipe.length - self._window + 1, np.int64)
        starts = _hashing.below(self._starts_key, rows, choices)
        if self._window < recipe.length:
            windows = np.lib.stride_tricks.sliding_window_view(values, self._window, axis=1)
            values = windows[np.arange(len(rows)), starts]
        return {
            "window": values,
            "scale_factor": np.array(recipe.scale_factors(rows), np.float32),
            "row": rows.astype(np.int64),
            "start": starts,
        }
