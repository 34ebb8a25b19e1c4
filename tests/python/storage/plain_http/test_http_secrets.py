"""Redirects are followed, and no secret goes to another origin or into a message."""

import base64
import subprocess

import pytest

import shardwise as sw
from helpers import assert_same, refused
from remote_checks import DATA, SOME_ROWS
from scripted_server import Reply, redirect

SECRET = "hunter2hunter2"


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
@pytest.mark.parametrize("location", ["/whole.npy?v=a%2Fb", "../whole.npy?v=a%2Fb"])
def test_a_relative_redirect_is_followed_with_its_query(server, status, location):
    server.script = lambda r, _: redirect(location, status) if r.path == "/old/a.npy" else None
    assert_same(sw.load(f"{server.url}/old/a.npy"), DATA)
    assert {r.target for r in server.asked_for("whole.npy")} == {"/whole.npy?v=a%2Fb"}


def test_a_loop_of_redirects_ends(server, url):
    server.script = lambda *_: redirect(f"/{len(server.requests)}.npy")
    with refused(url, "redirect", kind=sw.Error):
        sw.open(url)
    assert len(server.requests) <= 21


def test_a_redirect_to_a_local_file_is_refused(server, url, site):
    server.script = lambda *_: redirect((site / "whole.npy").as_uri())
    with refused(url, "redirect", kind=sw.Error):
        sw.open(url)


def test_a_signed_address_that_expires_is_resolved_again(server, other, url):
    valid = ["first"]
    server.script = lambda *_: redirect(f"{other.url}/whole.npy?signature={valid[0]}")
    other.script = lambda r, _: None if r.query["signature"] in valid else Reply(403)
    array = sw.open(url)
    valid[0] = "second"
    assert_same(array[:], DATA)

    server.script = lambda *_: redirect(f"{other.url}/whole.npy?signature={SECRET}")
    valid.clear()
    with refused(url, 403, kind=OSError) as caught:
        array[SOME_ROWS]
    assert SECRET not in str(caught.value)


def test_a_password_goes_to_its_own_origin_alone(server, other, url):
    server.script = lambda *_: redirect(f"{other.url}/whole.npy")
    assert_same(sw.load(url.replace("//", f"//me:{SECRET}@")), DATA)
    basic = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert {request.headers["Authorization"] for request in server.requests} == {basic}
    assert {request.headers["Authorization"] for request in other.requests} == {None}


def test_a_plain_address_gets_no_token_or_key(server, other, monkeypatch):
    for name in ("HF_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, SECRET)
    sw.load(f"{other.url}/whole.npy")
    assert all(SECRET not in str(request.headers) for request in other.requests)


@pytest.mark.parametrize("name", ["whole.npy", "absent.npy", "emb/README.md", "stored.npz", "emb/"])
def test_a_password_or_a_query_is_in_no_output(server, command, site, tmp_path, name):
    address = f"{server.url}/{name}?signature={SECRET}".replace("//", f"//me:{SECRET}@")
    reports = ("--out", tmp_path / "r.json", "--html", tmp_path / "r.html")
    for arguments in (
        ("info", address),
        ("read", address, "--json"),
        ("read", address, "--rows", "0:1"),
        ("compare", address, site / "whole.npy", *reports),
        ("corpus", "verify", address, "--json"),
    ):
        result = subprocess.run(command.argv(*arguments), capture_output=True, text=True)
        assert result.returncode in (0, 1, 2)
        assert SECRET not in result.stdout + result.stderr, arguments
    assert all(SECRET not in path.read_text() for path in tmp_path.glob("r.*"))


def test_a_query_is_sent_but_is_not_in_an_arrays_names(server, url):
    server.script = lambda r, _: None if r.query == {"key": f"{SECRET}:*"} else Reply(403)
    array = sw.open(f"{url}?key={SECRET}:*")
    assert_same(array[:], DATA)
    assert SECRET not in repr(array.shards)


@pytest.mark.parametrize("words", [("x.npy", "http://{}"), ("htps://{}",)])
def test_a_password_or_a_query_is_not_in_a_usage_error(command, words):
    address = f"me:{SECRET}@127.0.0.1/a.npy?key={SECRET}"
    ended = command("info", *(word.format(address) for word in words), status=2)
    assert "127.0.0.1/a.npy" in ended.stderr
    assert SECRET not in ended.stderr


def test_a_password_or_a_query_is_not_in_an_arrays_repr(url):
    assert SECRET not in repr(sw.open(f"{url}?key={SECRET}".replace("//", f"//me:{SECRET}@")))
