"""`open_set`, `load_set` and `iter_set`."""

import functools
import importlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, TypeAlias

import numpy as np

from . import _arguments, _backends, _dtypes, _members, _native, _selection
from ._array_set import ArraySet
from ._device_array import DeviceArray
from ._errors import InvalidError, MissingPackageError
from ._selection import Patterns, Renames
from ._verbs import Data, Type

SetSource: TypeAlias = "Data | Mapping[Any, Any] | Iterable[tuple[str, Any]]"
Types: TypeAlias = "Type | Mapping[str, Type]"
Framework: TypeAlias = Literal["numpy", "torch"]

# `iter_set` holds two batches. Each is enough for a parallel read at full speed.
_BATCH_BYTES = 32 << 20


def open_set(
    source: SetSource,
    *,
    only: Patterns = None,
    ignore: Patterns = None,
    rename: Renames = None,
    transpose: Patterns = None,
    dtype: Types = None,
    stored_as: Type = None,
    allow_gaps: bool = False,
    allow_overflow: bool = False,
    verify: bool = True,
    threads: int | None = None,
) -> ArraySet:
    """Reads the headers of a set, and gives a mapping of names to arrays that are read on demand.

    Args:
        source: An .npz, safetensors or `torch.save` file, a model's folder or index, a
            `torch.distributed.checkpoint` folder, a glob of archives, a tree of array files, or a
            mapping. A bare array is named "array".
        only: Names or shell patterns: all other arrays are left out. They go by the new names.
        ignore: The same, for arrays to leave out.
        rename: Regular expressions and their replacements, applied in order.
        transpose: The arrays whose last two axes are swapped.
        dtype: Cast the floats of 16 bits or more to this type. In a dict of patterns and types,
            the last match counts, and None leaves an array as it is.
        stored_as: What data saved as void really is, such as "bfloat16".
        allow_gaps: Accept a numbered series of files that has holes.
        allow_overflow: Let `dtype` turn floats into infinity, as NumPy does.
        verify: Test the checksums that the files have.
        threads: By default, every CPU that the process may use.
    """
    only, ignore, transpose = map(_lasting, (only, ignore, transpose))
    selection = _selection.parse(only, ignore, rename, transpose, dtype, allow_overflow)
    opener = _members.Opener.of(threads, verify, stored_as, allow_gaps)
    label = _members.label(source).decode()
    if _arguments.names_files(source):
        source = [_arguments.absolute(path) for path in _arguments.paths(source)]
    source = opener.held("source", source)
    handle = opener.chosen(source, selection)
    reopen = functools.partial(
        open_set,
        source,
        only=only,
        ignore=ignore,
        rename=rename,
        transpose=transpose,
        dtype=dtype,
        stored_as=stored_as,
        allow_gaps=allow_gaps,
        allow_overflow=allow_overflow,
        verify=verify,
        threads=threads,
    )
    return ArraySet._make(handle, label, opener.threads, reopen)


def _lasting(patterns: Patterns) -> Patterns:
    """A generator or a dict's keys could not be pickled."""
    is_listed = isinstance(patterns, Iterable) and not isinstance(patterns, str | bytes)
    return list(patterns or ()) if is_listed else patterns


def _torch() -> Any:
    try:
        return importlib.import_module("torch")
    except ImportError:
        raise MissingPackageError('framework="torch" needs PyTorch: `pip install torch`.') from None


Maker: TypeAlias = Callable[[Sequence[int], Any], Any]


def _numpy_maker(type_name: str) -> Maker:
    dtype = _dtypes.to_numpy(type_name)
    return lambda shape, memory: np.ndarray(shape, dtype, memory)


def torch_maker(type_name: str) -> Maker:
    """Makes tensors of this type from a shape and a buffer, with no copy."""
    torch = _torch()
    dtype = getattr(torch, type_name, None)
    if not isinstance(dtype, torch.dtype):
        raise InvalidError(
            f"PyTorch has no type for {type_name}. Leave those arrays out with ignore=, or use "
            'framework="numpy".'
        )
    carrier = np.dtype("c16" if dtype.itemsize == 16 else f"u{dtype.itemsize}")

    def make(shape: Sequence[int], memory: Any) -> Any:
        if 0 in shape:
            return torch.empty(shape, dtype=dtype, device="cpu")
        array = np.ndarray(shape, carrier, memory)
        # Only a mapped file can be out of alignment, which PyTorch's kernels do not allow for.
        return torch.from_numpy(array if array.flags.aligned else array.copy()).view(dtype)

    return make


class Loader:
    """Where and in what form arrays are wanted. It refuses before any file is read."""

    def __init__(self, framework: object, backend: object, mmap: object, progress: object) -> None:
        if framework not in ("numpy", "torch"):
            raise InvalidError(f'framework must be "numpy" or "torch", not {framework!r}.')
        self.torch = _torch() if framework == "torch" else None
        self.mmap = _arguments.flag("mmap", mmap)
        self.progress = _arguments.flag("progress", progress)
        request = _backends.optional(backend) or _backends.CPU
        if self.mmap:
            _backends.require_host_for_mmap(request)
        if self.torch and request.backend in ("opencl", "xpu"):
            raise InvalidError(
                f"PyTorch cannot take memory from {request.backend}. Leave framework out to get "
                "DeviceArrays, or fill PyTorch's own tensors with load_into."
            )
        self.device = None if request == _backends.CPU else request.open()

    def makers(self, type_names: Iterable[str]) -> dict[str, Maker]:
        """By type. A type that the framework lacks is reported here."""
        maker = torch_maker if self.torch else _numpy_maker
        if self.device and not self.torch:
            return {}
        return {name: maker(name) for name in type_names}

    def on_device(self, handles: Iterable[_native.DeviceArray]) -> list[Any]:
        loaded = [DeviceArray._make(handle) for handle in handles]
        return [self.torch.from_dlpack(array) for array in loaded] if self.torch else loaded

    def load(self, arrays: _native.ArraySet, threads: int) -> list[Any]:
        makers = self.makers(arrays.type_names())
        if self.device:
            handles = _native.load_set_onto(arrays, self.device, threads, self.progress)
            return self.on_device(handles)
        if self.mmap:
            specs, memories = _native.map_set(arrays, self.torch is None, threads)
        else:
            specs, memories = _native.load_set(arrays, threads, self.progress)
        return [
            makers[name](shape, memory)
            for (shape, name), memory in zip(specs, memories, strict=True)
        ]


def load_set(
    source: SetSource,
    *,
    framework: Framework = "numpy",
    backend: str | None = None,
    mmap: bool = False,
    progress: bool = False,
    only: Patterns = None,
    ignore: Patterns = None,
    rename: Renames = None,
    transpose: Patterns = None,
    dtype: Types = None,
    stored_as: Type = None,
    allow_gaps: bool = False,
    allow_overflow: bool = False,
    verify: bool = True,
    threads: int | None = None,
) -> dict[str, Any]:
    """Reads all the arrays of a set in one parallel pass, each into memory of its own.

    Args:
        framework: "numpy", or "torch" for tensors.
        backend: As for `load`. On a device, "numpy" gives `DeviceArray`s.
        mmap: Map the files, and copy nothing. Truncating a mapped file kills the process.
        progress: Draw a bar on standard error, if that is a terminal.

    The other arguments are those of `open_set`.
    """
    loader = Loader(framework, backend, mmap, progress)
    selection = _selection.parse(only, ignore, rename, transpose, dtype, allow_overflow)
    opener = _members.Opener.of(threads, verify, stored_as, allow_gaps)
    arrays = opener.chosen(source, selection)
    return dict(zip(arrays.names(), loader.load(arrays, opener.threads), strict=True))


def _batches(arrays: _native.ArraySet, count: int) -> Iterator[_native.ArraySet]:
    begin = held = 0
    for position in range(count):
        array = arrays.at(position)
        size = math.prod(array.shape) * array.dtype.itemsize
        if position > begin and held + size > _BATCH_BYTES:
            yield arrays.part(begin, position)
            begin, held = position, 0
        held += size
    yield arrays.part(begin, count)


def _reading_ahead(arrays: _native.ArraySet, loader: Loader, threads: int) -> Iterator[Any]:
    batches = _batches(arrays, len(arrays.names()))

    def load(batch: _native.ArraySet) -> list[tuple[str, Any]]:
        return list(zip(batch.names(), loader.load(batch, threads), strict=True))[::-1]

    def load_next() -> list[tuple[str, Any]] | _native.ArraySet | None:
        batch = next(batches, None)
        if batch is None or any(batch.at(i).needs_caller for i in range(len(batch.names()))):
            return batch
        return load(batch)

    with ThreadPoolExecutor(1, "shardwise-iter-set") as reader:
        coming = reader.submit(load_next)
        while (found := coming.result()) is not None:
            ready = found if isinstance(found, list) else load(found)
            coming = reader.submit(load_next)
            while ready:
                yield ready.pop()


def iter_set(
    source: SetSource,
    *,
    framework: Framework = "numpy",
    backend: str | None = None,
    mmap: bool = False,
    only: Patterns = None,
    ignore: Patterns = None,
    rename: Renames = None,
    transpose: Patterns = None,
    dtype: Types = None,
    stored_as: Type = None,
    allow_gaps: bool = False,
    allow_overflow: bool = False,
    verify: bool = True,
    threads: int | None = None,
) -> Iterator[tuple[str, Any]]:
    """Gives each name and array of a set in turn, while it reads the next.

    It reads 32 MiB ahead, or one array if that is larger. The arguments are those of `load_set`.
    """
    loader = Loader(framework, backend, mmap, False)
    selection = _selection.parse(only, ignore, rename, transpose, dtype, allow_overflow)
    opener = _members.Opener.of(threads, verify, stored_as, allow_gaps)
    arrays = opener.chosen(source, selection)
    loader.makers(arrays.type_names())
    return _reading_ahead(arrays, loader, opener.threads)
