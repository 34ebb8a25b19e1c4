"""The random numbers behind batches. They are frozen: a run must resume under any NumPy."""

import numpy as np
from numpy.typing import NDArray

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def draw(key: int, counters: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The outputs numbered `counters` of SplitMix64 seeded with `key`. No two are equal."""
    x = np.uint64(key) + (counters + np.uint64(1)) * _GAMMA
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    result: NDArray[np.uint64] = x ^ (x >> np.uint64(31))
    return result


def derive(key: int, *words: int) -> int:
    """A key for each path of words under `key`."""
    for word in words:
        key = int(draw(key, np.array([word], np.uint64))[0])
    return key


def permutation(key: int, size: int) -> NDArray[np.intp]:
    # There are no ties, so every sorting method gives this order.
    return np.argsort(draw(key, np.arange(size, dtype=np.uint64)))


def below(key: int, counters: NDArray[np.uint64], bounds: NDArray[np.int64]) -> NDArray[np.int64]:
    """Uniform in [0, bound). Bounds are under 2**31, so the bias is under 2**-33."""
    return (draw(key, counters) % bounds.astype(np.uint64)).astype(np.int64)
