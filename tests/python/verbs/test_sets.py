"""Opening, choosing from, loading and digesting sets. NumPy and safetensors are the oracles."""

import gc
import pickle
import re
import threading

import ml_dtypes
import numpy as np
import pytest
import xxhash
import zarr
from safetensors.numpy import save_file

import shardwise as sw
import torch_files
from device_helpers import isolated, on_fake_gpus
from helpers import assert_same, flip_bit, random_array, refused, save_npy, status_bytes

RNG = np.random.default_rng(0)
WEIGHTS = {
    "h.0.attn.bias": np.tril(np.ones((4, 4), np.uint8)),
    "h.0.ln_1.weight": RNG.standard_normal(6, np.float32),
    "h.0.mlp.c_fc.bias": RNG.standard_normal(3).astype(np.float16),
    "h.0.mlp.c_fc.weight": RNG.standard_normal((6, 3), np.float32),
    "h.1.mlp.c_fc.weight": RNG.standard_normal((2, 6, 3)),
    "h[2]": np.arange(5),
    "nothing": np.zeros((0, 3), np.float32),
    "scalar": np.array(2.5, np.float32),
    "wte": RNG.standard_normal((3000, 100), np.float32),
}


def assert_same_set(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, array in expected.items():
        assert_same(np.asarray(actual[name]), array)


@pytest.fixture
def file(tmp_path):
    save_file(WEIGHTS, tmp_path / "w.safetensors")
    return tmp_path / "w.safetensors"


@pytest.fixture(params=["file", "npz", "deflated", "glob", "list", "tree", "mapping", "pairs"])
def source(request, tmp_path, file):
    items = list(WEIGHTS.items())
    match request.param:
        case "file":
            return file
        case "npz" | "deflated":
            (np.savez if request.param == "npz" else np.savez_compressed)(tmp_path / "w", **WEIGHTS)
            return tmp_path / "w.npz"
        case "glob" | "list":
            paths = [tmp_path / f"part-{i}.safetensors" for i in range(2)]
            for i, path in enumerate(paths):
                save_file(dict(items[i::2]), path)
            return paths if request.param == "list" else tmp_path / "part-*.safetensors"
        case "tree":
            np.savez(save_npy(tmp_path / "tree/a.npy", np.ones(2)).with_name("b.npz"), **WEIGHTS)
            return sw.open_set(tmp_path / "tree", ignore="a", rename={"^b.npz:": ""})
    return WEIGHTS if request.param == "mapping" else items


def test_every_kind_of_set_loads_and_has_one_digest(source):
    assert_same_set(sw.load_set(source), WEIGHTS)
    assert_same_set(dict(sw.iter_set(source)), WEIGHTS)
    assert_same_set(sw.open_set(source), WEIGHTS)
    assert sw.digest(source) == sw.digest(dict(reversed(WEIGHTS.items())))


def test_a_sets_digest_is_what_the_manual_defines():
    arrays = {"é=\n": np.arange(3), "b": np.ones(2), "B": np.zeros(1)}
    text = b"".join(
        b"%d:%s=%s\n" % (len(name), name, sw.digest(arrays[name.decode()]).encode())
        for name in sorted(name.encode() for name in arrays)
    )
    assert sw.digest(arrays) == "xxh128-set-v1:" + xxhash.xxh3_128_hexdigest(text)


def test_a_digest_covers_which_name_has_which_array_unless_there_is_one():
    a, b = np.zeros(2), np.ones(2)
    digests = [sw.digest(one) for one in ({"a": a, "b": b}, {"a": b, "b": a}, {"a": a, "c": b})]
    assert len(set(digests)) == 3
    assert sw.digest({"any": a}) == sw.digest(a)
    with refused("no array", "epoch"):
        sw.digest({"epoch": 3})


def test_a_bare_array_is_a_set_of_one(tmp_path):
    path = save_npy(tmp_path / "x.npy", WEIGHTS["wte"])
    assert_same_set(sw.load_set(path), {"array": WEIGHTS["wte"]})
    assert_same_set(
        sw.load_set(path, rename={"array": "x"}, transpose="x"), {"x": WEIGHTS["wte"].T}
    )


def test_only_and_ignore_choose_by_the_new_names_and_list_the_rest(file):
    chosen = sw.open_set(file, rename={"^h": "layer"}, only=["layer.0.*", "wte"], ignore="*.bias")
    assert sorted(chosen) == ["layer.0.ln_1.weight", "layer.0.mlp.c_fc.weight", "wte"]
    assert len(chosen.skipped) == len(WEIGHTS) - 3
    assert chosen.skipped["layer.0.attn.bias"] == "it is ignored"
    with refused("layer.0.attn.bias", "ignored", kind=KeyError):
        chosen["layer.0.attn.bias"]
    assert list(sw.load_set(file, only="h[2]")) == ["h[2]"]
    assert len(sw.load_set(file, ignore="absent")) == len(WEIGHTS)


@pytest.mark.parametrize(
    "rules",
    [
        {"^": "transformer."},
        {r"h\.(\d+)\.": r"layers.\1.", "layers": "blocks"},
        {r"(\w+)\.(weight|bias)$": r"\g<2>0.\1"},
        {"wte": r"$&\\ & $1 \g<0>"},
        {r"\.": "_"},
    ],
)
def test_renaming_is_pythons(rules):
    expected = list(WEIGHTS)
    for expression, text in rules.items():
        expected = [re.sub(expression, text, name) for name in expected]
    assert list(sw.open_set(WEIGHTS, rename=rules)) == expected


@pytest.mark.parametrize(
    ("options", "fragments"),
    [
        ({"only": "h.7.*"}, ["h.7.*", "only", "h.0.attn.bias"]),
        ({"only": []}, ["empty"]),
        ({"transpose": "*.c_fx.*"}, ["c_fx", "transpose"]),
        ({"dtype": {"*": "float16", "*.norm": None}}, ["*.norm", "dtype"]),
        ({"rename": {r"h\.\d": "h"}}, ["h.0.mlp.c_fc.weight", "h.1.mlp.c_fc.weight", "both"]),
        ({"rename": {"(": ""}}, ["not valid"]),
        ({"rename": {r"\Ah": ""}}, ["^"]),
        ({"rename": {"h": r"\1"}}, ["no group"]),
        ({"rename": {"^": "x" * 2000, "x": "y"}}, ["limit"]),
        ({"rename": {"(h)": "$1"}}, [r"\1"]),
        ({"dtype": "int8"}, ["quantize"]),
        ({"rename": ["a"]}, ["dict"]),
        ({"ignore": 3}, ["str"]),
        ({"framework": "jax"}, ["numpy", "torch"]),
        ({"mmap": True, "backend": "opencl"}, ["mmap"]),
    ],
)
def test_a_mistaken_option_is_refused(file, options, fragments):
    with refused(*fragments):
        sw.load_set(file, **options)


def test_transpose_swaps_the_last_two_axes_where_there_are_two(file):
    loaded = sw.load_set(file, transpose="*.c_fc.*")
    swapped = {n: a.swapaxes(-1, -2) for n, a in WEIGHTS.items() if "c_fc.weight" in n}
    assert_same_set(loaded, WEIGHTS | swapped)


def test_dtype_casts_wide_floats_and_the_last_match_counts():
    arrays = WEIGHTS | {"fp8": np.ones(3, ml_dtypes.float8_e4m3fn), "z": np.ones(2, np.complex64)}
    loaded = sw.load_set(arrays, dtype={"*": "bfloat16", "*.ln_*": None, "wte": "float16"})
    cast = ["h.0.mlp.c_fc.bias", "h.0.mlp.c_fc.weight", "h.1.mlp.c_fc.weight", "nothing", "scalar"]
    expected = arrays | {name: arrays[name].astype(ml_dtypes.bfloat16) for name in cast}
    assert_same_set(loaded, expected | {"wte": arrays["wte"].astype(np.float16)})
    big = {"a": np.array([7e4]), "b": np.ones(1)}
    with refused("70000", "allow_overflow"):
        sw.load_set(big, dtype="float16")
    assert np.isinf(sw.load_set(big, dtype="float16", allow_overflow=True)["a"])


def test_a_mapping_is_flattened_and_what_is_no_array_is_listed():
    one = np.ones(2)
    state = {"model": {"w": one}, "groups": [{"lr": 0.1, "ids": [0, 1]}], "ragged": [one, one[:1]]}
    opened = sw.open_set(state | {"epoch": 3, "arch": "resnet", "best": None})
    assert list(opened) == ["model.w", "groups.0.ids", "ragged.0", "ragged.1"]
    assert set(opened.skipped) == {"groups.0.lr", "epoch", "arch", "best"}
    with refused("['a.b']", "['a']['b']"):
        sw.open_set({"a.b": one, "a": {"b": one}})
    state["model"]["self"] = state
    with refused("holds itself"):
        sw.open_set(state)


def test_a_set_and_its_members_can_be_pickled(file, monkeypatch):
    monkeypatch.chdir(file.parent)
    opened = sw.open_set(file.name, only=iter(["wte", "scalar"]), transpose="wte")
    pickles = pickle.dumps(opened), pickle.dumps(opened["wte"].view[:7])
    monkeypatch.chdir("/")
    assert_same_set(
        pickle.loads(pickles[0]), {"wte": WEIGHTS["wte"].T, "scalar": WEIGHTS["scalar"]}
    )
    assert_same(pickle.loads(pickles[1])[:], WEIGHTS["wte"].T[:7])


def test_a_pickled_member_notices_that_its_file_was_replaced(file):
    pickled = pickle.dumps(sw.open_set(file)["wte"])
    sw.save(file, WEIGHTS | {"wte": -WEIGHTS["wte"]}, overwrite=True)
    with refused("changed", kind=OSError):
        pickle.loads(pickled)[:]


def test_a_mapped_set_is_read_only_and_maps_its_file_once(file):
    mapped = sw.load_set(file, mmap=True)
    assert_same_set(mapped, WEIGHTS)
    assert not mapped["wte"].flags.writeable
    with open("/proc/self/maps") as maps:
        assert maps.read().count(str(file)) == 1
    with refused("cannot be mapped"):
        sw.load_set(file, mmap=True, dtype="float16")


@isolated
def test_an_array_that_is_dropped_gives_its_memory_back(tmp_path):
    save_file({name: np.full(2**25 + 3, ord(name), np.uint8) for name in "abc"}, tmp_path / "f")
    loaded = sw.load_set(tmp_path / "f")
    before = status_bytes("VmRSS")
    del loaded["b"]
    gc.collect()
    assert before - status_bytes("VmRSS") > 2**25 * 0.9
    assert [np.unique(array).tolist() for array in loaded.values()] == [[ord("a")], [ord("c")]]


@isolated
def test_iterating_holds_little_and_leaves_no_thread(tmp_path):
    block = np.broadcast_to(np.float32(1), (2**22,))
    sw.save(tmp_path / "m", {f"w{i}": block for i in range(32)})
    before = status_bytes("VmRSS")
    assert sum(array.sum() for _, array in sw.iter_set(tmp_path / "m")) == 2**27
    assert status_bytes("VmHWM") - before < 128 * 2**20
    pairs = sw.iter_set(tmp_path / "m")
    next(pairs)
    pairs.close()
    assert threading.active_count() == 1


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("suffix", [".safetensors", ".npz"])
def test_small_neighbours_that_share_reads_keep_their_own_values(tmp_path, suffix, threads):
    sizes = RNG.choice([0, 1, 7, 900, 5000, 40_000], 1500)
    arrays = {f"t{i:04}": random_array((size,), "uint8", i) for i, size in enumerate(sizes)}
    path = tmp_path / f"many{suffix}"
    save_file(arrays, path) if suffix == ".safetensors" else np.savez(path, **arrays)
    assert_same_set(sw.load_set(path, threads=threads), arrays)
    some = {name: array for name, array in arrays.items() if name[-1] in "127"}
    assert_same_set(sw.load_set(path, only="*[127]", threads=threads), some)
    assert sw.compare(path, sw.open_set(path), exact=True, threads=threads)
    assert sw.digest(path, threads=threads) == sw.digest(arrays)


def test_damage_to_a_small_member_is_found(tmp_path, command):
    np.savez(tmp_path / "w.npz", **{f"t{i}": np.full(64, i, np.uint8) for i in range(100)})
    flip_bit(tmp_path / "w.npz", (tmp_path / "w.npz").read_bytes().index(bytes([77] * 64)))
    with refused("t77", "CRC"):
        sw.load_set(tmp_path / "w.npz")
    assert "t77" in command("digest", tmp_path / "w.npz", status=2).stderr


@pytest.mark.parametrize("verb", ["read", "digest"])
def test_a_damaged_shard_in_a_tree_fails_the_check(tmp_path, command, verb):
    for name in "ab":
        sw.save(tmp_path / name, WEIGHTS["wte"])
    flip_bit(tmp_path / "b/shard_0000.npy", -1)
    assert "b/shard_0000.npy" in command.json(verb, tmp_path, status=1)["damage"]
    command(verb, tmp_path, "--no-verify")


def test_what_holds_arrays_and_cannot_be_read_is_an_error_until_it_is_ignored(tmp_path, command):
    for name in "ab":
        save_npy(tmp_path / f"{name}.npy", WEIGHTS["wte"])
    (tmp_path / "c.gguf").write_bytes(b"GGUF" + bytes(60))
    for verb in sw.open_set, sw.load_set, sw.digest:
        with refused("GGUF", "--ignore c.gguf"):
            verb(tmp_path)
    assert list(sw.load_set(tmp_path, ignore="c.gguf")) == ["a", "b"]
    assert sw.compare(tmp_path, tmp_path, only="a")
    assert "c.gguf" in command.json("info", tmp_path)["left_out"][0]["name"]


def check_on_device(file, backend):
    loaded = sw.load_set(file, backend=backend, dtype="float64")
    assert {array.backend for array in loaded.values()} == {backend.partition(":")[0]}
    wide = {n: a.astype(np.float64) if a.dtype.kind == "f" else a for n, a in WEIGHTS.items()}
    assert_same_set({name: array.numpy() for name, array in loaded.items()}, wide)
    assert sw.digest(loaded) == sw.digest(wide)
    return loaded, wide


@isolated
def test_a_set_loads_onto_opencl(file):
    if not any(one.name == "opencl" and one.available for one in sw.devices()):
        pytest.skip("there is no OpenCL device")
    check_on_device(file, "opencl")


@on_fake_gpus
def test_a_set_loads_onto_a_gpu_and_into_arrays_on_several(file):
    loaded, wide = check_on_device(file, "cuda:1")
    loaded |= sw.load_set(file, only="wte", backend="cuda:0", dtype="float64")
    loaded["scalar"] = np.zeros(())
    negated = {name: -array if array.dtype.kind == "f" else array for name, array in wide.items()}
    sw.load_into(loaded, negated)
    sw.assert_close(loaded, negated, exact=True)


def test_a_conversion_is_proved_and_a_wrong_one_is_not(file, tmp_path, command):
    options = {"rename": {"^h": "layer"}, "transpose": "wte", "ignore": "*.attn.bias"}
    converted = sw.load_set(file, dtype="bfloat16", **options)
    sw.save(tmp_path / "new.safetensors", converted)
    back = options | {"rename": {"^layer": "h"}, "exact": True}
    report = sw.compare(tmp_path / "new.safetensors", file, expected_as="bfloat16", **back)
    assert report
    assert report.not_compared == [{"name": "h.0.attn.bias", "reason": "it is ignored"}]
    assert not sw.compare(converted, file, **back)
    converted["wte"].view(np.uint16)[5, 5] ^= 1
    assert not sw.compare(converted, file, expected_as="bfloat16", **back)

    flags = ["--rename", "^layer=h", "--transpose", "wte", "--ignore", "*.attn.bias", "--exact"]
    command("compare", tmp_path / "new.safetensors", file, *flags, "--expected-as", "bfloat16")
    command("compare", tmp_path / "new.safetensors", file, *flags, status=1)
    assert not sw.compare(WEIGHTS, file, ignore="*")


def test_the_commands_take_a_set(file, tmp_path, command):
    listed = {one["name"]: one for one in command.json("info", file)["arrays"]}
    assert listed == {
        name: {"name": name, "shape": list(array.shape), "dtype": array.dtype.name}
        for name, array in WEIGHTS.items()
    }
    assert re.search(r"float32 +\(3000, 100\) +wte", command("info", file).stdout)

    digests = command.json("digest", file)
    assert digests["digest"] == command("digest", file).stdout.strip() == sw.digest(WEIGHTS)
    assert {one["name"]: one["digest"] for one in digests["arrays"]} == {
        name: sw.digest(array) for name, array in WEIGHTS.items()
    }

    flags = ["--only", "w*", "--only", "h[2]", "--transpose", "wte", "--dtype", "float16"]
    read = command.json("read", file, *flags, "--out", tmp_path / "out.npz")
    expected = {"wte": WEIGHTS["wte"].T.astype(np.float16), "h[2]": WEIGHTS["h[2]"]}
    assert_same_set(dict(np.load(tmp_path / "out.npz")), expected)
    assert (read["bytes"], len(read["left_out"])) == (600_040, len(WEIGHTS) - 2)
    resharded = command.json("reshard", file, tmp_path / "m", *flags, "--num-shards", 2)
    assert resharded["digest"] == sw.digest(tmp_path / "m") == sw.digest(expected)


@pytest.mark.parametrize(
    ("flags", "fragment"),
    [
        (["--rows", "0:1"], "name one"),
        (["--out", "w.safetensors", "--overwrite"], "part of the source"),
        (["--out", "x.npy"], ".npz"),
        (["--rename", "a"], "REGEX=TEXT"),
    ],
)
def test_read_refuses_what_does_not_suit_a_set(file, command, flags, fragment):
    before = file.read_bytes()
    assert fragment in command("read", file.name, *flags, cwd=file.parent, status=2).stderr
    assert (list(file.parent.iterdir()), file.read_bytes()) == ([file], before)


def test_every_verb_takes_a_pair_before_its_buffer_is_reused():
    def pairs():
        buffer = np.zeros(2)
        for name in "ab":
            buffer += 1
            yield name, buffer

    expected = {"a": np.full(2, 1.0), "b": np.full(2, 2.0)}
    assert sw.digest(pairs()) == sw.digest(pairs(), ignore="c") == sw.digest(expected)
    assert_same_set(sw.load_set(pairs()), expected)
    assert_same_set(sw.open_set(pairs()), expected)
    assert sw.compare(pairs(), expected)
    assert sw.digest(np.ones((2, 2)).flat) == sw.digest(np.ones(4))


def test_the_parts_of_a_checkpoint_are_never_joined_by_rows(tmp_path):
    arrays = {"a": np.zeros((2, 2), np.float32), "b": np.ones((2, 2), np.float32)}
    files = [shard.name for shard in sw.save(tmp_path / "m", arrays, num_shards=2).shards]
    for source in tmp_path / "m/*.safetensors", files:
        assert_same_set(sw.load_set(source), arrays)
        assert sw.digest(source) == sw.digest(arrays)
    for rank in range(2):
        torch_files.save(arrays, tmp_path / f"consolidated.{rank}.pth")
    with refused("more than one", "'a'"):
        sw.load_set(tmp_path / "consolidated.*.pth")
    assert sw.load(tmp_path / "consolidated.*.pth:a").shape == (4, 2)


@pytest.mark.parametrize("weights", ["model.safetensors", "pytorch_model.bin"])
def test_an_array_beside_a_model_does_not_silently_stand_for_it(tmp_path, command, weights):
    arrays = {"a": np.zeros(2, np.float32), "b": np.ones(2, np.float32)}
    (save_file if "safe" in weights else torch_files.save)(arrays, tmp_path / weights)
    save_npy(tmp_path / "mean.npy", np.ones(3))
    report = command.json("digest", tmp_path)
    assert report["digest"] == sw.digest(tmp_path) == sw.digest(arrays)
    assert [one["name"] for one in report["left_out"]] == [str(tmp_path / "mean.npy")]
    with refused("ambiguous", "mean.npy"):
        sw.load(tmp_path)
    (tmp_path / "mean.npy").rename(tmp_path / "emb_0.npy")
    save_npy(tmp_path / "emb_1.npy", np.ones(3))
    with pytest.warns(UserWarning, match=weights):
        assert sw.digest(tmp_path) == sw.digest(np.ones(6))


def test_the_values_beside_a_files_one_tensor_are_named(tmp_path, command):
    torch_files.save({"w": np.ones(2, np.float32), "step": 3}, tmp_path / "a.pt")
    report = command.json("reshard", tmp_path / "a.pt", tmp_path / "out")
    assert [one["name"] for one in report["left_out"]] == [f"{tmp_path}/a.pt:step"]


def test_a_zarr_group_is_a_set_and_not_the_array_of_its_keys(tmp_path):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group.create_array("u", data=np.zeros(4))
    group.create_group("inner").create_array("v", data=np.ones(2))
    expected = {"u": np.zeros(4), "inner.v": np.ones(2)}
    assert_same_set(sw.load_set(group), expected)
    assert sw.digest(group) == sw.digest(expected)
    assert not sw.compare(group, expected | {"u": np.ones(4)})
    with refused("one array"):
        sw.stack([group])
    with refused("zarr.open", kind=FileNotFoundError):
        sw.load(tmp_path / "a.zarr")


def test_a_key_that_is_part_of_a_name_gets_a_hint(file):
    with refused("--only 'h.0.*'"):
        sw.load(f"{file}:h.0")
    with refused("mean 'h.0.ln_1.weight'"):
        sw.load(f"{file}:ln_1.weight")
