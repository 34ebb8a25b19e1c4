"""A source means the same on a disk, on a web server, on the Hub and in a bucket."""

import json
import pickle
import re
from xml.sax.saxutils import escape

import numpy as np
import pytest
from safetensors.numpy import save_file

import shardwise as sw
from helpers import assert_same, random_array, refused, save_npy, save_shards
from scripted_server import Reply, Server, send_file
from servers import isolate

MIB = 1 << 20
DATA = random_array((12, 5))
PARTS = np.split(DATA, 4)


class Mirror(Server):
    """One folder as it is now: as /web, as the bucket `bucket`, and as the Hub's `own/name`."""

    def __init__(self, root):
        super().__init__()
        self.root = root

    def answer(self, request):
        if found := re.fullmatch(r"/api/\w+/own/name/tree/\w+/?(.*)", request.path):
            return self.list_repository(found[1])
        if "list-type" in request.query:
            return self.list_bucket(request.query["prefix"])
        file = self.root / re.sub(
            r"^/(web|bucket|(\w+/)?own/name/resolve/\w+)?/?", "", request.path
        )
        return send_file(request, file.read_bytes()) if file.is_file() else Reply(404)

    def entries(self, folder):
        folder = self.root / folder
        found = sorted(folder.iterdir()) if folder.is_dir() else []
        return [(str(path.relative_to(self.root)), path.is_dir()) for path in found]

    def list_repository(self, folder):
        entries = [
            {"type": "directory" if is_folder else "file", "path": path}
            for path, is_folder in self.entries(folder)
        ]
        return Reply(200 if entries else 404, body=json.dumps(entries).encode())

    def list_bucket(self, prefix):
        entries = "".join(
            f"<CommonPrefixes><Prefix>{escape(path)}/</Prefix></CommonPrefixes>"
            if is_folder
            else f"<Contents><Key>{escape(path)}</Key></Contents>"
            for path, is_folder in self.entries(prefix)
        )
        page = f"<ListBucketResult><IsTruncated>false</IsTruncated>{entries}</ListBucketResult>"
        return Reply(200, body=page.encode())


@pytest.fixture(autouse=True)
def server(tmp_path, tmp_path_factory, monkeypatch):
    with Mirror(tmp_path) as running:
        isolate(monkeypatch, tmp_path_factory.mktemp("home"), running.url)
        yield running


def root_of(scheme, server):
    return {
        "disk": str(server.root),
        "http": f"{server.url}/web",
        "hf": "hf://datasets/own/name@main",
        "s3": "s3://bucket",
    }[scheme]


@pytest.fixture(params=["disk", "http", "hf", "s3"])
def anywhere(request, server):
    return root_of(request.param, server)


@pytest.fixture(params=["http", "hf", "s3"])
def remote(request, server):
    return root_of(request.param, server)


@pytest.fixture(params=["hf", "s3"])
def listed(request, server):
    return root_of(request.param, server)


@pytest.fixture
def web(server):
    return root_of("http", server)


def assert_nothing_asked_twice(server):
    asked = [(request.target, request.headers["Range"]) for request in server.requests]
    assert asked
    assert len(set(asked)) == len(asked), asked


def test_files_archives_ranges_and_saved_folders_load(anywhere, tmp_path):
    save_shards(tmp_path / "emb", PARTS)
    save_npy(tmp_path / "bare", DATA)
    sw.save(tmp_path / "saved", DATA, num_shards=3)
    for i, part in enumerate(PARTS):
        np.savez_compressed(tmp_path / f"part{i + 8}.npz", **{"a:b": part, "other": DATA})
    save_file({"w": DATA, "v": PARTS[0]}, tmp_path / "m.safetensors")
    for source, expected in {
        "emb/shard_0001.npy": PARTS[1],
        "bare": DATA,
        "saved": DATA,
        "saved/": DATA,
        "m.safetensors:w": DATA,
        "part{8..11}.npz:a:b": DATA,
        "emb/shard_{0000..3}.npy": DATA,
        "emb/shard_{0003..0000}.npy": np.concatenate(PARTS[::-1]),
    }.items():
        assert_same(sw.load(f"{anywhere}/{source}"), expected)
    mixed = [f"{anywhere}/emb/shard_{{0000..0002}}.npy", tmp_path / "emb/shard_0003.npy"]
    assert_same(sw.load(mixed), DATA)


def test_folders_and_globs_load_in_natural_order(listed, tmp_path):
    for i, part in enumerate(PARTS):
        save_npy(tmp_path / f"emb/part-{i + 8}.npy", part)
        save_npy(tmp_path / f"run[1]/rank{i}/x.npy", part)
    save_npy(tmp_path / "emb/.hidden.npy", DATA)
    (tmp_path / "emb/notes.txt").write_text("ignored")
    for source in ["emb", "emb/*", "e?b/part-[0-9]*.npy", "run[1]/*/x.npy", "run[1]/rank*/"]:
        assert_same(sw.load(f"{listed}/{source}"), DATA)


@pytest.mark.parametrize("scheme", ["disk", "hf", "s3"])
def test_a_name_that_exists_is_not_a_range(scheme, server, tmp_path):
    for name, array in {"x{0..1}": DATA, "x0": PARTS[0], "x1": PARTS[1]}.items():
        save_npy(tmp_path / f"{name}.npy", array)
    assert_same(sw.load(root_of(scheme, server) + "/x{0..1}.npy"), DATA)


def test_bad_sources_get_the_errors_that_they_get_on_a_disk(listed, tmp_path):
    (save_shards(tmp_path / "gap", PARTS) / "shard_0002.npy").unlink()
    sw.save(tmp_path / "lost", DATA, num_shards=3)
    (tmp_path / "lost/shard_0002.npy").unlink()
    for name in ("x_0", "x_1", "y_0", "y_1"):
        save_npy(tmp_path / f"two/{name}.npy", DATA)
    (tmp_path / "zips").mkdir()
    np.savez(tmp_path / "zips/a.npz", x=DATA, y=DATA)
    (tmp_path / "page.npy").write_text("<html>Sign in</html>")
    (tmp_path / "empty.npy").touch()
    for source in [
        *("gap", "gap/*.npy", "gap/shard_{0000..0003}.npy", "lost", "lost/shard_*", "two"),
        *("zips", "zips/a.npz", "zips/a.npz:z", "page.npy", "empty.npy", "none", "none.npy"),
        *("none/*.npy", "**/x.npy", "two/x_0.npy/", "x{0..9999}_{0..9999}.npy"),
    ]:
        with pytest.raises(sw.Error) as here:
            sw.load(f"{tmp_path}/{source}")
        with pytest.raises(type(here.value)) as there:
            sw.load(f"{listed}/{source}")
        assert str(there.value) == str(here.value).replace(str(tmp_path), listed)


def test_a_folder_that_was_uploaded_half_rewritten_is_refused(listed, tmp_path):
    (save_shards(tmp_path / "emb", PARTS) / ".shardwise-commit").write_text("{}")
    with refused("middle of being rewritten", kind=OSError):
        sw.load(f"{listed}/emb")


@pytest.mark.parametrize("source", ["emb", "emb/", "emb/*.npy"])
def test_plain_http_shows_the_range_form_in_place_of_a_listing(web, tmp_path, source):
    save_shards(tmp_path / "emb", PARTS)
    with refused("cannot list", f"{web}/emb/shard_{{0000..0015}}.npy", kind=FileNotFoundError):
        sw.load(f"{web}/{source}")


def test_a_key_goes_before_or_after_a_query(web, server, tmp_path):
    np.savez(tmp_path / "a.npz", x=DATA, y=PARTS[0])
    for source in ["a.npz:x?at=10:30&sig=1", "a.npz?at=10:30&sig=1:x"]:
        assert_same(sw.load(f"{web}/{source}"), DATA)
    assert {request.target for request in server.requests} == {"/web/a.npz?at=10:30&sig=1"}


def test_secrets_stay_out_of_messages_and_reports(web, tmp_path, command):
    np.savez(tmp_path / "a.npz", x=DATA, y=DATA)
    sw.save(tmp_path / "saved", DATA, num_shards=2)
    (tmp_path / "saved/shard_0001.npy").unlink()
    root = web.replace("://", "://me:SECRET@")
    for source in ["a.npz?s=SECRET", "a.npz:z?s=SECRET", "no.npy?s=SECRET", "saved", "no", "*"]:
        error = command("read", f"{root}/{source}", "--rows", ":", status=2).stderr
        assert "/web/" in error
        assert "SECRET" not in error
    for report in (
        command.json("info", f"{root}/a.npz:x?s=SECRET"),
        command.json("digest", f"{root}/a.npz?s=SECRET", "--ignore", "x"),
        command.json("compare", f"{root}/a.npz?s=SECRET", tmp_path / "a.npz"),
    ):
        assert "SECRET" not in json.dumps(report)


def test_a_model_folder_is_compared_with_each_file_opened_once(remote, server, tmp_path, command):
    (tmp_path / "model").mkdir()
    files = {f"t{i}": f"model-{i + 1}-of-4.safetensors" for i in range(4)}
    for (tensor, file), part in zip(files.items(), PARTS, strict=True):
        save_file({tensor: part}, tmp_path / "model" / file)
    (tmp_path / "model/model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    np.savez(tmp_path / "same.npz", **dict(zip(files, PARTS, strict=True)))
    np.savez(tmp_path / "other.npz", **dict(zip(files, PARTS[::-1], strict=True)))
    command("compare", f"{remote}/model", tmp_path / "same.npz", "--exact")
    assert_nothing_asked_twice(server)
    command("compare", f"{remote}/model", tmp_path / "other.npz", "--exact", status=1)


def test_parity_reads_rows_from_an_address(remote, tmp_path, command):
    (tmp_path / "rows.jsonl").write_text("<html>Sign in</html>")
    error = command("parity", f"{remote}/rows.jsonl", tmp_path / "rows.jsonl", status=2).stderr
    assert f"{remote}/rows.jsonl is not a run's rows" in error


def test_verifying_fetches_the_rows_and_not_the_payload(remote, server, tmp_path, command):
    command("corpus", "build", "--out", tmp_path / "all/c_0", "--max-series", 256)
    payload = (tmp_path / "all/c_0/series.f16").stat().st_size
    assert command.json("corpus", "verify", f"{remote}/all/c_0")["rows_compared"] == 20
    assert sum(r.sent for r in server.requests) < payload * 20 / 256 + 200_000 < payload / 4
    assert_nothing_asked_twice(server)

    local = sw.corpus.open(tmp_path / "all")
    source = f"{remote}/all/c_0" if remote.startswith("http") else f"{remote}/all"
    corpus = pickle.loads(pickle.dumps(sw.corpus.open(source)))
    assert_same(sw.load(corpus), sw.load(local))
    server.requests.clear()
    assert_same(sw.load(f"{remote}/all/c_0"), sw.load(tmp_path / "all/c_0"))
    assert_nothing_asked_twice(server)


def test_a_bare_repository_is_a_dataset_only_to_verify(server, tmp_path, command):
    command("corpus", "build", "--out", tmp_path, "--max-series", 2)
    command("corpus", "verify", "hf://own/name")
    assert all("/datasets/own/name/" in r.path for r in server.requests)
    server.requests.clear()
    command("info", "hf://own/name")
    assert not any("datasets" in r.path for r in server.requests)


def test_an_open_array_is_pickled_digested_and_resharded_but_not_mapped(remote, tmp_path, command):
    sw.save(tmp_path / "saved", DATA, num_shards=3)
    source = f"{remote}/saved"
    assert_same(pickle.loads(pickle.dumps(sw.open(source)))[[7, 2, 7]], DATA[[7, 2, 7]])
    assert sw.digest(sw.open(source)) == sw.digest(DATA)
    command("reshard", source, tmp_path / "copy")
    assert_same(np.load(tmp_path / "copy/shard_0000.npy"), DATA)
    with refused("cannot be mapped", "network"):
        sw.load(source, mmap=True)


@pytest.mark.parametrize("source", ["c.npy", "fortran.npy", "deflated.npz"])
def test_every_verb_reads_in_few_large_requests(web, server, tmp_path, source):
    array = np.random.default_rng(0).random((12 * 1024, 256), np.float32)
    rows = np.random.default_rng(1).permutation(len(array))[:6000]
    if source == "deflated.npz":
        np.savez_compressed(tmp_path / source, x=array)
    else:
        save_npy(tmp_path / source, array if source == "c.npy" else np.asfortranarray(array))
    address = f"{web}/{source}"
    for check in (
        lambda: assert_same(sw.load(address), array),
        lambda: assert_same(sw.load(address, dtype="float16"), array.astype("float16")),
        lambda: assert_same(sw.load(address, rows=rows), array[rows]),
        lambda: np.testing.assert_equal(sw.digest(sw.open(address)), sw.digest(array)),
    ):
        server.requests.clear()
        check()
        assert len(server.requests) <= 2 * array.nbytes / MIB
        assert sum(r.sent for r in server.requests) < 2.1 * array.nbytes


def test_writing_to_an_address_is_refused_and_makes_no_folder(
    remote, tmp_path, command, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    save_npy(tmp_path / "a.npy", DATA)
    with refused("cannot be written to"):
        sw.save(f"{remote}/out", DATA)
    for arguments in (
        ["write", "--shard-dir"],
        ["read", "a.npy", "--out"],
        ["compare", "a.npy", "a.npy", "--out"],
        ["corpus", "build", "--max-series", 1, "--out"],
    ):
        assert "cannot be written to" in command(*arguments, f"{remote}/o.npy", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]
