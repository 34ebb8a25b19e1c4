"""What an http:// address may name, and what it cannot be used for."""

from urllib.parse import quote

import numpy as np
import pytest

import remote_checks as checks
import shardwise as sw
from helpers import assert_same, mentions, refused
from remote_checks import DATA, PARTS, SHARD_RANGE, npy


def test_every_format_is_read(server):
    checks.check_files(server.url)


def test_every_function_takes_a_range_of_addresses(server, tmp_path):
    checks.check_python(f"{server.url}/emb/{SHARD_RANGE}", tmp_path)


def test_every_command_takes_a_range_of_addresses(server, command, tmp_path):
    checks.check_commands(command, f"{server.url}/emb/{SHARD_RANGE}", tmp_path)


def test_a_list_may_mix_addresses_ranges_and_paths(server, site):
    emb = f"{server.url}/emb"
    sources = [
        f"{emb}/shard_0005.npy",
        site / "emb/shard_0001.npy",
        emb + "/shard_{0009..0011}.npy",
    ]
    assert_same(sw.load(sources), np.concatenate([PARTS[i] for i in (5, 1, 9, 10, 11)]))


def test_a_range_without_leading_zeros_is_not_padded(server):
    server.files.update({f"/p{i}.npy": npy(DATA[i : i + 1]) for i in range(8, 12)})
    assert_same(sw.load(server.url + "/p{8..11}.npy"), DATA[8:12])


def test_a_file_missing_from_a_range_is_named_and_not_retried(server):
    del server.files["/emb/shard_0007.npy"]
    with refused("emb/shard_0007.npy", kind=FileNotFoundError):
        sw.load(f"{server.url}/emb/{SHARD_RANGE}")
    assert len(server.asked_for("shard_0007.npy")) == 1


@pytest.mark.parametrize("path", ["/emb/", "/emb/*.npy"])
def test_a_folder_or_a_glob_is_refused_with_the_form_to_use(server, command, path):
    assert mentions(command("info", server.url + path, status=2).stderr, "{0", "..")


def test_an_address_is_sent_as_it_was_encoded(server):
    for name in checks.ODD_NAMES:
        assert_same(sw.load(server.url + quote(f"/odd/{name}/{name}.npy")), checks.odd_array(name))


def test_an_address_cannot_be_mapped(url):
    with refused("whole.npy", "map"):
        sw.load(url, mmap=True)


def test_an_address_cannot_be_written(url, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with refused("s3://"):
        sw.save("s3://bucket/new", DATA)
    command("reshard", url, "s3://bucket/new", status=2)
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


@pytest.mark.parametrize("content", [b"", b"<!DOCTYPE html>", npy(DATA)[:-1]], ids=len)
def test_what_is_not_an_array_is_refused_by_its_address(server, url, content):
    server.files["/whole.npy"] = content
    with refused(url):
        sw.load(url)
