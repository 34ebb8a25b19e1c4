"""Valid inputs for each fuzzer to start from, made by the programs that users make them with."""

import io
import json
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors.numpy

import shardwise as sw

ROOT = Path(__file__).parents[2]
RECORD = [("id", ">i4"), ("név", "<U2"), (("title", "at"), [("xy", "<f4", (2,))]), ("t", "M8[ms]")]
ARRAYS = [
    np.arange(6, dtype=np.float32).reshape(2, 3),
    np.asfortranarray(np.arange(24, dtype=">i2").reshape(2, 3, 4)),
    np.array(True),
    np.zeros((0, 3), np.complex128),
    np.array(["ab", "c"]),
    np.zeros(2, np.longdouble),
    np.zeros(2, RECORD),
    np.zeros(2, np.dtype([("a", "u1"), ("b", ">f8"), ("c", "S3")], align=True)),
]


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def npy(_):
    for version in [(1, 0), (2, 0), (3, 0)]:
        yield from (written(np.lib.format.write_array, array, version) for array in ARRAYS)
    yield written(np.save, ARRAYS[0]).replace(b"(2, 3), }  ", b"(2L, 3L), }")


def archives(_):
    noise = np.random.default_rng(0).binomial(40, 0.5, 1500).astype(np.uint8)
    for save in (np.savez, np.savez_compressed):
        yield from (written(save, array) for array in ARRAYS[:3])
        yield written(save, a=noise, b=ARRAYS[6])

    # Several blocks that are not the last, which is what our own decoder takes.
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = b"a comment"
        archive.writestr("a.npy", written(np.save, np.tile(noise, 2)))
    deflate = zlib.compressobj(wbits=-15, memLevel=1)
    yield deflate.compress(noise.tobytes() * 2) + deflate.flush() + bytes(600)
    yield file.getvalue()

    with mock.patch.object(zipfile, "ZIP64_LIMIT", 1):
        yield written(np.savez, ARRAYS[0], ARRAYS[2])


def tensors(_):
    yield safetensors.numpy.save({"w": ARRAYS[0], "b": np.array([True])}, {"format": "np"})
    yield safetensors.numpy.save({"é": np.zeros((0, 2), np.float16), "s": np.array(7)})


def pickles(scratch):
    sys.path.append(str(ROOT / "tests" / "python"))
    import torch_files

    storage = torch_files.Storage(np.arange(12, dtype=np.complex64))
    shared = {"t": torch_files.Tensor(storage, 1, (2, 3), (1, 2), {"conj": True})}
    values = {
        "model": [shared, shared, ARRAYS[0], np.arange(3, dtype=np.uint16)],
        "p": torch_files.Call("torch._utils._rebuild_parameter", ARRAYS[2], True, {}),
        "o": torch_files.Call("argparse.Namespace", state={"x": ARRAYS[0]}),
        7: (None, 0.5, 2**70, "é", {1}),
    }
    for protocol in (2, 4):
        yield torch_files.pickled(values, protocol)[0]
    for value in (values, ARRAYS[0]):
        yield written(lambda file, value=value: torch_files.save(value, file))
    whole = np.zeros((3, 3), np.float32)
    for boxes in (torch_files.PINWHEEL, [np.s_[:1, :], np.s_[1:, :2], np.s_[1:, 2:]]):
        torch_files.save_checkpoint(scratch, {"w": (whole, boxes), "step": 3})
        yield (scratch / ".metadata").read_bytes()


def corpus(scratch):
    order = "series.f16 offsets.npy series_mean.f32 series_stdev.f32 scale_factors.f32"
    order += " dataset_id.u16 dataset_names.json recipe.json lengths.npy"
    sw.corpus.build(scratch / "corpus", length=64, series=3)
    files = {name: (scratch / "corpus" / name).read_bytes() for name in order.split()}
    ragged = {
        "lengths.npy": written(np.save, np.array([5, 0, 9], ">u2")),
        "offsets.npy": written(np.save, np.array([40, 0, 2], np.uint64)),
    }
    for changes in [{}, {"recipe.json": b""}, {"recipe.json": b"", **ragged}]:
        yield b"\n=====\n".join((files | changes).values())


def address(_):
    listing = (
        "<ListBucketResult><IsTruncated>true</IsTruncated><EncodingType>url</EncodingType>"
        '<Contents><Key>emb/a&amp;b%20&#x41;.npy</Key><Size>128</Size><ETag>"1"</ETag></Contents>'
        "<CommonPrefixes><Prefix>emb/old/</Prefix></CommonPrefixes>"
        "<NextContinuationToken>t</NextContinuationToken></ListBucketResult>"
    )
    tree = [
        {"type": "file", "path": "emb/a.npy", "size": 1},
        {"type": "directory", "path": "emb/b"},
    ]
    for text in [
        "https://me:s3cr3t@example.org:8443/a/../b%20c.npy?sig=1#x\n../d.npy?y",
        "http://[::1]:80/a/\n//example.org/b",
        "HTTP://example.org\nbytes 0-9/10",
        'https://example.org/a\n<https://example.org/b?p=2>; rel="next"',
        'https://example.org/a\n"api";r=0;t=3 Bearer s3cr3t',
        "hf://datasets/owner/name@refs/pr/7/emb/*.npy\n" + json.dumps(tree),
        "s3://bucket/emb/\n" + listing,
    ]:
        yield text.encode()


def rows(_):
    table = [
        {
            "key": "a\u00e9\U0001f600\n",
            "probs": [0.25, 7.5e-1],
            "argmax_key": "B",
            "x": {"y": [None]},
        },
        {"key": 7, "probs": [1, 0], "argmax_key": 0, "finite_h_sel": True},
    ]
    yield json.dumps({"backend": "cuda", "rows": table}).encode()
    yield json.dumps(table, ensure_ascii=False, indent=1).encode("utf-8-sig")
    yield json.dumps(table).encode("utf-16")
    yield "\r\n".join(map(json.dumps, [*table, {"key": 8.0, "probs": [np.nan, -np.inf]}])).encode()


def settings(scratch):
    sweep = (
        'command = ["echo", "ms={ms}"]\nmetric = "ms"\n'
        "warmup = 1\nrounds = 6\nconfirm_rounds = 6\n[control]\nparams = { ms = 3 }\n"
        '[[case]]\nname = "a"\nparams = { ms = 2 }\n[[case]]\nname = "b"\nparams = { ms = 4 }\n'
    )
    (scratch / "sweep.toml").write_text(sweep)
    command = [ROOT / "build/bin/shardwise", "sweep", "run", "sweep.toml", "--output", "out"]
    subprocess.run(command, cwd=scratch, check=True, capture_output=True)
    journal = (scratch / "out" / "journal.jsonl").read_bytes()
    yield b"L" + journal
    yield b"L" + journal[:700]
    yield (
        b"L"
        + b"".join(journal.splitlines(keepends=True)[:7])
        + (
            b'{"event":"sample","series":0,"round":0,"case":1,"status":"crashed"}\n'
            b'{"event":"accepted","case":1}\n{"event":"retried","case":1}\n'
        )
    )
    yield b"S" + sweep.encode()
    for name in ["sweep", "mlp_plans"]:
        yield b"S" + (ROOT / "examples" / f"{name}.toml").read_bytes()
    yield b"R" + (ROOT / "examples" / "recipe.toml").read_bytes()
    sw.save(scratch / "saved", ARRAYS[6], num_shards=2)
    yield b"J" + (scratch / "saved" / "_shardwise.json").read_bytes()
    with sw.Writer(scratch / "grown", shard_bytes=40) as writer:
        for step in range(3):
            writer.append({"x": ARRAYS[0], "y": ARRAYS[0][:, 0]})
            writer.commit({"step": step})
        yield b"W" + (scratch / "grown" / ".shardwise-rows" / "journal").read_bytes()
    yield b'J{"version": 1, "threads": 2, "task_bytes": "1MiB", "read_method": "pread"}'


SEEDS = {
    "npy": npy,
    "zip": archives,
    "safetensors": tensors,
    "torch": pickles,
    "corpus": corpus,
    "address": address,
    "rows": rows,
    "settings": settings,
}
