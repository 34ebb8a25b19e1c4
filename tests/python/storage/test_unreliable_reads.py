"""Reads that come back short, are interrupted or fail, as on a network file system."""

import subprocess

import numpy as np
import pytest

from helpers import assert_same, mentions, random_array, save_npy, save_shards

# Loaded before the C library, so that the command's reads come here.
PRELOAD = r"""
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pread(int fd, void* buffer, size_t size, off_t offset) {
  static _Thread_local unsigned calls;
  const char* fault = getenv("FAULT");
  if (strcmp(fault, "stutter") == 0) {
    if (++calls % 2 == 1) return errno = EINTR, -1;
    size = (size + 2) / 3;
  } else if (offset + size > 500000) {
    if (strcmp(fault, "fail") == 0) return errno = EIO, -1;
    if (truncate(fault, 400128) != 0) abort();
  }
  return syscall(SYS_pread64, fd, buffer, size, offset);
}

ssize_t pread64(int, void*, size_t, off_t) __attribute__((alias("pread")));
"""


@pytest.fixture(scope="module")
def fault(tmp_path_factory):
    """Gives the environment for a fault: "stutter", "fail", or the path of a file to shrink."""
    library = tmp_path_factory.mktemp("preload") / "faults.so"
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(compiler, input=PRELOAD, text=True, check=True)
    return lambda name: {"LD_PRELOAD": str(library), "FAULT": str(name)}


def test_short_and_interrupted_reads_are_continued(command, tmp_path, fault):
    array = random_array((30_000, 5))
    a, b, c = np.split(array, 3)
    folder = save_shards(tmp_path / "in", [a, np.asfortranarray(b), c.astype(">f4")])
    np.savez_compressed(tmp_path / "in.npz", array)
    for source in [folder, tmp_path / "in.npz"]:
        command("read", source, "--out", tmp_path / "out.npy", "--overwrite", env=fault("stutter"))
        assert_same(np.load(tmp_path / "out.npy"), array)


def test_a_failing_read_names_the_file_and_the_cause(command, tmp_path, fault):
    path = save_npy(tmp_path / "data.npy", np.ones(100_000))
    result = command("read", path, status=2, env=fault("fail"))
    assert mentions(result.stderr, "data.npy", "Input/output error")


def test_a_file_that_shrinks_during_the_read_is_an_error_with_both_sizes(command, tmp_path, fault):
    path = save_npy(tmp_path / "data.npy", np.ones(100_000))
    result = command("read", path, status=2, env=fault(path))
    assert mentions(result.stderr, "data.npy", 800_128, 400_128)
