"""Corpus shards that are written and read with NumPy alone."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Handmade:
    rows: list[np.ndarray]
    scale_factors: np.ndarray


def write_shard(folder, lengths, seed=0):
    """A shard of only the six files that a reader needs. Gives what it should read back as."""
    rng = np.random.default_rng(seed)
    lengths = np.array(lengths, np.int32)
    payloads = [rng.standard_normal(length).astype("<f2") for length in lengths]
    means, stdevs, factors = rng.uniform(0.5, 50, (3, len(lengths))).astype("<f4")
    folder.mkdir(parents=True, exist_ok=True)
    np.concatenate(payloads).tofile(folder / "series.f16")
    np.save(folder / "lengths.npy", lengths)
    np.save(folder / "offsets.npy", 2 * (np.cumsum(lengths, dtype=np.int64) - lengths))
    means.tofile(folder / "series_mean.f32")
    stdevs.tofile(folder / "series_stdev.f32")
    factors.tofile(folder / "scale_factors.f32")
    rows = [p.astype(np.float32) * s + m for p, s, m in zip(payloads, stdevs, means, strict=True)]
    return Handmade(rows, factors)


def assert_rows(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
