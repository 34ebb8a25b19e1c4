"""`Batches`: rows or windows of any source, for training."""

import atexit
import os
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from . import _arguments, _members, _memory, _native, _sets, _views
from ._array import Array
from ._epoch import Start
from ._errors import InvalidError, NotFoundError, WrongTypeError
from ._ranks import Place, Ranks
from ._steps import Steps
from ._verbs import Data

BatchSource: TypeAlias = "Data | Mapping[Any, Any]"

_readers: "weakref.WeakSet[_native.BatchReader]" = weakref.WeakSet()

_abandoned: list[_native.BatchReader] = []


def _stop_readers() -> None:
    for reader in list(_readers):
        reader.stop()


# A reader's thread may be calling pyarrow or Zarr, whose locks a forked child would inherit.
os.register_at_fork(before=_stop_readers)


class _Source(NamedTuple):
    """One array, or several with names."""

    label: bytes
    arrays: Array | dict[str, Array]

    @classmethod
    def open(cls, role: str, data: Any, threads: int | None) -> "_Source":
        label = _members.label(data)
        if _arguments.names_files(data):
            try:
                return cls(label, _views.as_array(data, threads))
            except (InvalidError, NotFoundError):
                # This fails in the same way, unless the only trouble is that there are several.
                _members.Opener.of(threads, True).set(role, data, prefers_array=True)
            data = _sets.open_set(data, threads=threads)
        if not _memory.is_mapping(data):
            with _members.placed(role):
                return cls(label, _views.as_array(data, threads))
        arrays = {}
        for leaf in _members.leaves(role, data):
            with _members.placed(leaf.place):
                arrays[leaf.text] = _views.as_array(leaf.value, threads)
        return cls(label, arrays)

    def members(self) -> list[Array]:
        return list(self.arrays.values()) if isinstance(self.arrays, dict) else [self.arrays]

    def native(self) -> _native.ArraySet:
        if isinstance(self.arrays, Array):
            return _native.ArraySet.of_one(self.arrays._handle, self.label)
        named = [(_arguments.text("A name", key), one._handle) for key, one in self.arrays.items()]
        return _native.ArraySet.of_named(named, self.label, [])


def _roles(source: object, *, is_mixture: bool) -> dict[str, object]:
    """Each source, by what messages call it."""
    if is_mixture:
        if not isinstance(source, list | tuple):
            kind = _arguments.type_name(source)
            raise WrongTypeError(f"With weights, source must be a list of sources, not {kind}.")
        return {f"source[{at}]": item for at, item in enumerate(source)}
    if isinstance(source, list | tuple) and not all(map(_arguments.is_path, source)):
        raise InvalidError(
            "source is a list, which could mean several things. To mix its items, pass weights=. "
            "To join them, use shardwise.concatenate. To take the same rows of each, pass a dict."
        )
    return {"source": source}


def _one_for_each(name: str, values: Any, sources: int) -> list[Any]:
    if not isinstance(values, Iterable) or isinstance(values, str | bytes | Mapping | set):
        raise WrongTypeError(f"{name} must be a list of numbers, not {values!r}.")
    numbers = list(values.tolist() if hasattr(values, "tolist") else values)
    if len(numbers) != sources:
        raise InvalidError(
            f"{name} must have one number for each source: {sources}, not {len(numbers)}."
        )
    return numbers


class _Share:
    def __init__(self, batches: _native.Batches, like: _Source, loader: _sets.Loader) -> None:
        self.size = batches.size
        self._names = list(like.arrays) if isinstance(like.arrays, dict) else None
        types = [array._handle.dtype.name for array in like.members()]
        makers = loader.makers(types)
        self._makers = [makers[name] for name in types if makers]
        self._loader = loader
        self._reader = _native.BatchReader(batches)
        self._user = threading.get_ident()
        _readers.add(self._reader)
        _abandoned.clear()
        # The last hook runs first, and this must come before the one that shuts Zarr down.
        atexit.unregister(_stop_readers)
        atexit.register(_stop_readers)

    def __del__(self) -> None:
        # Dropping a reader waits for its thread. The collector may be running on a thread that
        # this one is waiting for, such as Zarr's, so it is left for the next loop to drop.
        if hasattr(self, "_user") and self._user != threading.get_ident():
            _abandoned.append(self._reader)

    def read(self, index: int, ahead: bool, threads: int, /) -> Any:
        self._user = threading.get_ident()
        if device := self._loader.device:
            arrays = self._loader.on_device(self._reader.read_onto(device, index, ahead, threads))
        else:
            loaded = self._reader.read(index, ahead, threads)
            arrays = [make(*one) for make, one in zip(self._makers, loaded, strict=True)]
        return arrays[0] if self._names is None else dict(zip(self._names, arrays, strict=True))


class Batches(Steps[Any]):
    """Shuffled batches of rows or windows, read straight from the files and ahead of their use.

    Loop over it, index it, or pass it to `DataLoader(batches, batch_size=None)`. A batch is an
    array, or a dict of them if the source has names.

    Args:
        source: What `open` takes, or an array in memory; or a dict or a set of those, with equally
            many rows. With `weights`, a list of such sources. For `dtype`, `raw` or `mmap`, pass
            what `open` gives.
        batch_size: Samples in a batch, on each rank.
        window: A sample is this many consecutive rows, along a new axis. By default it is one row.
        stride: Rows from one window's start to the next. By default, `window`.
        weights: Mix the sources in these proportions, which need not add up to 1.
        start: How many samples each source has given already, as `drawn` lists them.
        seed: Fixes the order. It must be the same on every rank.
        shuffle: If false, each source's samples come in their stored order.
        epochs: None for no end. Epoch k ends just before any source would begin pass k + 1.
        drop_last: If false, the samples that are too few for a last full step are not left out,
            but divided among the ranks.
        position: Skip this many steps. To resume, pass the number that this rank has trained on.
        rank: By default, from torch.distributed if it is initialised when batches are taken, or
            else from the variables RANK and WORLD_SIZE. If neither says, it is 0 of 1, but an error
            where mpirun or srun has started several processes.
        world_size: The number of ranks. Give it together with `rank`.
        split_workers: Needed only inside an IterableDataset of your own, with several workers. True
            gives each worker its own share, and False all the batches, for your dataset to split.
        framework: "numpy", or "torch" for tensors.
        backend: As for `load`. On a device, "numpy" gives `DeviceArray`s.
        threads: By default, one in a DataLoader's worker, and elsewhere every CPU.
    """

    def __init__(
        self,
        source: "BatchSource | Sequence[BatchSource]",
        *,
        batch_size: int,
        window: int | None = None,
        stride: int | None = None,
        weights: Iterable[float] | None = None,
        start: Iterable[int] | None = None,
        seed: int = 0,
        shuffle: bool = True,
        epochs: int | None = 1,
        drop_last: bool = True,
        position: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        split_workers: bool | None = None,
        framework: _sets.Framework = "numpy",
        backend: str | None = None,
        threads: int | None = None,
    ) -> None:
        self._framework, self._backend = framework, backend
        self._loader()
        roles = _roles(source, is_mixture=weights is not None)
        self._weights = [
            _arguments.limit("A weight", weight)
            for weight in _one_for_each("weights", [1] if weights is None else weights, len(roles))
        ]
        counts = [] if start is None else _one_for_each("start", start, len(roles))
        self._start = _arguments.integers("start", counts)
        self._window = _arguments.optional_integer("window", window, 1)
        self._stride = _arguments.optional_integer("stride", stride, 1)
        self._seed = _arguments.integer("seed", seed)
        self._shuffle = _arguments.flag("shuffle", shuffle)
        self._epochs = _arguments.optional_integer("epochs", epochs, 1)
        self._drop_last = _arguments.flag("drop_last", drop_last)
        ranks, workers = Ranks(rank, world_size), _arguments.thread_count(threads)
        self._sources = [_Source.open(role, data, threads) for role, data in roles.items()]
        opened_with = [array._threads for one in self._sources for array in one.members()]
        workers = workers or max(opened_with, default=0)
        super().__init__(batch_size, position, ranks, split_workers, workers)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next loop begin with this epoch, in a DataLoader's workers too.

        `position` applies to the first epoch that is set, and the others run whole.
        """
        self._epoch.set(epoch)

    def drawn(self, step: int) -> list[int]:
        """How many samples each source has given, to all ranks, before `step`.

        Steps count as `position` does. To go on from there with other weights, another batch size
        or other ranks, pass the list as `start`, with the same sources and seed.
        """
        start = self._epoch.get()._replace(position=0)
        return self._native(start, self._ranks.settle()).drawn(_arguments.integer("step", step))

    def _is_endless(self) -> bool:
        return self._epochs is None

    def _loader(self) -> _sets.Loader:
        """Made anew for each loop, since "cuda" means the device that is current by then."""
        return _sets.Loader(self._framework, self._backend, False, False)

    def _native(self, start: Start, rank: Place) -> _native.Batches:
        options = _native.BatchOptions(
            self._batch_size,
            self._window,
            self._stride,
            self._weights,
            self._start,
            self._seed,
            self._shuffle,
            self._epochs,
            self._drop_last,
            *start,
            *rank,
        )
        return _native.Batches([source.native() for source in self._sources], options)

    def _share(self, start: Start, rank: Place) -> _Share:
        return _Share(self._native(start, rank), self._sources[0], self._loader())
