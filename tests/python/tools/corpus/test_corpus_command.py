"""`corpus build`, `verify`, `plot` and `export`, as a user runs them."""

import json
import signal
import subprocess
import time
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import shardwise as sw

LENGTH, ROWS = 96, 60
SMALL = ("--length", LENGTH, "--series", ROWS, "--seed", 5, "--shard", 2)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit(path, dtype, change):
    """Applies `change` to an .npy or raw file's values."""
    values = np.load(path) if path.suffix == ".npy" else np.fromfile(path, dtype)
    values = change(values)
    np.save(path, values) if path.suffix == ".npy" else values.tofile(path)


def flip(index):
    def change(values):
        values[index] ^= 1
        return values

    return change


def assign(index, value):
    def change(values):
        values[index] = value
        return values

    return change


def edit_record(folder, **changes):
    path = folder / "recipe.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def forget_checksums(folder):
    """Leaves the shard as release 0.1.0 would have written it."""
    record = json.loads((folder / "recipe.json").read_text())
    del record["checksums"]
    (folder / "recipe.json").write_text(json.dumps(record))


@pytest.fixture
def shard(tmp_path, command):
    command("corpus", "build", "--out", tmp_path / "c", *SMALL)
    return tmp_path / "c"


def test_a_shard_holds_the_recipes_rows_as_numpy_normalises_them(shard):
    rows = sw.corpus.generate(range(ROWS), length=LENGTH, seed=5, shard=2)
    means = np.array([row.mean() for row in rows])
    deviations = np.array([row.std() or np.float32(1) for row in rows])
    payload = ((rows - means[:, None]) / deviations[:, None]).astype("<f2")
    files = contents(shard)
    assert files["series.f16"] == payload.tobytes()
    assert files["series_mean.f32"] == means.tobytes()
    assert files["series_stdev.f32"] == deviations.tobytes()
    offsets, lengths = np.load(shard / "offsets.npy"), np.load(shard / "lengths.npy")
    assert (offsets.dtype, lengths.dtype) == (np.int64, np.int32)
    assert offsets.tolist() == list(range(0, 2 * LENGTH * ROWS, 2 * LENGTH))
    assert lengths.tolist() == [LENGTH] * ROWS
    names = json.loads(files["dataset_names.json"])["datasets"]
    labels = [names[i] for i in np.frombuffer(files["dataset_id.u16"], "<u2")]
    assert [labels.count(f"{family}_96") for family in ("gp", "spikes", "tsi")] == [42, 9, 9]
    assert len(files) == 9
    np.testing.assert_array_equal(sw.load(shard), payload, strict=True)


def test_a_build_names_its_recipe_first_and_has_a_default_folder(tmp_path, command):
    result = command("corpus", "build", *SMALL, cwd=tmp_path)
    assert result.stdout.split()[:2] == ["recipe", "default,"]
    tinycast = ("corpus", "build", "--recipe", "tinycast", "--shard", 0, "--max-series", 1)
    assert "not exact" in command(*tinycast, cwd=tmp_path).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus96_2", "synth4096_0"]


def test_a_build_overwrites_only_when_told_and_keeps_other_files(shard, command):
    (shard / "notes.txt").write_text("mine")
    before = contents(shard)
    again = ("corpus", "build", "--out", shard, "--length", 32, "--series", 3)
    assert "--overwrite" in command(*again, status=2).stderr
    assert contents(shard) == before
    assert command.json(*again, "--overwrite")["series_written"] == 3
    assert contents(shard).keys() == before.keys()


@pytest.mark.parametrize("flag", ["--max-series", "--series"])
def test_building_no_rows_is_an_error(tmp_path, command, flag):
    command("corpus", "build", "--out", tmp_path / "c", flag, 0, status=2)
    assert not list(tmp_path.iterdir())


def test_max_series_gives_an_exact_prefix_with_any_threads(shard, tmp_path, command):
    command("corpus", "build", "--out", tmp_path / "p", *SMALL, "--max-series", 7, "--threads", 3)
    whole = contents(shard)
    for name, data in contents(tmp_path / "p").items():
        if not name.endswith((".json", ".npy")):
            assert data == whole[name][: len(whole[name]) * 7 // ROWS]
    report = command.json("corpus", "verify", tmp_path / "p")
    assert (report["pass"], report["rows_compared"], report["rows_short_of_plan"]) == (True, 7, 53)


LONGER = ("--length", 1024, "--series", 12_000)


def last_entry(partial):
    """Of the journal's whole lines."""
    return json.loads((partial / "journal").read_text().split("\n")[-2])


def interrupt_a_build(command, folder, how):
    argv = command.argv("corpus", "build", "--out", folder, *LONGER, "--threads", 1)
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as build:
        while not (folder / ".shardwise-partial" / "journal").exists():
            assert build.poll() is None
            time.sleep(0.001)
        build.send_signal(how)
    assert build.returncode == -how
    assert not [path for path in folder.iterdir() if not path.name.startswith(".")]


@pytest.mark.parametrize(
    ("how", "more"), [(signal.SIGINT, ()), (signal.SIGKILL, ("--max-series", 9, "--overwrite"))]
)
def test_an_interrupted_build_resumes_to_the_same_bytes(tmp_path, command, how, more):
    interrupt_a_build(command, tmp_path / "a", how)
    with (tmp_path / "a" / ".shardwise-partial" / "series.f16").open("ab") as payload:
        payload.write(b"half a row")
    assert command.json("corpus", "build", "--out", tmp_path / "a", *LONGER, *more)[
        "series_resumed"
    ]
    command("corpus", "build", "--out", tmp_path / "b", *LONGER, *more)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.parametrize(
    ("other", "fragment"),
    [
        (("--seed", 1), "seed 0, length 1024"),
        (("--shard", 1), "shard 0"),
        (("--recipe", "kernelsynth"), "recipe 'default'"),
        (("--max-series", 9), "beyond the 9 asked for"),
    ],
)
def test_unfinished_rows_are_kept_from_a_build_that_cannot_use_them(
    tmp_path, command, other, fragment
):
    interrupt_a_build(command, tmp_path / "a", signal.SIGKILL)
    partial = tmp_path / "a" / ".shardwise-partial"
    before = contents(partial)
    error = command("corpus", "build", "--out", tmp_path / "a", *LONGER, *other, status=2).stderr
    assert fragment in error
    assert "--overwrite" in error
    assert contents(partial) == before
    written = last_entry(partial)["written"]
    again = ("corpus", "build", "--out", tmp_path / "a", *LONGER, "--max-series", written)
    assert command.json(*again)["series_resumed"] == written


@pytest.mark.parametrize("note", [None, "{"])
def test_overwrite_discards_the_rows_of_another_build(shard, tmp_path, command, note):
    interrupt_a_build(command, tmp_path / "a", signal.SIGKILL)
    if note:
        (tmp_path / "a" / ".shardwise-partial" / "journal").write_text(note)
    with pytest.raises(FileNotFoundError, match="unfinished build"):
        sw.corpus.open(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        sw.corpus.build(tmp_path / "a", length=16, series=1)
    build = ("corpus", "build", "--out", tmp_path / "a", *SMALL, "--overwrite")
    assert "discarded" in command(*build).stderr
    assert contents(tmp_path / "a") == contents(shard)


@pytest.mark.parametrize("name", ["series.f16", "series_mean.f32", "series_stdev.f32"])
def test_rows_that_were_damaged_while_they_waited_are_made_again(tmp_path, command, name):
    interrupt_a_build(command, tmp_path / "a", signal.SIGKILL)
    partial = tmp_path / "a" / ".shardwise-partial"
    note = last_entry(partial)
    row_bytes = 2 * 1024 if name == "series.f16" else 4
    edit(partial / name, "u1", flip(note["written"] * row_bytes - 1))
    build = ("corpus", "build", *LONGER, "--max-series", note["written"] + 5, "--out")
    assert command.json(*build, tmp_path / "a")["series_resumed"] == note["batches"][-1]["begin"]
    command(*build, tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_a_build_that_the_first_release_began_resumes(tmp_path, command):
    interrupt_a_build(command, tmp_path / "a", signal.SIGKILL)
    partial = tmp_path / "a" / ".shardwise-partial"
    note = json.loads((partial / "journal").read_text().split("\n")[0])
    del note["batches"]
    (partial / "progress.json").write_text(json.dumps(note))
    (partial / "journal").unlink()
    build = ("corpus", "build", *LONGER, "--max-series", note["written"] + 5, "--out")
    assert command.json(*build, tmp_path / "a")["series_resumed"] == note["written"]
    command(*build, tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.parametrize("name", ["emb_0.npy", "model.safetensors", "inner/series.f16"])
def test_a_build_hides_other_data_only_when_told_and_never_deletes_it(tmp_path, command, name):
    path = tmp_path / "a[1]" / name
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    build, shown = ("corpus", "build", "--out", tmp_path / "a[1]", *SMALL), name.split("/")[0]
    assert shown in command(*build, status=2).stderr
    assert [entry.name for entry in (tmp_path / "a[1]").iterdir()] == [shown]
    assert shown in command(*build, "--overwrite").stderr
    assert path.read_text() == "mine"


def test_verify_reports_what_it_compared(shard, command):
    expected = {
        "pass": True,
        "source": str(shard),
        "shard": 2,
        "verified_stack": f"shardwise {sw.__version__}",
        "published_rows": ROWS,
        "planned_rows": ROWS,
        "rows_short_of_plan": 0,
        "rows_compared": 20,
        "values_compared": 20 * LENGTH,
        "values_differing": 0,
        "max_abs_diff": 0,
        "payload_checked": True,
        "scale_factors_compared": ROWS,
        "scale_factors_differing": 0,
    }
    assert expected.items() <= command.json("corpus", "verify", shard).items()
    none = command.json("corpus", "verify", shard, "--rows", 0, "--scale-factors", 4)
    assert (none["payload_checked"], none["values_differing"]) == (False, None)
    assert none["scale_factors_compared"] == 4


@pytest.mark.parametrize(
    ("name", "dtype", "index"),
    [
        ("series.f16", "u2", ROWS * LENGTH - 1),
        ("series_mean.f32", "u4", -1),
        ("series_stdev.f32", "u4", -1),
        ("scale_factors.f32", "u4", -1),
    ],
)
def test_one_changed_bit_fails_and_is_located(shard, command, name, dtype, index):
    edit(shard / name, dtype, flip(index))
    forget_checksums(shard)
    command("corpus", "verify", shard, "--rows", ROWS - 1, "--scale-factors", 20)
    for choice in ((), ("--rows", "all"), ("--sample", 3), ("--rows", "all", "--scale-factors", 2)):
        report = command.json("corpus", "verify", shard, *choice, status=1)
        assert [bad["row"] for bad in report["first_bad_rows"]] == [ROWS - 1]
        assert report["values_differing"] == (name == "series.f16")


@pytest.mark.parametrize(
    ("name", "dtype", "change"),
    [
        ("series.f16", "u1", lambda values: values[:-1]),
        ("series.f16", "u1", lambda values: np.append(values, values[:2])),
        ("offsets.npy", None, assign(50, 2**62)),
        ("offsets.npy", None, assign(50, -2)),
        ("offsets.npy", None, assign(50, 0)),
        ("offsets.npy", None, lambda values: values[::-1]),
        ("offsets.npy", None, lambda values: values[1:]),
        ("offsets.npy", None, lambda values: values.astype(float)),
        ("lengths.npy", None, assign(50, -1)),
        ("lengths.npy", None, assign(50, LENGTH - 1)),
        ("series_mean.f32", "f4", lambda values: values[1:]),
        ("series_stdev.f32", "f4", assign(50, np.nan)),
        ("scale_factors.f32", "u1", lambda values: values[:-1]),
        ("dataset_id.u16", "u2", assign(50, 3)),
        ("dataset_id.u16", "u2", lambda values: values * 0),
        ("dataset_names.json", "u1", lambda values: values[:-1]),
    ],
)
def test_damage_fails_and_names_the_file_even_with_no_rows_compared(
    shard, command, name, dtype, change
):
    edit(shard / name, dtype, change)
    assert command.json("corpus", "verify", shard, status=1)["checksums"][name] == "differs"
    forget_checksums(shard)
    assert name in command("corpus", "verify", shard, "--rows", 0, status=1).stdout


@pytest.mark.parametrize("name", ["series.f16", "lengths.npy", "series_mean.f32", "dataset_id.u16"])
def test_a_missing_file_fails(shard, command, name):
    (shard / name).unlink()
    assert name in command.json("corpus", "verify", shard, status=1)["damage"][0]


def test_a_record_that_disagrees_with_the_rows_fails(shard, command):
    edit_record(shard, seed=6)
    assert command.json("corpus", "verify", shard, status=1)["values_differing"] > 1000
    edit_record(shard, seed=5, series_written=ROWS + 1)
    assert "61 were written" in command("corpus", "verify", shard, status=1).stdout


def test_what_is_unknown_is_refused(shard, tmp_path, command):
    def refusal(*args):
        return command("corpus", *args, status=2).stderr

    assert "shard 2, not shard 1" in refusal("verify", shard, "--shard", 1)
    assert "not a corpus shard" in refusal("verify", tmp_path)
    assert "does not exist" in refusal("verify", tmp_path / "nowhere")
    assert "kernelsynth" in refusal("build", "--recipe", "nonesuch", "--out", tmp_path / "n")
    edit_record(shard, version="shardwise-synth/v3")
    assert "'shardwise-synth/v3' is not known" in refusal("verify", shard)
    (shard / "recipe.json").unlink()
    assert "shard 9" in refusal("verify", shard, "--shard", 9)
    assert "taken to be TinyCast's" in command("corpus", "verify", shard, status=1).stdout


def test_a_plot_shows_every_family_with_its_formula(shard, tmp_path, command):
    rows = command.json("corpus", "plot", shard, "--out", tmp_path / "p.svg")["rows"]
    root = ET.parse(tmp_path / "p.svg").getroot()
    text, corpus = "".join(root.itertext()), sw.corpus.open(shard)
    assert {corpus.family(row) for row in rows} == {"gp", "spikes", "tsi"}
    assert all(corpus.formula(row) and corpus.formula(row) in text for row in rows)
    assert len(root.findall(".//{*}path")) == len(rows) == 12


def test_a_plot_keeps_labels_as_text_and_refuses_what_it_cannot_draw(shard, tmp_path, command):
    label = '<script>"a" & b</script>'
    (shard / "dataset_names.json").write_text(json.dumps({"version": 2, "datasets": [label] * 3}))
    plot = ("corpus", "plot", shard, "--no-verify", "--out")
    command(*plot, tmp_path / "p.svg", "--rows", "3,1")
    assert "".join(ET.parse(tmp_path / "p.svg").getroot().itertext()).count(label) == 2
    assert "row 60 is out" in command(*plot, tmp_path / "q.svg", "--rows", 60, status=2).stderr
    assert "must end in .svg" in command(*plot, tmp_path / "q.png", status=2).stderr


@pytest.mark.parametrize("words", [("corpus", "plot", "c", "--out"), ("demo", "--plot")])
def test_a_picture_replaces_a_file_only_when_told(shard, tmp_path, command, words):
    (path := tmp_path / "mine.svg").write_text("mine")
    assert "--overwrite" in command(*words, path, cwd=tmp_path, status=2).stderr
    assert path.read_text() == "mine"
    command(*words, path, "--overwrite", cwd=tmp_path)
    assert len(ET.parse(path).getroot().findall(".//{*}path")) == 12


def test_a_taken_name_is_refused_before_any_work(tmp_path, command):
    (path := tmp_path / "mine.svg").write_text("mine")
    # The work of each would fail at its first step.
    plot = command("corpus", "plot", tmp_path / "absent", "--out", path, status=2)
    demo = command("demo", "--plot", path, env={"TMPDIR": str(path)}, status=2)
    assert "mine.svg exists already" in plot.stderr
    assert "mine.svg exists already" in demo.stderr


def test_export_writes_denormalised_rows_that_numpy_reads(shard, tmp_path, command):
    command("corpus", "export", shard, tmp_path / "npy", "--num-shards", 2)
    assert "--overwrite" in command("corpus", "export", shard, tmp_path / "npy", status=2).stderr
    onto_itself = ("corpus", "export", shard, shard, "--overwrite")
    assert "is a corpus shard" in command(*onto_itself, status=2).stderr
    found = np.concatenate([np.load(tmp_path / "npy" / f"shard_000{i}.npy") for i in (0, 1)])
    payload = np.fromfile(shard / "series.f16", "<f2").reshape(ROWS, LENGTH)
    mean, stdev = (np.fromfile(shard / f"series_{name}.f32", "f4") for name in ("mean", "stdev"))
    np.testing.assert_array_equal(found, payload * stdev[:, None] + mean[:, None], strict=True)
