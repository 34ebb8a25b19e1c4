"""Each family beside NumPy's. Every seed is fixed, so these give the same answer on every run."""

import re
from collections import Counter
from functools import partial

import numpy as np
import pytest
from scipy import linalg, stats

import shardwise as sw
from bench.tools import corpus_peers as peers
from helpers import assert_same

ROWS = 4000
UNLIKELY = 1e-4
KERNELSYNTH_BANK = [
    *(("periodic", period) for period in (*peers.PERIODS, 4, 4)),
    *(("linear", offset) for offset in (0, 1, 10)),
    *((kind, scale) for kind in ("rbf", "rational_quadratic") for scale in (0.1, 1, 10)),
    *[("white", 0.1), ("white", 1), ("constant", 1)],
]


def features(rows):
    """Numbers that tell rows apart. Sizes are cut off above the noise that steadies a recursion."""
    rows = rows.astype(np.float64)
    floor = 1e-3 * np.abs(rows).max(axis=1)

    def size(values):
        return np.maximum(values.std(axis=1), floor)

    return {
        "first": rows[:, 0],
        "last": rows[:, -1],
        "mean": rows.mean(axis=1),
        "range": np.maximum(np.ptp(rows, axis=1), floor),
        "deviation": size(rows),
        "largest step": np.maximum(np.abs(np.diff(rows)).max(axis=1), floor),
        **{f"change over {lag}": size(rows[:, lag:] - rows[:, :-lag]) for lag in (1, 4, 12, 24)},
    }


def differing_features(ours, theirs):
    ours, theirs = features(ours), features(theirs)
    return [name for name in ours if stats.ks_2samp(ours[name], theirs[name]).pvalue < UNLIKELY]


def numpy_gp(rng, count, length):
    compositions = [peers.Composition.draw(rng) for _ in range(count)]
    return peers.dense_gp(rng, compositions, peers.Grid(length))


def numpy_kernelsynth(rng, count, length):
    """With no jitter, the covariance may be singular, so it is sampled by its eigenvectors."""
    grid = peers.Grid(length)
    compositions = (peers.Composition.draw(rng, KERNELSYNTH_BANK) for _ in range(count))
    values, vectors = np.linalg.eigh([c.covariance(grid, jitter=0) for c in compositions])
    weights = np.sqrt(np.maximum(values, 0)) * rng.standard_normal(values.shape)
    return np.einsum("rij,rj->ri", vectors, weights)


@pytest.mark.parametrize(
    ("recipe", "family", "length", "numpy_rows"),
    [
        ("default", "gp", 48, numpy_gp),
        ("default", "spikes", 500, peers.spikes),
        ("default", "tsi", 500, peers.tsi),
        ("kernelsynth", None, 32, numpy_kernelsynth),
    ],
)
def test_rows_have_numpys_distribution(recipe, family, length, numpy_rows):
    ours = sw.corpus.generate(range(ROWS), recipe=recipe, family=family, length=length)
    theirs = numpy_rows(np.random.default_rng(0), ROWS, length)
    assert differing_features(ours, theirs) == []
    assert differing_features(ours, 1.3 * theirs) != []


@pytest.mark.parametrize(
    ("recipe", "bank", "trends"),
    [("default", peers.BANK, 0.5), ("kernelsynth", KERNELSYNTH_BANK, 0)],
)
def test_compositions_are_drawn_evenly_from_the_bank(recipe, bank, trends):
    formulas = list(map(sw.corpus.Recipe(recipe, family="gp").formula, range(ROWS)))
    kernels = [re.findall(r"(\w+)\(([\d.]+)\)", formula) for formula in formulas]
    drawn = Counter((kind, float(value)) for row in kernels for kind, value in row)
    sizes, weights, text = Counter(map(len, kernels)), Counter(bank), "".join(formulas)

    assert drawn.keys() == weights.keys()
    expected = [weight * drawn.total() / len(bank) for weight in weights.values()]
    assert stats.chisquare([drawn[kernel] for kernel in weights], expected).pvalue > UNLIKELY
    assert sorted(sizes) == [1, 2, 3, 4, 5]
    assert stats.chisquare(list(sizes.values())).pvalue > UNLIKELY
    assert stats.chisquare([text.count("+"), text.count("*")]).pvalue > UNLIKELY
    assert text.count("trend") == pytest.approx(trends * ROWS, rel=0.07)


def test_a_row_has_the_covariance_that_its_formula_says(tmp_path):
    kinds, length, jitter = ["constant", "white", "linear", *peers.SCALED, "periodic"], 64, 1e-3
    bank = "".join(f"{kind} = [{6.5 if kind == 'periodic' else 0.3}, 2]\n" for kind in kinds)
    path = tmp_path / "every_kernel.toml"
    path.write_text(f"[gp]\njitter = {jitter}\ntrend_probability = 0\n[gp.bank]\n{bank}")
    recipe = sw.corpus.Recipe(path, length=length, series=1000, family="gp")
    kernels = {kind: partial(peers.Grid(length).kernel, kind) for kind in kinds}

    squares = []
    for number, row in enumerate(recipe):
        covariance = eval(recipe.formula(number), kernels) + jitter * np.eye(length)
        normals = linalg.solve_triangular(np.linalg.cholesky(covariance), row, lower=True)
        squares.append(normals @ normals)
    assert stats.kstest(squares, stats.chi2(length).cdf).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("first", "seed", "numpy_rows"), [(43_750, 351, peers.spikes), (53_125, 900, peers.tsi)]
)
def test_numpys_stream_gives_numpys_rows(first, seed, numpy_rows):
    ours = sw.corpus.generate(range(first, first + 300), recipe="tinycast")
    assert_same(ours, numpy_rows(np.random.default_rng(seed), 300, 4096))
