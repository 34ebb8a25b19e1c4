"""`save` and `reshard`: what they write, what they leave alone, and what the manifest catches."""

import json
import resource
import signal
import subprocess
import time

import ml_dtypes
import numpy as np
import pytest

import shardwise as sw
from helpers import (
    PAGE,
    assert_same,
    names_in,
    numpy_load,
    payload_offset,
    random_array,
    refused,
    save_npy,
    save_shards,
    shard_paths,
    sparse_npy,
)

ARRAY = random_array((10_000, 6))
OTHER = random_array((300, 2), "int64")
MANIFEST = "_shardwise.json"


@pytest.fixture
def folder(tmp_path):
    """ARRAY, saved in four shards."""
    sw.save(tmp_path / "emb", ARRAY, num_shards=4)
    return tmp_path / "emb"


def our_names(num_shards):
    return [MANIFEST, *(f"shard_{index:04d}.npy" for index in range(num_shards))]


def test_the_shards_are_ordinary_npy_files_and_nothing_else_is_left(folder):
    assert names_in(folder) == our_names(4)
    assert_same(numpy_load(folder), ARRAY)


def test_the_manifest_records_the_files_and_the_digest(folder):
    manifest = json.dumps(json.loads((folder / MANIFEST).read_text()))
    assert all(f'"{path.name}"' in manifest for path in shard_paths(folder))
    assert f'"{sw.digest(ARRAY)}"' in manifest


def test_a_small_array_is_one_shard_in_new_nested_folders(tmp_path):
    sw.save(tmp_path / "a" / "b", np.arange(1840))
    assert names_in(tmp_path / "a" / "b") == our_names(1)
    assert b"(1840,)" in (tmp_path / "a/b/shard_0000.npy").read_bytes()[:128]


@pytest.mark.parametrize(
    "array",
    [np.asfortranarray(ARRAY), ARRAY[::-3, 1:4], ARRAY.astype(">f4"), ARRAY[:0], np.array(2.5)],
    ids=["fortran", "strided", "big-endian", "empty", "scalar"],
)
def test_any_memory_layout_is_saved_by_value(tmp_path, array):
    sw.save(tmp_path, array)
    assert_same(np.load(tmp_path / "shard_0000.npy"), array)
    assert_same(sw.load(tmp_path), array)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((10_000, 6), "f4"), ((100_000,), "u1"), ((50, 1024), "f8")]
)
def test_with_rows_enough_headers_are_one_page_and_cuts_end_on_pages(tmp_path, shape, dtype):
    array = random_array(shape, dtype)
    sw.save(tmp_path, array, num_shards=5)
    paths = shard_paths(tmp_path)
    assert [payload_offset(path) for path in paths] == [PAGE] * 5
    sizes = [np.load(path).nbytes for path in paths]
    assert [size % PAGE for size in sizes[:-1]] == [0] * 4
    assert max(sizes) <= 2 * min(sizes)
    assert_same(numpy_load(tmp_path), array)


def test_with_too_few_rows_each_payload_keeps_its_place_in_the_page(tmp_path):
    array = random_array((23, 1001), "u1")
    sw.save(tmp_path, array, num_shards=7)
    assert names_in(tmp_path) == our_names(7)
    place = 0
    for path in shard_paths(tmp_path):
        assert payload_offset(path) % PAGE == place % PAGE
        place += np.load(path).nbytes
    assert_same(numpy_load(tmp_path), array)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_small_floats_keep_their_type_through_the_manifest(command, tmp_path, name):
    array = np.linspace(-3, 3, 24).reshape(6, 4).astype(getattr(ml_dtypes, name))
    sw.save(tmp_path / "a", array, num_shards=2)
    assert numpy_load(tmp_path / "a").tobytes() == array.tobytes()
    command("reshard", tmp_path / "a", tmp_path / "b", "--num-shards", 3)
    assert_same(sw.load(tmp_path / "b"), array)
    assert_same(sw.load(tmp_path / "b", dtype="float32"), array.astype("f4"))
    assert command.json("read", tmp_path / "b")["verified"] is True


def test_existing_shards_are_kept_unless_told(command, folder, tmp_path):
    with refused("emb", "overwrite", kind=sw.Error):
        sw.save(folder, OTHER)
    other = save_npy(tmp_path / "other.npy", OTHER)
    assert "overwrite" in command("reshard", other, folder, status=2).stderr
    assert names_in(folder) == our_names(4)
    assert_same(sw.load(folder), ARRAY)


def test_shards_that_another_program_wrote_are_kept_unless_told(tmp_path):
    save_npy(tmp_path / "shard_7.npy", OTHER)
    with refused("overwrite", kind=sw.Error):
        sw.save(tmp_path, ARRAY)
    sw.save(tmp_path, ARRAY, overwrite=True)
    assert names_in(tmp_path) == our_names(1)


def test_overwriting_removes_stale_shards_and_keeps_other_files(folder):
    theirs = ["README.md", "labels.npy", "shard_notes.npy", ".hidden"]
    for name in theirs:
        (folder / name).write_text(name)
    sw.save(folder, OTHER, num_shards=2, overwrite=True)
    assert names_in(folder) == sorted(our_names(2) + theirs)
    assert [(folder / name).read_text() for name in theirs] == theirs
    assert_same(sw.load(folder), OTHER)


def test_overwriting_a_sample_does_not_leave_its_seed_to_verify_against(command, tmp_path):
    command("write", "--shard-dir", tmp_path, "--shape", "100,2")
    sw.save(tmp_path, ARRAY, overwrite=True)
    assert command.json("read", tmp_path)["verified"] is True


@pytest.mark.parametrize("num_shards", [1, 4, 9])
def test_a_folder_can_be_resharded_into_itself(command, folder, num_shards):
    report = command.json("reshard", folder, folder, "--num-shards", num_shards, "--overwrite")
    assert report["shards"] == num_shards
    assert names_in(folder) == our_names(num_shards)
    assert_same(numpy_load(folder), ARRAY)


def test_reshard_streams_a_source_of_many_tiles(command, tmp_path):
    array = random_array((40_009, 101))
    a, b, c = np.split(array, [11, 25_000])
    source = save_shards(tmp_path / "in", [a, np.asfortranarray(b), c.astype(">f4")])
    command("reshard", source, tmp_path / "out", "--num-shards", 3, "--threads", 4)
    assert_same(numpy_load(tmp_path / "out"), array)
    assert command.json("read", tmp_path / "out")["verified"] is True


@pytest.mark.parametrize("num_shards", [0, -1])
def test_the_number_of_shards_must_be_positive(tmp_path, num_shards):
    with refused("shards"):
        sw.save(tmp_path / "out", ARRAY, num_shards=num_shards)
    assert not (tmp_path / "out").exists()


def test_a_failed_write_leaves_the_old_data_and_no_litter(command, folder, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    source = save_npy(tmp_path / "big.npy", np.zeros(100_000))
    result = command("reshard", source, folder, "--overwrite", status=2, preexec_fn=limit_file_size)
    assert "File too large" in result.stderr
    assert names_in(folder) == our_names(4)
    assert_same(sw.load(folder), ARRAY)


def stop_while_staging(command, folder, signal_number):
    """Starts to overwrite the folder, and signals the writer once it has a hidden shard."""
    source = folder.with_name("huge.npy")
    sparse_npy(source, (2**32,))
    with subprocess.Popen(command.argv("reshard", source, folder, "--overwrite")) as writer:
        while writer.poll() is None and not any(folder.glob(".*/*.npy")):
            time.sleep(0.001)
        writer.send_signal(signal_number)
    assert writer.returncode == -signal_number


def test_a_killed_writer_leaves_the_old_data_and_the_next_clears_up(command, folder):
    stop_while_staging(command, folder, signal.SIGKILL)
    assert_same(sw.load(folder), ARRAY)
    assert_same(numpy_load(folder), ARRAY)
    sw.save(folder, OTHER, overwrite=True)
    assert names_in(folder) == our_names(1)


def test_a_terminated_writer_leaves_the_old_data_and_no_litter(command, folder):
    stop_while_staging(command, folder, signal.SIGTERM)
    assert names_in(folder) == our_names(4)
    assert_same(sw.load(folder), ARRAY)


def test_writers_that_race_leave_one_whole_array(command, tmp_path):
    arrays = [np.full((200_000, 4), index) for index in range(4)]
    sources = [save_npy(tmp_path / f"{index}.npy", array) for index, array in enumerate(arrays)]
    out = tmp_path / "out"
    writers = [
        subprocess.Popen(command.argv("reshard", source, out, "--overwrite", "--num-shards", 5 + n))
        for n, source in enumerate(sources)
    ]
    statuses = [writer.wait(timeout=60) for writer in writers]
    winner = int(sw.load(out)[0, 0])
    assert statuses[winner] == 0
    assert set(statuses) <= {0, 2}
    assert names_in(out) == our_names(5 + winner)
    assert_same(sw.load(out), arrays[winner])


def test_a_lost_last_shard_is_an_error_until_the_manifest_is_removed(folder):
    (folder / "shard_0003.npy").unlink()
    with refused("shard_0003.npy", MANIFEST, kind=(FileNotFoundError, ValueError)):
        sw.load(folder)
    (folder / MANIFEST).unlink()
    assert_same(sw.load(folder), numpy_load(folder))


@pytest.mark.parametrize(
    ("name", "array"), [("shard_0004.npy", ARRAY[:5]), ("shard_0002.npy", ARRAY[:5])]
)
def test_an_extra_or_resized_shard_disagrees_with_the_manifest(folder, name, array):
    save_npy(folder / name, array)
    with refused(name, MANIFEST):
        sw.load(folder)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_manifest_still_counts_after_windows_has_saved_it(folder, encoding):
    manifest = folder / MANIFEST
    manifest.write_text(manifest.read_text() + "\n\n", encoding, newline="\r\n")
    assert_same(sw.load(folder), ARRAY)
    (folder / "shard_0003.npy").unlink()
    with refused("shard_0003.npy", kind=(FileNotFoundError, ValueError)):
        sw.load(folder)


@pytest.mark.parametrize("text", ["", "{", "[]", "{}"])
def test_an_unreadable_manifest_is_an_error(folder, text):
    (folder / MANIFEST).write_text(text)
    with refused(MANIFEST):
        sw.load(folder)
