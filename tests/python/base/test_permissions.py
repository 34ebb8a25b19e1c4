"""A new file is open to those who could use the one that it replaces, and to nobody else."""

import errno
import multiprocessing
import os
import struct

import numpy as np
import pytest

import shardwise as sw
from helpers import assert_same

DATA = np.arange(64.0).reshape(32, 2)
USER, GROUP, OTHER_GROUP = 4242, 4343, 4444
ACCESS_LIST, DEFAULT_LIST = "system.posix_acl_access", "system.posix_acl_default"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs other users' files")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return path.stat().st_mode & 0o7777


def modes(folder):
    return {mode(path) for path in folder.iterdir()}


def saved(folder, rights):
    sw.save(folder, DATA, num_shards=2)
    for path in folder.iterdir():
        path.chmod(rights)
    return folder


def allow_user(path, name):
    """As `setfacl -m u::rw,u:USER:r,g::-,o::-`."""
    entries = [(1, 6, -1), (2, 4, USER), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    packed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, name, packed)
    except OSError as error:
        if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
            raise
        pytest.skip("the file system has no access lists")
    return packed


@pytest.mark.parametrize("rights", [0o600, 0o640, 0o666, 0o400])
def test_sixteen_shards_take_the_mode_of_the_two_that_they_replace(tmp_path, rights):
    folder = saved(tmp_path / "data", rights)
    sw.save(folder, -DATA, num_shards=16, overwrite=True)
    assert modes(folder) == {rights}
    assert_same(sw.load(folder), -DATA)


def test_each_new_shard_gets_what_all_the_old_ones_allowed(tmp_path):
    folder = saved(tmp_path / "data", 0o664)
    (folder / "shard_0001.npy").chmod(0o640)
    sw.save(folder, DATA, num_shards=3, overwrite=True)
    assert [mode(path) for path in sorted(folder.iterdir())] == [0o664, 0o640, 0o640, 0o640]


def test_files_that_replace_nothing_follow_the_umask(tmp_path):
    (tmp_path / "notes.txt").touch(0o600)
    sw.save(tmp_path, DATA)
    assert modes(tmp_path) == {0o600, 0o644}
    assert mode(tmp_path / "shard_0000.npy") == 0o644


@pytest.mark.parametrize(
    "writer",
    [
        ["write", "--shape", "8,2", "--num-shards", 2, "--shard-dir"],
        ["corpus", "build", "--max-series", 2, "--overwrite", "--out"],
    ],
)
def test_the_commands_keep_a_folder_private(command, tmp_path, writer):
    command(*writer, tmp_path)
    for path in tmp_path.iterdir():
        path.chmod(0o600)
    command(*writer, tmp_path)
    assert modes(tmp_path) == {0o600}


def test_a_recorded_run_is_private_while_it_is_written_and_afterwards(tmp_path):
    rows, arrays = tmp_path / "run.json", tmp_path / "run.npz"
    rows.touch(0o600)
    arrays.touch(0o640)
    with sw.Recorder(rows, arrays=arrays, overwrite=True) as run:
        run.add("a", [0.5, 0.5], DATA)
        assert [mode(path) for path in tmp_path.glob(".*.partial")] == [0o600, 0o600]
    assert (mode(rows), mode(arrays)) == (0o600, 0o640)
    assert_same(np.load(arrays)["a"], DATA)


def test_an_access_list_is_kept_since_its_mask_would_open_the_file_to_the_group(tmp_path):
    folder = saved(tmp_path / "data", 0o600)
    (wanted,) = {allow_user(path, ACCESS_LIST) for path in folder.iterdir()}
    sw.save(folder, DATA, num_shards=3, overwrite=True)
    assert {os.getxattr(path, ACCESS_LIST) for path in folder.iterdir()} == {wanted}


def test_the_folders_default_list_is_not_added_to_files_that_had_none(tmp_path):
    folder = saved(tmp_path / "data", 0o640)
    allow_user(folder, DEFAULT_LIST)
    sw.save(folder, DATA, num_shards=3, overwrite=True)
    assert modes(folder) == {0o640}
    assert not any(ACCESS_LIST in os.listxattr(path) for path in folder.iterdir())


@as_root
def test_root_keeps_the_owner_and_the_group(tmp_path):
    folder = saved(tmp_path / "data", 0o640)
    for path in folder.iterdir():
        os.chown(path, USER, GROUP)
    sw.save(folder, DATA, num_shards=3, overwrite=True)
    assert {(p.stat().st_uid, p.stat().st_gid) for p in folder.iterdir()} == {(USER, GROUP)}
    assert modes(folder) == {0o640}


@as_root
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    ("groups", "group", "rights"), [([OTHER_GROUP], OTHER_GROUP, 0o440), ([], GROUP, 0o400)]
)
def test_a_group_is_kept_or_else_its_rights_go_to_no_other(tmp_path, groups, group, rights):
    folder = saved(tmp_path / "data", 0o440)
    for path in [folder, *folder.iterdir()]:
        os.chown(path, USER, OTHER_GROUP)

    def overwrite():
        os.chdir(folder)
        os.setgroups(groups)
        os.setgid(GROUP)
        os.setuid(USER)
        sw.save(".", DATA, num_shards=3, overwrite=True)

    process = multiprocessing.get_context("fork").Process(target=overwrite)
    process.start()
    process.join()
    assert process.exitcode == 0
    assert {(path.stat().st_gid, mode(path)) for path in folder.iterdir()} == {(group, rights)}
