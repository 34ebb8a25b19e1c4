"""What the training process around us is doing. PyTorch is consulted only if it is imported."""

import os
import sys

from .._errors import InvalidError
from . import _numbers


def _from_environment() -> tuple[int, int]:
    rank, size = os.environ.get("RANK") or None, os.environ.get("WORLD_SIZE") or None
    if rank in (None, "0") and size in (None, "1"):
        return 0, 1
    if rank and size and rank.isdecimal() and size.isdecimal() and int(rank) < int(size):
        return int(rank), int(size)
    raise InvalidError(
        f"The environment has RANK={rank} and WORLD_SIZE={size}, which do not name a rank. "
        "Set both, or pass rank= and world_size=."
    )


def ranks(rank: object, world_size: object) -> tuple[int, int]:
    """This process's rank, and how many there are."""
    if (rank is None) != (world_size is None):
        raise InvalidError("rank and world_size must be given together, or both left out.")
    if rank is not None:
        size = _numbers.integer("world_size", world_size, 1)
        return _numbers.integer("rank", rank, 0, size - 1), size
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return _from_environment()


def in_worker() -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def refuse_sampler(caller: object, *, endless: bool, world_size: int) -> None:
    """Stops a sampler that would list endless batches, or split a rank's share again."""
    data = sys.modules.get("torch.utils.data")
    if data is None:
        return
    if isinstance(caller, data.DistributedSampler) and (endless or world_size > 1):
        raise InvalidError(
            "These batches are split across ranks already, so they take no DistributedSampler. "
            "Use DataLoader(batches, batch_size=None)."
        )
    if isinstance(caller, data.RandomSampler) and endless:
        raise InvalidError(
            "Endless batches cannot be shuffled, and are in random order already. "
            "Use DataLoader(batches, batch_size=None), without shuffle=True."
        )
