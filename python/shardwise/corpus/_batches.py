"""`Windows` and `Stream`: batches for training.

The library decides what each batch holds. This module finds out which rank and which DataLoader
worker is asking. PyTorch is consulted only if it is imported.
"""

import abc
import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn, TypedDict

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _native
from .._errors import InvalidError
from . import _corpus, _recipe


class Place(NamedTuple):
    """One of `size` ranks, or of `size` workers."""

    number: int
    size: int


ALONE = Place(0, 1)


class _Environment(NamedTuple):
    """What the variables of this process say."""

    rank: str | None = None
    world_size: str | None = None
    launch: tuple[int, int] | None = None

    @classmethod
    def read(cls) -> "_Environment":
        rank, size = (os.environ.get(name) or None for name in ("RANK", "WORLD_SIZE"))
        return cls(rank, size, _native.launch())

    def place(self) -> Place | None:
        rank, size = self.rank, self.world_size
        if rank and size and rank.isdecimal() and size.isdecimal() and int(rank) < int(size):
            return Place(int(rank), int(size))
        return None

    def require_alone(self) -> None:
        if self.rank not in (None, "0") or self.world_size not in (None, "1"):
            raise InvalidError(
                f"The environment has RANK={self.rank} and WORLD_SIZE={self.world_size}, which do "
                "not name a rank. Set both, or pass rank= and world_size=."
            )
        if self.launch:
            rank, size = self.launch
            raise InvalidError(
                f"A launcher such as mpirun or srun started {size} processes, and nothing says "
                "whether they are ranks of one job or independent jobs.\n"
                "For ranks, call torch.distributed.init_process_group before taking a batch, or "
                f"pass each one's rank= and world_size= (here rank={rank}, world_size={size}). "
                "For independent jobs, pass rank=0, world_size=1."
            )


def _from_process_group() -> Place | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return Place(distributed.get_rank(), distributed.get_world_size())
    return None


class Ranks:
    """Finds this process's rank when it is needed, which may be long after the batches were made.

    A spawned worker has no process group, so a pickle carries the rank of the process that made it.
    That is only a default: the pickle may as well go to another rank, in a checkpoint or a
    broadcast, and such a rank has a group or an environment of its own.
    """

    def __init__(self, rank: object, world_size: object) -> None:
        if (rank is None) != (world_size is None):
            raise InvalidError("rank and world_size must be given together, or both left out.")
        self.given: Place | None = None
        self._inherited: tuple[Place | None, _Environment] = (None, _Environment())
        self._made_in_worker = in_worker()
        if rank is not None:
            size = _arguments.integer("world_size", world_size, 1)
            self.given = Place(_arguments.integer("rank", rank, 0, size - 1), size)

    def known(self) -> Place | None:
        """None if nothing says."""
        if place := self.given or _from_process_group():
            return place
        inherited, theirs = self._inherited
        ours = _Environment.read()
        return inherited if inherited and ours in (theirs, _Environment()) else ours.place()

    def settle(self) -> Place:
        if place := self.known():
            return place
        _Environment.read().require_alone()
        if self._made_in_worker and os.environ.get("MASTER_ADDR"):
            raise InvalidError(
                "MASTER_ADDR is set for torch.distributed, but these batches were made inside a "
                "DataLoader's worker that cannot see the rank. Make them before the workers start, "
                "or pass rank= and world_size=."
            )
        return ALONE

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_inherited": (self.known(), _Environment.read())}


def _worker() -> Any:
    data = sys.modules.get("torch.utils.data")
    return data and data.get_worker_info()


def in_worker() -> bool:
    return _worker() is not None


def worker_share(split_workers: bool | None, *, iterating: bool) -> Place:
    """Which of its rank's batches this process takes. `ALONE` stands for all of them."""
    worker = _worker()
    if worker is None or worker.num_workers == 1 or split_workers is False:
        return ALONE
    if not (
        iterating or isinstance(worker.dataset, sys.modules["torch"].utils.data.IterableDataset)
    ):
        return ALONE  # The DataLoader gives each worker its indices.
    if split_workers is None:
        dataset = _arguments.type_name(worker.dataset)
        raise InvalidError(
            f"These batches are used inside {dataset}, of which each of the "
            f"DataLoader's {worker.num_workers} workers runs a copy, so every batch may come "
            f"{worker.num_workers} times.\nMake them with split_workers=True to give each worker "
            "its own share, or with split_workers=False if your dataset splits them itself."
        )
    return Place(worker.id, worker.num_workers)


def refuse_sampler(*, endless: bool, world_size: int) -> None:
    """From `__len__`, stops a sampler that would list endless batches or split a share again.

    The second would silently skip most of the data. A sampler asks its dataset for nothing but the
    length, and the indices that it makes look like any others, so only the stack shows it.
    """
    data = sys.modules.get("torch.utils.data")
    if data is None or not (endless or world_size > 1):
        return
    frame = sys._getframe(2)
    caller = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
    if isinstance(caller, data.DistributedSampler):
        raise InvalidError(
            "These batches are split across ranks already, so they take no DistributedSampler. "
            "Use DataLoader(batches, batch_size=None)."
        )
    if isinstance(caller, data.RandomSampler) and endless:
        raise InvalidError(
            "Endless batches cannot be shuffled, and are in random order already. "
            "Use DataLoader(batches, batch_size=None), without shuffle=True."
        )


class Batch(TypedDict):
    """Sample i is `window[i]`: the values of row `row[i]` from `start[i]` on."""

    window: NDArray[np.float32]
    scale_factor: NDArray[np.float32]
    row: NDArray[np.int64]
    start: NDArray[np.int64]


class _Batches(abc.ABC):
    """One rank's share of the library's numbered samples, as a sequence of batches."""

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
        self._batch_size = _arguments.integer("batch_size", batch_size, 1, _arguments.LARGEST_COUNT)
        self._position = _arguments.integer("position", position)
        self._ranks = ranks
        self._split_workers = (
            None if split_workers is None else _arguments.flag("split_workers", split_workers)
        )
        self._threads = threads
        # If the ranks are not known yet, refuse now what even one rank could not do.
        self._schedule.steps_left((ranks.given or ALONE).size)

    @abc.abstractmethod
    def _new_sampler(self) -> _native.Windows | _native.Stream: ...

    @property
    def _schedule(self) -> _native.Schedule:
        return _native.Schedule(self._samples, self._batch_size, self._position)

    def _indexed_steps(self, rank: Place) -> range:
        worker = worker_share(self._split_workers, iterating=False)
        return range(worker.number, self._schedule.steps_left(rank.size), worker.size)

    def _batch(self, step: int, rank: Place) -> Batch:
        first = self._schedule.first_sample(step, *rank)
        return self._make(first, self._threads or int(in_worker()))

    def _make(self, first: int, threads: int) -> Batch:
        values = _corpus.new_values(self._batch_size * self._sampler.width)
        scale_factors, rows, starts = self._sampler.read(first, values, threads)
        windows = values.reshape(self._batch_size, -1)
        return {"window": windows, "scale_factor": scale_factors, "row": rows, "start": starts}

    def __len__(self) -> int:
        rank = self._ranks.settle()
        refuse_sampler(endless=self._samples is None, world_size=rank.size)
        return len(self._indexed_steps(rank))

    def __getitem__(self, index: int) -> Batch:
        rank = self._ranks.settle()
        steps = self._indexed_steps(rank)
        return self._batch(steps[_arguments.position("batch", index, len(steps))], rank)

    def __getitems__(self, indices: object) -> NoReturn:
        """A DataLoader calls this only when it is about to make batches of our batches."""
        raise InvalidError(
            f"Each item of a {type(self).__name__} is a batch already. "
            "Use DataLoader(batches, batch_size=None)."
        )

    def __iter__(self) -> Iterator[Batch]:
        rank = self._ranks.settle()
        for step in range(self._schedule.steps_left(rank.size)):
            # Asked each time, since workers may be forked from an iteration that has begun.
            worker = worker_share(self._split_workers, iterating=True)
            if step % worker.size == worker.number:
                yield self._batch(step, rank)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_sampler"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_rank" in state:  # Release 0.1.0 pickled it, with its rank settled.
            rank, size = state.pop("_rank"), state.pop("_world_size")
            total = state.pop("_steps") * state["_batch_size"] * size
            state["_samples"] = None if state.pop("_endless") else total
            state |= {"_ranks": Ranks(rank, size), "_split_workers": None}
            for name in "_eligible", "_latest_order", "_starts_key":
                state.pop(name, None)
        vars(self).update(state)
        self._sampler = self._new_sampler()

    def __repr__(self) -> str:
        rank = self._ranks.known()
        end = self._schedule.end((rank or ALONE).size)
        return (
            f"<shardwise.corpus.{type(self).__name__}: batch_size={self._batch_size}, "
            f"steps {self._position} to {'no end' if self._samples is None else end}"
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
