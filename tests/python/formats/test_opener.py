"""One table of sources, through every verb: they must all mean the same."""

import json
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import shardwise as sw
import torch_files
from helpers import assert_same, header_text, mentions, names_in, npy_bytes, refused, save_npy

DATA = np.arange(24, dtype="float32").reshape(6, 4)
A, B, C = np.split(DATA, 3)
ROW = DATA[:1]
LABELS = np.arange(6)
INDEX = "model.safetensors.index.json"


def torch_zip(path):
    torch_files.save({"x": A, "y": B}, path)


def index_of(**files):
    return json.dumps({"weight_map": {key: f"{name}.safetensors" for key, name in files.items()}})


def make(folder, files):
    """A list is saved by several calls of np.save, and a dict as an archive."""
    for name, content in files.items():
        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if callable(content):
            content(path)
        elif isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif isinstance(content, list):
            with path.open("wb") as file:
                for array in content:
                    np.save(file, array)
        elif name.endswith(".npz"):
            np.savez(path, **content)
        elif isinstance(content, dict):
            save_file(content, path)
        else:
            save_npy(path, content)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("expected.npy", DATA)


SERIES = {"emb_0.npy": A, "emb_1.npy": B, "emb_2.npy": C}
WX = {"w": DATA, "x": ROW}
MODEL = {
    "m-1-of-2.safetensors": {"w": DATA},
    "m-2-of-2.safetensors": {"b": ROW},
    INDEX: index_of(w="m-1-of-2", b="m-2-of-2"),
    "config.json": "{}",
}
READ = {
    "one file": ("d", {"x.npy": DATA}),
    "a series": ("d", SERIES),
    "beside labels": ("d", SERIES | {"labels.npy": LABELS, "notes.txt": "", "val/x.npy": ROW}),
    "beside a model": ("d", SERIES | {"model.safetensors": {"w": ROW}}),
    "hexadecimal": ("d", {"09.npy": A, "0a.npy": B, "0b.npy": C}),
    "a glob beside a mean": ("d/emb_*.npy", SERIES | {"mean.npy": ROW}),
    "a glob of no series": ("d/*.npy", {"a.npy": A, "b.npy": B, "c.npy": C}),
    "a glob that skips": ("d/e_[013].npy", {"e_0.npy": A, "e_1.npy": B, "e_3.npy": C}),
    "a range": ("d/emb_{0..2}.npy", SERIES | {"emb_3.npy": ROW}),
    "a key": ("d/a.npz:x", {"a.npz": {"x": DATA, "y": ROW}}),
    "archives": ("d/p*.npz", {"p0.npz": {"x": A}, "p1.npz": {"x": B}, "p2.npz": {"x": C}}),
    "the second array": ("d/log.npy:1", {"log.npy": [ROW, DATA]}),
    "a model's tensor": ("d:w", MODEL),
    "an index's tensor": (f"d/{INDEX}:w", MODEL),
    "a tensor of a model's files": ("d/m-*.safetensors:w", MODEL | {"m-1-of-2.safetensors": WX}),
    "a bare tensor": ("d/x.pt", {"x.pt": lambda path: torch_files.save(DATA, path)}),
    "a key of torch.save": ("d/x.bin:w", {"x.bin": lambda path: torch_files.save(WX, path)}),
    "a tree's series": ("d:val/emb", {f"val/{name}": rows for name, rows in SERIES.items()}),
    "a tree's archive": ("d/:val/a.npz:w", {"val/a.npz": WX}),
    "a distributed tensor": (
        "d:w",
        {"x": lambda path: torch_files.save_rows(path.parent, A, B, C)},
    ),
}
SETS = {
    "no series": ("d", {"train.npy": A, "test.npy": B}, ["not one array", "*.npy"]),
    "two saves": ("d/log.npy", {"log.npy": [DATA, ROW]}, ["2 arrays"]),
    "a model": ("d", MODEL, ["2 arrays"]),
    "torch.save": ("d/model.pt", {"model.pt": torch_zip}, ["2 arrays"]),
    "a folder of it": ("d", {"pytorch_model.bin": torch_zip}, ["2 arrays"]),
}
REFUSED = {
    "a mean": ("d", SERIES | {"mean.npy": ROW}, ["ambiguous", "mean.npy"]),
    "a last shard": ("d", {"shard_0.npy": A, "shard_1_final.npy": B}, ["shard_1_final.npy"]),
    "two series": ("d", SERIES | {"y_0.npy": A, "y_1.npy": B}, ["ambiguous"]),
    "a hole": ("d", {"emb_0.npy": A, "emb_2.npy": C}, ["emb_1.npy", "missing"]),
    "a hole in a glob": ("d/e*", {"e0.npy": A, "e2.npy": C}, ["e1.npy", "missing"]),
    "a merged copy": ("d", {"e_0_100.npy": A, "e_100_200.npy": B, "e_0_200.npy": C}, ["overlaps"]),
    "two saves in a series": ("d", SERIES | {"emb_1.npy": [B, ROW]}, ["emb_1.npy", "2 arrays"]),
    "digit grouping": (
        "d/x.npy",
        {"x.npy": npy_bytes(header_text("|u1", "S").replace("'S'", "(1,024, 8)"), bytes(8192))},
        ["x.npy", "024"],
    ),
    "distcp": ("d/__0_0.distcp", {"__0_0.distcp": torch_zip}, ["torch.distributed.checkpoint"]),
    "a folder of distcp": ("d", {"__0_0.distcp": torch_zip}, ["torch.distributed.checkpoint"]),
}


@pytest.mark.filterwarnings("ignore:The source is taken for its one array")
@pytest.mark.parametrize(("source", "files"), READ.values(), ids=READ)
def test_every_verb_reads_the_same_array(command, source, files):
    make("d", files)
    assert_same(sw.load(source), DATA)
    assert_same(sw.open(source)[[5, 0]], DATA[[5, 0]])
    assert sw.digest(source) == sw.save("saved", source).digest == sw.digest(DATA)
    assert sw.compare(source, DATA, exact=True)
    assert not sw.compare(DATA + 1, source)
    assert command.json("info", source)["shape"] == [6, 4]
    assert command.json("digest", source)["digest"] == sw.digest(DATA)
    assert command.json("reshard", source, "resharded")["digest"] == sw.digest(DATA)
    command("read", source, "--out", "out.npy")
    assert_same(np.load("out.npy"), DATA)
    command("compare", source, "expected.npy", "--exact")


@pytest.mark.parametrize(("source", "files", "cause"), REFUSED.values(), ids=REFUSED)
def test_every_verb_refuses_for_the_same_cause(command, tmp_path, source, files, cause):
    make("d", files)
    for verb in (sw.load, sw.open, sw.digest, lambda source: sw.save("out", source)):
        with refused(*cause, kind=sw.Error):
            verb(source)
    for verb, *rest in [["info"], ["digest"], ["read", "--out", "o.npy"], ["reshard", "out"]]:
        message = command(verb, source, *rest, status=2).stderr
        assert mentions(message, *cause)
        assert "damaged" not in message
    compared = subprocess.run(command.argv("compare", source, "expected.npy"), check=False)
    assert compared.returncode in (1, 2)
    assert names_in(tmp_path) == ["d", "expected.npy"]


@pytest.mark.parametrize(("source", "files", "cause"), SETS.values(), ids=SETS)
def test_a_set_is_no_array_and_every_other_verb_reads_the_same_set(command, source, files, cause):
    make("d", files)
    for verb in sw.load, sw.open:
        with refused(*cause, kind=sw.Error):
            verb(source)
    arrays = sw.load_set(source)
    assert len(arrays) == 2
    digest = sw.digest(arrays)
    assert sw.digest(source) == sw.save("saved", source).digest == digest
    assert [one["name"] for one in command.json("info", source)["arrays"]] == list(arrays)
    assert command.json("digest", source)["digest"] == digest
    assert command.json("reshard", source, "resharded")["digest"] == digest
    command("read", source, "--out", "out.npz")
    command("compare", source, "out.npz", "--exact")


def names_compared(report):
    return sorted(entry["name"] for entry in report.to_dict()["arrays"])


TREE = SERIES | {
    "labels.npy": LABELS,
    "mean.npy": ROW,
    "run.npz": {"x": A, "y": B},
    "log.npy": [A, B],
    "head.safetensors": {"w": C},
    "val/part-0.npy": A,
    "val/part-1.npy": B,
    "val/deeper/ids.npy": LABELS,
}


def changed(content):
    if isinstance(content, dict):
        return {key: changed(array) for key, array in content.items()}
    return [content[0], content[1] + 1] if isinstance(content, list) else content + 1


@pytest.mark.parametrize("file", TREE)
def test_two_folders_differ_if_any_array_in_them_does(command, file):
    make("a", TREE)
    make("b", TREE)
    assert sw.compare("a", "b")
    make("b", {file: changed(TREE[file])})
    assert not sw.compare("a", "b")
    command("compare", "b", "a", status=1)
    Path("b", file).unlink()
    assert subprocess.run(command.argv("compare", "a", "b"), check=False).returncode in (1, 2)


def test_a_tree_is_named_by_relative_paths_and_lists_what_it_left_out():
    make("a", TREE | {"notes.txt": "words"})
    report = sw.compare("a", "a")
    assert names_compared(report) == [
        *("emb", "head.safetensors:w", "labels", "log:0", "log:1", "mean", "run.npz:x"),
        *("run.npz:y", "val/deeper/ids", "val/part"),
    ]
    assert {one["name"] for one in report.not_compared} == {"a/notes.txt"}


def test_each_name_of_a_tree_opens_its_array():
    make("a", TREE | {"val/last.pt": torch_zip})
    arrays = {name: sw.load(f"a:{name}") for name in names_compared(sw.compare("a", "a"))}
    assert_same(arrays["val/last.pt:y"], B)
    assert sw.compare(arrays, "a", exact=True)
    with refused("no array named 'val/absent'"):
        sw.load("a:val/absent")


def test_a_key_that_one_of_several_like_archives_lacks_is_an_error():
    make("a", {"p0.npz": {"x": A, "y": A}, "p1.npz": {"y": B}, "p2.npz": {"x": C, "y": C}})
    with refused("p1.npz", "no array named 'x'"):
        sw.load("a/p*.npz:x")


def test_a_glob_of_npy_files_still_skips_what_torch_saved():
    make("a", SERIES | {"emb_3.pt": lambda path: torch_files.save(ROW, path)})
    assert_same(sw.load("a/emb_*"), DATA)


@pytest.mark.parametrize("files", [{"emb.npy": DATA}, {"emb_0.npy": DATA}, {"part-1.npy": DATA}])
def test_a_series_is_one_member_whatever_its_sharding_and_its_name(files):
    make("a", SERIES | {"labels.npy": LABELS})
    make("b", files | {"labels.npy": LABELS})
    assert sw.compare("a", "b", exact=True)
    sw.save("c", DATA, num_shards=2)
    make("c", {"labels.npy": LABELS})
    assert sw.compare("a", "c", exact=True)
    make("c", {"labels.npy": LABELS + 1})
    assert not sw.compare("a", "c")


def test_against_one_array_the_rest_of_a_folder_is_named():
    make("a", SERIES | {"labels.npy": LABELS})
    assert [one["name"] for one in sw.compare("a", DATA).not_compared] == ["a/labels"]


def test_arrays_that_cannot_be_read_do_not_pass_unseen():
    make("a", SERIES | {"more/labels.pt": torch_files.BEFORE_1_6})
    with refused("labels.pt", "torch.save"):
        sw.compare("a", "a")
    make("b", SERIES | {"labels.npy.gz": b"\x1f\x8b"})
    with refused("labels.npy.gz", "decompress"):
        sw.compare("b", "b")


def test_a_link_to_a_folder_above_is_not_followed_for_ever():
    make("a", SERIES | {"loop": lambda path: path.symlink_to(".")})
    assert sw.compare("a", "a")


def test_a_model_is_its_weights():
    make("a", MODEL | {"optimizer.pt": torch_zip, "pytorch_model.bin": torch_zip})
    make("b", {"model.safetensors": {"w": DATA, "b": ROW}, "training_args.bin": torch_zip})
    report = sw.compare("a", "b")
    assert report
    assert names_compared(report) == ["b", "w"]
    left_out = {one["name"] for one in report.not_compared}
    assert {"a/optimizer.pt", "a/pytorch_model.bin", "b/training_args.bin"} <= left_out


def test_numpys_files_are_never_taken_for_training_state():
    make("a", MODEL | {"scaler.npz": {"mean": ROW}})
    with refused("ambiguous", "scaler.npz"):
        sw.compare("a", "a")


def test_a_list_of_one_folder_is_that_folder_and_a_longer_one_names_what_it_left_out():
    make("a", SERIES | {"labels.npy": LABELS})
    make("b", SERIES | {"labels.npy": LABELS + 1})
    assert not sw.compare(["a"], ["b"])
    report = sw.compare(["a", "b"], np.concatenate([DATA, DATA]))
    assert [one["name"] for one in report.not_compared] == ["a/labels.npy", "b/labels.npy"]


def test_an_adapter_beside_a_model_is_ambiguous_and_either_can_be_named():
    make("a", MODEL | {"adapter_model.safetensors": {"lora": ROW}})
    with refused("ambiguous") as caught:
        sw.compare("a", "a")
    *_, model, _, adapter = shlex.split(str(caught.value).splitlines()[-1].rstrip("."))
    assert sw.compare(model, {"w": DATA, "b": ROW})
    assert sw.compare(adapter, {"lora": ROW})


def test_an_index_may_take_a_tensor_from_an_overlay():
    base = {"base.safetensors": {"w": DATA, "b": ROW}, "overlay.safetensors": {"b": ROW + 1}}
    make("a", base | {INDEX: index_of(w="base", b="overlay")})
    report = sw.compare("a", {"w": DATA, "b": ROW + 1})
    assert report
    assert [one["name"] for one in report.not_compared] == ["a/base.safetensors:b"]
    assert_same(sw.load("a:b"), ROW + 1)


ADVISED = {
    "a model": MODEL,
    "a model with no index": {name: MODEL[name] for name in MODEL if name != INDEX},
    "archives": {"p0.npz": {"x": A, "y": A}, "p1.npz": {"x": B, "y": B}},
    "a mean": SERIES | {"mean.npy": ROW},
    "a mean and labels": SERIES | {"mean.npy": ROW, "labels.npy": LABELS},
    "no series": {"train.npy": A, "test.npy": B, "val.NPY": C},
    "two series": SERIES | {"y_0.npy": LABELS, "y_1.npy": LABELS},
    "a subfolder": {"train/emb.npy": DATA},
    "two saves": {"log.npy": [A, B]},
    "torch.save": {"last.pt": torch_zip},
}


@pytest.mark.parametrize("folder", ["bob's data", "$(touch ran)`touch ran`", "run[1]*"])
@pytest.mark.parametrize("files", ADVISED.values(), ids=ADVISED)
def test_advice_works_when_it_is_pasted_into_a_shell(command, folder, files):
    make(f"./{folder}", files)
    advice = command("read", f"./{folder}", "--rows", ":", status=2).stderr.splitlines()[-1]
    lexer = shlex.shlex(advice.rstrip("."), posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    start, pasted = 0, []
    for word in lexer:
        end = lexer.instream.tell()
        if word.startswith("./"):
            pasted.append(advice[start:end].strip(" ,"))
        start = end
    assert pasted, advice
    for text in pasted:
        subprocess.run(["bash", "-c", f"{command.program} info {text}"], check=True)
    assert not Path("ran").exists()
