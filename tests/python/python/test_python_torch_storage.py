"""Tensors whose values are not the bytes at their address. Reading those would crash."""

import importlib

import numpy as np
import pytest

import shardwise as sw
from helpers import refused

pytestmark = [pytest.mark.large, pytest.mark.filterwarnings("ignore::UserWarning")]

DATA = np.arange(1, 13, dtype=np.float32).reshape(4, 3)


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch")


@pytest.fixture
def stored(tmp_path):
    np.save(tmp_path / "data.npy", DATA)
    return tmp_path / "data.npy"


def assert_refused_everywhere(tensor, stored, *fragments):
    for call in (
        lambda: sw.digest(tensor),
        lambda: sw.digest([[tensor]]),
        lambda: sw.save(stored.parent / "saved", tensor),
        lambda: sw.compare(tensor, DATA),
        lambda: sw.compare({"x": DATA}, {"x": tensor}),
        lambda: sw.load(stored, out=tensor),
    ):
        with refused(*fragments):
            call()


def wrapper(torch):
    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, _function, _types, args=(), kwargs=None):
            return args[0]

    return torch.Tensor._make_wrapper_subclass(Wrapper, (4, 3), strides=(3, 1), storage_offset=300)


def fake(torch):
    return torch._subclasses.FakeTensorMode().from_tensor(torch.ones(8, 3)[4:])


def shrunk(torch, size):
    tensor = torch.ones(8, 3)[4:]
    tensor.untyped_storage().resize_(size)
    return tensor


def jagged(torch):
    return torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged)


UNREADABLE = {
    "wrapper": (wrapper, "Wrapper"),
    "fake": (fake, "FakeTensor"),
    "meta": (lambda torch: torch.ones(4, 3, device="meta"), "meta"),
    "freed": (lambda torch: shrunk(torch, 0), "no storage"),
    "shrunk": (lambda torch: shrunk(torch, 95), "no storage"),
    "zeros": (lambda torch: torch._efficientzerotensor((4, 3)), "no storage"),
    "functional": (lambda torch: torch._to_functional_tensor(torch.ones(8, 3)[4:]), "no storage"),
    "lazy": (lambda torch: torch.nn.LazyLinear(4).weight, "UninitializedParameter"),
    "coo": (lambda torch: torch.ones(4, 3).to_sparse(), "to_dense"),
    "csr": (lambda torch: torch.ones(4, 3).to_sparse_csr(), "to_dense"),
    "nested": (lambda torch: torch.nested.nested_tensor([torch.ones(2)]), "to_padded_tensor"),
    "jagged": (jagged, "to_padded_tensor"),
    "quantized": (
        lambda torch: torch.quantize_per_tensor(torch.ones(4, 3), 0.5, 0, torch.qint8),
        "dequantize",
    ),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_a_tensor_without_plain_memory_is_refused_by_name(torch, stored, kind):
    make, fragment = UNREADABLE[kind]
    assert_refused_everywhere(make(torch), stored, fragment)


def test_the_advice_for_other_layouts_works(torch):
    ones = sw.digest(np.ones((4, 3), np.float32))
    assert sw.digest(UNREADABLE["csr"][0](torch).to_dense()) == ones
    assert sw.digest(UNREADABLE["quantized"][0](torch).dequantize()) == ones
    padded = torch.nested.to_padded_tensor(jagged(torch), 0)
    assert sw.digest(padded) == sw.digest(np.array([[1, 1, 0], [1, 1, 1]], np.float32))


def test_the_stand_ins_of_a_transform_or_a_mode_are_refused(torch, stored):
    def inside(tensor):
        assert_refused_everywhere(tensor, stored, "no storage")
        return tensor.sum()

    torch.vmap(inside)(torch.ones(2, 4, 3))
    torch.func.grad(inside)(torch.ones(4, 3))
    real = torch.ones(4, 3)
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
        with refused("FakeTensor"):
            sw.digest(real)
        with refused("FakeTensor"):
            sw.load(stored, out=real)


def test_a_dtensor_is_refused_with_advice_that_works(torch, stored, monkeypatch):
    tensors = importlib.import_module("torch.distributed.tensor")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", f"file://{stored}.meet", rank=0, world_size=1)
    try:
        mesh = tensors.init_device_mesh("cpu", (1,))
        twice = torch.from_numpy(np.concatenate([-DATA, DATA]))
        for placement in (tensors.Shard(1), tensors.Replicate()):
            whole = tensors.distribute_tensor(twice, mesh, [placement])
            for tensor in (whole, whole[4:], torch.nn.Parameter(whole)):
                assert_refused_everywhere(tensor, stored, "DTensor", "to_local", "full_tensor")
            part = whole[4:]
            assert sw.digest(part.full_tensor()) == sw.digest(part.to_local()) == sw.digest(DATA)
            sw.load(stored, out=whole[:4].to_local())
            assert sw.digest(whole[:4].full_tensor()) == sw.digest(DATA)
    finally:
        torch.distributed.destroy_process_group()


def test_subclasses_and_views_that_have_memory_are_read_as_their_values(torch, stored):
    class Tagged(torch.Tensor):
        pass

    tensor = torch.from_numpy(DATA)
    negated = torch.complex(tensor, tensor).conj().imag
    assert negated.is_neg()
    for value, expected in [
        (tensor.as_subclass(Tagged)[1:, ::2], DATA[1:, ::2]),
        (tensor[3].expand(5, 3), np.tile(DATA[3], (5, 1))),
        (negated, -DATA),
        ([tensor[2], tensor[0]], DATA[[2, 0]]),
    ]:
        assert sw.digest(value) == sw.digest(expected)
    out = torch.zeros(4, 3).as_subclass(Tagged)
    assert sw.load(stored, out=out).tolist() == DATA.tolist()
    with refused("negated"):
        sw.load(stored, out=negated)


def test_a_dlpack_export_without_memory_is_refused(torch):
    class Producer:
        def __dlpack__(self, **_options):
            return torch.utils.dlpack.to_dlpack(torch._efficientzerotensor((4, 3)))

        def __dlpack_device__(self):
            return 1, 0

    with refused("Producer", "no memory"):
        sw.digest(Producer())
