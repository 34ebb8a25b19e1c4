"""Which rank and which DataLoader worker is asking. PyTorch is consulted only if it is imported."""

import os
import sys
from typing import Any, NamedTuple

from . import _arguments, _native
from ._errors import InvalidError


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
