"""The promises of docs/formats.md. Each data/released-VERSION holds what that release wrote, and is
never edited: when a test here fails, it is today's code that must change."""

import json
import pickle
import shutil
import struct

import numpy as np
import pytest

import interface
import shardwise as sw
from helpers import assert_same, names_in, numpy_load

SAVED = np.arange(24, dtype="float32").reshape(6, 4)
DIGESTED = {
    "no elements": np.zeros((0, 3), "int16"),
    "no axes": np.array(True),
    "several blocks": np.arange(50_000, dtype=">i4").reshape(-1, 8),
    "text": np.array(["héllo", "数据"]),
    "padded records": np.ones(3, np.dtype([("a", "u1"), ("b", "<f8")], align=True)),
}


@pytest.fixture(params=interface.RELEASES, ids=lambda folder: folder.name)
def released(request, tmp_path, monkeypatch):
    """A copy, and the current folder."""
    monkeypatch.chdir(folder := shutil.copytree(request.param, tmp_path / "released"))
    return folder


def test_the_first_release_is_among_those_tried():
    assert interface.RELEASES[0].name == "released-0.1.0"


def test_a_saved_folder_loads_maps_and_matches_its_digest(command, released):
    assert_same(sw.load("saved"), SAVED)
    assert_same(sw.load("saved", mmap=True), SAVED)
    assert command.json("read", "saved")["verified"] is True


def test_a_sample_verifies_against_its_seed(command, released):
    assert_same(sw.load("sample"), np.random.default_rng(7).standard_normal((6, 4), "float32"))
    assert command.json("read", "sample")["verified"] is True


def test_a_commit_that_was_killed_half_way_is_read_and_then_finished(command, released):
    folder = released / "interrupted"
    assert not (folder / "shard_0000.npy").exists()
    assert_same(sw.load(folder), SAVED)
    assert command.json("read", folder)["verified"] is True
    # A writer finishes the commit first, and only then finds that there are shards in its way.
    assert "exists already" in command("reshard", "sample", folder, status=2).stderr
    assert names_in(folder) == names_in(released / "saved")
    assert_same(numpy_load(folder), SAVED)


def test_a_corpus_shard_opens_and_its_recipe_still_gives_its_rows(command, released):
    payload = np.fromfile("corpus/series.f16", "<f2").reshape(20, 32).astype("float32")
    mean, stdev = (np.fromfile(f"corpus/series_{name}.f32", "<f4") for name in ["mean", "stdev"])
    corpus = sw.corpus.open("corpus")
    rows = np.stack([corpus[row] for row in range(len(corpus))])
    assert_same(rows, payload * stdev[:, None] + mean[:, None])
    assert {corpus.family(row) for row in range(20)} == {"gp", "spikes", "tsi"}
    command("corpus", "verify", "corpus", "--rows", "all", "--exact")


def test_building_a_corpus_shard_again_gives_the_same_bytes(released):
    sw.corpus.build("again", length=32, series=20, seed=7, shard=1)
    for name in set(names_in(released / "corpus")) - {"recipe.json"}:  # That names the release.
        assert (released / "again" / name).read_bytes() == (released / "corpus" / name).read_bytes()


def test_digests_have_not_changed(released):
    digests = {name: sw.digest(array) for name, array in DIGESTED.items()}
    assert digests == json.loads((released / "digests.json").read_text())


def test_pickles_open_their_sources_again(released):
    array, stream, windows = pickle.loads((released / "pickles.pkl").read_bytes())
    assert_same(array[:], SAVED.astype("float16"))
    ranks = {"batch_size": 2, "position": 3, "rank": 1, "world_size": 2}
    assert_same(stream[0]["window"], sw.corpus.Stream(length=32, **ranks)[0]["window"])
    again = sw.corpus.Windows("corpus", window=8, **ranks)
    assert [batch["window"].tolist() for batch in windows] == [b["window"].tolist() for b in again]


def test_the_first_version_of_a_packed_arrays_preface_opens_its_source(released):
    def sized(data):
        return struct.pack("<Q", len(data)) + data

    one = struct.pack("<Q", 1)
    options = b"\1" + sized(b"float64") + b"\0" + bytes([False, True, False])
    options += bytes(2 + 8 + 3 + 9)  # No mmap, stack, axis, select, raw, row_shape or offset.
    casts = one + sized(b"float16") + bytes([False])
    spec = sized(b"float16") + sized(struct.pack("<2Q", *SAVED.shape))
    preface = b"\1" + one + sized(b"saved") + options + casts + spec
    array = sw.Array.__new__(sw.Array)
    array.__setstate__((preface + b"a build." + b"what only that build reads", None, 0))
    assert_same(array[:], SAVED.astype("float16"))
    with pytest.raises(sw.Error, match="later release"):
        array.__setstate__((b"\2", None, 0))


def test_a_settings_file_is_taken(released):
    assert_same(sw.load("saved", settings="settings.json"), SAVED)


@pytest.mark.parametrize("lost", [0, 5])
def test_a_sweep_resumes_with_every_sample_that_it_had(command, released, lost):
    # A cohort belongs to one model of CPU, so the folder is made to have come from this one.
    path = released / "sweep/out/manifest.json"
    manifest = json.loads(path.read_text())
    manifest["device"]["host"] = command.json("info", "saved")["device_name"]
    path.write_text(json.dumps(manifest))
    journal = released / "sweep/out/journal.jsonl"
    events = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(events[: len(events) - lost]))
    (calls := released / "sweep/calls.txt").touch()

    run = ["sweep", "run", "sweep/sweep.toml", "--output", "sweep/out"]
    assert command.json(*run, env={"SHARDWISE_LOCK_DIR": str(released)})["winner"] == "cheap"
    assert len(calls.read_text().split()) == lost
    assert journal.read_text().splitlines(keepends=True)[: -lost or None] == events[: -lost or None]


def test_all_that_a_program_could_use_is_still_there(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    today = interface.entries(command)
    broken = {}
    for release in interface.RELEASES:
        for line in (release / "interface.txt").read_text().splitlines():
            name, _, old = line.partition(": ")
            if found := interface.breaks(old, today[name]) if name in today else ["it is gone"]:
                broken[f"{release.name}: {name}"] = found
    assert broken == {}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("(a, *, b=1)", "(a=0, c=2, b=1, *rest, d=3)", []),
        ("(a, *, b=1)", "(a)", ["b is gone"]),
        ("(a, *, b=1)", "(a, *, b=2)", ["b has another default"]),
        ("(a, *, b=1)", "(a, *, b)", ["b has another default"]),
        ("(a, b)", "(a, *, b)", ["b has moved"]),
        ("(a, b)", "(a, c=1, b=2)", ["b has moved"]),
        ("(a)", "(a, *, b)", ["b is newly required"]),
        ("--a --b", "--a --b --c", []),
        ("--a --b", "--a --bb", ["--b is gone"]),
    ],
)
def test_additions_are_told_from_breaks(old, new, expected):
    assert interface.breaks(old, new) == expected
