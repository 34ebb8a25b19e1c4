"""Addresses against real servers: nginx, and rclone as an S3 that checks signatures."""

import os
from urllib.parse import quote

import numpy as np
import pytest

import remote_checks as checks
import shardwise as sw
from helpers import assert_same, mentions, refused, save_npy, save_shards
from remote_checks import DATA, SHARD_RANGE
from servers import ACCESS_KEY, SECRET_KEY, isolate, nginx_serving, s3_serving

pytestmark = pytest.mark.large


@pytest.fixture(scope="module")
def running_nginx(site, tmp_path_factory):
    with nginx_serving(site, tmp_path_factory.mktemp("nginx")) as server:
        yield server


@pytest.fixture(scope="module")
def running_s3(site, tmp_path_factory):
    with s3_serving(site.parent, tmp_path_factory.mktemp("rclone")) as endpoint:
        yield endpoint


@pytest.fixture
def nginx(running_nginx, tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path / "home", running_nginx.http)
    monkeypatch.setenv("SSL_CERT_FILE", str(running_nginx.authority))
    running_nginx.take_log()
    return running_nginx


@pytest.fixture
def s3(running_s3, tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path / "home", running_s3)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    return "s3://bucket"


@pytest.fixture(params=["http", "https", "s3"])
def base(request):
    """The address of the site's root."""
    if request.param == "s3":
        return request.getfixturevalue("s3")
    return getattr(request.getfixturevalue("nginx"), request.param)


@pytest.fixture
def corpus(site, command):
    folder = site / "corpus"
    return folder if folder.exists() else checks.build_corpus(command, folder)


def shards(base):
    return f"{base}/emb" if base.startswith("s3") else f"{base}/emb/{SHARD_RANGE}"


def test_every_format_is_read(base):
    checks.check_files(base)


def test_every_function_takes_addresses(base, tmp_path):
    checks.check_python(shards(base), tmp_path)


def test_every_command_takes_addresses(base, command, tmp_path):
    checks.check_commands(command, shards(base), tmp_path)


def test_a_corpus_shard_is_verified_and_read(base, command, corpus):
    checks.check_corpus(command, f"{base}/corpus", corpus)


def test_odd_names_are_read(base):
    spell = str if base.startswith("s3") else quote
    for name in checks.ODD_NAMES:
        assert_same(sw.load(base + spell(f"/odd/{name}/{name}.npy")), checks.odd_array(name))


def test_a_missing_file_is_not_found(base):
    with refused(f"{base}/absent.npy", kind=FileNotFoundError):
        sw.open(f"{base}/absent.npy")


def test_a_file_that_is_replaced_is_an_error(base, site):
    path = save_npy(site / "replaced.npy", DATA)
    os.utime(path, (0, 1e9))  # nginx's ETag counts whole seconds.
    array = sw.open(f"{base}/{path.name}")
    save_npy(path, -DATA)
    with refused(path.name, "changed", kind=sw.Error):
        array[:]


def test_verifying_twenty_rows_leaves_the_payload_on_the_server(nginx, command, corpus):
    assert command.json("corpus", "verify", f"{nginx.https}/corpus")["rows_compared"] == 20
    fetched = [size for path, size in nginx.take_log() if path.endswith("series.f16")]
    assert 10 <= sum(fetched) / checks.CORPUS_ROW_BYTES <= 40


@pytest.mark.parametrize("location", ["no-ranges", "gzip", "to-https"])
def test_other_configurations_give_the_same_values(nginx, location):
    checks.check_files(f"{nginx.http}/{location}")


def test_a_redirect_from_https_to_http_is_not_followed(nginx):
    with refused("whole.npy", "redirect", kind=sw.Error):
        sw.open(f"{nginx.https}/to-http/whole.npy")
    assert [path for path, _ in nginx.take_log()] == ["/to-http/whole.npy"]


def test_a_certificate_from_an_unknown_authority_is_refused(nginx, command, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    result = command("info", f"{nginx.https}/whole.npy", status=2)
    assert mentions(result.stderr, nginx.https, "certificate")
    assert nginx.take_log() == []


def test_a_certificate_for_another_host_is_refused(nginx):
    with refused(nginx.misnamed, "certificate", "name", kind=OSError):
        sw.open(f"{nginx.misnamed}/whole.npy")


@pytest.mark.parametrize("variable", ["CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"])
def test_other_tools_variables_name_the_authority_too(nginx, monkeypatch, variable):
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.setenv(variable, str(nginx.authority))
    assert_same(sw.load(f"{nginx.https}/whole.npy"), DATA)


def test_a_folder_of_more_than_a_thousand_keys_is_read_whole(s3, tmp_path, monkeypatch):
    save_shards(tmp_path / "root/bucket/many a+b=c", np.split(DATA[:1100], 1100))
    with s3_serving(tmp_path / "root", tmp_path, cached=True) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        assert_same(sw.load(f"{s3}/many a+b=c"), DATA[:1100])


def test_folders_with_odd_names_and_globs_are_listed(s3):
    for name in checks.ODD_NAMES:
        assert_same(sw.load(f"{s3}/odd/{name}/"), checks.odd_array(name))
    assert_same(sw.load(f"{s3}/emb/shard_000[01].npy"), DATA[:700])


@pytest.mark.parametrize("path", ["whole.npy", "emb"])
def test_a_wrong_secret_is_refused_and_not_shown(s3, command, path):
    wrong = {"AWS_SECRET_ACCESS_KEY": "mistyped-secret"}
    result = command("info", f"{s3}/{path}", "--json", status=2, env=wrong)
    assert mentions(result.stderr, f"{s3}/{path}", "SignatureDoesNotMatch")
    assert "mistyped-secret" not in result.stdout + result.stderr


def test_keys_come_from_a_profile_and_a_session_token_is_signed(s3, tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with refused(s3, kind=OSError):
        sw.open(f"{s3}/emb")
    (tmp_path / "home/.aws").mkdir()
    (tmp_path / "home/.aws/credentials").write_text(
        f"[work]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"
        "aws_session_token = a/b+c=\n"
    )
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert_same(sw.load(f"{s3}/emb"), DATA)


def test_a_public_bucket_needs_no_keys(site, tmp_path, monkeypatch):
    with s3_serving(site.parent, tmp_path, signed=False) as endpoint:
        isolate(monkeypatch, tmp_path / "home", endpoint)
        assert_same(sw.load("s3://bucket/emb"), DATA)


def test_a_tensor_of_a_public_model_is_what_the_hubs_own_client_downloads(monkeypatch):
    """The one test that leaves this machine."""
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    hub = pytest.importorskip("huggingface_hub")
    safetensors = pytest.importorskip("safetensors")
    repo, key = (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "pre_classifier.weight",
    )
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(repo, "model.safetensors"), token=False)
        path = hub.hf_hub_download(repo, "model.safetensors", token=False)
    except Exception as error:  # Its type depends on the client's version and HTTP library.
        pytest.skip(f"the Hub is out of reach: {type(error).__name__}")
    with safetensors.safe_open(path, "numpy") as model:
        assert_same(sw.load(f"hf://{repo}/model.safetensors:{key}"), model.get_tensor(key))
