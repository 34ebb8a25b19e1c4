"""Batches for training: windows of a stored corpus, and the endless stream."""

import importlib
import itertools
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import shardwise as sw
from handmade_corpus import assert_rows, write_shard
from helpers import assert_same, refused

WINDOW = 16
# Rows 0 to 3 are too short, and 24 are not.
LENGTHS = [1, 8, 15, 15, 16, 17, *range(20, 130, 5)]
SMALL = {"length": 64, "seed": 3}


@pytest.fixture(autouse=True)
def _no_launcher(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    monkeypatch.delenv("WORLD_SIZE", raising=False)


@pytest.fixture
def made(tmp_path):
    return write_shard(tmp_path, LENGTHS)


@pytest.fixture
def windows(made, tmp_path):
    return lambda **options: sw.corpus.Windows(
        tmp_path, **{"window": WINDOW, "batch_size": 4} | options
    )


def stream(**options):
    return sw.corpus.Stream(**{"window": WINDOW, "batch_size": 4} | SMALL | options)


@pytest.fixture(params=["windows", "stream"])
def endless(request, windows):
    return stream if request.param == "stream" else lambda **more: windows(epochs=None, **more)


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch")


def first(count, batches):
    return list(itertools.islice(batches, count))


def joined(batches):
    batches = list(batches)
    return {key: np.concatenate([np.asarray(b[key]) for b in batches]) for key in batches[0]}


def assert_same_samples(actual, expected):
    actual, expected = joined(actual), joined(expected)
    assert list(actual) == list(expected) == ["window", "scale_factor", "row", "start"]
    assert_rows(actual.values(), expected.values())


def splitmix64(seed, *path):
    """Output number path[0] of SplitMix64, which then seeds the next, in Python's integers."""
    for number in path:
        x = (seed + (number + 1) * 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        seed = x ^ x >> 31
    return seed


def test_windows_hold_the_values_and_scale_factors_of_their_rows(windows, made):
    for batch in windows(epochs=2):
        places = zip(batch["row"], batch["start"], strict=True)
        assert_same(batch["window"], np.stack([made.rows[r][s : s + WINDOW] for r, s in places]))
        assert_same(batch["scale_factor"], made.scale_factors[batch["row"]])
        assert batch["row"].dtype == batch["start"].dtype == np.int64


@pytest.mark.parametrize("batch_size", [4, 9, 72])
def test_each_epoch_visits_each_long_row_once_in_a_new_order(windows, batch_size):
    batches = windows(epochs=3, batch_size=batch_size)
    epochs = joined(batches)["row"].reshape(3, 24)
    assert batches.rows_too_short == 4
    assert np.sort(epochs).tolist() == [list(range(4, 28))] * 3
    assert len(np.unique(epochs, axis=0)) == 3


def test_every_start_is_possible(windows):
    samples = joined(windows(epochs=100, batch_size=240))
    for row in (4, 5, 6):
        assert set(samples["start"][samples["row"] == row]) == set(range(LENGTHS[row] - WINDOW + 1))


@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_the_order_and_the_starts_are_frozen(windows, seed):
    assert splitmix64(0, 0) == 0xE220A8397B1DCDAF
    order = [sorted(range(24), key=lambda i: splitmix64(seed, 0, epoch, i)) for epoch in (0, 1)]
    rows = [4 + index for index in order[0] + order[1]]
    starts = [splitmix64(seed, 1, k) % (LENGTHS[r] - WINDOW + 1) for k, r in enumerate(rows)]
    samples = joined(windows(seed=seed, epochs=2))
    assert (samples["row"].tolist(), samples["start"].tolist()) == (rows, starts)

    starts = [splitmix64(seed, 2, 5, k) % (64 - WINDOW + 1) for k in range(4)]
    assert stream(seed=seed, shard=5)[0]["start"].tolist() == starts


def test_ranks_share_out_what_one_process_would_get(endless):
    ranks = [first(5, endless(rank=rank, world_size=3)) for rank in range(3)]
    assert_same_samples(itertools.chain(*zip(*ranks, strict=True)), first(15, endless()))


def test_ranks_get_equally_many_batches_and_no_row_twice(windows):
    ranks = [list(windows(batch_size=2, rank=rank, world_size=5)) for rank in range(5)]
    assert [len(batches) for batches in ranks] == [2] * 5
    assert len(set(joined(itertools.chain(*ranks))["row"])) == 20


def test_the_launchers_variables_give_the_rank_unless_it_is_passed(endless, monkeypatch):
    alone = first(6, endless())
    monkeypatch.setenv("WORLD_SIZE", "3")
    batches = endless()
    with refused("RANK", "WORLD_SIZE=3"):
        first(1, batches)
    monkeypatch.setenv("RANK", "2")
    assert_same_samples(first(2, batches), alone[2::3])
    assert_same_samples(first(6, endless(rank=0, world_size=1)), alone)


def test_a_run_resumes_from_a_position(endless):
    assert_same_samples(first(4, endless(position=7)), first(11, endless())[7:])
    assert_same_samples([endless(position=10**15)[2]], [endless()[10**15 + 2]])
    assert_same_samples([pickle.loads(pickle.dumps(endless(position=7)))[1]], [endless()[8]])


def test_a_finite_run_ends_where_it_would_have(windows):
    assert [len(windows(position=position)) for position in (0, 4, 6)] == [6, 2, 0]
    assert_same_samples(windows(position=4), [windows()[-2], windows()[5]])
    with refused("6", kind=IndexError):
        windows()[6]


@pytest.mark.parametrize(
    ("options", "fragments"),
    [
        ({"window": 126}, ["126", "longest has 125"]),
        ({"batch_size": 13, "rank": 0, "world_size": 2}, ["26", "only 24"]),
        ({"rank": 1}, ["together"]),
        ({"rank": 2, "world_size": 2}, ["rank", "at most 1"]),
        ({"position": 7}, ["position", "at most 6"]),
        ({"epochs": 0}, ["epochs"]),
        ({"batch_size": 2.0}, ["batch_size"]),
    ],
)
def test_impossible_batches_are_refused(windows, options, fragments):
    with refused(*fragments):
        windows(**options)


def test_the_stream_is_the_recipes_rows_past_the_end_of_the_shard():
    recipe = sw.corpus.Recipe(series=5, **SMALL)
    samples = joined(first(3, sw.corpus.Stream(recipe, batch_size=4)))
    assert_same(samples["window"], sw.corpus.generate(range(12), **SMALL))
    assert samples["scale_factor"].tolist() == [recipe.scale_factor(row) for row in range(12)]
    assert (samples["row"].tolist(), samples["start"].tolist()) == (list(range(12)), [0] * 12)


def test_the_stream_is_normalised_as_stored_rows_are_before_it_is_cut(tmp_path):
    sw.corpus.build(tmp_path, series=30, **SMALL)
    stored = np.fromfile(tmp_path / "series.f16", "<f2").reshape(30, 64)
    batch = stream(batch_size=30, normalise=True)[0]
    expected = [row[s : s + WINDOW] for row, s in zip(stored, batch["start"], strict=True)]
    assert_same(batch["window"].astype(np.float16), np.stack(expected))


def test_a_stream_needs_an_endless_recipe_and_long_enough_rows():
    with refused("tinycast", "Windows"):
        sw.corpus.Stream("tinycast", batch_size=4)
    with refused("65", "64"):
        stream(window=65)


def test_batches_do_not_import_torch():
    script = (
        "import sys, shardwise as sw; stream = sw.corpus.Stream(batch_size=1, length=16); "
        "stream[0], len(stream); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.large
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("workers", "start"), [(0, None), (3, "fork"), (2, "spawn")])
def test_a_dataloader_resumes_the_same_sequence_with_any_workers(torch, endless, workers, start):
    expected = first(18, endless())
    for rank in range(2):
        loader = torch.utils.data.DataLoader(
            endless(rank=rank, world_size=2, position=2),
            batch_size=None,
            num_workers=workers,
            multiprocessing_context=start,
        )
        batches = first(7, loader)
        assert batches[0]["window"].dtype == torch.float32
        assert_same_samples(batches, expected[4 + rank :: 2])


@pytest.mark.large
def test_a_dataloader_ends_with_the_last_epoch(torch, windows):
    loader = torch.utils.data.DataLoader(windows(epochs=2), batch_size=None, num_workers=2)
    assert len(loader) == 12
    assert_same_samples(loader, windows(epochs=2))


@pytest.mark.large
def test_a_misused_dataloader_fails_at_once(torch, endless, windows):
    data = torch.utils.data
    with refused("shuffle=True"):
        data.DataLoader(endless(), batch_size=None, shuffle=True)
    with refused("batch_size=None"):
        next(iter(data.DataLoader(endless())))
    for batches in (endless(), windows(rank=0, world_size=2)):
        with refused("DistributedSampler"):
            data.DistributedSampler(batches, num_replicas=2, rank=0)


@pytest.mark.large
def test_a_worker_uses_one_thread_unless_told(torch, monkeypatch):
    def threads_used(workers, **options):
        loader = torch.utils.data.DataLoader(
            stream(**options),
            batch_size=None,
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
        )
        return next(iter(loader))

    monkeypatch.setattr(sw.corpus._batches._Share, "read", lambda *arguments: arguments[-1])
    assert [threads_used(0), threads_used(1), threads_used(1, threads=3)] == [0, 1, 3]


RANK_SCRIPT = """
import json, sys, torch, shardwise as sw
folder, rank = sys.argv[1], int(sys.argv[2])
torch.distributed.init_process_group("gloo", f"file://{folder}/meet", rank=rank, world_size=2)
batches = sw.corpus.Windows(folder, window=16, batch_size=4)
loader = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=2)
with open(f"{folder}/rank{rank}.json", "w") as file:
    json.dump([batch["row"].tolist() for batch in loader], file)
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""


@pytest.mark.large
def test_two_ranks_of_torch_distributed_find_their_shares(windows, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ranks = [subprocess.Popen([sys.executable, "-c", RANK_SCRIPT, tmp_path, r]) for r in "01"]
    try:
        assert [process.wait(180) for process in ranks] == [0, 0]
    finally:
        for process in ranks:
            process.kill()
    alone = [batch["row"].tolist() for batch in windows()]
    for rank in range(2):
        assert json.loads((tmp_path / f"rank{rank}.json").read_text()) == alone[rank::2]
