"""`dask.array.from_array` on open arrays, recipes and corpora, also in worker processes."""

import importlib.util
import os
import pickle
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, random_array, refused, require, save_npy, save_shards
from shardwise import _native

pytestmark = pytest.mark.large

DATA = random_array((1001, 6, 5), "int32")
SMALL = {"series": 40, "length": 64}


@pytest.fixture(scope="module")
def da():
    require("dask", importlib.util.find_spec("distributed"))
    import dask.array

    return dask.array


@pytest.fixture(scope="module")
def client(da):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def folder(tmp_path):
    return save_shards(tmp_path / "emb", np.split(DATA, [1, 400, 400, 990]))


def test_views_go_to_worker_processes_and_each_has_its_own_name(da, client, folder):
    array = sw.open(folder)
    views = [array.view[:, 1:3], array.view[:, 2:4], sw.stack([array, -DATA], 2).view.T]
    lazy = [da.from_array(view, chunks=300) for view in views]
    assert len({each.name for each in lazy}) == 3
    assert da.from_array(array.view[:, 1:3], chunks=300).name == lazy[0].name
    expected = [DATA[:, 1:3], DATA[:, 2:4], np.stack([DATA, -DATA], 2).T]
    for each, values in zip(lazy, expected, strict=True):
        np.testing.assert_array_equal(each.compute(scheduler=client), values, strict=True)


@pytest.fixture
def corpus(tmp_path):
    sw.corpus.build(tmp_path / "corpus", recipe=sw.corpus.Recipe(**SMALL))
    return sw.corpus.open(tmp_path / "corpus")


def test_worker_processes_read_arrays_recipes_and_corpora(da, client, folder, corpus):
    assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == 2
    recipe = sw.corpus.Recipe(**SMALL)
    for source, expected in [
        (sw.open(folder), DATA),
        (sw.open(folder, dtype="float64"), DATA.astype("f8")),
        (recipe, sw.corpus.generate(range(40), length=64)),
        (corpus, np.stack(list(corpus))),
    ]:
        for chunks in "auto", {0: 17}:
            assert_same(client.compute(da.from_array(source, chunks)).result(), expected)


def test_a_worker_reports_a_file_that_has_changed(da, client, folder):
    array = da.from_array(sw.open(folder))
    save_npy(folder / "shard_0003.npy", DATA[:590] + 1)
    os.utime(folder / "shard_0003.npy", (1, 1))
    with refused("shard_0003.npy", "changed", kind=OSError):
        client.compute(array).result()


def test_a_cluster_gives_no_stale_result_for_files_that_were_rewritten(da, client, tmp_path):
    sw.save(tmp_path, DATA)
    kept = client.persist(da.from_array(sw.open(tmp_path)))
    assert_same(client.compute(kept).result(), DATA)
    sw.save(tmp_path, ~DATA, overwrite=True)
    assert_same(client.compute(da.from_array(sw.open(tmp_path))).result(), ~DATA)


def test_indices_give_what_numpy_gives(da, folder):
    array = da.from_array(sw.open(folder), (300, 4, 5))
    mask = DATA[:, 0, 0] > 0
    for key in np.s_[7, -1, ::-7, [900, 2, 900], mask, (..., [4, 0]), (None, 5, slice(1, 3))]:
        np.testing.assert_array_equal(array[key].compute(), DATA[key], strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0), (5,)], ids=str)
def test_small_and_empty_shapes_work(da, tmp_path, shape):
    data = random_array(shape, "int16")
    array = da.from_array(sw.open(save_npy(tmp_path / "a.npy", data)))
    np.testing.assert_array_equal(array.compute(), data, strict=True)


@pytest.mark.parametrize("shape", [(20_000, 3, 224, 224), (9_001, 50_000), (10**9,)], ids=str)
def test_automatic_chunks_are_whole_rows_of_about_the_configured_size(da, tmp_path, shape):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "uint8", shape)
    array = da.from_array(sw.open(tmp_path / "a.npy"))
    assert array.chunksize[1:] == shape[1:]
    assert 64 << 20 < np.prod(array.chunksize) <= 128 << 20


def test_a_long_recipe_is_not_cut_within_its_rows(da):
    assert da.from_array(sw.corpus.Recipe(series=10**6, length=16384)).chunksize[1] == 16384


def test_neither_building_a_graph_nor_unpickling_touches_a_file(da, folder):
    opened = sw.open(folder)
    shutil.rmtree(folder)
    copy = pickle.loads(pickle.dumps(opened))
    assert copy.shards == opened.shards
    array = da.from_array(copy)
    assert (array.shape, array.dtype) == (DATA.shape, DATA.dtype)
    assert array.name == da.from_array(opened).name


def test_a_token_is_the_same_in_another_process(folder, corpus):
    makers = f"sw.open({str(folder)!r}), sw.corpus.Recipe(), "
    makers += f"sw.corpus.open({str(folder.parent / 'corpus')!r})"
    script = f"import shardwise as sw\nfor x in {makers}: print(x.__dask_tokenize__())"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    ours = sw.open(folder, threads=1), sw.corpus.Recipe(threads=1), corpus
    assert printed.split() == [source.__dask_tokenize__() for source in ours]


def test_a_name_changes_with_anything_that_changes_the_values(da, folder, corpus):
    recipe = sw.corpus.Recipe
    sources = [recipe(), recipe(seed=5), recipe(shard=1), recipe(family="tsi"), corpus]
    sources += [sw.open(folder), sw.open(sw.open(folder, dtype="int8"), dtype="int32")]
    sources += [sw.open(sw.open(recipe(), dtype="float16"), dtype="float32"), sw.open(recipe())]
    names = [da.from_array(source).name for source in sources]
    os.utime(folder / "shard_0003.npy", (1, 1))
    os.utime(max((folder.parent / "corpus").iterdir(), key=os.path.getsize), (1, 1))
    again = sw.open(folder), sw.corpus.open(folder.parent / "corpus")
    names += [da.from_array(source).name for source in again]
    assert len(set(names)) == len(names)


@pytest.mark.parametrize(
    ("scheduler", "given", "used"), [("threads", None, 1), ("threads", 3, 3), ("sync", None, 0)]
)
def test_a_task_of_a_parallel_scheduler_reads_on_one_thread(da, folder, scheduler, given, used):
    array = da.from_array(sw.open(folder, threads=given), {0: 600})
    with mock.patch.object(_native, "load", wraps=_native.load) as load:
        array.compute(scheduler=scheduler)
    assert [call.args[1] for call in load.call_args_list] == [used, used]
