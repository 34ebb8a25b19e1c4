"""A scripted web server that has the site's files."""

import pytest

import shardwise as sw
from scripted_server import Server
from servers import isolate


@pytest.fixture(autouse=True)
def server(site, tmp_path, monkeypatch):
    with Server() as server:
        server.publish(site, "")
        isolate(monkeypatch, tmp_path / "home", server.url)
        yield server


@pytest.fixture
def other(server):
    """Another origin with the same files."""
    with Server() as other:
        other.files = server.files
        yield other


@pytest.fixture
def url(server):
    return f"{server.url}/whole.npy"


@pytest.fixture
def array(server, url):
    """An open file, and an empty record of requests."""
    array = sw.open(url, threads=1)
    server.requests.clear()
    return array
