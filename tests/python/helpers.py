"""Ways to make test files without shardwise, and to compare its results with NumPy's."""

import contextlib
import importlib
import json
import os
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import shardwise as sw

PAGE = 4096
X87 = np.finfo(np.longdouble).nmant == 63
X87_VALUE_BYTES = 10


@dataclass
class Command:
    program: Path
    tmpdir: Path

    def argv(self, *args):
        return [str(self.program), *map(str, args)]

    def __call__(self, *args, status=0, env=None, **options):
        """Runs the command and checks its exit status."""
        result = subprocess.run(
            self.argv(*args),
            env={**os.environ, "TMPDIR": str(self.tmpdir), **(env or {})},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
            **options,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def json(self, *args, **options):
        """The one JSON object that `--json` prints."""
        report = json.loads(self(*args, "--json", **options).stdout, parse_constant=pytest.fail)
        assert isinstance(report, dict)
        return report


def require(name, present):
    """Skips for want of `name`, or fails if SHARDWISE_REQUIRE lists it, as in `nginx,rclone`."""
    if present:
        return
    if name in os.environ.get("SHARDWISE_REQUIRE", "").split(","):
        pytest.fail(f"{name} is missing, and SHARDWISE_REQUIRE lists it", pytrace=False)
    pytest.skip(f"{name} is not installed", allow_module_level=True)


def import_file(path):
    """A test's module in a child process, under the name that pytest gave it."""
    sys.path += {str(test.parent) for test in Path(__file__).parent.rglob("test_*.py")}
    return importlib.import_module(Path(path).stem)


def random_array(shape, dtype="float32", seed=0):
    """Random bits wherever all bits are valid, so NaNs and record padding are random too."""
    dtype = np.dtype(dtype)
    rng = np.random.default_rng(seed)
    size = int(np.prod(shape)) * dtype.itemsize
    array = np.ndarray(shape, dtype, bytearray(rng.bytes(size)))
    for field in leaf_fields(array):
        if field.dtype.kind == "b":
            field[...] = rng.integers(2, size=field.shape)
        elif field.dtype.kind == "U":
            field[...] = rng.choice(["", "a", "héllo wörld", "数据", "🙂x"], size=field.shape)
        elif field.dtype.char in "gG":
            field[...] = rng.standard_normal(field.shape)
    return array


def leaf_fields(array):
    """Views of the innermost fields of a record array; of any other array, the array itself."""
    if array.dtype.names is None:
        return [array]
    return [leaf for name in array.dtype.names for leaf in leaf_fields(array[name])]


def value_bytes(array):
    """The bytes that carry the values of an array without fields, in C and native order."""
    native = array if array.dtype.isnative else array.byteswap()
    raw = np.frombuffer(native.tobytes(), np.uint8)
    if X87 and array.dtype.char in "gG":
        return raw.reshape(-1, np.dtype(np.longdouble).itemsize)[:, :X87_VALUE_BYTES]
    return raw


def assert_same(actual, expected):
    """`actual` has the bits of `expected`, in C order and native byte order."""
    assert isinstance(actual, np.ndarray)
    assert actual.dtype == expected.dtype.newbyteorder("=")
    assert actual.shape == expected.shape
    assert actual.flags.c_contiguous
    for ours, theirs in zip(leaf_fields(actual), leaf_fields(expected), strict=True):
        differing_bytes = np.flatnonzero(value_bytes(ours) != value_bytes(theirs))
        assert differing_bytes.size == 0


def mentions(message, *fragments):
    """Whether every fragment is in the message, ignoring case and digit grouping."""
    text = str(message).lower()
    return all(str(f).lower() in text or str(f) in text.replace(",", "") for f in fragments)


@contextlib.contextmanager
def refused(*fragments, kind=ValueError):
    """Expects an `sw.Error` that is also a `kind` and whose message has every fragment."""
    with pytest.raises(sw.Error) as caught:
        yield caught
    # Temporary folders are named after the test, whose name must not satisfy the check.
    message = str(caught.value)
    test_name = os.environ["PYTEST_CURRENT_TEST"].split("::")[1].split("[")[0].split()[0]
    assert mentions(message.replace(test_name[:30], ""), *fragments), message
    assert isinstance(caught.value, kind), type(caught.value)


def save_npy(path, array):
    """`np.save` under exactly this name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.save(file, array)
    return path


def save_shards(folder, parts):
    for index, part in enumerate(parts):
        save_npy(folder / f"shard_{index:04d}.npy", part)
    return folder


def shard_paths(folder):
    return sorted(folder.glob("shard_*.npy"), key=lambda path: int(path.stem.split("_")[1]))


def numpy_load(folder):
    return np.concatenate([np.load(path) for path in shard_paths(folder)])


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def npy_bytes(header, payload=b"", *, version=1, payload_offset=None):
    """An .npy file with this very header text, padded with spaces up to `payload_offset`."""
    length_format = "<H" if version == 1 else "<I"
    text = header.encode("utf-8" if version == 3 else "latin-1")
    if payload_offset is not None:
        text = text.ljust(payload_offset - 9 - struct.calcsize(length_format))
    length = struct.pack(length_format, len(text) + 1)
    return b"\x93NUMPY" + bytes([version, 0]) + length + text + b"\n" + payload


def header_text(descr, shape, fortran_order=False):
    return repr({"descr": descr, "fortran_order": fortran_order, "shape": shape})


def payload_offset(path):
    with path.open("rb") as file:
        prefix = file.read(12)
    if prefix[6] == 1:
        return 10 + struct.unpack("<H", prefix[8:10])[0]
    return 12 + struct.unpack("<I", prefix[8:12])[0]


def sparse_npy(path, shape, dtype="uint8", fortran_order=False):
    """A file of zeros that takes no space on disk, and a writable mapping of it."""
    return np.lib.format.open_memmap(path, "w+", dtype, shape, fortran_order)


def physical_memory():
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def status_bytes(key):
    """Of this process: "VmRSS" now, or "VmHWM" at its peak."""
    return int(Path("/proc/self/status").read_text().split(key + ":")[1].split()[0]) * 1024


def flip_bit(path, offset):
    """Damages one byte in place. A negative offset counts from the end."""
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)
