"""Past a limit of docs/formats.md, input is refused at once, which here means by a process that
the kernel holds to little memory and little CPU time."""

import os
import resource
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import shardwise as sw
from helpers import (
    header_text,
    mentions,
    names_in,
    npy_bytes,
    physical_memory,
    save_npy,
    save_shards,
    sparse_npy,
)

MIB, GIB = 2**20, 2**30


def write(name, content, size=None):
    """A file, extended to `size` by a hole."""
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    if size is not None:
        os.truncate(path, size)
    return name


def small_array(name="data.npy"):
    return save_npy(Path(name), np.arange(3))


def nested(depth):
    return "[" * depth + "]" * depth


# Each function below makes an input whose extent is its last argument, and returns the command.


def npy_header(size):
    content = npy_bytes(header_text("|u1", (1,)), b"\0", version=2, payload_offset=12 + size)
    return ["digest", write("data.npy", content)]


def npy_axes(count):
    return ["digest", write("data.npy", npy_bytes(header_text("|u1", (1,) * count), b"\0"))]


def npy_records(depth):
    descr = "[('a', " * depth + "'|u1'" + ")]" * depth
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': (1,)}}"
    return ["digest", write("data.npy", npy_bytes(header, b"\0", version=2))]


def npy_element(size):
    return ["info", write("data.npy", npy_bytes(header_text(f"|V{size}", (0,))))]


def npy_length(length):
    return ["info", write("data.npy", npy_bytes(header_text("|u1", (0, length))))]


def loaded_bytes(size):
    sparse_npy(Path("data.npy"), (size,))
    return ["read", "data.npy"]


def safetensors(metadata):
    text = '{"x": {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}, "__metadata__": '
    text += metadata + "}"
    return ["info", write("data.safetensors", struct.pack("<Q", len(text)) + text.encode())]


def model_index(metadata):
    safetensors("{}")
    text = f'{{"weight_map": {{"x": "data.safetensors"}}, "metadata": {metadata}}}'
    return ["info", write("data.safetensors.index.json", text) + ":x"]


def safetensors_header(size):
    return ["info", write("data.safetensors", struct.pack("<Q", size) + b"{", 8 + size)]


def zip_directory(size):
    write("data.npz", b"PK\3\4", size)
    with open("data.npz", "ab") as file:
        file.write(struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, size, 0, 0))
    return ["info", "data.npz"]


def reader_of(name):
    """The command that reads a JSON file of this name, with all else that it needs."""
    folder, _, file = name.partition("/")
    if folder == "saved":
        small_array("saved/shard_0000.npy")
        return ["info", folder]
    if folder == "corpus":
        sw.corpus.build(folder, length=16, series=2)
        # Only `verify` needs the recipe, and it takes bad names for a finding and not an error.
        return ["corpus", "verify" if file == "recipe.json" else "plot", folder]
    return {
        "model.safetensors.index.json": ["compare", folder, folder],
        "settings.json": ["read", small_array(), "--settings", name],
        "mapping.json": ["sweep", "mlp", "--list", "--set", f"mapping={name}"],
        "rows.json": ["parity", name, name],
    }[file or name]


def json_file(name, size):
    arguments = reader_of(name)
    write(name, "{", size)
    return arguments


def json_depth(name, depth):
    arguments = reader_of(name)
    write(name, f'{{"x": {nested(depth - 1)}}}')
    return arguments


JSON_FILES = [
    "saved/_shardwise.json",
    "saved/.shardwise-commit",
    "corpus/recipe.json",
    "corpus/dataset_names.json",
    "model/model.safetensors.index.json",
    "settings.json",
    "mapping.json",
]
SWEEP = 'command = ["true"]\n'
TOML_FILES = {
    "recipe.toml": ("length = 16\nseries = 1\n", ["corpus", "build", "--recipe"]),
    "sweep.toml": (SWEEP + "[[case]]\nname = 'again'\n", ["sweep", "run", "--list"]),
    "plans.toml": ("[[case]]\nname = 'again'\n", ["sweep", "mlp", "--list", "--plans"]),
}


def toml_file(name, size):
    text, arguments = TOML_FILES[name]
    return [*arguments, write(name, text.ljust(min(size, MIB), "#"), size)]


def toml_text(name, form, count):
    return [*TOML_FILES[name][1], write(name, form(count))]


def sweep_cases(count, argument="{a}"):
    grid = f"[control]\nparams = {{ a = 0 }}\n[grid]\na = {list(range(1, count))}\n"
    text = f'command = ["true", "{argument}"]\n{grid}'
    return ["sweep", "run", "--list", write("sweep.toml", text)]


def setting(key, value):
    return ["read", small_array(), "--settings", write("settings.json", f'{{"{key}": {value}}}')]


def flag(line, value):
    small_array()
    return line.format(value).split()


def reshard_into(count):
    return ["reshard", small_array(), "out", "--num-shards", count]


def plotted_rows(count):
    sw.corpus.build("corpus", length=16, series=2)
    return ["corpus", "plot", "corpus", "--rows", ",".join(["0"] * count)]


@dataclass(frozen=True)
class Limit:
    name: str
    make: Callable
    most: int
    named: tuple
    """What the refusal must say: the file or the flag, and the limit."""
    is_cheap: bool = True
    """Whether an input right at the limit is tried too."""
    far: int | None = None
    """An extent far past the limit, where the refusal might take another path."""


def flag_limit(line, most, *named, **options):
    return Limit(line, partial(flag, line), most, named, **options)


COSTLY = {"is_cheap": False}
BUILD = "corpus build --max-series 1 "
TUNE = "sweep load data.npy --list "
MLP = "sweep mlp --list --set "
LIMITS = [
    Limit("npy header", npy_header, MIB, ("data.npy", "1 MiB")),
    Limit("npy axes", npy_axes, 64, ("data.npy", 64), far=10_000),
    # A record is two levels, inside the header's own.
    Limit("npy nesting", npy_records, 15, ("data.npy", 32), far=50_000),
    Limit("npy element", npy_element, 2**31 - 1, ("data.npy", 2**31 - 1), far=2**62),
    Limit("npy length", npy_length, 2**63 - 1, ("data.npy", "2**63 - 1")),
    Limit("load", loaded_bytes, 4 * physical_memory(), ("data.npy", "room for"), **COSTLY),
    Limit("zip directory", zip_directory, GIB, ("data.npz", "1 GiB"), **COSTLY),
    Limit(
        "safetensors header",
        safetensors_header,
        100_000_000,
        ("data.safetensors", "100 MB"),
        far=2 * GIB,
        **COSTLY,
    ),
    Limit(
        "safetensors nesting",
        lambda depth: safetensors(nested(depth - 1)),
        200,
        ("data.safetensors", 200),
        far=MIB,
    ),
    Limit(
        "JSON values",
        lambda count: model_index("[" + "0," * count + "0]"),
        40_000_000,
        ("index.json", 40_000_000),
        **COSTLY,
    ),
    *(
        Limit(f"{name} size", partial(json_file, name), GIB, (name, "1 GiB"), far=2**40, **COSTLY)
        for name in JSON_FILES
    ),
    *(
        Limit(f"{name} nesting", partial(json_depth, name), 200, (name, 200), far=MIB, **COSTLY)
        for name in [*JSON_FILES, "rows.json"]
    ),
    Limit(
        "rows.json size",
        partial(json_file, "rows.json"),
        4 * physical_memory(),
        ("rows.json", "room for"),
        **COSTLY,
    ),
    *(
        Limit(f"{name} size", partial(toml_file, name), 64_000, (name, "64.0 kB"), far=GIB)
        for name in TOML_FILES
    ),
    *(
        Limit(f"{name} {what}", partial(toml_text, name, form), 200, (name, 200), False, 30_000)
        for name in TOML_FILES
        for what, form in [
            ("lists", lambda depth: f"a = {nested(depth)}"),
            ("keys", lambda depth: "a." * (depth - 1) + "a = 1"),
        ]
    ),
    Limit("sweep cases", sweep_cases, 4096, ("sweep.toml", 4096)),
    Limit(
        "sweep filled in",
        lambda size: sweep_cases(4096, "{a}" + "x" * size),
        32 * MIB // 4096,
        ("sweep.toml", "32 MiB"),
        **COSTLY,
    ),
    Limit("threads setting", partial(setting, "threads"), 1024, ("settings.json", 1024)),
    Limit("task setting", partial(setting, "task_bytes"), 2**40, ("settings.json", "1024GiB")),
    Limit("reshard shards", reshard_into, 10**7, ("10 million",), far=2**64 - 1, **COSTLY),
    Limit("plotted rows", plotted_rows, 200, ("rows", 200)),
    Limit(
        "write axes",
        lambda count: ["write", "--shard-dir", "out", "--shape", "4" + ",1" * (count - 1)],
        64,
        ("shape", 64),
    ),
    flag_limit(
        "write --shard-dir out --shape 20000000 --num-shards {}", 10**7, "10 million", **COSTLY
    ),
    flag_limit("write --shard-dir out --shape {}", 2**61 - 1, "2**63 - 1", **COSTLY),
    flag_limit("write --shard-dir out --shape {0},{0}", 2**31, "2**63 - 1", far=2**32, **COSTLY),
    flag_limit("info x_{{1..{}}}.npy", 10**7, "x_{1..", 10**7, far=2**62, **COSTLY),
    flag_limit("digest data.npy --threads {}", 2**64 - 1, "--threads"),
    flag_limit(BUILD + "--recipe kernelsynth --length {}", 65_536, "length", 65_536, **COSTLY),
    flag_limit(BUILD + "--length 16 --series {}", 10**12, "series", 10**12, far=2**64 - 1),
    flag_limit(BUILD + "--length 16 --shard {}", 2**32 - 1, "shard", "2**32 - 1"),
    flag_limit(TUNE + "--rounds {}", 10_000, "rounds", 10_000),
    flag_limit(TUNE + "--warmup {}", 10_000, "warmup", 10_000),
    flag_limit(TUNE + "--finalists {}", 10_000, "finalists", 10_000),
    flag_limit(TUNE + "--confirm-rounds {}", 10_000, "confirm_rounds", 10_000),
    flag_limit(MLP + "tiles={}", 65_536, "tiles", 65_536),
    flag_limit(MLP + "inner=16 --set hidden=16 --set m={}", 2**20, "m must", 2**20),
    flag_limit(MLP + "m=16 --set inner=16384 --set hidden={}", 2**14, "hidden", "2**28"),
    flag_limit(MLP + "inner=16384 --set hidden=16384 --set m={}", 2**12, "m=", "2**40"),
]


@pytest.mark.parametrize(
    ("limit", "extent"),
    [
        pytest.param(limit, extent, id=f"{limit.name}: {extent}")
        for limit in LIMITS
        for extent in filter(None, [limit.most + 1, limit.far])
    ],
)
def test_past_a_limit_the_command_refuses_at_once_and_names_it(capped, limit, extent):
    message = capped(*limit.make(extent), status=2).stderr
    assert mentions(message, *limit.named), message
    assert not Path("out").exists()


@pytest.mark.parametrize("limit", [one for one in LIMITS if one.is_cheap], ids=lambda one: one.name)
def test_right_at_a_limit_the_command_works(capped, limit):
    assert capped(*limit.make(limit.most)).stdout


def test_json_within_the_limits_that_outgrows_memory_is_named(capped):
    message = capped(*model_index("[" + "0," * 10_000_000 + "0]"), status=2).stderr
    assert mentions(message, "index.json", "memory"), message
    message = capped(*safetensors("{" + '"":"",' * 4_000_000 + '"":""}'), status=2).stderr
    assert mentions(message, "data.safetensors", "memory"), message


def test_commas_in_a_string_are_not_values(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command.json(*model_index('"\\"' + "," * 40_000_001 + '"'))["shape"] == [0]


def test_millions_of_byte_order_marks_cost_one_pass(capped):
    write("settings.json", "\ufeff" * 3_000_000 + '{"threads": 1}')
    assert capped("read", small_array(), "--settings", "settings.json").stdout


def test_more_threads_than_the_system_gives_still_do_the_work(command, tmp_path):
    array = np.arange(2**22)
    save_shards(tmp_path, np.split(array, 64))

    def leave_room_for_one_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (128 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_DATA, (192 * 2**20,) * 2)

    ended = command("digest", tmp_path, "--threads", 10**9, preexec_fn=leave_room_for_one_stack)
    assert ended.stdout.strip() == sw.digest(array)


def test_a_shape_larger_than_any_disk_streams_until_a_write_fails_and_leaves_nothing(capped):
    Path("out").mkdir()
    message = capped("write", "--shard-dir", "out", "--shape", f"4,{10**15}", status=2).stderr
    assert mentions(message, "shard_0000.npy", "too large"), message
    assert names_in(Path("out")) == []
