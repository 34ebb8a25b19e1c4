"""Memory that the caller gives to be filled: `out=` on any device, and engines' tiles."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dlpack, _dtypes, _memory, _native, _rows
from ._arguments import type_name
from ._backends import CPU, Request
from ._device_array import DeviceArray
from ._errors import InvalidError, WrongTypeError


def require_writable(out: Any) -> None:
    _memory.require_memory(out)
    if out.requires_grad:
        raise InvalidError("out requires a gradient. Pass out.detach(), which shares its memory.")
    if out.is_conj() or out.is_neg():
        raise InvalidError("out is a conjugated or negated view. Pass a plain tensor.")


def mark_changed(out: object) -> None:
    """Tells autograd. It comes before the load, since one that fails may have written too."""
    if _memory.is_torch_tensor(out):
        sys.modules["torch"].autograd.graph.increment_version(out)


def _check_out(
    array: _native.Array, shape: tuple[int, ...], dtype: str, *, contiguous: bool
) -> None:
    if shape != tuple(array.shape):
        raise InvalidError(f"out has shape {shape}, but the result has {tuple(array.shape)}.")
    if dtype != array.dtype.name:
        raise InvalidError(
            f"out has dtype {dtype}, but the result has {array.dtype.name}. "
            "To convert while loading, pass dtype= as well."
        )
    if not contiguous:
        raise InvalidError("out must be contiguous in C order.")


def _numpy_destination(out: NDArray[Any], array: _native.Array) -> NDArray[np.uint8]:
    name = _native.DType.parse(_dtypes.describe(out.dtype)).name
    _check_out(array, out.shape, name, contiguous=out.flags.c_contiguous)
    if not out.flags.writeable:
        raise InvalidError("out is read-only.")
    if out.dtype != out.dtype.newbyteorder("="):
        raise InvalidError(f"out must be in native byte order, but its dtype is {out.dtype}.")
    return np.ndarray(out.nbytes, np.uint8, buffer=out)


def _torch_destination(out: Any, array: _native.Array) -> NDArray[np.uint8]:
    torch = sys.modules["torch"]
    require_writable(out)
    name = _dtypes.torch_name(out.dtype)
    _check_out(array, tuple(out.shape), name, contiguous=out.is_contiguous())
    # Not view(-1): an axis of length 1 may have any stride, and would keep it.
    as_bytes = out.as_strided((out.numel(),), (1,)).view(torch.uint8)
    flat: NDArray[np.uint8] = _memory.resolved(as_bytes).numpy()
    return flat


def destination(out: object, array: _native.Array) -> NDArray[np.uint8]:
    """The bytes of an `out` on the host that is about to take `array`."""
    flat = _host_bytes(out, array)
    mark_changed(out)
    return flat


def _host_bytes(out: object, array: _native.Array) -> NDArray[np.uint8]:
    _memory.refuse_masked(out)
    if isinstance(out, np.ndarray):
        return _numpy_destination(out, array)
    if _memory.is_torch_tensor(out):
        return _torch_destination(out, array)
    raise WrongTypeError(
        "out must be a NumPy array, a PyTorch tensor or an array on a CUDA or ROCm device, "
        f"not {type_name(out)}."
    )


@dataclass(frozen=True)
class DeviceOut:
    """Writable memory at `address`, which `keeper` keeps alive."""

    place: Request
    address: int
    shape: tuple[int, ...]
    dtype: str
    contiguous: bool
    keeper: object

    def fill(
        self,
        array: _native.Array,
        device: _native.Device,
        threads: int,
        bar: bool,
        settings: _native.LoadSettings | None,
    ) -> None:
        _check_out(array, self.shape, self.dtype, contiguous=self.contiguous)
        mark_changed(self.keeper)
        _native.load_at(array, device, self.address, threads, bar, settings)


def _refuse_place(place: object) -> InvalidError:
    return InvalidError(f"out is on {place}. It must be on the CPU, or on a CUDA or ROCm device.")


def _from_device_array(out: DeviceArray) -> DeviceOut:
    handle = out._handle
    if out.backend not in ("cpu", "cuda", "rocm"):
        raise _refuse_place(handle.device.label)
    place = CPU if out.backend == "cpu" else Request(out.backend, handle.device.index)
    return DeviceOut(place, handle.address, out.shape, handle.dtype.name, True, out)


def _from_torch(out: Any) -> DeviceOut:
    # Not through DLPack, by which PyTorch exports only from its current device.
    if out.device.type != "cuda":
        raise _refuse_place(out.device)
    require_writable(out)
    place = Request(
        "cuda" if sys.modules["torch"].version.hip is None else "rocm", out.device.index
    )
    name = _dtypes.torch_name(out.dtype)
    return DeviceOut(place, out.data_ptr(), tuple(out.shape), name, out.is_contiguous(), out)


def _export(out: Any) -> object:
    try:
        return out.__dlpack__(max_version=(1, 1), copy=False)
    except TypeError:  # A producer from before DLPack 1.0 takes neither, and never copies.
        return out.__dlpack__()


def _is_contiguous(shape: list[int], strides: list[int]) -> bool:
    expected = 1
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size > 1 and stride != expected:
            return 0 in shape
        expected *= size
    return True


def _from_dlpack(out: Any, device_type: int, number: int) -> DeviceOut:
    if device_type not in _dlpack.GPU_BACKENDS:
        raise _refuse_place(f"DLPack's device type {device_type}")
    try:
        capsule = _export(out)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidError(
            f"out, a {type_name(out)}, refused to share its memory: {error}"
        ) from None
    try:
        tensor = _native.WritableTensor(capsule)
    except TypeError:
        raise InvalidError("out is read-only, or did not export a DLPack capsule.") from None
    return DeviceOut(
        Request(_dlpack.GPU_BACKENDS[device_type], number),
        tensor.address,
        tuple(tensor.shape),
        _dlpack.dtype_name(*tensor.type),
        _is_contiguous(tensor.shape, tensor.strides),
        tensor,
    )


def _describe(out: Any) -> DeviceOut | None:
    if isinstance(out, DeviceArray):
        return _from_device_array(out)
    if _memory.is_torch_tensor(out):
        return None if out.device.type == "cpu" else _from_torch(out)
    if isinstance(out, np.ndarray) or not hasattr(out, "__dlpack_device__"):
        return None
    device_type, number = map(int, out.__dlpack_device__())
    on_host = device_type in _dlpack.HOST_DEVICE_TYPES
    return None if on_host else _from_dlpack(out, device_type, number)


def find(out: object, request: Request | None) -> DeviceOut | None:
    """None if `out` is for `destination`. A request with no index agrees with any."""
    found = _describe(out)
    place = found.place if found else CPU
    if request not in (None, place, Request(place.backend)):
        raise InvalidError(
            f"out is on {place}, but backend is '{request}'. Leave backend out: out says where."
        )
    return found


def checked(out: object, array: _native.Array) -> DeviceOut:
    """An `out` on any device, once it is known to be fit to take `array`."""
    found = _describe(out)
    if found is None:
        address = _host_bytes(out, array).ctypes.data
        return DeviceOut(CPU, address, tuple(array.shape), array.dtype.name, True, out)
    _check_out(array, found.shape, found.dtype, contiguous=found.contiguous)
    return found


# How much is held at a time on its way into a strided tile.
_BLOCK_BYTES = 32 << 20


def fill_on_host(rows: _native.Array, tile: Any, threads: int) -> None:
    """For a tile that an engine owns. It has NumPy's array interface, with any strides."""
    view = np.asarray(tile)
    if view.flags.c_contiguous:
        _native.load_into(rows, destination(view, rows), threads, False, None)
        return
    step = _rows.rows_per_block(rows, _BLOCK_BYTES)
    for begin in range(0, len(view), step):
        end = min(begin + step, len(view))
        view[begin:end] = _rows.read(rows.slice(begin, end), threads)


def fill_on_device(rows: _native.Array, tile: Any, threads: int) -> None:
    """`tile` is a DLPack producer. It may be in the host's memory, which a GPU can also map."""
    target = find(tile, None)
    if target is None:
        fill_on_host(rows, tile, threads)
    elif target.contiguous:
        target.fill(rows, target.place.open(), threads, False, None)
    else:
        raise InvalidError(
            f"The engine laid out a tile on {target.place} in another order than C's, which "
            "cannot be filled in place. Load on its CPUs instead, and let it move the array."
        )
