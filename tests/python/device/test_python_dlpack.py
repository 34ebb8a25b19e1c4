"""A `DeviceArray` through DLPack, and `out=` on a device."""

import ctypes
import resource
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import shardwise as sw
from device_helpers import (
    DenseTensor,
    Legacy,
    Versioned,
    consume,
    fake_torch,
    isolated,
    look_inside,
    on_fake_gpus,
)
from helpers import assert_same, random_array, refused, sparse_npy

DATA = np.arange(60, dtype=np.float32).reshape(20, 3)
CPU, CUDA, OPENCL, ROCM = 1, 2, 4, 10
IS_COPIED = 2
V1 = {"max_version": (1, 0)}


@pytest.fixture
def folder(tmp_path):
    sw.save(tmp_path / "emb", DATA, num_shards=3)
    return tmp_path / "emb"


def on_cpu(source, **options):
    return sw.load_tiles(source, ["cpu"], **options)[0][1]


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f8", "c8", "c16"])
@pytest.mark.parametrize("shape", [(4, 3, 2), (0, 3)])
def test_numpy_takes_a_tile_in_its_own_type(tmp_path, dtype, shape):
    np.save(tmp_path / "x.npy", expected := random_array(shape, dtype))
    assert_same(np.from_dlpack(on_cpu(tmp_path / "x.npy")), expected)


def test_memory_is_shared_unless_a_copy_is_asked_for(folder):
    array = on_cpu(folder)
    shared, copied = np.from_dlpack(array), np.from_dlpack(array, copy=True)
    shared += 1
    assert_same(array.numpy(), DATA + 1)
    assert_same(copied, DATA)
    assert look_inside(array.__dlpack__(**V1)).flags == 0
    assert look_inside(array.__dlpack__(**V1, copy=True)).flags == IS_COPIED
    assert sw.load(folder, out=array) is array
    assert_same(shared, DATA)


@pytest.mark.parametrize(("layout", "options"), [(Legacy, {}), (Versioned, V1)])
def test_memory_lives_as_long_as_its_last_user(tmp_path, layout, options):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    def is_held():
        return resident() - before > size // 2

    size = 64 << 20
    sparse_npy(tmp_path / "x.npy", (size,))
    before = resident()
    unused = on_cpu(tmp_path / "x.npy").__dlpack__(**options)
    assert is_held()
    del unused
    assert not is_held()

    managed = consume(on_cpu(tmp_path / "x.npy").__dlpack__(**options), layout)
    assert is_held()
    managed.deleter(ctypes.addressof(managed))
    assert not is_held()


@pytest.mark.parametrize(
    ("name", "code", "bits"),
    [("bfloat16", 4, 16), ("float8_e4m3fn", 10, 8), ("float8_e5m2", 12, 8)],
)
def test_types_that_numpy_lacks_have_their_dlpack_codes(folder, name, code, bits):
    tensor = look_inside(on_cpu(folder, dtype=name).__dlpack__(**V1)).tensor
    assert (tensor.code, tensor.bits, tensor.lanes) == (code, bits, 1)


@pytest.mark.parametrize("dtype", ["S4", "M8[s]", "i4,f4"])
def test_what_dlpack_cannot_hold_is_a_buffer_error(tmp_path, dtype):
    np.save(tmp_path / "x.npy", np.zeros(2, dtype))
    with refused("DLPack has no type", kind=BufferError):
        on_cpu(tmp_path / "x.npy").__dlpack__()


def test_bad_requests_are_refused(folder):
    array = on_cpu(folder)
    with refused("stream must be None"):
        array.__dlpack__(stream=1)
    with refused("max_version", kind=TypeError):
        array.__dlpack__(max_version=1)
    with refused("(2, 0)", kind=BufferError):
        array.__dlpack__(dl_device=(CUDA, 0))


@isolated
def test_opencl_exports_its_cl_mem_and_copies_to_the_cpu_on_request(folder):
    array = sw.load(folder, backend="opencl")
    assert array.__dlpack_device__() == (OPENCL, 0)
    for layout, version in [(Legacy, None), (Legacy, (0, 8)), (Versioned, (2, 0))]:
        tensor = look_inside(array.__dlpack__(max_version=version), layout).tensor
        assert (tuple(tensor.device), tensor.byte_offset) == ((OPENCL, 0), 0)
        assert (tensor.shape[: tensor.ndim], tensor.strides[: tensor.ndim]) == ([20, 3], [3, 1])

    size, cl_mem_size = ctypes.c_size_t(), 0x1102
    ctypes.CDLL("libOpenCL.so.1").clGetMemObjectInfo(
        ctypes.c_void_p(tensor.data), cl_mem_size, ctypes.c_size_t(8), ctypes.byref(size), None
    )
    assert size.value == DATA.nbytes

    assert_same(np.from_dlpack(array, device="cpu"), DATA)
    assert look_inside(array.__dlpack__(**V1, dl_device=(CPU, 0))).flags == IS_COPIED
    with refused("copy", kind=BufferError):
        array.__dlpack__(dl_device=(CPU, 0), copy=False)
    copy = look_inside(array.__dlpack__(**V1, copy=True)).tensor
    assert tuple(copy.device) == (OPENCL, 0)
    assert copy.data != tensor.data


class Foreign:
    """Another library's array: a NumPy array whose capsule says that it is on a device."""

    def __init__(self, array, device=(CUDA, 0)):
        self.array, self.device = array, device

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        look_inside(capsule, Versioned if options else Legacy).tensor.device[:] = self.device
        return capsule


class OldForeign(Foreign):
    def __dlpack__(self, stream=None):
        return super().__dlpack__()


@pytest.mark.parametrize(
    ("device", "backend", "message"),
    [
        ((CUDA, 0), "cpu", "out is on cuda:0"),
        ((CUDA, 1), "cuda:0", "out is on cuda:1"),
        ((ROCM, 0), "cuda", "out is on rocm:0"),
        ((OPENCL, 0), None, "CUDA or ROCm"),
    ],
)
def test_out_decides_the_device(device, backend, message):
    with refused(message):
        sw.load("missing", out=Foreign(DATA.copy(), device), backend=backend)


def memory_of(array):
    """The test driver's device memory, which the host can touch."""
    address = look_inside(array.__dlpack__(**V1)).tensor.data
    return np.ndarray(
        array.shape, array.dtype, (ctypes.c_char * array.nbytes).from_address(address)
    )


@pytest.mark.parametrize(
    ("name", "kind", "allowed", "forbidden"),
    [("cuda", CUDA, [1, 2], [0]), ("rocm", ROCM, [0], [1, 2])],
)
@on_fake_gpus
def test_a_gpu_exports_its_pointer_to_any_valid_stream(folder, name, kind, allowed, forbidden):
    _, (first, array) = sw.load_tiles(folder, [f"{name}:0", f"{name}:1"])
    assert (first, array.actual_device, array.__dlpack_device__()) == (10, name, (kind, 1))
    assert_same(memory_of(array), DATA[10:])
    for stream in (None, -1, 0x7F0012345678, *allowed):
        assert tuple(look_inside(array.__dlpack__(**V1, stream=stream)).tensor.device) == (kind, 1)
    for stream in (-2, 1.0, True, *forbidden):
        with refused("stream must be"):
            array.__dlpack__(stream=stream)


@pytest.mark.parametrize(("name", "hip"), [("cuda", None), ("rocm", "7.0")])
@on_fake_gpus
def test_a_pytorch_tensor_is_on_the_back_end_of_its_build(folder, name, hip):
    array = sw.load(folder, backend=f"{name}:1")

    class Tensor(DenseTensor):
        device = SimpleNamespace(type="cuda", index=1)
        shape, dtype, requires_grad = DATA.shape, "torch.float32", False
        is_conj = is_neg = staticmethod(lambda: False)
        is_contiguous = staticmethod(lambda: True)
        data_ptr = staticmethod(lambda: memory_of(array).ctypes.data)

    sys.modules["torch"] = fake_torch(Tensor, hip)
    out = sw.load(folder, rows=slice(None, None, -1), out=Tensor(), backend=name)
    assert sys.modules["torch"].changed == [out]
    assert_same(array.numpy(), DATA[::-1])


@on_fake_gpus
def test_out_on_cuda_is_filled_and_nothing_beside_it(folder):
    whole = sw.load(folder, backend="cuda")
    memory, expected = memory_of(whole), DATA.copy()
    expected[1:3] = DATA[[9, 8]]
    for kind, backend in [(Foreign, None), (OldForeign, "cuda"), (Foreign, "cuda:0")]:
        out = kind(memory[1:3])
        assert sw.load(folder, rows=[9, 8], out=out, backend=backend) is out
        assert_same(whole.numpy(), expected)
        assert sw.load(folder, out=whole) is whole
        assert_same(whole.numpy(), DATA)

    read_only = memory[:2]
    read_only.flags.writeable = False
    for view, message in [
        (memory[:3], "shape"),
        (memory[:2].view("i4"), "int32"),
        (memory[:4:2], "C order"),
        (read_only, "read-only"),
        (np.zeros((2, 3), "f4"), "cuda:0"),  # Host memory, whatever its capsule says.
    ]:
        with refused(message):
            sw.load(folder, rows=[9, 8], out=Foreign(view))
    assert_same(whole.numpy(), DATA)
