"""Running a test in a process of its own, and reading DLPack capsules without shardwise."""

import ctypes
import functools
import inspect
import math
import os
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from helpers import import_file

SKIPPED = 77
FAKES = Path(__file__).parents[2] / "build" / "fake_gpu"


def isolated(test=None, /, **environment):
    """Runs the test in a new interpreter. Its arguments must be picklable.

    A runtime replaces signal handlers and does not survive a fork, so pytest must never open one.
    """
    if test is None:
        return functools.partial(isolated, **environment)

    @functools.wraps(test)
    def run_in_child(**arguments):
        child = subprocess.run(
            [sys.executable, __file__, inspect.getfile(test), test.__name__],
            input=pickle.dumps(arguments),
            env={**os.environ, **environment},
            capture_output=True,
            timeout=120,
        )
        if child.returncode == SKIPPED:
            pytest.skip(child.stdout.decode())
        assert child.returncode == 0, (child.stdout + child.stderr).decode()

    return run_in_child


def on_fake_gpus(test):
    """The same with the test drivers for CUDA and HIP: two devices whose memory is the host's."""
    built = pytest.mark.skipif(not any(FAKES.glob("*.so.*")), reason="`make test` builds the fakes")
    return built(isolated(test, LD_LIBRARY_PATH=str(FAKES), FAKE_GPU_DEVICES="2"))


def free_on_cuda():
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxPushCurrent_v2(context) == 0
    assert cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    assert cuda.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0
    return free.value


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)  # ctypes releases the GIL to call it.


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", Tensor), ("context", ctypes.c_void_p), ("deleter", Deleter))


class Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


def _capsule_call(name, result):
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


def look_inside(capsule, layout=Versioned):
    """The capsule's own structure, which keeps the capsule alive."""
    name = b"dltensor_versioned" if layout is Versioned else b"dltensor"
    address = _capsule_call("PyCapsule_GetPointer", ctypes.c_void_p)(capsule, name)
    managed = layout.from_address(address)
    managed.capsule = capsule
    return managed


def consume(capsule, layout=Versioned):
    """Takes the structure over, as a consumer does: the caller must call its deleter."""
    managed = look_inside(capsule, layout)
    name = b"used_dltensor_versioned" if layout is Versioned else b"used_dltensor"
    _capsule_call("PyCapsule_SetName", ctypes.c_int)(capsule, name)
    del managed.capsule
    return managed


class DenseTensor:
    """What shows that a PyTorch tensor has memory of its own, for stand-ins of one."""

    layout, is_quantized, is_nested = "torch.strided", False, False
    __torch_dispatch__ = None
    shape = (1,)

    def numel(self):
        return math.prod(self.shape)

    def stride(self):
        return [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]

    def storage_offset(self):
        return 0

    def element_size(self):
        return 4

    def untyped_storage(self):
        size = 4 * self.numel()
        return SimpleNamespace(device=self.device, nbytes=lambda: size, data_ptr=lambda: 4096)


def fake_torch(tensor, hip, **more):
    """`changed` lists the tensors whose version has been raised."""
    nn = SimpleNamespace(parameter=SimpleNamespace(is_lazy=lambda _: False))
    changed = []
    parts = {
        "version": SimpleNamespace(hip=hip),
        "autograd": SimpleNamespace(graph=SimpleNamespace(increment_version=changed.append)),
        "cuda": SimpleNamespace(is_initialized=lambda: False),
    }
    return SimpleNamespace(Tensor=tensor, nn=nn, changed=changed, **parts | more)


if __name__ == "__main__":
    try:
        function = getattr(import_file(sys.argv[1]), sys.argv[2])
        function.__wrapped__(**pickle.load(sys.stdin.buffer))
    except pytest.skip.Exception as skip:
        print(skip.msg, end="")
        sys.exit(SKIPPED)
