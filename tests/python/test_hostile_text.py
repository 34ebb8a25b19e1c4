"""Text from a file cannot cut a message short or steer a terminal. The fuzzers found these."""

import json
import struct

import numpy as np
import pytest

import shardwise as sw
from helpers import refused

STEERING = "a\x1b[2Jb"


def test_a_member_named_with_controls_is_shown_escaped(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, **{"@" + STEERING: np.arange(3)})
    content = path.read_bytes().replace(b"@" + STEERING.encode(), b"\0" + STEERING.encode())
    path.write_bytes(content.replace(b"NUMPY", b"NUMPX"))
    with refused(r"a.npz:\x00a\x1b[2Jb is"):
        sw.load(path)


def test_a_tensor_named_with_controls_is_shown_escaped(tmp_path):
    tensor = {"dtype": "F3", "shape": [], "data_offsets": [0, 0]}
    header = json.dumps({"\0" + STEERING: tensor}).encode()
    (tmp_path / "a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    with refused(r"a.safetensors:\x00a\x1b[2Jb cannot be read", "F3"):
        sw.load(tmp_path / "a.safetensors")


def test_bad_json_is_quoted_escaped(tmp_path):
    header = b'{"w":\x7f}'
    (tmp_path / "a.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    with refused("column 6", r"'\x7f}'"):
        sw.load(tmp_path / "a.safetensors")


def test_a_file_named_with_controls_is_shown_escaped(command, tmp_path):
    (tmp_path / f"{STEERING}.npy").write_text("Not an array.")
    assert r"a\x1b[2Jb.npy" in command("info", tmp_path, status=2).stderr


@pytest.mark.parametrize("text", ["[=]\n", "[[ ]\n", "größe = 1\n", "seed = 1 \u0436\n"])
def test_toml_that_its_parser_takes_for_impossible_is_refused(text, tmp_path):
    (tmp_path / "recipe.toml").write_text(text)
    with refused("recipe.toml", "line 1", "not valid TOML"):
        sw.corpus.generate([0], recipe=tmp_path / "recipe.toml")
