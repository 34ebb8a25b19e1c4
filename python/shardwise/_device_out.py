"""`out=` where it is a device's memory."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _dlpack, _dtypes, _memory, _native, _tensors
from ._arguments import type_name
from ._backends import CPU, Request
from ._device_array import DeviceArray
from ._errors import InvalidError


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
        _memory.check_out(array, self.shape, self.dtype, contiguous=self.contiguous)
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
    _tensors.require_writable(out)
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
    """None if `out` is for `_memory.destination`. A request with no index agrees with any."""
    found = _describe(out)
    place = found.place if found else CPU
    if request not in (None, place, Request(place.backend)):
        raise InvalidError(
            f"out is on {place}, but backend is '{request}'. Leave backend out: out says where."
        )
    return found
