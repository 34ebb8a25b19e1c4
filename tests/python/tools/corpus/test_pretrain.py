"""Version 2 of the recipes: `pretrain`, its families and its stages."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import tomllib
from hypothesis import given
from hypothesis import strategies as st

import shardwise as sw
from device_helpers import on_fake_gpus
from helpers import assert_same, refused

NEW = ["calendar", "ets", "sarima", "ou"]
MIX = {"calendar": 35, "ets": 30, "gp": 14, "sarima": 10, "ou": 5, "tsi": 3, "spikes": 3}


def rows_of(recipe, count=20, **options):
    return sw.corpus.generate(range(count), recipe=recipe, **options).astype(float)


def recorded(folder, recipe, **options):
    sw.corpus.build(folder, recipe=recipe, length=64, series=3, **options)
    return json.loads((folder / "recipe.json").read_text())


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    found = recorded(tmp_path_factory.mktemp("keys"), {"version": 2})["parameters"]
    return {name: found[name] for name in ["shared", *NEW, "stages"]}


@pytest.fixture
def only(tables):
    """Rows of one family, with every chance at 0 but those that are given."""

    def rows(family, count=20, length=4096, stages=(), shared=(), **keys):
        recipe = {"version": 2, "family": family, "season_periods": 12, "stages": dict(stages)}
        for name, given_keys in [(family, keys), ("shared", dict(shared))]:
            chances = {key: 0 for key in tables[name] if key.endswith("probability")}
            recipe[name] = chances | given_keys
        return rows_of(recipe, count, length=length)

    return rows


def correlation(rows, lag):
    rows = rows - rows.mean(1, keepdims=True)
    return np.mean(rows[:, lag:] * rows[:, :-lag]) / np.mean(rows**2)


@pytest.mark.parametrize("length", [1024, 8192])
def test_rows_are_varied_and_often_positive_or_counts(length):
    rows = rows_of("pretrain", 2000, length=length)
    centred = rows - rows.mean(1, keepdims=True)
    units = (centred / np.linalg.norm(centred, axis=1, keepdims=True)).astype(np.float32)
    line = np.arange(length) - (length - 1) / 2
    assert np.mean((units @ line / np.linalg.norm(line)) ** 2 > 0.99) < 0.02
    assert np.mean(np.abs(units @ units.T - np.eye(2000)).max(1) > 0.99) < 0.04
    assert np.mean((rows == rows.round()).all(1)) >= 0.05
    assert np.mean((rows >= 0).all(1)) >= 0.25


def test_a_shard_has_the_mix_and_keeps_counts_zeros_and_large_levels(tmp_path, command):
    command("corpus", "build", "--recipe", "pretrain", "--series", 1000, "--out", tmp_path / "c")
    report = command.json("corpus", "verify", tmp_path / "c", "--rows", "all")
    assert (report["recipe"], report["version"]) == ("pretrain", "shardwise-synth/v2")
    corpus, made = sw.corpus.open(tmp_path / "c"), rows_of("pretrain", 1000)
    families = [corpus.family(row) for row in range(1000)]
    assert {name: families.count(name) / 10 for name in MIX} == MIX
    stored = np.stack([corpus[row] for row in range(1000)])

    counts, positive = (made == made.round()).all(1), (made >= 0).all(1)
    assert made[counts].max() > 500
    assert np.array_equal(stored[counts], made[counts])
    assert not stored[positive][made[positive] == 0].any()
    assert stored[positive].min() == 0
    high = made.mean(1) > 100 * made.std(1)
    assert high.sum() > 10
    assert ((stored - made)[high].std(1) < 1e-3 * made[high].std(1)).all()


@pytest.mark.parametrize(
    "recipe",
    [
        {"base": "pretrain", "stages": {"positive_probability": 1, "positive_rate": [3, 5]}},
        {
            "version": 2,
            "family": "spikes",
            "spikes": {"baseline": 1.5, "height": 1.5, "noise": 0, "period": 8000, "width": 4},
        },
    ],
)
def test_extreme_rows_keep_their_sign_and_their_zeros_in_a_shard(tmp_path, recipe):
    sw.corpus.build(tmp_path, recipe=recipe, length=8000, series=100)
    made, corpus = rows_of(recipe, 100, length=8000), sw.corpus.open(tmp_path)
    for row in np.flatnonzero((made >= 0).all(1)):
        assert corpus[row].min() >= 0
        assert not corpus[row][made[row] == 0].any()


def test_a_stream_standardises_counts_too():
    options = {"recipe": "pretrain", "batch_size": 500, "length": 512, "window": 512}
    windows = sw.corpus.Stream(**options, normalise=True)[0]["window"]
    assert np.abs(windows.mean(1)).max() < 1e-3
    assert np.abs(windows.std(1) - 1).max() < 1e-3


def test_ets_errors_are_what_the_smoothing_equations_leave(only):
    """With one level and one season, the differences are a moving average of known weights."""
    keys = {"alpha": 0.4, "gamma": 0.5, "season_probability": 1}
    rows = only("ets", shared={"walk_steps": 1e6}, **keys)
    changes = rows[:, 12:] - rows[:, :-12]
    weights = np.array([1] + [0.4] * 11 + [0.4 + 0.6 * 0.5 - 1])
    for lag in (0, 1, 5, 12, 13):
        expected = np.dot(weights[lag:], weights[: 13 - lag])
        found = np.mean(changes[:, lag:] * changes[:, : changes.shape[1] - lag])
        assert found == pytest.approx(expected, abs=0.08)


def test_sarima_has_the_autocorrelation_of_its_pole_and_its_zero(only):
    rows = only("sarima", first_pole_probability=1, pole=0.7, ma_probability=1, ma=-0.3)
    first = (1 - 0.7 * 0.3) * (0.7 - 0.3) / (1 - 2 * 0.7 * 0.3 + 0.3**2)
    assert [correlation(rows, lag) for lag in (1, 2, 3)] == pytest.approx(
        [first, 0.7 * first, 0.49 * first], abs=0.015
    )


def test_ou_has_the_variance_and_the_memory_of_its_pull(only):
    rows = only("ou", pull=0.2, noise=0.5, regime_gap=1e-6)
    assert rows.var() == pytest.approx(0.25 / (1 - 0.8**2), rel=0.04)
    assert correlation(rows, 3) == pytest.approx(0.8**3, abs=0.015)


def test_calendar_adds_a_season_of_its_size_to_noise_of_variance_one(only):
    steady = {"season_swell": 0, "season_change": 0, "level_noise": 1e-6, "season_size": 5}
    memory = {"autocorrelation_probability": 1, "autocorrelation": 0.6}
    rows = only("calendar", length=4800, season_probability=1, **steady, **memory)
    seasons = rows.reshape(20, -1, 12).mean(1)
    assert seasons.std(1) == pytest.approx(5, rel=0.02)
    noise = rows - np.tile(seasons, 400)
    assert (noise.var(), correlation(noise, 1)) == pytest.approx((1, 0.6), abs=0.025)


def test_a_season_swells_by_as_much_as_is_asked(only):
    keys = {"season_size": 1e4, "season_swell": 0.2, "season_change": 0, "season_speed": 0.02}
    rows = only("calendar", length=12_000, season_probability=1, **keys).reshape(20, -1, 12)
    place = np.abs(rows.mean(1)).argmax(1)
    swell = np.take_along_axis(rows, place[:, None, None], 2)[..., 0]
    swell /= swell.mean(1, keepdims=True)
    assert (swell.std(), correlation(swell, 1)) == pytest.approx((0.2, 0.98**12), abs=0.02)


@pytest.mark.parametrize(("mean", "shape"), [(0.3, 1e6), (8, 1e6), (12, 1e6), (300, 1e6), (20, 4)])
def test_counts_have_the_moments_of_a_negative_binomial(only, mean, shape):
    stages = {"count_probability": 1, "count_mean": mean, "count_rate": 0, "count_shape": shape}
    rows = only("ou", 50, stages=stages)
    theirs = np.random.default_rng(0).negative_binomial(shape, shape / (shape + mean), rows.shape)
    assert (rows.mean(), rows.var()) == pytest.approx((theirs.mean(), theirs.var()), rel=0.03)
    assert np.quantile(rows, [0.01, 0.99]) == pytest.approx(
        np.quantile(theirs, [0.01, 0.99]), abs=2
    )


def test_each_stage_does_to_the_same_row_what_it_says(only):
    def with_stage(name, **keys):
        return only("ou", stages={f"{name}_probability": 1, **keys})

    plain = only("ou")
    z = (plain - plain.mean(1, keepdims=True)) / plain.std(1, keepdims=True)
    close = {"rtol": 1e-5, "atol": 1e-5}
    assert np.allclose(with_stage("positive", positive_rate=0.5), np.exp(z / 2), **close)
    assert np.allclose(with_stage("lift", lift=9), z - z.min(1, keepdims=True) + 9, **close)
    floored = with_stage("censoring", censoring=0.5, floor_probability=1)
    assert np.allclose(floored, np.maximum(z + 0.5, 0), **close)
    capped = with_stage("censoring", censoring=0.5, floor_probability=0)
    assert np.allclose(capped, np.minimum(z, 0.5), **close)
    assert_same(with_stage("hold", hold_steps=4), plain[:, ::4].repeat(4, 1))
    steps = with_stage("rounding", rounding=0.25) / (0.25 * plain.std(1, keepdims=True))
    assert np.allclose(steps, steps.round(), atol=1e-3)
    assert np.abs(steps - plain / (0.25 * plain.std(1, keepdims=True))).max() < 0.501

    added = with_stage("outlier", outlier_rate=0.02, outlier_size=5) - plain
    added /= np.diff(plain).std(1, keepdims=True)
    assert np.mean(added != 0) == pytest.approx(0.02, rel=0.1)
    assert np.sqrt(np.mean(added[added != 0] ** 2)) == pytest.approx(5, rel=0.1)
    knots = (with_stage("modulation", modulation=0.3, modulation_steps=32) / z)[:, ::32]
    assert np.log(knots).std() == pytest.approx(0.3, rel=0.06)


def test_every_key_changes_the_rows_and_is_in_the_manual(tables):
    manual = (Path(__file__).parents[4] / "docs" / "pretrain.md").read_text()
    everything = {
        name: {key: 0.5 for key in keys if key.endswith("probability")}
        for name, keys in tables.items()
    }
    for name, keys in tables.items():
        section = manual.split(f"`[{name}]`\n")[1].split("\n#")[0]
        recipe = {"version": 2, "family": name if name in NEW else "calendar", **everything}
        usual = rows_of(recipe, 40, length=600)
        for key, value in keys.items():
            row = re.search(rf"^\| `{key}` \| `(.+?)`", section, re.MULTILINE)
            assert tomllib.loads(f"x = {row[1]}")["x"] == value, key
            other = value[1] if isinstance(value, list) else 0.9
            changed = recipe | {name: recipe[name] | {key: other}}
            assert not np.array_equal(rows_of(changed, 40, length=600), usual), key


@pytest.fixture(scope="module")
def limits(tables):
    """As the refusals state them."""
    found = {}
    for name, keys in tables.items():
        for key in keys:
            with pytest.raises(sw.Error, match=f"{name}.{key}") as refusal:
                sw.corpus.Recipe({"version": 2, name: {key: -1e30}})
            ends = re.search(r"from (\S+) to (\S+),", str(refusal.value)).groups()
            found[name, key] = list(map(float, ends))
    return found


@given(st.data(), st.sampled_from([16, 17, 700]), st.sampled_from([2, 2.6, 1e9]))
def test_any_values_within_the_limits_give_finite_rows(limits, data, length, period):
    recipe = {"base": "pretrain", "season_periods": [period, 4], "length": length}
    for (name, key), ends in limits.items():
        recipe.setdefault(name, {})[key] = data.draw(st.sampled_from(ends))
    assert np.isfinite(rows_of(recipe, 40)).all()


def test_version_1_stays_the_default_and_refuses_what_is_newer(tmp_path):
    assert_same(rows_of({"base": "default"}, length=64), rows_of("default", length=64))
    assert "version" not in recorded(tmp_path, "default")["parameters"]
    for recipe in ({"ets": {"alpha": 1}}, {"mix": {"ou": 1}}, {"family": "ets"}, {"stages": {}}):
        with refused("the dict", "version = 2"):
            sw.corpus.Recipe(recipe)
    with refused("version = 2"):
        sw.corpus.Recipe(family="calendar")
    for recipe, fragment in [({"base": "pretrain", "version": 1}, "base"), ({"version": 3}, "3")]:
        with refused(fragment):
            sw.corpus.Recipe(recipe)


def test_a_dict_is_read_as_the_file_is_and_travels_in_a_pickle(tmp_path):
    text = 'base = "pretrain"\nlength = 99\nperiods = [7, 28]\n[ets]\nalpha = [0.1, 0.2]\n'
    (tmp_path / "mine.toml").write_text(text)
    recipe = sw.corpus.Recipe(tomllib.loads(text) | {"periods": np.array([7, 28])})
    assert_same(
        pickle.loads(pickle.dumps(recipe))[:50], sw.corpus.Recipe(tmp_path / "mine.toml")[:50]
    )
    formulas = " ".join(map(recipe.formula, range(300)))
    assert set(re.findall(r"season\((\d+)", formulas)) == {"7", "28"}
    assert all(stage in formulas for stage in ("counts(", "outliers(", "lifted(", "positive("))


def test_a_users_recipe_named_pretrain_is_still_theirs(tmp_path, command, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("pretrain.toml", "pretrain"):
        Path(name).write_text("[mix]\nspikes = 1\n")
        record = recorded(tmp_path / "c", f"./{name}", overwrite=True)
        assert (record["recipe"], record["version"]) == ("pretrain", "shardwise-synth/v1")
        command("corpus", "verify", tmp_path / "c")
    with refused("./pretrain"):
        sw.corpus.Recipe("pretrain")
    with refused("built-in"):
        sw.corpus.Recipe({"version": 2, "name": "pretrain"})


def test_a_record_cannot_claim_the_other_version(tmp_path):
    record = recorded(tmp_path, {"version": 2}) | {"version": "shardwise-synth/v1"}
    (tmp_path / "recipe.json").write_text(json.dumps(record))
    with refused("recipe.json", "version"):
        sw.corpus.verify(tmp_path)


@on_fake_gpus
def test_a_device_is_refused_by_name():
    with refused("pretrain", "version 2", "cpu"):
        sw.corpus.Recipe("pretrain", backend="cuda")
