"""Sets on a web server: what is found without a listing, and how many requests that takes."""

import json

import numpy as np
import pytest

import shardwise as sw
import torch_files
from helpers import assert_same, random_array

SMALL = {f"w{i}": random_array((3, 5), "int32", seed=i) for i in range(200)}
W = random_array((300, 200), "int64")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "site").mkdir()
    return tmp_path / "site"


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_the_headers_of_an_archive_come_together(server, folder, save):
    save(folder / "a.npz", **SMALL)
    server.publish(folder, "/set")
    assert sw.compare(f"{server.url}/set/a.npz", SMALL, exact=True)
    assert len(server.requests) <= 6


@pytest.mark.parametrize("indexed", [False, True])
def test_a_model_in_bin_files_is_found(server, folder, indexed):
    torch_files.save({"w": W, "b": W[0]}, folder / ("p.bin" if indexed else "pytorch_model.bin"))
    if indexed:
        index = {"weight_map": {"w": "p.bin", "b": "p.bin"}}
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    server.publish(folder, "/set")
    assert sw.compare(f"{server.url}/set", {"w": W, "b": W[0]}, exact=True)
    assert_same(sw.load(f"{server.url}/set/:b"), W[0])


def test_rows_of_a_distributed_checkpoint_fetch_only_their_chunk(server, folder):
    torch_files.save_rows(folder, *np.split(W, 3))
    server.publish(folder, "/set")
    assert sw.compare(f"{server.url}/set", {"w": W}, exact=True)
    array = sw.open(f"{server.url}/set/:w")
    server.requests.clear()
    assert_same(array[110:120], W[110:120])
    assert {request.path for request in server.requests} == {"/set/__1_0.distcp"}
    assert len(server.requests) <= 3
