"""The tinycast recipe against TinyCast's own generator, and against the dense method in NumPy.

data/tinycast_shard0.npz holds every 128th normalised value of 56 rows of shard 0. They were made by
raws-labs/tinycast (commit bb16043, Apache-2.0) on a CPU, with a model of an RTX 3090's normals.
"""

import hashlib
import json
import math
import multiprocessing
import sys
import threading
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, refused
from tinycast_model import LENGTH, gp_row

BUILD = ("corpus", "build", "--recipe", "tinycast")
FIRST_SPIKES, FIRST_TSI = 43_750, 53_125
LINEAR_ROW = 0  # linear(10) * periodic(52), which goes through OpenBLAS


def generate(rows, shard=0, **options):
    return sw.corpus.generate(rows, recipe="tinycast", shard=shard, **options)


def payload(rows):
    return np.array([(row - row.mean()) / row.std() for row in rows]).astype("<f2")


def assert_same_to_rounding(ours, theirs):
    """Much stricter than `verify`, which also has to allow for a GPU's factorisation."""
    step = np.abs(np.spacing(theirs)).astype(float)
    assert (np.abs(ours.astype(float) - theirs) <= step + 1e-4).all()


@pytest.fixture(scope="module")
def first_batch():
    return generate(range(32))


def test_rows_match_a_sample_of_tinycasts(first_batch):
    sample = np.load(Path(__file__).parents[2] / "data" / "tinycast_shard0.npz")
    rows, values = sample["rows"], sample["values"]
    assert_same_to_rounding(payload(first_batch)[:, 127::128], values[:32])
    assert_same(payload(generate(rows[32:]))[:, 127::128].copy(), values[32:])


def test_the_first_batch_matches_tinycasts_even_where_the_gpu_shows(first_batch, outside_data):
    folder = outside_data / "data" / "tinycast" / "synth4096_0"
    theirs = np.fromfile(folder / "series.f16", "<f2").reshape(32, LENGTH)
    assert_same_to_rounding(payload(first_batch), theirs)
    deviations = np.fromfile(folder / "series_stdev.f32", "<f4")
    np.testing.assert_allclose(first_batch.std(axis=1), deviations, rtol=1e-4)


def test_spikes_and_tsi_match_tinycasts_exactly_in_any_order(outside_data):
    theirs = np.load(outside_data / "data" / "tinycast" / "spikes_tsi_0.npz")
    assert_same(payload(generate(theirs["rows"][::-1])), theirs["payload"][::-1].copy())


@pytest.mark.parametrize(
    ("first", "digest"),
    [
        (FIRST_SPIKES, "c2a523b659fa13d30d6be0a9b540067c4090ef671b76d6e96a689fc1eb501f2e"),
        (FIRST_TSI, "55d069313eb1cca06446b39dfb4b829e37ad352c28d739f986f28b8a9ad06b1a"),
    ],
    ids=["spikes", "tsi"],
)
def test_the_first_twenty_rows_of_a_family_have_tinycasts_digest(first, digest):
    assert hashlib.sha256(payload(generate(range(first, first + 20)))).hexdigest() == digest


@pytest.mark.parametrize(
    ("shard", "row"),
    [(0, 32), (0, 63), (0, 2047), (0, 2048), (1, 4191), (2, 20_000), (3, 43_744), (3, 43_749)],
)
def test_rows_of_later_batches_chunks_and_shards_match_the_dense_method(shard, row):
    expected = gp_row(shard, row, 768)
    (ours,) = generate([row], shard)
    np.testing.assert_allclose(ours[:768], expected, rtol=0, atol=1e-4 * ours.std())


@pytest.mark.parametrize(
    ("shard", "row", "tolerance"),
    [
        pytest.param(0, 2, 1e-5, id="toeplitz plus low rank"),
        pytest.param(0, LINEAR_ROW, 1e-5, id="a product with a linear kernel"),
        pytest.param(3, 15_288, 5e-2, id="the largest covariance of any shard"),
    ],
)
def test_a_whole_row_matches_the_dense_method(shard, row, tolerance):
    expected = gp_row(shard, row)
    (ours,) = generate([row], shard)
    np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance * expected.std())


def test_the_thread_count_changes_no_bit(first_batch):
    assert_same(generate(range(8), threads=1), first_batch[:8])
    assert_same(generate(range(8), threads=5), first_batch[:8])


def make_linear_row():
    return generate([LINEAR_ROW])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_factorisation_makes_the_same_row(first_batch):
    busy = threading.Thread(target=generate, args=([LINEAR_ROW] * 4,))
    busy.start()
    busy.join(0.05)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        row = pool.apply_async(make_linear_row).get(60)
    busy.join()
    assert_same(row[0], first_batch[LINEAR_ROW])


@pytest.mark.parametrize(
    ("options", "fragments"),
    [
        ({"shard": 4}, ["shard 4", "0 to 3"]),
        ({"shard": 1, "seed": 0}, ["seed", "50000"]),
        ({"length": 1024}, ["length", "4096"]),
        ({"family": "tsi"}, ["family"]),
        ({"series": 100}, ["62500", "max_series"]),
    ],
)
def test_the_published_recipe_cannot_be_changed(options, fragments):
    with refused(*fragments):
        sw.corpus.Recipe("tinycast", **options)


@pytest.mark.parametrize("shard", range(4))
def test_scale_factors_are_numpys_at_any_position(shard):
    recipe = sw.corpus.Recipe("tinycast", shard=shard)
    draws = np.random.default_rng(50_000 * shard).uniform(math.log(0.05), math.log(6), 62_500)
    for position in [62_499, 0, 1, *range(50_000, 0, -499)]:
        assert recipe.scale_factor(position) == np.float32(np.exp(draws[position]))


def test_rows_are_described_in_any_order():
    recipe = sw.corpus.Recipe("tinycast")
    edges = [62_499, FIRST_TSI, FIRST_TSI - 1, FIRST_SPIKES, FIRST_SPIKES - 1, 0]
    assert [recipe.family(row) for row in edges] == ["tsi", "tsi", "spikes", "spikes", "gp", "gp"]
    assert recipe.formula(2) == "periodic(60) + periodic(96) + linear(0)"
    assert recipe.formula(0) == "linear(10) * periodic(52)"

    last = recipe.formula(FIRST_TSI + 9)
    assert recipe.formula(FIRST_TSI + 8) != last
    assert recipe.formula(FIRST_TSI + 9) == last
    assert_same(recipe[FIRST_TSI : FIRST_TSI + 12], generate(range(FIRST_TSI, FIRST_TSI + 12)))


@pytest.fixture
def script(outside_data, monkeypatch):
    """TinyCast's builder and verifier, without the generators that need a GPU."""
    (path,) = (outside_data / "reference").glob("001_*")
    generators = SimpleNamespace(generate_gp=None, generate_spikes=None, generate_tsi=None)
    monkeypatch.setitem(sys.modules, "tinycast.synth", generators)
    monkeypatch.setitem(sys.modules, "torch", None)  # It would be imported just for its version.
    module = ModuleType("tinycast.corpus")
    module.__package__ = "tinycast"
    # The file's first line is its name.
    exec(compile(path.read_text().split("\n", 1)[1], path, "exec"), vars(module))
    return module


def test_the_reference_scripts_flags_build_a_shard_that_it_accepts(
    command, script, tmp_path, capsys
):
    flags = ["--shard", 1, "--max-series", 5]
    command(*BUILD, *flags, cwd=tmp_path)
    out = tmp_path / script.DEFAULT_OUT_DIR.format(shard=1)
    command(*BUILD, *flags, "--out", out, "--overwrite")

    script.main(["verify", str(out), "--shard", "1", "--rows", "0"])
    assert "scale factors: 0 of 5 differ" in capsys.readouterr().out

    ours, theirs = json.loads((out / "recipe.json").read_text()), script._provenance(1, 5)
    for key in theirs.keys() - {"device", "verified_stack", "torch", "gpu", "numpy"}:
        assert ours[key] == theirs[key], key
    assert ours["exact"] is False

    report = command.json("corpus", "verify", out, "--shard", 1, "--rows", 2, "--scale-factors", 3)
    assert (report["rows_compared"], report["scale_factors_compared"]) == (2, 3)


def test_verify_accepts_a_shard_that_tinycast_built(command, outside_data):
    folder = outside_data / "data" / "tinycast" / "synth4096_0"
    report = command.json("corpus", "verify", folder, "--rows", 32)
    assert report["pass"]
    assert (report["rows_compared"], report["scale_factors_compared"]) == (32, 32)
