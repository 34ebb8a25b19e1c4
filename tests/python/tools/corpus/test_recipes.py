"""Users' recipes: what each key does, what is refused, and what a shard records."""

import codecs
import json
import re
from pathlib import Path

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same, mentions, refused

ROOT = Path(__file__).parents[4]
EXAMPLE = ROOT / "examples" / "recipe.toml"
STAGES = ("trend", "season", "noise", "outlier", "shift")


@pytest.fixture
def write(tmp_path):
    def write_recipe(text, name="mine.toml"):
        path = tmp_path / name
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write_recipe


def rows_of(recipe, count=20, **options):
    return sw.corpus.generate(range(count), recipe=recipe, **options)


def only_stage(stage, settings):
    chances = "".join(f"{name}_probability = {int(name == stage)}\n" for name in STAGES)
    return f"length = 100\nperiods = [10]\nfamily = 'tsi'\n[tsi]\n{chances}{settings}"


def test_a_shard_verifies_without_its_recipe_file(command, write, tmp_path):
    path, folder = write(EXAMPLE.read_text().replace("10_000", "30")), tmp_path / "out"
    expected = rows_of(path, 30)
    command("corpus", "build", "--recipe", path, "--out", folder)
    path.unlink()

    assert command.json("corpus", "verify", folder, "--rows", "all")["rows_compared"] == 30
    stored = np.fromfile(folder / "series.f16", np.float16).reshape(30, 2048)
    normalised = (expected - expected.mean(1, keepdims=True)) / expected.std(1, keepdims=True)
    np.testing.assert_allclose(stored, normalised, rtol=2e-3, atol=1e-3)

    record = json.loads((folder / "recipe.json").read_text())
    assert (record["recipe"], record["seed"]) == ("hourly", 7)
    record["parameters"]["gp"]["bank"]["rbf"] = [0.03, 0.3]
    (folder / "recipe.json").write_text(json.dumps(record))
    command("corpus", "verify", folder, "--rows", "all", status=1)


def test_the_command_names_the_file_and_the_key_and_writes_nothing(command, write, tmp_path):
    path, folder = write("[gp]\njiter = 0"), tmp_path / "out"
    result = command("corpus", "build", "--recipe", path, "--out", folder, status=2)
    assert mentions(result.stderr, "mine.toml", "gp.jiter", "Did you mean 'jitter'")
    assert not folder.exists()


def test_a_file_that_changes_nothing_gives_the_default_rows_under_its_own_name(write):
    path = write("seed = 0", "default.toml")
    assert_same(rows_of(path, length=64), rows_of("default", length=64))
    assert sw.corpus.Recipe(path).name == "default.toml"
    assert sw.corpus.Recipe(write("seed = 0")).name == "mine"


def test_the_manuals_files_are_valid_and_the_last_is_kernelsynth(write):
    first, last = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.S)
    assert rows_of(write(first)).shape == (20, 512)
    assert_same(rows_of(write(last)), rows_of("kernelsynth"))
    assert_same(rows_of(write("base = 'kernelsynth'")), rows_of("kernelsynth"))


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n\r\n").encode(),
        lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.replace("10_000", "1e4").encode(),
    ],
)
def test_how_a_file_is_saved_makes_no_difference(write, encode):
    path = write(encode(EXAMPLE.read_text()))
    assert sw.corpus.Recipe(path).shape == (10_000, 2048)
    assert_same(rows_of(path, length=64), rows_of(EXAMPLE, length=64))


def test_arguments_replace_the_files_values():
    recipe = sw.corpus.Recipe(EXAMPLE, length=50, seed=3, series=9, family="tsi")
    assert (recipe.shape, recipe.seed) == ((9, 50), 3)
    assert {recipe.family(row) for row in range(9)} == {"tsi"}
    for length in (15, 65_537):
        with refused("length", 16, 65536, length):
            sw.corpus.Recipe(length=length)


def test_the_mix_is_weights_and_leaves_out_what_it_does_not_name(write):
    recipe = sw.corpus.Recipe(write("scale_factor = [2, 3]\n[mix]\nspikes = 3\ntsi = 1"))
    families = [recipe.family(row) for row in range(2000)]
    assert set(families) == {"spikes", "tsi"}
    assert families.count("spikes") == pytest.approx(1500, abs=80)
    factors = [recipe.scale_factor(row) for row in range(500)]
    assert (min(factors), max(factors)) == pytest.approx((2, 3), abs=0.05)


def test_the_gp_keys_shape_the_rows(write):
    path = write("""length = 100
        family = "gp"
        [gp]
        kernels = 3
        product_probability = 1
        jitter = 0
        trend_probability = 1
        trend_slope = 2
        trend_intercept = -5
        bank = {white = 0.25}""")
    assert sw.corpus.Recipe(path).formula(0) == " * ".join(["white(0.25)"] * 3) + ", with a trend"
    noise = rows_of(path, 100) - (2 * np.arange(100) - 5)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.125), abs=0.005)


def test_the_spikes_keys_shape_the_rows(write):
    path = write("spikes = {baseline = 7, period = 5, width = 2, height = 3, noise = 0}")
    rows = rows_of(path, length=20, family="spikes")
    assert {tuple(row) for row in rows} == {(10, 10, 7, 7, 7) * 4, (4, 4, 7, 7, 7) * 4}


def test_the_tsi_keys_shape_the_rows(write):
    def rows(stage, settings):
        return rows_of(write(only_stage(stage, settings)), 100)

    ends = rows("trend", "trend_slope = 5\ntrend_growth = 1")[:, -1]
    assert np.unique(ends) == pytest.approx([np.e - 1, 5])
    seasons = rows("season", "seasons = 2\nseason_amplitude = 9")
    assert np.abs(seasons).max() == 9
    np.testing.assert_allclose(seasons[:, 10:], seasons[:, :-10], atol=1e-4)
    assert rows("noise", "noise = 4").std() == pytest.approx(4, rel=0.05)
    outliers = rows("outlier", "outliers = 4\noutlier_size = 20")
    assert set(outliers.flat) == {-2, 0, 2}
    assert np.count_nonzero(outliers, axis=1).max() == 4
    assert set(rows("shift", "shifts = 2\nshift_size = 6")[:, -1]) == {-12, 0, 12}


@pytest.mark.parametrize("length", [16, 2000])
@pytest.mark.parametrize(
    "gp",
    [
        "kernels = 12\nbank = {linear = [0, 10], periodic = [2, 2.5, 1e9], rbf = [1e-6, 1e6]}",
        "kernels = 2\nbank = {linear = 1e6, rational_quadratic = [1e-6, 1e6], matern52 = 1e6}",
        "kernels = 4\nbank = {constant = 1e-6, white = 1e-6, matern12 = [1e-6, 1e6]}",
    ],
)
def test_values_at_the_limits_give_a_finite_shard(write, tmp_path, gp, length):
    extremes = "trend_growth = 20\noutlier_size = 1000\noutlier_probability = 1\nnoise = 1e6"
    path = write(f"series = 60\n[gp]\njitter = 0\n{gp}\n[tsi]\n{extremes}")
    sw.corpus.build(tmp_path / "out", recipe=path, length=length)
    assert np.isfinite(np.fromfile(tmp_path / "out/series.f16", np.float16)).all()
    assert np.isfinite(np.fromfile(tmp_path / "out/series_stdev.f32", np.float32)).all()


@pytest.mark.parametrize(
    ("text", "fragments"),
    [
        ("lenght = 64", ["'lenght'", "mean 'length'"]),
        ("num_series = 64", ["mean 'series'"]),
        ("[tsi]\nnoise_probabilty = 1", ["mean 'noise_probability'"]),
        ("[gp.bank]\nRBF = [1]", ["'gp.bank.RBF'", "mean 'rbf'"]),
        ("[mix]\ngp = 1\nlength = 64", ["'mix.length'", "above the first"]),
        ("length = 8", ["'length'", "16 to 65536"]),
        ("length = 64.5", ["'length'", "64.5"]),
        ("length = '64'", ["'length'", "text"]),
        ("series = 0", ["'series'"]),
        ("seed = -1", ["'seed'", "-1"]),
        ("seed = 1e17", ["'seed'"]),
        ("seed = 2026-01-03", ["'seed'", "2026-01-03"]),
        ("family = 'spike'", ["'family'", "mean 'spikes'"]),
        ("periods = [24, 0]", ["'periods'", "not 0"]),
        ("scale_factor = [0, 1]", ["'scale_factor'"]),
        ("mix = [1, 2, 3]", ["'mix'", "table"]),
        ("[mix]\ngp = 0", ["'mix'", "weight"]),
        ("[mix]\ngp = true", ["'mix.gp'", "true"]),
        ("[gp]\njitter = nan", ["'gp.jitter'", "nan"]),
        ("[gp]\ntrend_probability = 50", ["'gp.trend_probability'", "0 to 1"]),
        ("[gp]\nkernels = [3, 1]", ["'gp.kernels'", "low end"]),
        ("[gp.bank]", ["'gp.bank'", "no kernels"]),
        ("[gp.bank]\nrbf = [0]", ["'gp.bank.rbf'"]),
        ("[gp.bank]\nlinear = [1e6]", ["'gp.bank'", "variance"]),
        ("[spikes]\nheight = [1, 2, 3]", ["'spikes.height'", "[low, high]"]),
        ("base = 'tinycast'", ["'base'", "kernelsynth"]),
        ("name = 'default'", ["'name'", "built-in"]),
        ("name = 'KernelSynth '", ["'name'", "built-in"]),
        ("name = 'tinycast'", ["'name'", "built-in"]),
        ('name = "x\\ndefault"', ["'name'", "one line"]),
        ("seed = 1\nseed = 2", ["line 2", "TOML"]),
        ("# nothing", ["empty"]),
        ("length: 64", ["line 1", "TOML"]),
        pytest.param("a" + ".a" * 5000 + " = 1", ["nested"], id="deep"),
        pytest.param("#" * 70_000, ["limit"], id="long"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_key(write, text, fragments):
    with refused("mine.toml", *fragments):
        sw.corpus.Recipe(write(text))


def test_a_recipe_that_is_not_there_lists_those_that_are(tmp_path):
    with refused("mean 'kernelsynth'", "default", "tinycast"):
        sw.corpus.Recipe("kernel-synth")
    with refused("absent.toml", "kernelsynth", kind=FileNotFoundError):
        sw.corpus.Recipe(tmp_path / "absent.toml")
    with refused("regular file"):
        sw.corpus.Recipe(tmp_path)
