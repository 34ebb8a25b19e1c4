"""PyTorch's tensors and its DataLoader."""

import importlib

import numpy as np
import pytest

import shardwise as sw

pytestmark = pytest.mark.large

DATA = np.arange(60, dtype=np.float32).reshape(20, 3)


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch")


@pytest.fixture
def folder(tmp_path):
    sw.save(tmp_path / "emb", DATA, num_shards=3)
    return tmp_path / "emb"


@pytest.mark.parametrize(
    "name", ["bool", "int16", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"]
)
def test_tensors_are_saved_and_filled_in_their_own_type(torch, folder, tmp_path, name):
    dtype = getattr(torch, name)
    expected = torch.from_numpy(DATA).to(dtype)
    out = torch.zeros(20, 3, dtype=dtype)
    assert sw.load(folder, dtype=dtype, out=out) is out
    assert torch.equal(out.view(torch.uint8), expected.view(torch.uint8))

    report = sw.save(tmp_path / "part", expected[2::3].T)
    assert report.digest == sw.digest(sw.load(folder, dtype=name)[2::3].T)


def test_a_tensor_is_read_as_its_values_whatever_its_flags(torch):
    assert sw.digest(torch.nn.Parameter(torch.from_numpy(DATA))) == sw.digest(DATA)
    assert sw.digest(torch.from_numpy(DATA * 1j + 1).conj()) == sw.digest((DATA * 1j + 1).conj())
    assert sw.digest(torch.tensor(2.0)) == sw.digest(np.float32(2))
    assert sw.digest(torch.zeros(0, 3)) == sw.digest(DATA[:0])


def test_out_may_be_a_part_of_a_tensor(torch, folder):
    whole = torch.zeros(4, 3)
    sw.load(folder, rows=[9, 8], out=whole[1:3])
    assert whole[:, 0].tolist() == [0, 27, 24, 0]


def test_unfit_tensors_are_refused(torch, folder):
    for out, message in [
        (torch.zeros(3, 20).T, "C order"),
        (torch.zeros(20, 3, dtype=torch.int32), "int32"),
        (torch.zeros(20, 3, requires_grad=True), "detach"),
        (torch.zeros(20, 3, device="meta"), "on the CPU"),
    ]:
        with pytest.raises(sw.Error, match=message):
            sw.load(folder, out=out)
    with pytest.raises(sw.Error, match="dense"):
        sw.digest(torch.eye(3).to_sparse())


def test_tensors_choose_rows(torch, folder):
    array = sw.open(folder)
    for key in (torch.tensor(4), torch.tensor([4]), torch.tensor([7, 1]), torch.arange(20) > 16):
        np.testing.assert_array_equal(array[key], DATA[key.numpy()], strict=True)
    np.testing.assert_array_equal(sw.load(folder, rows=torch.tensor([7, 1])), DATA[[7, 1]])


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_an_open_array_is_a_dataset(torch, folder, start):
    loader = torch.utils.data.DataLoader(
        sw.open(folder), batch_size=6, num_workers=2, multiprocessing_context=start, timeout=120
    )
    np.testing.assert_array_equal(torch.cat(list(loader)).numpy(), DATA)


def test_a_loader_reads_each_batch_at_once(torch, folder, monkeypatch):
    reads, load = [], sw._native.load
    monkeypatch.setattr(
        sw._native, "load", lambda rows, *rest: reads.append(rows.shape[0]) or load(rows, *rest)
    )
    order = [19, 0, 7, 7, -2]
    loader = torch.utils.data.DataLoader(sw.open(folder), batch_size=3, sampler=order)
    np.testing.assert_array_equal(torch.cat(list(loader)).numpy(), DATA[order])
    assert reads == [3, 2]


def test_a_sampler_may_give_any_key(torch, folder):
    loader = torch.utils.data.DataLoader(sw.open(folder), batch_size=2, sampler=[(4, 1), (0, 2)])
    assert [batch.tolist() for batch in loader] == [[13, 2]]
