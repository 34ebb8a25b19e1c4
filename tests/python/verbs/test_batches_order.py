"""Which samples `Batches` gives. Users resume by this order, so it is frozen."""

import collections
import hashlib
import itertools
import json
import math
import subprocess
import sys

import batch_order
import numpy as np
import pytest

import shardwise as sw
from helpers import refused

APART = 10**6


def numbered(*sizes):
    """Sample i of source s is `s * APART + i`."""
    return [np.arange(size) + source * APART for source, size in enumerate(sizes)]


def joined(batches, count=None):
    return np.concatenate(list(itertools.islice(batches, count)))


def orders(size, count, **options):
    """One row for each of `count` epochs."""
    batches = sw.Batches(np.arange(size), batch_size=size * count, epochs=count, **options)
    return batches[0].reshape(count, size)


def test_the_order_is_frozen():
    assert orders(10, 2).tolist() == [
        [3, 7, 8, 4, 6, 5, 2, 1, 0, 9],
        [3, 4, 9, 7, 2, 1, 6, 0, 8, 5],
    ]
    found = hashlib.sha256()
    for seed, sizes in itertools.product([0, 7, 2**64 - 1], [(1,), (256,), (257, 3, 70_000)]):
        weights = [0.7, 0.05, 0.25][: len(sizes)]
        batches = sw.Batches(
            numbered(*sizes), weights=weights, batch_size=50, seed=seed, epochs=None
        )
        for step in 0, 1, 10**7, 10**16:
            found.update(batches[step].astype("<i8").tobytes())
    assert found.hexdigest()[:16] == "9aec59afdb068976"


@pytest.mark.parametrize(
    ("sizes", "weights"),
    [
        *(((size,), [1]) for size in (1, 2, 255, 256, 257, 512, 513, 99_999)),
        ((40, 7), [0.7, 0.3]),
        ((9, 9, 9, 9, 9), [1, 1, 2, 0, 4]),
        ((300, 20, 1000, 5), [1e-3, 0.31, 5.0, math.pi]),
    ],
)
def test_the_manual_defines_the_order(sizes, weights):
    for seed, step, (rank, ranks) in [(0, 0, (0, 1)), (5, 3, (2, 3)), (2**64 - 1, 10**13, (6, 7))]:
        options = {"batch_size": 23, "seed": seed, "rank": rank, "world_size": ranks}
        options["start"] = [step % 11 * source for source in range(1, len(sizes) + 1)]
        ours = sw.Batches(numbered(*sizes), weights=weights, epochs=None, position=step, **options)
        expected = batch_order.batch(step, sizes, weights, **options)
        assert [divmod(value, APART) for value in ours[0].tolist()] == expected


@pytest.mark.parametrize("size", [1, 2, 3, 255, 256, 257, 4096, 4097, 100_003])
def test_each_epoch_gives_every_row_once(size):
    assert (np.sort(orders(size, 3)) == np.arange(size)).all()


def assert_uniform(counts):
    """Pearson's statistic is within five deviations, on either side: too even is not random."""
    counts = np.ravel(counts)
    statistic, freedom = ((counts - counts.mean()) ** 2).sum() / counts.mean(), len(counts) - 1
    assert abs(statistic - freedom) < 5 * math.sqrt(2 * freedom)


def test_every_order_of_a_few_rows_is_equally_likely():
    counts = collections.Counter(map(bytes, orders(5, 12_000)))
    assert len(counts) == 120
    assert_uniform(list(counts.values()))


@pytest.mark.parametrize("size", [100, 256, 257])
def test_any_row_is_as_likely_in_any_place_and_after_any_other(size):
    order = orders(size, 3000)
    assert_uniform(np.bincount((order * size + np.arange(size)).ravel(), minlength=size * size))
    # A weak Feistel network shows in places that share a half of their bits.
    for gap in 1, 16:
        pairs = np.bincount((order[:, gap:] * size + order[:, :-gap]).ravel(), minlength=size**2)
        assert_uniform(pairs.reshape(size, size)[~np.eye(size, dtype=bool)])


@pytest.mark.parametrize("size", [2**18, 2**18 + 1])
def test_a_long_order_is_unrelated_to_the_file_to_itself_and_to_the_next(size):
    (order, next_epoch), (next_seed,) = orders(size, 2), orders(size, 1, seed=1)
    for other in np.arange(size), np.roll(order, 1), np.roll(order, 512), next_epoch, next_seed:
        assert_uniform(np.histogram2d(order, other, 64)[0])
        assert_uniform(np.bincount((order - other) % size % 1024))
        assert (order == other).sum() < 10


@pytest.mark.parametrize("weights", [[1], [0.6, 0.3, 0.1]])
def test_any_number_of_ranks_share_one_sequence_from_any_step(weights):
    sources = numbered(*[50, 31, 12][: len(weights)])
    options = {"weights": weights, "epochs": 4, "seed": 3}
    whole = list(sw.Batches(sources, batch_size=12, **options))
    for ranks, position in (1, 9), (2, 0), (3, 5), (12, len(whole)):
        options |= {"batch_size": 12 // ranks, "world_size": ranks, "position": position}
        shares = [sw.Batches(sources, rank=rank, **options) for rank in range(ranks)]
        assert {len(share) for share in shares} == {len(whole) - position}
        steps = [np.concatenate(step).tolist() for step in zip(*shares, strict=True)]
        assert steps == [batch.tolist() for batch in whole[position:]]


def test_without_drop_last_every_row_comes_once_and_ranks_keep_in_step():
    for size, batch_size, ranks in itertools.product(range(1, 27), [1, 2, 4], [1, 3, 5]):
        options = {"batch_size": batch_size, "shuffle": False, "drop_last": False}
        shares = [
            list(sw.Batches(np.arange(size), rank=rank, world_size=ranks, **options))
            for rank in range(ranks)
        ]
        steps = itertools.zip_longest(*shares, fillvalue=[])
        assert [row for step in steps for batch in step for row in batch] == list(range(size))
        assert all(0 < len(batch) <= batch_size for share in shares for batch in share)
        if batch_size > 1 and size >= ranks:
            assert set(map(len, shares)) == {math.ceil(size / batch_size / ranks)}


@pytest.mark.parametrize(
    "weights", [[7, 3], [1, 1, 1], [1e-4, 1, 0], [1.6**i for i in range(20)], [1] * 37]
)
def test_every_source_is_within_two_samples_of_its_share_at_all_times(weights):
    shares = np.array(weights) / sum(weights)
    mix = sw.Batches(numbered(*[9] * len(weights)), weights=weights, batch_size=500, epochs=None)
    counts = np.cumsum(joined(mix, 8)[:, None] // APART == np.arange(len(weights)), axis=0)
    assert np.abs(counts - np.arange(1, 4001)[:, None] * shares).max() < 2
    assert [mix.drawn(step) for step in range(1, 9)] == counts[499::500].tolist()
    assert np.abs(mix.drawn(10**9) - 500 * 10**9 * shares).max() < 2


def test_weights_are_relative():
    runs = [
        joined(sw.Batches(numbered(90, 90), weights=weights, batch_size=10)).tolist()
        for weights in ([0.7, 0.3], [7, 3], np.array([70_000, 30_000]), (7e300, 3e300))
    ]
    assert runs == runs[:1] * 4


def test_no_sample_repeats_before_its_source_is_used_up_while_the_weights_change():
    sizes, seen, start = (101, 37, 8), [], None
    for weights, batch_size, ranks in ([7, 3, 0], 5, 2), ([1, 8, 1], 3, 4), ([5, 0, 1], 16, 1):
        options = {"batch_size": batch_size, "world_size": ranks, "start": start, "epochs": None}
        shares = [
            sw.Batches(numbered(*sizes), weights=weights, rank=rank, **options)
            for rank in range(ranks)
        ]
        seen += [share[step] for step in range(11) for share in shares]
        start = shares[-1].drawn(11)
    sources, samples = np.divmod(np.concatenate(seen), APART)
    assert np.bincount(sources).tolist() == start
    for source, size in enumerate(sizes):
        own = samples[sources == source].tolist()
        passes = [own[at : at + size] for at in range(0, len(own), size)]
        assert len(passes) > 2
        assert passes[0] != passes[1]
        assert all(len(set(one)) == len(one) for one in passes)


def test_an_epoch_ends_before_any_source_would_begin_another_pass():
    sources, options = numbered(1000, 30, 1), {"weights": [7, 3, 0], "batch_size": 1}
    endless = joined(sw.Batches(sources, epochs=None, **options), 400)
    for epochs in 1, 3:
        ours = joined(sw.Batches(sources, epochs=epochs, **options))
        assert ours.tolist() == endless[: len(ours)].tolist()
        assert (ours >= APART).sum() == 30 * epochs
        assert endless[len(ours)] >= APART
    assert (joined(sw.Batches(sources, start=[0, 20, 0], **options)) >= APART).sum() == 10
    with refused("start", "epochs=None"):
        sw.Batches(sources, start=[0, 31, 0], **options)


FAR_IN = """
import json, sys, time
import shardwise as sw
began = time.process_time()
tokens = sw.open(sys.argv[1], raw="uint16", dtype="int64")
options = {"window": 1025, "batch_size": 32, "rank": 1, "world_size": 2, "position": 10**7}
batch = next(iter(sw.Batches(tokens, **options)))
seconds = time.process_time() - began
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
print(json.dumps([seconds, peak, batch[:, 0].tolist(), batch.shape]))
"""


def test_step_ten_million_of_a_trillion_tokens_comes_at_once_in_little_memory(tmp_path):
    each = 10**11
    paths = [tmp_path / f"train_{number}.bin" for number in range(10)]
    for path in paths:
        with path.open("wb") as file:
            file.truncate(2 * each)
    wanted = batch_order.batch(10**7, [10**12 // 1025], [1], batch_size=32, rank=1, world_size=2)
    for mark, (_, window) in enumerate(wanted, 1):
        number, token = divmod(window * 1025, each)
        with paths[number].open("r+b") as file:
            file.seek(2 * token)
            file.write(bytes([mark]))
    command = [sys.executable, "-c", FAR_IN, tmp_path / "train_*.bin"]
    seconds, peak, marks, shape = json.loads(subprocess.check_output(command))
    assert (marks, shape) == (list(range(1, 33)), [32, 1025])
    assert seconds < 1
    assert peak < 64 * 2**20
