"""`to_arrow`, read back by pyarrow and by GluonTS."""

import importlib
import os
import resource
import sys

import numpy as np
import pyarrow as pa
import pytest

import shardwise as sw
from handmade_corpus import assert_rows, write_shard
from helpers import names_in, refused

RAGGED = [5, 300, 1, 64]


@pytest.fixture
def recipe():
    return sw.corpus.Recipe(length=64, series=30)


def targets(path):
    with pa.ipc.open_file(path) as reader:
        return [row.values.to_numpy() for row in reader.read_all()["target"]]


def test_a_ragged_corpus_is_written_in_pieces(tmp_path):
    made = write_shard(tmp_path / "shard", [*RAGGED, 1_500_000, 1_500_000, 9])
    path = tmp_path / "new" / "data.arrow"
    assert sw.corpus.to_arrow(sw.corpus.open(tmp_path / "shard"), path) == 7
    assert_rows(targets(path), made.rows)
    assert names_in(path.parent) == ["data.arrow"]
    with pa.ipc.open_file(path) as reader:
        assert reader.schema.names == ["start", "target"]
        assert reader.num_record_batches > 1


def test_a_recipe_is_written_without_rounding(tmp_path):
    recipe = sw.corpus.Recipe(length=4096, series=600, family="spikes")
    assert sw.corpus.to_arrow(recipe, tmp_path / "data.arrow") == 600
    assert_rows(targets(tmp_path / "data.arrow"), recipe[:])


def test_a_file_is_replaced_only_when_told(recipe, tmp_path):
    path = tmp_path / "data.arrow"
    path.write_text("mine")
    with refused("overwrite=True", kind=FileExistsError):
        sw.corpus.to_arrow(recipe, path)
    assert path.read_text() == "mine"
    sw.corpus.to_arrow(recipe, path, overwrite=True)
    assert_rows(targets(path), recipe[:])


def test_a_file_that_appears_meanwhile_is_kept(recipe, tmp_path, monkeypatch):
    sw.corpus.to_arrow(recipe, tmp_path / "first.arrow")
    concatenate = np.concatenate

    def while_writing(*args, **options):
        (tmp_path / "second.arrow").write_text("theirs")
        return concatenate(*args, **options)

    monkeypatch.setattr(np, "concatenate", while_writing)
    with refused("second.arrow", kind=FileExistsError):
        sw.corpus.to_arrow(recipe, tmp_path / "second.arrow")
    assert (tmp_path / "second.arrow").read_text() == "theirs"
    assert names_in(tmp_path) == ["first.arrow", "second.arrow"]


def test_a_failed_write_leaves_the_old_file(recipe, tmp_path):
    path = tmp_path / "data.arrow"
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with refused("data.arrow", "too large", kind=OSError):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            sw.corpus.to_arrow(recipe, path, overwrite=True)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (names_in(tmp_path), path.read_text()) == (["data.arrow"], "old")


def test_a_failed_read_leaves_nothing(tmp_path):
    write_shard(tmp_path / "shard", RAGGED)
    corpus = sw.corpus.open(tmp_path / "shard")
    os.truncate(tmp_path / "shard" / "series.f16", 100)
    with refused("series.f16", kind=Exception):
        sw.corpus.to_arrow(corpus, tmp_path / "data.arrow")
    assert names_in(tmp_path) == ["shard"]


def test_a_name_that_gluonts_would_misread_is_refused(recipe, tmp_path):
    with refused(".arrow"):
        sw.corpus.to_arrow(recipe, tmp_path / "data.json")


def test_a_missing_pyarrow_is_named(recipe, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with refused("pip install pyarrow", kind=ImportError):
        sw.corpus.to_arrow(recipe, tmp_path / "data.arrow")


@pytest.mark.large
@pytest.mark.filterwarnings("ignore:Using `json`-module")
def test_gluonts_reads_it_as_the_trainer_of_chronos_does(tmp_path):
    made = write_shard(tmp_path / "shard", [*RAGGED, *[65_536] * 40])
    sw.corpus.to_arrow(tmp_path / "shard", tmp_path / "data.arrow")
    common = importlib.import_module("gluonts.dataset.common")
    dataset = common.FileDataset(path=tmp_path / "data.arrow", freq="h")
    assert len(dataset) == 44
    assert_rows([entry["target"] for entry in dataset], made.rows)
    assert {str(entry["start"]) for entry in dataset} == {"2000-01-01 00:00"}
