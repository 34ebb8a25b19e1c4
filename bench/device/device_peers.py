"""What a load onto a device, and gp rows on one, are measured against."""

import ctypes
import importlib
import weakref
from ctypes import byref, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.harness import BenchmarkError, Contender

CL_DEVICE_TYPE_ALL = 0xFFFFFFFF
CL_DEVICE_NAME = 0x102B
CL_MEM_READ_WRITE = 1


class ClObject:
    """A handle that is released when this is dropped."""

    def __init__(self, handle: int, release: Any) -> None:
        self._as_parameter_ = c_void_p(handle)
        weakref.finalize(self, release, self._as_parameter_)


class OpenCl:
    """A queue on the first device of this name, with nothing between it and the driver."""

    def __init__(self, device_name: str) -> None:
        self._library = ctypes.CDLL("libOpenCL.so.1")
        device = self._find(device_name)
        self._context = self._create("Context", None, 1, byref(device), None, None)
        self._queue = self._create("CommandQueue", self._context, device, c_uint64(0))

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise BenchmarkError(f"{name} failed with status {status}")

    def _create(self, kind: str, *arguments: object) -> ClObject:
        create, status = getattr(self._library, f"clCreate{kind}"), c_int32()
        create.restype = c_void_p
        handle = create(*arguments, byref(status))
        if status.value:
            raise BenchmarkError(f"clCreate{kind} failed with status {status.value}")
        release = "clRelease" + ("MemObject" if kind == "Buffer" else kind)
        return ClObject(handle, getattr(self._library, release))

    def _list(self, name: str, *arguments: object) -> list[c_void_p]:
        handles, count = (c_void_p * 64)(), c_uint32()
        getattr(self._library, name)(*arguments, len(handles), handles, byref(count))
        return [c_void_p(handle) for handle in handles[: count.value]]

    def _find(self, wanted: str) -> c_void_p:
        for platform in self._list("clGetPlatformIDs"):
            for device in self._list("clGetDeviceIDs", platform, c_uint64(CL_DEVICE_TYPE_ALL)):
                name = ctypes.create_string_buffer(1024)
                self._call("clGetDeviceInfo", device, CL_DEVICE_NAME, c_size_t(1024), name, None)
                if name.value.decode().strip() == wanted.strip():
                    return device
        raise BenchmarkError(f"OpenCL has no device named {wanted!r}")

    def _copy(self, name: str, buffer: ClObject, host: NDArray[Any]) -> None:
        span = c_size_t(0), c_size_t(host.nbytes), c_void_p(host.ctypes.data)
        self._call(name, self._queue, buffer, True, *span, 0, None, None)
        self._call("clFinish", self._queue)

    def write(self, array: NDArray[Any]) -> ClObject:
        flags, size = c_uint64(CL_MEM_READ_WRITE), c_size_t(array.nbytes)
        buffer = self._create("Buffer", self._context, flags, size, None)
        self._copy("clEnqueueWriteBuffer", buffer, array)
        return buffer

    def holds(self, buffer: ClObject, array: NDArray[Any]) -> bool:
        returned = np.empty_like(array)
        self._copy("clEnqueueReadBuffer", buffer, returned)
        return np.array_equal(returned, array)


def plain_write(device_name: str, array: NDArray[Any]) -> Contender:
    queue = OpenCl(device_name)
    return Contender(
        "one clEnqueueWriteBuffer",
        lambda: queue.write(array),
        lambda buffer: queue.holds(buffer, array),
    )


def torch_on(backend: str) -> Any:
    """PyTorch if it runs on this back end, and otherwise None."""
    if backend not in ("cuda", "rocm"):
        return None
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return None
    build = "cuda" if torch.version.hip is None else "rocm"
    return torch if build == backend and torch.cuda.is_available() else None


def pinned_copy(torch: Any, array: NDArray[Any]) -> Contender:
    pinned = torch.from_numpy(array).pin_memory()

    def copy() -> Any:
        tensor = pinned.to("cuda", non_blocking=True)
        torch.cuda.synchronize()
        return tensor

    return Contender(
        "pinned copy in PyTorch",
        copy,
        lambda tensor: torch.equal(tensor.cpu(), pinned),
        prepare=torch.cuda.empty_cache,  # So that it too copies into a new buffer.
    )


def safetensors_load(
    backend: str, device_name: str, path: Path, array: NDArray[Any]
) -> Contender | None:
    """The file holds `array` as "x". None if the library has no way onto the back end."""
    if backend in ("opencl", "xpu"):
        queue, on_host = OpenCl(device_name), importlib.import_module("safetensors.numpy")
        return Contender(
            "safetensors and clEnqueueWriteBuffer",
            lambda: queue.write(on_host.load_file(path)["x"]),
            lambda buffer: queue.holds(buffer, array),
        )
    if not (torch := torch_on(backend)):
        return None
    on_device = importlib.import_module("safetensors.torch")

    def load() -> Any:
        tensor = on_device.load_file(path, device="cuda")["x"]
        torch.cuda.synchronize()
        return tensor

    return Contender(
        "safetensors.torch.load_file",
        load,
        lambda tensor: np.array_equal(tensor.cpu().numpy(), array),
        prepare=torch.cuda.empty_cache,
    )


def batched_cholesky(torch: Any, covariance: NDArray[np.float64], count: int) -> Contender:
    """The matrices are on the GPU beforehand: only factorising and sampling are timed."""
    matrices = torch.from_numpy(covariance).to("cuda").repeat(count, 1, 1)
    normals = torch.randn(count, len(covariance), 1, dtype=torch.float64, device="cuda")
    expected = np.linalg.cholesky(covariance) @ normals[-1, :, 0].cpu().numpy()
    torch.cuda.synchronize()
    return Contender(
        "batched dense Cholesky in PyTorch",
        lambda: (torch.linalg.cholesky(matrices) @ normals)[..., 0].float().cpu().numpy(),
        lambda rows: np.allclose(rows[-1], expected, atol=1e-2 * np.abs(expected).max()),
    )
