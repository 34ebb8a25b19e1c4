"""`Windows` and `Stream`: the corpus's batches for training."""

import abc
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _native
from .._epoch import Epoch, Start
from .._ranks import Place, Ranks
from .._steps import Steps
from . import _corpus, _recipe


class Batch(TypedDict):
    """Sample i is `window[i]`: the values of row `row[i]` from `start[i]` on."""

    window: NDArray[np.float32]
    scale_factor: NDArray[np.float32]
    row: NDArray[np.int64]
    start: NDArray[np.int64]


class _Share(NamedTuple):
    sampler: _native.Windows | _native.Stream
    schedule: _native.Schedule
    batch_size: int
    rank: Place
    size: int

    def read(self, index: int, _ahead: bool, threads: int, /) -> Batch:
        first = self.schedule.first_sample(index, *self.rank)
        values = _corpus.new_values(self.batch_size * self.sampler.width)
        scale_factors, rows, starts = self.sampler.read(first, values, threads)
        windows = values.reshape(self.batch_size, -1)
        return {"window": windows, "scale_factor": scale_factors, "row": rows, "start": starts}


class _Batches(Steps[Batch]):
    """Batches of the library's numbered samples."""

    _sampler: _native.Windows | _native.Stream

    def __init__(
        self,
        samples: int | None,
        batch_size: int,
        position: int,
        ranks: Ranks,
        split_workers: bool | None,
        threads: int,
    ) -> None:
        self._samples = None if samples is None else min(samples, _arguments.LARGEST)
        super().__init__(batch_size, position, ranks, split_workers, threads)

    @abc.abstractmethod
    def _new_sampler(self) -> _native.Windows | _native.Stream: ...

    def _is_endless(self) -> bool:
        return self._samples is None

    def _share(self, start: Start, rank: Place) -> _Share:
        first = min(start.epoch * getattr(self._sampler, "epoch_size", 0), _arguments.LARGEST)
        schedule = _native.Schedule(self._samples, self._batch_size, start.position, first)
        size = schedule.steps_left(rank.size)
        return _Share(self._sampler, schedule, self._batch_size, rank, size)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        del state["_sampler"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_rank" in state:  # Release 0.1.0 pickled it, with its rank settled.
            rank, size = state.pop("_rank"), state.pop("_world_size")
            total = state.pop("_steps") * state["_batch_size"] * size
            state["_samples"] = None if state.pop("_endless") else total
            state["_epoch"] = Epoch(Start(0, state.pop("_position")))
            state |= {"_ranks": Ranks(rank, size), "_split_workers": None}
            for name in "_eligible", "_latest_order", "_starts_key":
                state.pop(name, None)
        vars(self).update(state)
        self._sampler = self._new_sampler()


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

    _sampler: _native.Windows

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
        self._window = _arguments.integer("window", window, 1, _arguments.LARGEST_COUNT)
        self._seed = _arguments.integer("seed", seed)
        epochs = _arguments.optional_integer("epochs", epochs, 1)
        self._corpus = _corpus.open(source, threads=threads)
        self._sampler = self._new_sampler()
        samples = None if epochs is None else epochs * self._sampler.epoch_size
        ranks = Ranks(rank, world_size)
        super().__init__(samples, batch_size, position, ranks, split_workers, self._corpus._threads)

    @property
    def rows_too_short(self) -> int:
        """How many rows are left out because they are shorter than the window."""
        return len(self._corpus) - self._sampler.epoch_size

    def set_epoch(self, epoch: int) -> None:
        """Makes the next loop begin with this epoch, as `shardwise.Batches.set_epoch` does."""
        self._epoch.set(epoch)

    def _new_sampler(self) -> _native.Windows:
        return _native.Windows(self._corpus._handle, self._window, self._seed)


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
        self._recipe = _recipe.resolve(
            recipe, backend, length=length, seed=seed, shard=shard, family=family
        )
        self._window = _arguments.optional_integer("window", window, 1)
        self._normalise = _arguments.flag("normalise", normalise)
        self._sampler = self._new_sampler()
        workers = _arguments.thread_count(threads) or self._recipe._threads
        ranks = Ranks(rank, world_size)
        super().__init__(None, batch_size, position, ranks, split_workers, workers)

    def _new_sampler(self) -> _native.Stream:
        return _native.Stream(self._recipe._handle, self._window, self._normalise)
