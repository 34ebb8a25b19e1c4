"""s3:// against an imitation of S3, for what a real server does not show: which keys signed."""

import hashlib
import hmac
import re
from urllib.parse import quote, quote_plus
from xml.sax.saxutils import escape

import pytest

import remote_checks as checks
import shardwise as sw
from helpers import assert_same, mentions, refused
from remote_checks import DATA
from scripted_server import Reply, Server, redirect
from servers import ACCESS_KEY, SECRET_KEY, isolate

FILE = "s3://bucket/whole.npy"
SESSION = "session/token+of=the+tests"
PAGE = 5
AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(\w+)/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)"
)


def error(status, code, detail=""):
    text = f"<Error><Code>{code}</Code><Message>No.</Message>{detail}</Error>"
    return Reply(status, body=text.encode())


def signature(request, scope, signed):
    """Signature Version 4, from the decoded request, as Amazon computes it."""
    query = "&".join(f"{k}={quote(v, safe='')}" for k, v in sorted(request.query.items()))
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in signed.split(";"))
    body = hashlib.sha256().hexdigest()
    canonical = "\n".join([request.method, quote(request.path), query, headers, signed, body])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])
    key = f"AWS4{SECRET_KEY}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


class S3(Server):
    def __init__(self):
        super().__init__()
        self.public = False
        self.signers = set()
        """The (access key, region, session token) of each correctly signed request."""

    def answer(self, request):
        if refusal := self.authorise(request):
            return refusal
        bucket, _, key = request.path[1:].partition("/")
        if bucket != "bucket":
            return error(404, "NoSuchBucket")
        if not key:
            return self.list(request.query)
        return super().answer(request) if request.path in self.files else error(404, "NoSuchKey")

    def authorise(self, request):
        if "Authorization" not in request.headers:
            return None if self.public else error(403, "AccessDenied")
        key, scope, signed, given = AUTHORIZATION.fullmatch(
            request.headers["Authorization"]
        ).groups()
        if request.headers["x-amz-content-sha256"] != hashlib.sha256().hexdigest():
            return error(400, "InvalidRequest")
        amazons = {name.lower() for name in request.headers if name.lower().startswith("x-amz-")}
        if not amazons <= set(signed.split(";")) or given != signature(request, scope, signed):
            # Amazon's reply repeats the request, session token and all.
            echo = f"<CanonicalRequest>{request.headers}</CanonicalRequest>"
            return error(403, "SignatureDoesNotMatch", echo)
        self.signers.add((key, scope.split("/")[1], request.headers["x-amz-security-token"]))
        return None

    def list(self, query):
        assert (query["list-type"], query["delimiter"]) == ("2", "/")
        prefix = query.get("prefix", "")
        encoded = query.get("encoding-type") == "url"
        spell = (lambda key: quote_plus(key, safe="/")) if encoded else escape
        entries = {}
        for key in sorted(path.removeprefix("/bucket/") for path in self.files):
            if key.startswith(prefix):
                child, slash, _ = key.removeprefix(prefix).partition("/")
                name = spell(prefix + child + slash)
                folder = f"<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>"
                entries[name] = folder if slash else f"<Contents><Key>{name}</Key></Contents>"
        first = int(query.get("continuation-token", "1/+=0").removeprefix("1/+="))
        more = first + PAGE < len(entries)
        parts = [f"<Prefix>{spell(prefix)}</Prefix><IsTruncated>{str(more).lower()}</IsTruncated>"]
        if encoded:
            parts.append("<EncodingType>url</EncodingType>")
        if more:
            parts.append(f"<NextContinuationToken>1/+={first + PAGE}</NextContinuationToken>")
        parts += list(entries.values())[first : first + PAGE]
        text = f'<?xml version="1.0"?>\n<ListBucketResult>{"".join(parts)}</ListBucketResult>'
        return Reply(200, body=text.encode())


@pytest.fixture(autouse=True)
def s3(site, tmp_path, monkeypatch):
    with S3() as s3:
        s3.publish(site, "/bucket")
        isolate(monkeypatch, tmp_path, s3.url)
        (tmp_path / ".aws").mkdir()
        yield s3


@pytest.fixture
def keys(s3, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)


def profile(name, key, **more):
    settings = {"aws_access_key_id": key, "aws_secret_access_key": SECRET_KEY, **more}
    return f"[{name}]\n" + "".join(f"{name} = {value}\n" for name, value in settings.items())


def test_a_folder_of_several_pages_is_signed_as_amazon_requires(s3, keys):
    s3.files["/bucket/emb/"] = b""  # The console marks a folder so.
    assert_same(sw.load("s3://bucket/emb"), DATA)
    assert s3.signers == {(ACCESS_KEY, "us-east-1", None)}
    assert sum("continuation-token" in request.query for request in s3.requests) == 3


def test_odd_keys_are_taken_literally(keys):
    for name in checks.ODD_NAMES:
        assert_same(sw.load(f"s3://bucket/odd/{name}/{name}.npy"), checks.odd_array(name))
        assert_same(sw.load(f"s3://bucket/odd/{name}"), checks.odd_array(name))


def test_without_keys_requests_are_unsigned(s3):
    with refused(FILE, "AWS_ACCESS_KEY_ID", kind=OSError):
        sw.open(FILE)
    s3.public = True
    assert_same(sw.load("s3://bucket/emb"), DATA)
    assert all("Authorization" not in request.headers for request in s3.requests)


@pytest.mark.parametrize("variable", ["AWS_REGION", "AWS_DEFAULT_REGION"])
def test_the_region_and_the_session_token_are_signed(s3, keys, monkeypatch, variable):
    monkeypatch.setenv(variable, "eu-north-1")
    monkeypatch.setenv("AWS_SESSION_TOKEN", SESSION)
    assert_same(sw.load(FILE), DATA)
    assert s3.signers == {(ACCESS_KEY, "eu-north-1", SESSION)}


@pytest.mark.parametrize(
    ("settings", "signer"),
    [
        ({}, ("DEFAULT", "eu-west-1", None)),
        ({"AWS_PROFILE": "work"}, ("WORK", "ap-south-1", SESSION)),
        ({"AWS_PROFILE": "configured"}, ("CONFIGURED", "us-east-1", None)),
        ({"AWS_PROFILE": "work", "AWS_REGION": "sa-east-1"}, ("WORK", "sa-east-1", SESSION)),
        ({"AWS_SHARED_CREDENTIALS_FILE": "elsewhere"}, ("ELSEWHERE", "eu-west-1", None)),
        ({"AWS_CONFIG_FILE": "elsewhere"}, ("DEFAULT", "us-west-2", None)),
        (
            {"AWS_ACCESS_KEY_ID": "VARIABLE", "AWS_SECRET_ACCESS_KEY": SECRET_KEY},
            ("VARIABLE", "eu-west-1", None),
        ),
    ],
)
def test_variables_come_before_the_profile(s3, command, tmp_path, settings, signer):
    work = profile("work", "WORK", aws_session_token=SESSION)
    (tmp_path / ".aws/credentials").write_text(work + profile("default", "DEFAULT"))
    regions = "[default]\nregion = eu-west-1\n[profile work]\nregion = ap-south-1\n"
    (tmp_path / ".aws/config").write_text(regions + profile("profile configured", "CONFIGURED"))
    (tmp_path / "elsewhere").write_text(profile("default", "ELSEWHERE", region="us-west-2"))
    if "AWS_SHARED_CREDENTIALS_FILE" in settings:
        (tmp_path / "elsewhere").write_text(profile("default", "ELSEWHERE"))
    command("info", FILE, env=settings, cwd=tmp_path)
    assert s3.signers == {signer}


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace(" = ", "=").rstrip(),
        lambda text: text.replace("\n", " \t\n\n# aws_access_key_id = OLD\n; a note\n"),
        lambda text: text.replace("aws_access_key_id", "AWS_ACCESS_KEY_ID"),
        lambda text: "\ufeff" + text,
    ],
    ids=["crlf", "tight", "comments", "upper case", "byte order mark"],
)
def test_a_credentials_file_is_read_as_people_write_it(s3, tmp_path, respell):
    (tmp_path / ".aws/credentials").write_bytes(respell(profile("default", "MINE")).encode())
    sw.open(FILE)
    assert s3.signers == {("MINE", "us-east-1", None)}


@pytest.mark.parametrize(
    ("settings", "named"),
    [({"AWS_PROFILE": "typo"}, "typo"), ({"AWS_ACCESS_KEY_ID": "HALF"}, "AWS_SECRET_ACCESS_KEY")],
)
def test_incomplete_credentials_are_an_error_and_not_an_unsigned_read(s3, command, settings, named):
    s3.public = True
    assert named in command("info", FILE, status=2, env=settings).stderr


def test_the_endpoint_for_s3_comes_before_the_general_one(s3, keys, monkeypatch):
    with Server() as general:
        monkeypatch.setenv("AWS_ENDPOINT_URL", general.url)
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"{s3.url}/")
        assert_same(sw.load(FILE), DATA)
        assert general.requests == []


@pytest.mark.parametrize("address", [FILE, "s3://bucket/emb"])
def test_a_wrong_secret_is_reported_without_any_secret(keys, command, address):
    settings = {"AWS_SECRET_ACCESS_KEY": "mistyped-secret", "AWS_SESSION_TOKEN": SESSION}
    result = command("read", address, "--json", status=2, env=settings)
    assert mentions(result.stderr, address, "SignatureDoesNotMatch")
    assert not any(secret in result.stdout + result.stderr for secret in settings.values())


def test_a_missing_bucket_is_told_from_a_missing_key(keys):
    with refused("s3://bucket/absent.npy", kind=FileNotFoundError):
        sw.open("s3://bucket/absent.npy")
    with refused("s3://pail", "bucket", kind=sw.Error):
        sw.open("s3://pail/whole.npy")


def test_a_redirect_takes_no_signature_or_session_token_along(s3, keys, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", SESSION)
    with Server() as other:
        other.files = s3.files
        s3.script = lambda request, _: redirect(other.url + request.target, 307)
        assert_same(sw.load(FILE), DATA)
        sent = "".join(str(request.headers) for request in other.requests)
    assert SESSION not in sent
    assert ACCESS_KEY not in sent


def test_slow_down_is_retried(s3, keys):
    s3.fail(2, lambda *_: error(503, "SlowDown"))
    assert_same(sw.load("s3://bucket/emb/"), DATA)


@pytest.mark.parametrize(
    "damage",
    [
        lambda body: body[: len(body) // 2],
        lambda body: re.sub(rb"<Next.*Token>", b"", body),
        lambda body: re.sub(rb"\+=\d+", b"+=5", body),
        lambda body: b"<html>Welcome</html>",
    ],
    ids=["cut short", "no token", "the same token", "a page"],
)
def test_a_broken_listing_is_an_error_and_not_fewer_shards(s3, keys, damage):
    def script(request, reply):
        if "continuation-token" in request.query:
            reply.body = damage(reply.body)
        return Reply(400) if len(s3.requests) > 100 else None

    s3.script = script
    with refused("s3://bucket/emb", kind=sw.Error):
        sw.open("s3://bucket/emb")
    assert len(s3.requests) < 100
