"""The argument `backend`: "NAME" or "NAME:INDEX"."""

import contextlib
import ctypes
import functools
import importlib.util
import re
import sys
import threading
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from . import _native
from ._arguments import type_name
from ._errors import InvalidError, WrongTypeError

_FORM = re.compile(r"(cpu|cuda|rocm|xpu|opencl)(?:\s*:\s*([0-9]{1,18}))?")


def _torch_on_a_gpu() -> Any:
    """PyTorch, if it has used a GPU in this process."""
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None


def may_wait_for_device() -> bool:
    """Whether dropping an array may wait for the device, which would break a graph's capture.

    A thread can see only its own capture, and it is the main one that usually captures.
    """
    if threading.get_ident() != threading.main_thread().ident:
        return False
    torch, cupy = _torch_on_a_gpu(), sys.modules.get("cupy")
    if torch and torch.cuda.is_current_stream_capturing():
        return False
    if cupy and not cupy.cuda.runtime.is_hip:  # CuPy cannot capture on HIP.
        return not cupy.cuda.get_current_stream().is_capturing()
    return True


@functools.cache
def _load_nvrtc_from_pip() -> None:
    """The library uses a copy that is loaded, but does not know Python's import path."""
    spec = importlib.util.find_spec("nvidia")
    folders = list((spec and spec.submodule_search_locations) or ())
    for pattern in "cu[0-9]*/lib/libnvrtc.so.*", "cuda_nvrtc/lib/libnvrtc.so.*":
        for path in [path for folder in folders for path in Path(folder).glob(pattern)][:1]:
            with contextlib.suppress(OSError):  # If none serves, compiling says what to install.
                ctypes.CDLL(str(path))


class Request(NamedTuple):
    """A device that has been named, and not yet opened."""

    backend: str
    number: int | None = None

    def open(self) -> _native.Device:
        device = _native.Device.open(str(self._as_pytorch_means_it()))
        if self.backend == "cuda":
            _load_nvrtc_from_pip()
        return device

    def _as_pytorch_means_it(self) -> "Request":
        """PyTorch may not tell the runtime its current device until that device is first used."""
        torch = _torch_on_a_gpu() if self.number is None else None
        if torch and self.backend == ("cuda" if torch.version.hip is None else "rocm"):
            return self._replace(number=torch.cuda.current_device())
        return self

    def __str__(self) -> str:
        return self.backend if self.number is None else f"{self.backend}:{self.number}"


CPU = Request("cpu")


def parse(name: str, value: object) -> Request:
    if not isinstance(value, str):
        raise WrongTypeError(
            f'INVALID_BACKEND: {name} must be a str such as "cuda:0", not {type_name(value)}.'
        )
    if not (match := _FORM.fullmatch(value.strip().lower())):
        raise InvalidError(
            f"INVALID_BACKEND: {value!r} is not one of cpu, cuda, rocm, xpu and opencl, "
            "with or without :INDEX."
        )
    request = Request(match[1], int(match[2]) if match[2] else None)
    return CPU if request == ("cpu", 0) else request


def optional(value: object) -> Request | None:
    return None if value is None else parse("backend", value)


def require_host_for_mmap(request: Request | None) -> None:
    if request not in (None, CPU):
        raise InvalidError(
            f"mmap=True maps files into the host's memory, so it cannot load onto {request}. "
            "Pass only one of mmap and backend."
        )


def open(value: object) -> _native.Device:
    return (optional(value) or CPU).open()


class _HasDevice(Protocol):
    @property
    def _handle(self) -> _native.DeviceArray | _native.Recipe: ...


class Placed:
    """Where an array's memory is, or where a recipe's recursions run."""

    __slots__ = ()

    @property
    def backend(self: _HasDevice) -> str:
        """The back end that was asked for."""
        return self._handle.device.backend

    @property
    def actual_device(self: _HasDevice) -> str:
        """The back end that has the memory or does the work, as its runtime says."""
        return self._handle.owner().backend

    @property
    def device_name(self: _HasDevice) -> str:
        """What the runtime calls that device."""
        return self._handle.owner().name
