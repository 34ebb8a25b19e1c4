"""Sets and PyTorch: tensors, models, ties, the meta device and DTensors."""

import subprocess
import sys

import numpy as np
import pytest

import shardwise as sw
from helpers import refused

pytestmark = pytest.mark.large


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def make_model(torch, seed=0):
    torch.manual_seed(seed)
    nn = torch.nn
    model = nn.ModuleDict(
        {"wte": nn.Embedding(7, 4), "conv": nn.Conv2d(2, 3, 2), "norm": nn.BatchNorm2d(3)}
    )
    model["head"] = nn.Linear(4, 7, bias=False)
    model["head"].weight = model["wte"].weight
    model["norm"].num_batches_tracked += seed
    return model


def assert_equal_states(torch, model, expected):
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=0, atol=0)


@pytest.fixture
def saved(torch, tmp_path):
    """Without the tied name, as Hugging Face saves it."""
    sw.save(tmp_path / "m", make_model(torch, 1).state_dict(), ignore="head.weight")
    return tmp_path / "m"


@pytest.mark.parametrize("mmap", [False, True])
def test_every_type_comes_back_as_a_tensor(torch, tmp_path, mmap):
    names = "bool uint8 int16 int64 float16 bfloat16 float32 float64 complex64 float8_e4m3fn"
    state = {
        name: torch.arange(6.0).reshape(2, 3).to(getattr(torch, name)) for name in names.split()
    }
    state |= {"scalar": torch.tensor(1.5).bfloat16(), "empty": torch.zeros(0, 2)}
    sw.save(tmp_path / "w.safetensors", state)
    loaded = sw.load_set(tmp_path / "w.safetensors", framework="torch", mmap=mmap)
    torch.testing.assert_close(loaded, state, rtol=0, atol=0)
    loaded["float32"] += 1
    assert sw.digest(tmp_path / "w.safetensors") == sw.digest(state) != sw.digest(loaded)
    with refused("PyTorch has no type"):
        sw.iter_set({"a": np.array(["x"])}, framework="torch")


@pytest.mark.parametrize("change", ["none", "bfloat16", "channels_last", "compiled", "inference"])
def test_a_model_is_filled_in_place(torch, saved, change):
    with torch.inference_mode(change == "inference"):
        model, expected = make_model(torch), make_model(torch, 1)
        if change == "bfloat16":
            model, expected = model.bfloat16(), expected.bfloat16()
        if change in ("channels_last", "inference"):
            model.to(memory_format=torch.channels_last)
    addresses = [tensor.data_ptr() for tensor in model.parameters()]
    report = sw.load_into(torch.compile(model) if change == "compiled" else model, saved)
    assert (report.missing, report.unexpected, report.on_meta) == ([], [], [])
    assert [tensor.data_ptr() for tensor in model.parameters()] == addresses
    assert_equal_states(torch, model, expected)


def test_memory_that_numpy_and_pytorch_share_is_read_before_it_is_written(torch):
    values = np.arange(600 * 600, dtype=np.float32).reshape(600, 600)
    for source_is_numpy in (True, False):
        array = values.copy()
        target, source = (torch.from_numpy(array), array)[:: 1 if source_is_numpy else -1]
        sw.load_into({"w": target}, {"w": source}, transpose="w")
        np.testing.assert_array_equal(array, values.T)


def test_autograd_sees_the_change(torch, saved):
    model = make_model(torch)
    loss = (model["wte"].weight ** 2).sum()
    sw.load_into(model, saved)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_names_on_one_side_are_pytorchs(torch):
    state = make_model(torch, 1).state_dict()
    state["other"] = state.pop("conv.bias")
    model = make_model(torch)
    with refused("conv.bias", "other", "nothing was loaded"):
        sw.load_into(model, state)
    assert_equal_states(torch, model, make_model(torch))
    ours, theirs = sw.load_into(model, state, strict=False), model.load_state_dict(state, False)
    assert (ours.missing, ours.unexpected) == (theirs.missing_keys, theirs.unexpected_keys)


@pytest.mark.parametrize("rename", [{"^": "module."}, {"^[a-z]+[.](?=.*[.])": ""}])
def test_the_advice_on_a_prefix_works(torch, rename):
    model, expected = (torch.nn.ModuleDict({"net": make_model(torch, seed)}) for seed in (0, 1))
    source = sw.open_set(expected.state_dict(), rename=rename)
    with pytest.raises(sw.Error) as caught:
        sw.load_into(model, source)
    advice = str(caught.value).partition("pass rename=")[2].partition("}")[0] + "}"
    sw.load_into(model, source, rename=eval(advice))
    assert_equal_states(torch, model, expected)


def test_a_tie_that_the_source_lacks_is_refused(torch):
    state = make_model(torch, 1).state_dict()
    model = make_model(torch)
    with refused("ties", "head.weight", "wte.weight"):
        sw.load_into(model, state | {"head.weight": state["wte.weight"] + 1})
    assert_equal_states(torch, model, make_model(torch))


def test_an_expanded_tensor_is_refused_before_any_is_written(torch):
    target = {"a": torch.zeros(2), "b": torch.zeros(1).expand(2)}
    with refused("'b'", "expanded"):
        sw.load_into(target, {"a": torch.ones(2), "b": torch.ones(2)})
    assert not target["a"].any()


def test_a_state_dict_of_copies_is_not_taken_for_the_model(torch):
    model = torch.nn.Linear(2, 2)
    model.register_state_dict_post_hook(lambda _, state, *__: state.update(bias=state["bias"] + 0))
    with refused("'bias'", "in place"):
        sw.load_into(model, model.state_dict())


def test_a_model_on_the_meta_device_gets_storage_and_keeps_its_ties(torch, saved):
    with torch.device("meta"):
        model = make_model(torch)
        model.register_buffer("angles", torch.ones(2), persistent=False)
    model["conv"].bias.requires_grad = False
    model["conv"].weight.mine = 7
    with pytest.warns(UserWarning, match="angles"):
        assert sw.load_into(model, saved).on_meta == ["angles"]
    assert model["head"].weight is model["wte"].weight
    assert [type(p) for p in model.parameters()] == [torch.nn.Parameter] * 5
    assert (model["conv"].bias.requires_grad, model["conv"].weight.mine) == (False, 7)
    assert_equal_states(torch, model, make_model(torch, 1))
    model["conv"](torch.ones(1, 2, 2, 2)).sum().backward()
    assert model["conv"].weight.grad is not None


RANK = """
import os, sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
import shardwise as sw

folder, rank, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
meet = f"file://{folder}/meet{size}"
dist.init_process_group("gloo", init_method=meet, rank=rank, world_size=size)
mesh = dist.init_device_mesh("cpu", (size,))

def make(seed):
    torch.manual_seed(seed)
    return torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Linear(7, 1))

whole = make(1).state_dict()
if size == 3:
    dcp.save(fully_shard(make(1), mesh=mesh).state_dict(), checkpoint_id=f"{folder}/dcp")
else:
    with torch.device("meta"):
        empty = make(0)
    for model in fully_shard(make(0), mesh=mesh), fully_shard(empty, mesh=mesh):
        assert not sw.load_into(model, f"{folder}/dcp").on_meta
        found = {name: tensor.full_tensor() for name, tensor in model.state_dict().items()}
        torch.testing.assert_close(found, whole, rtol=0, atol=0)
        torch.testing.assert_close(model(torch.ones(5)), make(1)(torch.ones(5)))
    for placement in Shard(1), Replicate():
        tensor = distribute_tensor(torch.zeros(7, 5), mesh, [placement])
        sw.load_into({"0.weight": tensor}, f"{folder}/dcp", only="0.weight")
        assert torch.equal(tensor.full_tensor(), whole["0.weight"])
    try:
        partial = DTensor.from_local(torch.zeros(7), mesh, [Partial()])
        sw.load_into({"0.bias": partial}, whole, strict=False)
        sys.exit("a partial sum was filled")
    except sw.Error as error:
        assert "not one box" in str(error)
dist.barrier()
os._exit(0)  # Gloo's threads sometimes abort an orderly exit.
"""


def test_a_checkpoint_from_three_ranks_loads_into_two(torch, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    for size in 3, 2:
        argv = [sys.executable, "-c", RANK, str(tmp_path)]
        ranks = [subprocess.Popen([*argv, str(rank), str(size)]) for rank in range(size)]
        try:
            assert [rank.wait(240) for rank in ranks] == [0] * size
        finally:
            for rank in ranks:
                rank.kill()
