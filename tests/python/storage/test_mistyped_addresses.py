"""An address that is taken for a path keeps its secrets too. Nothing here is connected to."""

import traceback
from pathlib import Path

import numpy as np
import pytest

import shardwise as sw
from helpers import names_in

REST = "me:hunter2@127.0.0.1:1/a.npy?sig=abc123"
MISTYPED = [
    f" https://{REST}",
    f"\thttps://{REST}",
    f'"https://{REST}"',
    f"'HTTPS://{REST}'",
    f"https:/{REST}",
    f"https//{REST}",
    f"htps://{REST}",
    f" s3://KEY:hunter2/{'x' * 80}@bucket/a.npy",
    " https://me:123/hunter2@127.0.0.1:1/a.npy",
    REST,
]
COMMANDS = [
    "info {}",
    "read {}",
    "read a.npy --out {}",
    "read a.npy --settings {}",
    "read a.npy --rows={}",
    "digest a.npy {}",
    "reshard a.npy {}",
    "compare a.npy {}",
    "compare a.npy a.npy --html {}",
    "parity {} {}",
    "write --shard-dir {}",
    "corpus build --max-series 1 --out {}",
    "corpus build --recipe {}",
    "corpus verify {}",
    "sweep run {} --list",
    "sweep load {} --list",
    "sweep load a.npy --output {}",
    "sweep mlp --plans {} --list",
]
CALLS = {
    "load": sw.load,
    "open": sw.open,
    "a list": lambda address: sw.open(["a.npy", address]),
    "digest": sw.digest,
    "compare": lambda address: sw.compare("a.npy", address),
    "save": lambda address: sw.save(address, np.ones(3)),
    "record": lambda address: sw.Recorder(address).__enter__(),
    "null": lambda address: sw.load(f"{address}\0"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.ones(3))
    yield
    assert names_in(tmp_path) == ["a.npy"]


def has_secret(text):
    return "hunter2" in text or "abc123" in text


@pytest.mark.parametrize("address", MISTYPED)
def test_no_command_prints_them(command, address):
    for line in COMMANDS:
        result = command(*(word.format(address) for word in line.split()), "--json", status=2)
        assert not has_secret(result.stdout + result.stderr), line
    for flags in [[], ["--json"]]:
        assert not has_secret(command("clean", "--shard-dir", address, *flags).stdout)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_no_python_error_has_them(call):
    for address in [*MISTYPED, Path(f"https://{REST}")]:
        with pytest.raises(sw.Error) as caught:
            call(address)
        error = caught.value
        assert not has_secret("".join(traceback.format_exception(error)) + repr(error)), address
        assert not has_secret(getattr(error, "filename", None) or ""), address


def test_a_local_folder_that_looks_like_one_is_written_to_once_it_exists(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirror") / "s3:/bucket/data"
    with pytest.raises(ValueError, match="make the folder"):
        sw.save(folder, np.ones(3))
    folder.parent.mkdir(parents=True)
    sw.save(folder, np.ones(3))
    assert sw.load(folder).tolist() == [1, 1, 1]
