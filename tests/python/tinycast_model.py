"""TinyCast's gp rows by the plain method: NumPy's generator, a dense K, and its Cholesky factor."""

import numpy as np

LENGTH = 4096
GP_SEEDS = [724, 50_023, 100_762, 150_691]
PERIODS = [24, 48, 96, 168, 336, 672, 7, 14, 30, 60, 365, 730, 4, 26, 52, 6, 12, 40, 10]
RTX_3090_THREADS = 125_952


def philox(counter, key):
    c0, c1, c2, c3 = (word.astype(np.uint64) for word in np.broadcast_arrays(*counter))
    k0, k1 = key
    low = 2**32 - 1
    for _ in range(10):
        p, q = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1, c2, c3 = (q >> 32) ^ c1 ^ k0, q & low, (p >> 32) ^ c3 ^ k1, p & low
        k0, k1 = (k0 + 0x9E3779B9) & low, (k1 + 0xBB67AE85) & low
    return c0, c1, c2, c3


def normals(seed, row_in_chunk):
    batch, row = divmod(row_in_chunk, 32)
    lane, thread = np.divmod(row * LENGTH + np.arange(LENGTH), RTX_3090_THREADS)
    x0, x1, x2, x3 = philox((batch, 0, thread, 0), (seed, 0))
    radius = np.sqrt(-2 * np.log((x0 ^ (x1 << 21)) * 2.0**-53 + 2.0**-54))
    angle = np.pi * ((x2 ^ (x3 << 21)) * 2.0**-52 + 2.0**-53)
    return radius * np.where(lane == 0, np.sin(angle), np.cos(angle))


def kernel(index, t):
    if index == 0:
        return np.ones((len(t), len(t)))
    if index < 4:
        return [0, 1, 100][index - 1] + np.outer(t, t)
    d = np.abs(t[:, None] - t)
    if index >= 19:
        return np.exp(-2 * np.sin(np.pi * d / (PERIODS[index - 19] / LENGTH)) ** 2)
    kind, choice = divmod(index - 4, 3)
    scale = [0.1, 1, 10][choice]
    if kind == 0:
        return np.exp(-(d**2) / (2 * scale**2))
    if kind == 1:
        return (1 + d**2 / (2 * scale)) ** -scale
    r = np.sqrt(2 * kind - 3) * d / scale
    return np.polyval([1 / 3, 1, 1][4 - kind :], r) * np.exp(-r)


def gp_row(shard, row, count=LENGTH):
    """The first `count` values. The factor is triangular, so they need only that corner of K."""
    chunk, row_in_chunk = divmod(row, 2048)
    seed = GP_SEEDS[shard] + 1000 * chunk
    rng = np.random.default_rng(seed)
    for _ in range(row_in_chunk + 1):
        kernels = rng.integers(38, size=rng.integers(1, 6))
        operators = rng.integers(2, size=len(kernels) - 1)
        trend = (rng.uniform(-0.01, 0.01), rng.uniform(-0.1, 0.1)) if rng.random() < 0.5 else (0, 0)

    t = np.linspace(0, 1, LENGTH)[:count]
    covariance = kernel(kernels[0], t)
    for operator, index in zip(operators, kernels[1:], strict=True):
        [np.add, np.multiply][operator](covariance, kernel(index, t), out=covariance)
    covariance[np.diag_indices(count)] += 1e-6
    values = np.linalg.cholesky(covariance) @ normals(seed, row_in_chunk)[:count]
    return values + np.polyval(trend, np.arange(count))
