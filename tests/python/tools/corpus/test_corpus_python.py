"""`sw.corpus`: generating rows, recipes as arrays, the commands, and reading shards."""

import multiprocessing
import pickle
import shlex
import signal
import time
from xml.etree import ElementTree

import numpy as np
import pytest

import shardwise as sw
from handmade_corpus import assert_rows, write_shard
from helpers import assert_same, flip_bit, numpy_load, refused

SMALL = {"length": 64, "seed": 7}
RAGGED = [5, 300, 1, 64, 17]
KEYS = [3, -1, slice(2, 9), slice(None, None, -3), [7, 0, 7], (slice(4), slice(5, 9)), (..., 2), []]


@pytest.fixture
def recipe():
    return sw.corpus.Recipe(series=40, **SMALL)


@pytest.fixture
def built(recipe, tmp_path):
    sw.corpus.build(tmp_path / "built", recipe=recipe)
    return tmp_path / "built"


@pytest.mark.parametrize(
    "rows",
    [range(3, 9), range(19, 2, -5), range(0), [], [5, 0, 5], (1, 2), np.array([4, 2], np.uint8)],
    ids=repr,
)
def test_a_row_is_the_same_however_it_is_asked_for(rows):
    whole = sw.corpus.generate(range(20), threads=1, **SMALL)
    assert (whole.shape, whole.dtype) == ((20, 64), np.float32)
    assert_same(sw.corpus.generate(rows, threads=3, **SMALL), whole[list(rows)])


def test_huge_row_numbers_are_exact():
    mixed = sw.corpus.generate([5, 2**63 - 2, 2**63 - 1, 2**63], **SMALL)
    assert len(np.unique(mixed, axis=0)) == 4
    assert_same(sw.corpus.generate(range(2**63 - 2, 2**63 + 1), **SMALL), mixed[1:])
    assert_same(sw.corpus.generate(range(2**63, 2**63 - 3, -2), **SMALL), mixed[[3, 1]])


@pytest.mark.parametrize(
    "change", [{"seed": 2**64 - 1}, {"shard": 1}, {"family": "tsi"}, {"recipe": "kernelsynth"}]
)
def test_each_setting_reaches_the_rows_and_survives_a_pickle(change):
    rows = sw.corpus.generate(range(8), **SMALL | change)
    assert not np.array_equal(rows, sw.corpus.generate(range(8), **SMALL))
    assert_same(pickle.loads(pickle.dumps(sw.corpus.Recipe(**SMALL | change)))[:8], rows)


def test_a_pickled_recipe_does_not_need_its_file(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text("length = 48\n")
    rows = sw.corpus.generate(range(5), recipe=path)
    pickled = pickle.dumps(sw.corpus.Recipe(path))
    path.unlink()
    assert rows.shape == (5, 48)
    assert_same(pickle.loads(pickled)[:5], rows)


@pytest.mark.parametrize(
    ("rows", "options", "fragment", "kind"),
    [
        (5, {}, "range(n)", TypeError),
        ([1.0], {}, "integer", TypeError),
        ([True], {}, "integer", TypeError),
        (np.zeros((2, 2), int), {}, "1-D", TypeError),
        ([-1], {}, "-1", IndexError),
        ([2**63 + 1], {}, "out of range", IndexError),
        (range(2**70), {}, "out of range", IndexError),
        (range(0, 2**63, 2), {}, "memory", MemoryError),
        ([62_500], {"recipe": "tinycast"}, "62499", IndexError),
        ([0], {"recipe": "tinycast", "length": 64}, "length", ValueError),
        ([0], {"length": 3}, "length", ValueError),
        ([0], {"seed": -1}, "seed", ValueError),
        ([0], {"seed": 2**64}, "seed", ValueError),
        ([0], {"family": "walk"}, "spikes", ValueError),
        ([0], {"recipe": "absent.toml"}, "absent.toml", FileNotFoundError),
    ],
)
def test_bad_arguments_are_named(rows, options, fragment, kind):
    with refused(fragment, kind=kind):
        sw.corpus.generate(rows, **options)


def test_settings_beside_a_recipe_object_are_not_ignored(recipe):
    with refused("shard", "Recipe("):
        sw.corpus.generate([0], recipe=recipe, shard=0)


def test_a_signal_stops_generation():
    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    began = time.monotonic()
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            sw.corpus.generate(range(20_000), family="gp", threads=1)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert time.monotonic() - began < 5


def test_a_recipe_is_an_array(recipe):
    rows = sw.corpus.generate(range(40), **SMALL)
    assert (recipe.shape, recipe.dtype, recipe.ndim, len(recipe)) == ((40, 64), np.float32, 2, 40)
    for key in KEYS:
        np.testing.assert_array_equal(recipe[key], rows[key], strict=True)
    assert_rows(recipe, rows)
    assert_same(np.asarray(recipe), rows)
    with refused("40", kind=IndexError):
        recipe[40]


def test_the_verbs_take_a_recipe_and_a_corpus(recipe, tmp_path):
    stored = np.stack(write_shard(tmp_path / "shard", [32] * 9).rows)
    generated = sw.corpus.generate(range(40), **SMALL)
    for source, rows in [(recipe, generated), (sw.corpus.open(tmp_path / "shard"), stored)]:
        report = sw.save(tmp_path / "npy", source, num_shards=3, overwrite=True)
        assert_same(numpy_load(tmp_path / "npy"), rows)
        assert report.digest == sw.digest(source) == sw.digest(rows)
        assert_same(sw.load(source, rows=[8, 1]), rows[[8, 1]])
        wide = pickle.loads(pickle.dumps(sw.open(source, dtype="float64")))
        assert_same(wide[:], rows.astype(np.float64))


def test_a_built_shard_reads_back_as_its_recipe(recipe, built):
    rows, corpus = recipe[:], sw.corpus.open(built)
    mean, stdev = rows.mean(axis=1, keepdims=True), rows.std(axis=1, keepdims=True)
    stored = ((rows - mean) / stdev).astype(np.float16)
    assert_same(corpus[:], stored.astype(np.float32) * stdev + mean)
    assert corpus.scale_factors.tolist() == [recipe.scale_factor(row) for row in range(40)]
    assert {corpus.family(row) for row in range(40)} == {"gp", "spikes", "tsi"}
    for row in range(-40, 40):
        assert corpus.family(row) == recipe.family(row)
        assert corpus.formula(row) == recipe.formula(row)


def test_build_has_the_default_folder_and_overwrites_only_when_told(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = sw.corpus.build(shard=2, series=9, **SMALL)
    where = "cpu", "cpu", sw.probe().device_name
    assert report == sw.corpus.BuildReport("corpus64_2", 9, 0, (), *where)
    with refused("corpus64_2", kind=FileExistsError):
        sw.corpus.build(shard=2, max_series=4, **SMALL)
    sw.corpus.build(shard=2, max_series=4, overwrite=True, **SMALL)
    assert len(sw.corpus.open("corpus64_2")) == 4


def test_a_warning_of_the_build_points_at_the_caller(tmp_path):
    with pytest.warns(UserWarning, match="published") as caught:
        sw.corpus.build(tmp_path / "tiny", recipe="tinycast", max_series=1)
    assert caught[0].filename == __file__


def test_verify_reports_what_the_command_does(built, command):
    report = sw.corpus.verify(built, rows="all")
    assert report
    assert report.to_dict()["rows_compared"] == 40
    assert str(built) in str(report)

    flip_bit(built / "series.f16", -2)
    assert sw.corpus.verify(built, rows=39).to_dict()["first_bad_rows"] == []
    report = sw.corpus.verify(built, rows="all")
    assert not report
    theirs = command.json("corpus", "verify", built, "--rows", "all", status=1)
    assert report.to_dict() | {"seconds": 0} == theirs | {"seconds": 0}
    with refused("'all'"):
        sw.corpus.verify(built, rows="every")


def test_plot_draws_the_rows_with_their_formulas(recipe, built, tmp_path):
    assert sw.corpus.plot(built, tmp_path / "rows.svg", [3, -1]) == [3, 39]
    assert recipe.formula(39)[:20] in "".join(
        ElementTree.parse(tmp_path / "rows.svg").getroot().itertext()
    )
    drawn = sw.corpus.plot(sw.corpus.open(built), tmp_path / "sample.svg")
    assert {recipe.family(row) for row in drawn} == {"gp", "spikes", "tsi"}
    with refused("empty"):
        sw.corpus.plot(built, tmp_path / "none.svg", [])


def test_plot_replaces_a_file_only_when_told(built, tmp_path):
    (path := tmp_path / "rows.svg").write_text("mine")
    with refused("overwrite=True", kind=FileExistsError):
        sw.corpus.plot(built, path)
    assert path.read_text() == "mine"
    sw.corpus.plot(built, path, overwrite=True)
    assert path.read_text().startswith("<svg")


def test_rows_of_one_length_take_any_index(tmp_path):
    rows = np.stack(write_shard(tmp_path, [32] * 12).rows)
    corpus = sw.corpus.open(tmp_path)
    for key in KEYS:
        np.testing.assert_array_equal(corpus[key], rows[key], strict=True)
    assert_same(np.asarray(corpus), rows)


def test_a_ragged_shard_of_six_files_is_read(tmp_path):
    made = write_shard(tmp_path, RAGGED)
    corpus = sw.corpus.open(tmp_path)
    assert (len(corpus), corpus.lengths.tolist()) == (5, RAGGED)
    assert_same(corpus.scale_factors, made.scale_factors)
    assert (corpus.family(0), corpus.formula(0)) == (None, None)
    assert_rows(corpus, made.rows)
    assert_rows([corpus[row] for row in range(-5, 5)], made.rows * 2)
    for key in [slice(1, 4), slice(None, None, -2), slice(0), [4, -5, 4], [], np.arange(5) > 2]:
        assert_rows(corpus[key], [made.rows[row] for row in np.arange(5)[key]])


@pytest.mark.parametrize("key", [5, -6, [0, 5], (0, 1), 1.0, True, [True], [[0]], None], ids=repr)
def test_a_ragged_corpus_refuses_a_bad_index(tmp_path, key):
    write_shard(tmp_path, RAGGED)
    with refused(kind=IndexError):
        sw.corpus.open(tmp_path)[key]


def test_a_ragged_corpus_is_no_array(tmp_path):
    write_shard(tmp_path / "shard", RAGGED)
    with refused("ragged", "300"):
        sw.save(tmp_path / "npy", sw.corpus.open(tmp_path / "shard"))


def test_iteration_crosses_blocks_and_takes_a_row_larger_than_one(tmp_path):
    made = write_shard(tmp_path, [3, 2_200_000, 1_500_000, 1_000_000, 7])
    assert_rows(sw.corpus.open(tmp_path), made.rows)


def test_several_shards_are_one_corpus(tmp_path):
    two, ten = write_shard(tmp_path / "s_2", RAGGED), write_shard(tmp_path / "s_10", [9, 9], 1)
    backwards = sw.corpus.open([tmp_path / "s_10", tmp_path / "s_2"])
    assert_rows(backwards, ten.rows + two.rows)
    assert_rows(sw.corpus.open([tmp_path / "s_2"] * 2), two.rows + two.rows)
    assert backwards.shards == ((str(tmp_path / "s_10"), 2), (str(tmp_path / "s_2"), 5))

    (tmp_path / "s_10").rename(tmp_path / "s_3")
    for source in (tmp_path / "s_*", tmp_path):
        corpus = sw.corpus.open(source)
        assert_rows(corpus, two.rows + ten.rows)
        assert_same(corpus.scale_factors, np.concatenate([two.scale_factors, ten.scale_factors]))


@pytest.fixture
def three_of_four(tmp_path):
    """The folder, whose name is no glob, and the rows of shards 0, 1 and 3."""
    folder = tmp_path / "run[1]"
    return folder, [row for n in (0, 1, 3) for row in write_shard(folder / f"c_{n}", [4], n).rows]


@pytest.mark.parametrize("source", ["", "c_{0..3}"])
def test_a_hole_in_a_folder_or_a_range_is_named(three_of_four, source):
    with refused("c_2", kind=FileNotFoundError):
        sw.corpus.open(f"{three_of_four[0]}/{source}")


def test_a_list_or_a_glob_means_the_shards_that_it_names(three_of_four):
    folder, rows = three_of_four
    with refused("in a list", kind=FileNotFoundError) as caught:
        sw.corpus.open(folder)
    offered = shlex.split(str(caught.value).splitlines()[-1].rstrip("."))[-1]
    for source in (offered, folder / "c_[013]", [folder / f"c_{n}" for n in (0, 1, 3)]):
        assert_rows(sw.corpus.open(source), rows)


@pytest.mark.parametrize(
    ("name", "file"), [("c_2", None), ("c_2", "lengths.npy"), ("extra", "scale_factors.f32")]
)
def test_a_half_copied_shard_is_not_passed_over(tmp_path, name, file):
    rows = [row for n in (0, 1) for row in write_shard(tmp_path / f"c_{n}", [4], n).rows]
    (tmp_path / "logs_2").mkdir()
    assert_rows(sw.corpus.open(tmp_path), rows)
    (tmp_path / name).mkdir()
    if file:
        (tmp_path / name / file).write_bytes((tmp_path / "c_0" / file).read_bytes())
    with refused(name, "series.f16", kind=FileNotFoundError):
        sw.corpus.open(tmp_path)


def test_columns_are_read_only_and_outlive_the_corpus(tmp_path):
    write_shard(tmp_path, [1] * 100_000)
    lengths = sw.corpus.open(tmp_path).lengths
    assert lengths.sum() == 100_000
    with pytest.raises(ValueError, match="read-only"):
        lengths[0] = 2


def test_a_pickle_works_from_elsewhere_and_notices_other_data(tmp_path, monkeypatch):
    made = write_shard(tmp_path / "shard", RAGGED)
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(sw.corpus.open("shard"))
    monkeypatch.chdir("/")
    assert_rows(pickle.loads(pickled), made.rows)
    write_shard(tmp_path / "shard", RAGGED, seed=1)
    with refused("has changed"):
        pickle.loads(pickled)


def test_a_forked_child_goes_on_reading_and_generating(recipe, built):
    corpus = sw.corpus.open(built, threads=2)
    stored, generated = corpus[:], recipe[:]

    def check():
        assert_same(corpus[:], stored)
        assert_same(recipe[:], generated)

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_open_names_what_is_missing(tmp_path):
    with refused("absent", kind=FileNotFoundError):
        sw.corpus.open(tmp_path / "absent")
    with refused("Recipe", kind=TypeError):
        sw.corpus.open(sw.corpus.Recipe())
