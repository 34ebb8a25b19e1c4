"""Which replies are believed, and which show that a file has changed."""

import gzip

import pytest

import shardwise as sw
from helpers import assert_same, refused
from remote_checks import DATA, SOME_ROWS, npy
from scripted_server import Reply, etag, send_file
from servers import RETRIES

# Replies that are odd, but enough


def ignore_the_range(request, reply):
    del request.headers["Range"]
    return send_file(request, npy(DATA))


def call_a_range_200(request, reply):
    reply.status = 200


def give_no_etag(request, reply):
    reply.headers["ETag"] = None


def give_a_weak_etag(request, reply):
    if "If-Match" in request.headers:
        return Reply(412)  # A weak tag never matches.
    reply.headers["ETag"] = 'W/"1"'
    return None


def end_by_closing(request, reply):
    reply.headers.update({"Content-Length": None, "Connection": "close"})


def send_chunks(request, reply):
    pieces = [reply.body[at : at + 5000] for at in range(0, len(reply.body), 5000)]
    reply.body = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""])
    reply.headers.update({"Content-Length": None, "Transfer-Encoding": "chunked"})


def use_lower_case(request, reply):
    reply.headers = {name.lower(): value for name, value in reply.headers.items()}


@pytest.mark.parametrize(
    "quirk",
    [
        ignore_the_range,
        call_a_range_200,
        give_no_etag,
        give_a_weak_etag,
        end_by_closing,
        send_chunks,
        use_lower_case,
    ],
)
def test_a_server_with_a_quirk_gives_the_right_values(server, url, quirk):
    server.script = quirk
    assert_same(sw.load(url, threads=3), DATA)
    assert_same(sw.open(url)[[3999, 5, 2000]], DATA[[3999, 5, 2000]])


# Replies that must not be believed


def shift_the_range(request, reply):
    first, end = request.span(len(npy(DATA)))
    reply.headers["Content-Range"] = f"bytes {first + 4}-{end + 3}/{len(npy(DATA))}"
    reply.body = npy(DATA)[first + 4 : end + 4]


def omit_the_range(request, reply):
    reply.headers["Content-Range"] = None


def garble_the_range(request, reply):
    reply.headers["Content-Range"] = "bytes 9-x/99999999999999999999999"


def send_a_part_as_the_whole(request, reply):
    reply.status, reply.headers["Content-Range"] = 200, None


def send_nothing(request, reply):
    reply.body = b""


def send_too_much(request, reply):
    reply.body = b"junk" + reply.body


def compress(request, reply):
    reply.body = gzip.compress(reply.body, 0)[: len(reply.body)]
    reply.headers["Content-Encoding"] = "gzip"


def send_a_page(request, reply):
    return Reply(200, {"Content-Type": "text/html"}, b"<h1>Back soon</h1>")


@pytest.mark.parametrize(
    "lie",
    [
        shift_the_range,
        omit_the_range,
        garble_the_range,
        send_a_part_as_the_whole,
        send_nothing,
        send_too_much,
        compress,
        send_a_page,
    ],
)
def test_a_reply_that_is_not_what_was_asked_for_is_an_error(server, url, array, lie):
    server.script = lie
    with refused(url, kind=sw.Error):
        array[SOME_ROWS]
    assert len(server.requests) <= 1 + RETRIES


def test_a_server_that_always_compresses_is_refused_for_that(server, url):
    server.script = lambda *_: Reply(200, {"Content-Encoding": "gzip"}, gzip.compress(npy(DATA), 1))
    with refused(url, "compressed", kind=sw.Error):
        sw.open(url)


# Files that change


@pytest.mark.parametrize("evidence", ["If-Match", "ETag", "Last-Modified", "size"])
def test_a_file_that_changes_is_an_error(server, url, evidence):
    def describe(request, reply):
        content = server.files["/whole.npy"]
        if evidence != "If-Match":
            del request.headers["If-Match"], request.headers["If-Range"]
            reply = send_file(request, content)
        if evidence in ("Last-Modified", "size"):
            reply.headers["ETag"] = None
        if evidence == "Last-Modified":
            second = int(content != npy(DATA))
            reply.headers["Last-Modified"] = f"Mon, 01 Jan 2024 00:00:0{second} GMT"
        return reply

    server.script = describe
    array = sw.open(url)
    assert_same(array[SOME_ROWS], DATA[SOME_ROWS])
    server.files["/whole.npy"] = npy(-DATA) + (b"\0" if evidence == "size" else b"")
    with refused(url, "changed", kind=sw.Error):
        array[3000]


def test_the_halves_of_two_versions_are_never_joined(server, url, array):
    def drop_and_replace(request, reply):
        reply.cut_at = 1000
        server.files["/whole.npy"] = npy(-DATA)

    server.fail(1, drop_and_replace)
    with refused(url, "changed", kind=sw.Error):
        array[SOME_ROWS]


def test_a_file_that_vanishes_is_an_error(server, url, array):
    del server.files["/whole.npy"]
    with refused(url, kind=sw.Error):
        array[SOME_ROWS]


def test_replicas_need_only_agree_on_the_etag(server, array):
    def replica(request, reply):
        reply.headers["Last-Modified"] = f"Mon, 01 Jan 2024 00:00:{len(server.requests):02} GMT"
        assert reply.headers["ETag"] == etag(npy(DATA))

    server.script = replica
    assert_same(sw.load(array.shards[0].name), DATA)
