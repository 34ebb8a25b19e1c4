"""Verifying TinyCast shards that another builder wrote, and that may have lost rows."""

import numpy as np
import pytest

import shardwise as sw

LENGTH, PLANNED = 4096, 62_500


def write_shard(folder, count, planned_rows, spoil=0.0, shard=0):
    """A sparse shard of `count` rows. `planned_rows` maps the positions that are filled to rows."""
    deviations = np.ones(count, "f4")
    rows = sw.corpus.generate(list(planned_rows.values()), recipe="tinycast", shard=shard)
    with (folder / "series.f16").open("wb") as payload:
        payload.truncate(count * LENGTH * 2)
        for position, row in zip(planned_rows, rows, strict=True):
            deviations[position] = row.std()
            payload.seek(position * LENGTH * 2)
            payload.write(((row - row.mean()) / row.std() + spoil).astype("<f2").tobytes())
    np.save(folder / "lengths.npy", np.full(count, LENGTH, "i4"))
    np.save(folder / "offsets.npy", np.arange(count) * LENGTH * 2)
    deviations.tofile(folder / "series_stdev.f32")
    np.zeros(count, "f4").tofile(folder / "series_mean.f32")
    logs = np.random.default_rng(50_000 * shard).uniform(np.log(0.05), np.log(6), count)
    np.exp(logs).astype("f4").tofile(folder / "scale_factors.f32")


def test_a_full_shard_that_lost_rows_is_aligned(tmp_path, command):
    write_shard(tmp_path, PLANNED - 2, {0: 0, 1: 2, 2: 3, PLANNED - 3: PLANNED - 1})
    report = command.json("corpus", "verify", tmp_path, "--rows", 3, "--sample", 1)
    assert (report["rows_compared"], report["values_differing"]) == (4, 0)
    assert (report["rows_short_of_plan"], report["verified_stack"]) == (2, None)


@pytest.mark.parametrize(
    ("count", "planned_rows"),
    [
        (PLANNED, {0: 0, 1: 2}),  # Nothing is missing, so nothing may move.
        (PLANNED - 1, {0: 2, 1: 3}),  # Moved further than the shard is short.
        (PLANNED - 1, {0: 1, 1: 0}),  # Out of order.
        (2, {0: 0, 1: 2}),  # A prefix, in which a sound row is missing.
    ],
)
def test_rows_that_no_loss_explains_fail(tmp_path, command, count, planned_rows):
    write_shard(tmp_path, count, planned_rows)
    assert command.json("corpus", "verify", tmp_path, "--rows", 2, status=1)["first_bad_rows"]


def test_a_sample_of_a_prefix_allows_for_a_doubtful_row_that_lies_between(tmp_path, command):
    verify = ("corpus", "verify", tmp_path, "--shard", 3, "--sample", 2)
    write_shard(tmp_path, 1100, {0: 0, 1099: 1100}, shard=3)  # Row 1055 is ill-conditioned.
    assert command.json(*verify)["rows_compared"] == 2
    write_shard(tmp_path, 6, {0: 0, 5: 6}, shard=3)
    assert [bad["row"] for bad in command.json(*verify, status=1)["first_bad_rows"]] == [5]


def test_rounding_is_allowed_in_gp_rows_unless_exact_is_asked_for(tmp_path, command):
    write_shard(tmp_path, 1, {0: 0}, spoil=8e-4)
    report = command.json("corpus", "verify", tmp_path)
    assert report["values_differing"] > 0
    assert report["values_failing"] == 0
    command("corpus", "verify", tmp_path, "--exact", status=1)
    write_shard(tmp_path, 1, {0: 0}, spoil=3e-3)
    command("corpus", "verify", tmp_path, status=1)


def test_a_wrong_deviation_fails(tmp_path, command):
    write_shard(tmp_path, 1, {0: 0})
    path = tmp_path / "series_stdev.f32"
    (np.fromfile(path, "f4") * np.float32(1.01)).tofile(path)
    assert path.name in command("corpus", "verify", tmp_path, status=1).stdout
