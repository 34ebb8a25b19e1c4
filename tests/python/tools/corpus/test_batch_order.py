"""Users resume by the order of batches, so it is frozen. Release 0.1.0 gave these digests."""

import hashlib
import itertools

import numpy as np
import pytest

import shardwise as sw
from handmade_corpus import write_shard

SEEDS = [0, 7, 2**63, 2**64 - 1]
RANKS = [(0, 1), (1, 2), (6, 7)]
LENGTHS = {
    "one row": [40],
    "ragged": [1 + row * 7 % 61 for row in range(97)],
    "many rows": [16 + row % 5 for row in range(5000)],
}


def digest(runs, keys):
    """Of the length of each run, and of its first, middle and last batches."""
    found = hashlib.sha256()
    for batches in runs:
        count = len(batches)
        found.update(str(count).encode())
        for batch in *itertools.islice(batches, 3), batches[count // 2], batches[-1]:
            for key in keys:
                found.update(f"{batch[key].dtype}{batch[key].shape}".encode())
                found.update(np.ascontiguousarray(batch[key]))
    return found.hexdigest()[:16]


@pytest.mark.parametrize(
    ("corpus", "expected"),
    [
        ("one row", "40e60848cd37f5d4"),
        ("ragged", "8f426798ddb6d3f4"),
        ("many rows", "bb76a7566363ad70"),
    ],
)
def test_windows_come_in_the_order_of_the_first_release(tmp_path, corpus, expected):
    write_shard(tmp_path, LENGTHS[corpus])
    opened = sw.corpus.open(tmp_path)
    runs = (
        sw.corpus.Windows(
            opened,
            window=window,
            batch_size=batch_size,
            seed=seed,
            epochs=epochs,
            position=position,
            rank=rank,
            world_size=size,
        )
        for seed, (rank, size), window, batch_size, (epochs, position) in itertools.product(
            SEEDS, RANKS, [1, 18], [1, 5, 130], [(3000, 0), (3000, 2), (None, 10**14)]
        )
    )
    assert digest(runs, ["row", "start"]) == expected


@pytest.mark.parametrize(
    ("normalise", "expected"), [(False, "fd62e870a37663ab"), (True, "117957e0a6726f2d")]
)
def test_a_stream_gives_the_batches_of_the_first_release(normalise, expected):
    runs = (
        sw.corpus.Stream(
            length=32,
            normalise=normalise,
            window=window,
            batch_size=batch_size,
            seed=seed,
            shard=shard,
            position=position,
            rank=rank,
            world_size=size,
        )
        for seed, (rank, size), window, batch_size, (shard, position) in itertools.product(
            SEEDS, RANKS, [None, 1, 20], [1, 5], [(0, 0), (3, 10**14)]
        )
    )
    assert digest(runs, ["window", "scale_factor", "row", "start"]) == expected
