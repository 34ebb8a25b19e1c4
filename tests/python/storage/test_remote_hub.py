"""hf:// against an imitation of the Hub, which sends large files to a second origin."""

import contextlib
import hashlib
import json
import pickle
import re
from urllib.parse import quote, unquote, urlsplit

import pytest

import remote_checks as checks
import shardwise as sw
import torch_files
from helpers import assert_same, mentions, refused
from remote_checks import DATA, PARTS, SHARD_RANGE
from scripted_server import Reply, Server, etag, redirect, send_file
from servers import isolate

TOKEN = "hf_onlyForTheseTests"
REPO = "hf://datasets/ada/set"
FIRST, SECOND = "a" * 40, "b" * 40
LARGE = 10_000
PAGE = 5

RESOLVE = re.compile(r"/((?:datasets/|spaces/)?[^/]+/[^/]+)/resolve/([^/]+)/(.+)")
TREE = re.compile(r"/api/(?:models/)?((?:datasets/|spaces/)?[^/]+/[^/]+)/tree/([^/]+)(?:/(.*))?")
REVISION = re.compile(r"/api/(?:models/)?((?:datasets/|spaces/)?[^/]+/[^/]+)/revision/([^/]+)()")


def error(status, code, headers=()):
    return Reply(status, {"X-Error-Code": code, "X-Error-Message": "No.", **dict(headers)})


class Hub(Server):
    """`files` is the first commit of every repository."""

    def __init__(self, cdn):
        super().__init__()
        self.cdn = cdn
        self.repos = {"datasets/ada/set"}
        self.commits = {FIRST: self.files}
        self.refs = {"main": FIRST}
        self.private = False
        self.signature = "first-signature"
        self.next_page_origin = self.url
        cdn.script = lambda r, _: None if r.query == {"Signature": self.signature} else Reply(403)

    def answer(self, request):
        target = urlsplit(request.target).path
        routes = ((TREE, self.tree), (REVISION, self.revision), (RESOLVE, self.resolve))
        for pattern, route in routes:
            if match := pattern.fullmatch(target):
                repo, revision, path = (unquote(part or "") for part in match.groups())
                locked = self.private and request.headers["Authorization"] != f"Bearer {TOKEN}"
                if repo not in self.repos or locked:
                    return error(401, "RepoNotFound")
                commit = self.refs.get(revision, revision)
                if commit not in self.commits:
                    return error(404, "RevisionNotFound")
                return route(request, commit, f"/{path}")
        return Reply(404)

    def revision(self, request, commit, path):
        return Reply(200, body=json.dumps({"sha": commit}).encode())

    def resolve(self, request, commit, path):
        content = self.commits[commit].get(path)
        if content is None:
            return error(404, "EntryNotFound", {"X-Repo-Commit": commit})
        if len(content) < LARGE:
            reply = send_file(request, content)
        else:
            blob = f"/{hashlib.sha256(content).hexdigest()}"
            self.cdn.files[blob] = content
            reply = redirect(f"{self.cdn.url}{blob}?Signature={self.signature}")
            # As on the Hub, this is not the ETag that the other origin gives.
            reply.headers["X-Linked-Etag"] = f'"{blob[1:]}"'
            reply.headers["X-Linked-Size"] = len(content)
        reply.headers["X-Repo-Commit"] = commit
        return reply

    def tree(self, request, commit, path):
        prefix = path.rstrip("/") + "/"
        recursive = request.query.get("recursive", "").lower() == "true"
        entries = {}
        for name, content in self.commits[commit].items():
            if name.startswith(prefix):
                child, slash, _ = name.removeprefix(prefix).partition("/")
                if slash:
                    entries[prefix + child] = {"type": "directory", "oid": "0" * 40}
                if recursive or not slash:
                    entries[name] = {
                        "type": "file",
                        "size": len(content),
                        "oid": etag(content)[1:-1],
                    }
        if not entries:
            return error(404, "EntryNotFound")
        listing = [{**entry, "path": name[1:]} for name, entry in sorted(entries.items())]
        first = int(request.query.get("cursor", "at=0").removeprefix("at="))
        reply = Reply(200, body=json.dumps(listing[first : first + PAGE]).encode())
        if first + PAGE < len(listing):
            query = f"recursive={str(recursive).lower()}&cursor={quote(f'at={first + PAGE}')}"
            link = f"{self.next_page_origin}{urlsplit(request.target).path}?{query}"
            reply.headers["Link"] = f'<{link}>; rel="next"'
        return reply

    def commit_other_values(self, ref):
        """Points `ref` at a commit in which whole.npy holds -DATA."""
        original = self.files["/whole.npy"]
        changed = original[: -DATA.nbytes] + (-DATA).tobytes()
        self.commits[SECOND] = {**self.files, "/whole.npy": changed}
        self.refs[ref] = SECOND


def tokens(server):
    return {request.headers["Authorization"] for request in server.requests}


@pytest.fixture(autouse=True)
def hub(site, tmp_path, monkeypatch):
    with Server() as cdn, Hub(cdn) as hub:
        hub.publish(site, "")
        isolate(monkeypatch, tmp_path / "home", hub.url)
        yield hub


def test_every_format_is_read():
    checks.check_files(REPO)


def test_every_function_takes_a_folder(tmp_path):
    checks.check_python(f"{REPO}/emb", tmp_path)


def test_every_command_takes_a_folder(command, tmp_path):
    checks.check_commands(command, f"{REPO}/emb/", tmp_path)


@pytest.mark.parametrize("pattern", ["shard_*.npy", SHARD_RANGE])
def test_a_glob_or_a_range_chooses_files(pattern):
    assert_same(sw.load(f"{REPO}/emb/{pattern}"), DATA)


def test_odd_names_are_taken_literally():
    for name in checks.ODD_NAMES:
        assert_same(sw.load(f"{REPO}/odd/{name}/{name}.npy"), checks.odd_array(name))
        assert_same(sw.load(f"{REPO}/odd/{name}"), checks.odd_array(name))


def test_a_hole_in_a_folder_is_named(hub):
    del hub.files["/emb/shard_0007.npy"]
    with refused("shard_0007.npy", kind=sw.Error):
        sw.open(f"{REPO}/emb")


def test_a_saved_folder_is_checked_against_its_manifest(hub, command, tmp_path):
    sw.save(tmp_path / "saved", DATA, num_shards=3)
    hub.publish(tmp_path / "saved", "/saved")
    assert command.json("read", f"{REPO}/saved")["verified"] is True
    del hub.files["/saved/shard_0002.npy"]
    assert mentions(command("info", f"{REPO}/saved", status=2).stderr, "_shardwise.json")


@pytest.mark.parametrize(
    ("address", "repo"),
    [("ada/net", "ada/net"), ("models/ada/net", "ada/net"), ("spaces/ada/app", "spaces/ada/app")],
)
def test_a_repository_without_a_type_is_a_model(hub, address, repo):
    hub.repos = {repo}
    assert_same(sw.load(f"hf://{address}/model.safetensors:x"), DATA)
    assert_same(sw.load(f"hf://{address}/emb"), DATA)


def test_in_corpus_verify_a_repository_without_a_type_is_a_dataset(hub, command, tmp_path):
    folder = checks.build_corpus(command, tmp_path / "c")
    hub.files.clear()
    hub.publish(folder, "")
    hub.publish(folder, "/sub")
    assert command.json("corpus", "verify", "hf://ada/set")["rows_compared"] == 20
    fetched = sum(request.sent for request in hub.requests + hub.cdn.requests)
    assert fetched < (folder / "series.f16").stat().st_size / 10
    command("corpus", "verify", "hf://ada/set/sub")
    checks.check_corpus(command, f"{REPO}/sub", folder)


@pytest.mark.parametrize(
    ("written", "ref"),
    [
        ("v1.0", "v1.0"),
        ("fix%2Frows", "fix/rows"),
        ("refs/pr/12", "refs/pr/12"),
        ("refs/convert/parquet", "refs/convert/parquet"),
        (SECOND, "unused"),
    ],
)
def test_a_revision_chooses_the_commit(hub, written, ref):
    hub.commit_other_values(ref)
    assert_same(sw.load(f"{REPO}@{written}/whole.npy"), -DATA)
    assert_same(sw.load(f"{REPO}/whole.npy"), DATA)
    assert_same(sw.load(f"{REPO}@{written}/emb"), DATA)


def test_an_open_file_stays_at_its_commit_and_the_next_open_does_not(hub):
    array = sw.open(f"{REPO}/whole.npy")
    hub.commit_other_values("main")
    hub.signature = "second-signature"  # So the Hub has to be asked again.
    assert_same(array[:], DATA)
    assert_same(sw.load(f"{REPO}/whole.npy"), -DATA)


def test_a_push_while_a_folder_is_opened_does_not_mix_commits(hub):
    def negated(content, part):
        return content[: len(content) - part.nbytes] + (-part).tobytes()

    names = [f"/emb/shard_{index:04}.npy" for index in range(len(PARTS))]
    hub.commits[SECOND] = {n: negated(hub.files[n], p) for n, p in zip(names, PARTS, strict=True)}

    def push(request, reply):
        if request.path.endswith(".npy"):
            hub.refs["main"] = SECOND

    hub.script = push
    assert_same(sw.load(f"{REPO}/emb"), DATA)


def test_reads_of_an_open_file_spend_none_of_the_hubs_quota(hub):
    array = sw.open(f"{REPO}/whole.npy")
    hub.requests.clear()
    for row in range(1000, 4000, 500):
        assert_same(array[row], DATA[row])
    assert hub.requests == []


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("hf://datasets/ada/absent/whole.npy", ["ada/absent", "private", "HF_TOKEN"]),
        ("hf://datasets/ada/absent/emb", ["ada/absent", "private", "HF_TOKEN"]),
        (f"{REPO}@nope/whole.npy", ["nope", "revision"]),
        (f"{REPO}@nope/emb", ["nope", "revision"]),
        (f"{REPO}@/whole.npy", ["branch", "must follow"]),
        ("hf://datasets/ada", ["OWNER/NAME"]),
        ("hf://", ["OWNER/NAME"]),
    ],
)
def test_a_wrong_address_says_which_part_is_wrong(command, address, words):
    assert mentions(command("info", address, status=2).stderr, *words)


@pytest.mark.parametrize("path", ["absent.npy", "absent", "emb/absent_*.npy"])
def test_a_missing_path_is_not_found(path):
    with refused(f"{REPO}/{path}", kind=FileNotFoundError):
        sw.open(f"{REPO}/{path}")


def test_a_gated_repository_is_called_that(hub):
    hub.script = lambda *_: error(403, "GatedRepo")
    with refused("ada/set", "gated", kind=OSError):
        sw.open(f"{REPO}/whole.npy")


@pytest.mark.parametrize("body", [b"<html>", b"{}", b'[{"type": "file"}]', b"[" * 100_000], ids=len)
def test_a_listing_that_makes_no_sense_is_an_error(hub, body):
    hub.script = lambda request, _: Reply(200, body=body) if "/tree/" in request.path else None
    with refused(f"{REPO}/emb", kind=sw.Error):
        sw.open(f"{REPO}/emb")


def test_a_listing_whose_next_page_is_itself_ends(hub, command):
    def repeat(request, reply):
        reply.headers["Link"] = f'<{hub.url}{request.target}>; rel="next"'
        return Reply(400) if len(hub.requests) > 100 else None

    hub.script = repeat
    command("info", f"{REPO}/emb", status=2)
    assert len(hub.requests) < 100


def test_a_later_page_is_retried(hub):
    failures = [Reply(429), Reply(502)]
    hub.script = lambda r, _: failures.pop() if failures and "cursor" in r.query else None
    assert_same(sw.load(f"{REPO}/emb"), DATA)
    assert not failures


@pytest.mark.parametrize(
    ("variable", "file"),
    [
        ("HF_TOKEN", None),
        ("HUGGING_FACE_HUB_TOKEN", None),
        ("HF_TOKEN_PATH", ""),
        ("HF_HOME", "token"),
        ("XDG_CACHE_HOME", "huggingface/token"),
        ("HOME", ".cache/huggingface/token"),
    ],
)
def test_the_token_is_found_and_goes_to_the_hub_alone(hub, tmp_path, monkeypatch, variable, file):
    hub.private = True
    if file is None:
        monkeypatch.setenv(variable, f" {TOKEN}\n")
    else:
        path = tmp_path / "place" / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(f"{TOKEN}\r\n".encode())
        monkeypatch.setenv(variable, str(tmp_path / "place"))
    assert_same(sw.load(f"{REPO}/emb"), DATA)
    assert tokens(hub) == {f"Bearer {TOKEN}"}
    assert tokens(hub.cdn) == {None}


@pytest.mark.parametrize(
    "settings", [{}, {"HF_TOKEN": ""}, {"HF_TOKEN": TOKEN, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}]
)
def test_no_token_is_sent_if_there_is_none_to_use(hub, command, settings):
    command("read", f"{REPO}/emb", env=settings)
    assert tokens(hub) == {None}


def test_a_line_break_in_a_token_adds_no_header(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", f"{TOKEN}\r\nX-Added: 1")
    with contextlib.suppress(sw.Error):
        sw.open(f"{REPO}/whole.npy")
    assert all("X-Added" not in request.headers for request in hub.requests)


def test_a_renamed_repository_is_followed_with_the_token(hub, monkeypatch):
    def rename(request, reply):
        moved = request.target.replace("/ada/old/", "/ada/set/")
        return redirect(moved, 307) if moved != request.target else None

    hub.private, hub.script = True, rename
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("HF_ENDPOINT", f"{hub.url}//")
    assert_same(sw.load("hf://datasets/ada/old/emb"), DATA)


def test_a_next_page_on_another_origin_gets_no_token(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with Server() as mirror:
        mirror.answer = hub.answer
        hub.next_page_origin = mirror.url
        assert_same(sw.load(f"{REPO}/emb"), DATA)
        assert tokens(mirror) == {None}


def test_neither_token_nor_signature_is_shown_or_pickled(hub, command, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    address = f"{REPO}/whole.npy"
    array = sw.open(address)
    shown = [repr(array), repr(array.shards), str(pickle.dumps(array)), command("info", address)]

    hub.cdn.script = lambda request, _: Reply(403, body=request.target.encode())
    shown.append(command("read", address, "--json", status=2))
    echo = {"X-Error-Message": f"Invalid token {TOKEN}"}
    hub.script = lambda *_: Reply(401, echo, json.dumps(echo).encode())
    shown.append(command("read", address, "--json", status=2))
    assert TOKEN not in str(shown)
    assert hub.signature not in str(shown)


def test_a_key_follows_a_folder_of_any_kind(hub, tmp_path):
    torch_files.save_rows(tmp_path / "run" / "step", *PARTS)
    torch_files.save({"w": DATA, "b": DATA[0]}, tmp_path / "run" / "last.pt")
    hub.publish(tmp_path / "run", "/run")
    assert sw.compare(f"{REPO}/run", {"step/w": DATA, "last.pt:w": DATA, "last.pt:b": DATA[0]})
    for source in ("run/step/:w", "run/:step/w", "run/:last.pt:w", "run/last.pt:w"):
        assert_same(sw.load(f"{REPO}/{source}"), DATA)
