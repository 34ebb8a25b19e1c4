"""The public interface as text, one entry a line. A release records it:

.venv/bin/python tests/python/interface.py > tests/python/data/released-VERSION/interface.txt
"""

import inspect
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np

import shardwise as sw
from helpers import Command

RELEASES = sorted((Path(__file__).parent / "data").glob("released-*"))
PROTOCOLS = {"__array__", "__bool__", "__dlpack__", "__dlpack_device__", "__enter__", "__exit__"}
PROTOCOLS |= {"__getitem__", "__iter__", "__len__"}
CONSTRUCTED = {sw.Batches, sw.Recorder, sw.corpus.Recipe, sw.corpus.Stream, sw.corpus.Windows}
Parameter = inspect.Parameter


def parameters_of(function):
    """With no annotations, and `...` for a default that is not a literal."""

    def plain(parameter):
        default = parameter.default
        if default is not Parameter.empty and not isinstance(default, int | float | str | None):
            default = ...
        return parameter.replace(annotation=Parameter.empty, default=default)

    return inspect.Signature(
        [plain(one) for one in inspect.signature(function).parameters.values()]
    )


def parse_signature(text):
    return inspect.signature(eval(f"lambda {text[1:-1]}: None"))


def breaks(old, new):
    """How a call that `old` accepts could fail, or mean something else, under `new`."""
    if not old.startswith("("):
        return sorted(f"{word} is gone" for word in set(old.split()) - set(new.split()))
    if not new.startswith("("):
        return ["it is no longer callable"]
    before, now = parse_signature(old).parameters, parse_signature(new).parameters
    found = [
        f"{name} is newly required"
        for name, one in now.items()
        if name not in before and one.default is one.empty and not str(one).startswith("*")
    ]
    for place, (name, was) in enumerate(before.items()):
        if name not in now:
            found.append(f"{name} is gone")
        elif now[name].kind not in (was.kind, was.POSITIONAL_OR_KEYWORD) or (
            was.kind <= was.POSITIONAL_OR_KEYWORD and list(now).index(name) != place
        ):
            found.append(f"{name} has moved")
        elif was.default is not was.empty and now[name].default != was.default:
            found.append(f"{name} has another default")
    return found


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("shardwise")


def class_entries(name, cls):
    ours = [base for base in cls.__mro__ if is_ours(base)]
    members = {key for base in ours for key in [*vars(base), *inspect.get_annotations(base)]}
    members = sorted(key for key in members if not key.startswith("_") or key in PROTOCOLS)
    yield f"members of {name}", " ".join(members)
    # Users make some classes. The others are only handed to them.
    for key in ["__init__", *members] if cls in CONSTRUCTED else members:
        if inspect.isfunction(member := getattr(cls, key, None)) and is_ours(member):
            yield f"{name}.{key}", str(parameters_of(member))


def python_entries():
    for module in [sw, sw.corpus, sw.legate, sw.mpi]:
        yield f"names in {module.__name__}", " ".join(sorted(module.__all__))
        for key in sorted(module.__all__):
            name, thing = f"{module.__name__}.{key}", getattr(module, key)
            if inspect.isclass(thing):
                yield from class_entries(name, thing)
            elif callable(thing):
                yield name, str(parameters_of(thing))


def flag_entries(command, *words):
    text = command(*words, "--help").stdout
    names = re.findall(r"^  (-[-\w,]+)", text, re.MULTILINE)
    yield " ".join(["flags of shardwise", *words]), " ".join(sorted(",".join(names).split(",")))
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for word in re.findall(r"^  (\w+)", listed, re.MULTILINE):
        yield from flag_entries(command, *words, word)


def keys_in(value, path=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield path + key
            yield from keys_in(item, f"{path}{key}.")
    elif isinstance(value, list):
        for item in value:
            yield from keys_in(item, path)


def write_run(name, probabilities):
    rows = [{"key": "q", "probs": probabilities}]
    Path(f"{name}.json").write_text(json.dumps({"rows": rows}))
    np.savez(f"{name}.npz", q=np.array([probabilities], "float32"))


NOT_ON_EVERY_SYSTEM = {"cases.measured.bytes_from_storage"}
QUICKLY = "--warmup 0 --rounds 1 --confirm-rounds 1"
# Checks fail where that brings out more keys.
REPORTS = [
    ("write --shard-dir sample --shape 8,2", 0),
    ("read sample", 0),
    ("info sample", 0),
    ("digest sample", 0),
    ("reshard sample saved", 0),
    ("read saved", 0),
    ("clean --shard-dir sample", 0),
    ("info missing.npy", 2),
    ("compare actual.npz expected.npz", 1),
    ("parity actual.json expected.json --arrays actual.npz expected.npz", 1),
    ("corpus build --out corpus --length 16 --series 2", 0),
    ("corpus verify corpus", 0),
    ("corpus plot corpus", 0),
    ("corpus export corpus exported", 0),
    ("sweep run sweep.toml --output run", 0),
    (f"sweep load saved --output load --only threads=1 {QUICKLY}", 0),
    (f"sweep mlp --output mlp --confirm --set m=16 --set inner=64 --set hidden=64 {QUICKLY}", 0),
    ("devices", 0),
    ("probe", 0),
    ("demo", 0),
]


def json_entries(command):
    """Writes in the current folder."""
    write_run("actual", [0.75, 0.25])
    write_run("expected", [0.25, 0.75])
    for name in ["measure", "sweep.toml"]:
        shutil.copy(RELEASES[0] / "sweep" / name, name)
    for line, status in REPORTS:
        report = command.json(*line.split(), status=status, env={"SHARDWISE_LOCK_DIR": "."})
        keys = set(keys_in(report)) - NOT_ON_EVERY_SYSTEM
        yield f"keys of {line}", " ".join(sorted(keys))


def entries(command):
    """Writes in the current folder."""
    return dict([*python_entries(), *flag_entries(command), *json_entries(command)])


if __name__ == "__main__":
    program = Path(__file__).resolve().parents[2] / "build" / "bin" / "shardwise"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, value in entries(Command(program, Path(folder))).items():
            print(f"{name}: {value}")
