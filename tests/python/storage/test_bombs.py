"""Small inputs that expand hugely cost little memory and little CPU time."""

import gzip
import io
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import shardwise as sw
from helpers import (
    assert_same,
    header_text,
    mentions,
    npy_bytes,
    sparse_npy,
)
from scripted_server import Reply, Server

MIB, GIB = 2**20, 2**30


def deflate(head, mebibytes, filler=b"\0"):
    """A deflate stream of `head` and then so many MiB of `filler`. After a full flush no match
    reaches back, so the same compressed bytes serve for each MiB."""
    packer = zlib.compressobj(9, wbits=-15)
    start = packer.compress(head) + packer.flush(zlib.Z_FULL_FLUSH)
    one = packer.compress(filler * MIB) + packer.flush(zlib.Z_FULL_FLUSH)
    return start + one * mebibytes + packer.flush()


def crc_with_zeros(head, mebibytes):
    crc, zeros = zlib.crc32(head), bytes(MIB)
    for _ in range(mebibytes):
        crc = zlib.crc32(zeros, crc)
    return crc


def write_npz(stream, size, crc, names=("x.npy",)):
    """An archive that says of `stream` whatever it is told to. All its names lead to that stream,
    each local header skipping the later ones as its extra field."""
    local, directory = b"", b""
    for index, name in enumerate(names):
        skipped = sum(30 + len(later) for later in names[index + 1 :])
        common = struct.pack("<5H3IH", 20, 0, 8, 0, 0x21, crc, len(stream), size, len(name))
        directory += b"PK\1\2\x14\0" + common + struct.pack("<4H2I", 0, 0, 0, 0, 0, len(local))
        directory += name.encode()
        local += b"PK\3\4" + common + struct.pack("<H", skipped) + name.encode()
    counts = len(names), len(names), len(directory), len(local) + len(stream)
    end = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, *counts, 0)
    Path("bomb.npz").write_bytes(local + stream + directory + end)
    return "bomb.npz"


ZEROS_MIB = 512


def zeros_npz(fortran_order=False, **options):
    """Truthful, and more than twice the memory that the command may use."""
    head = npy_bytes(header_text("|u1", (ZEROS_MIB, MIB), fortran_order))
    size, crc = len(head) + ZEROS_MIB * MIB, crc_with_zeros(head, ZEROS_MIB)
    return write_npz(deflate(head, ZEROS_MIB), size, crc, **options)


def test_an_honest_huge_member_streams_and_is_refused_only_where_it_needs_memory(capped):
    archive = zeros_npz()
    assert zipfile.ZipFile(archive).testzip() is None
    assert mentions(capped("info", archive).stdout, ZEROS_MIB, MIB)
    expected = sw.digest(sparse_npy(Path("zeros.npy"), (ZEROS_MIB, MIB)))
    assert capped("digest", archive).stdout.strip() == expected
    assert capped("read", archive, "--rows", "-1:").stdout
    assert mentions(capped("read", archive, status=2).stderr, "bomb.npz", "memory", "--rows")


def test_a_huge_member_in_fortran_order_is_refused_for_memory(capped):
    archive = zeros_npz(fortran_order=True)
    assert capped("info", archive).stdout
    assert mentions(capped("digest", archive, status=2).stderr, "bomb.npz", "memory")


def test_a_member_is_not_inflated_past_its_declared_size(capped):
    content = io.BytesIO()
    np.save(content, np.arange(3))
    head = content.getvalue()
    archive = write_npz(deflate(head, 32 * 1024), len(head), zlib.crc32(head))
    capped("read", archive, "--out", "out.npy")
    assert_same(np.load("out.npy"), np.load(archive)["x"])


def test_a_size_that_deflate_cannot_reach_is_refused_unread(capped):
    head = npy_bytes(header_text("|u1", (4 * 10**9,)))
    archive = write_npz(deflate(head, 1), len(head) + 4 * 10**9, 0)
    assert mentions(capped("read", archive, status=2).stderr, "bomb.npz", "cannot expand")


def test_a_member_that_is_all_header_is_refused_uninflated(capped):
    head = b"\x93NUMPY\2\0" + struct.pack("<I", 4000 * MIB)
    archive = write_npz(deflate(head, 4000, b" "), len(head) + 4000 * MIB, 0)
    assert mentions(capped("info", archive, status=2).stderr, "bomb.npz", "1 MiB")


def test_members_that_share_their_bytes_are_refused(capped):
    archive = zeros_npz(names=[f"{index}.npy" for index in range(1000)])
    message = capped("compare", archive, archive, status=2).stderr
    assert mentions(message, "bomb.npz", "overlap"), message


@pytest.mark.parametrize("status", [200, 206, 404])
def test_a_reply_in_gzip_is_never_inflated(capped, status):
    head = npy_bytes(header_text("|u1", (8 * GIB,)))
    body = gzip.compress(head) + gzip.compress(bytes(MIB)) * 8192
    headers = {"Content-Encoding": "gzip", "Content-Range": f"bytes 0-{len(body) - 1}/{len(body)}"}
    with Server() as server:
        server.script = lambda *_: Reply(status, dict(headers), body)
        url = f"{server.url}/data.npy"
        message = capped("digest", url, status=2, env={"no_proxy": "*"}).stderr
    assert mentions(message, url, "not exist" if status == 404 else "compressed"), message
