"""Back ends from Python: loading, generating, refusing and probing. `opencl` really runs."""

import ctypes
import os
import pickle
import signal
import socket
import sys
import tempfile
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import shardwise as sw
from device_helpers import DenseTensor, fake_torch, free_on_cuda, isolated, on_fake_gpus
from helpers import assert_same, random_array, refused, sparse_npy

DATA = np.arange(60, dtype=np.float32).reshape(20, 3)
CODES = {
    "cuda": "NVIDIA_CUDA_UNAVAILABLE",
    "rocm": "AMD_ROCM_UNAVAILABLE",
    "xpu": "INTEL_XPU_UNAVAILABLE",
    "opencl": "OPENCL_UNAVAILABLE",
}


@pytest.fixture
def folder(tmp_path):
    sw.save(tmp_path / "emb", DATA, num_shards=3)
    return tmp_path / "emb"


@pytest.mark.parametrize("name", [None, "cpu", " CPU:0 "])
def test_the_cpu_gives_numpy(folder, name):
    assert_same(sw.load(folder, backend=name), DATA)
    assert_same(sw.load(folder, backend=name, mmap=True), DATA)
    assert_same(sw.load(folder, backend=name, out=np.zeros_like(DATA)), DATA)


@pytest.mark.parametrize("name", ["gpu", "", "cuda:", "cuda:-1", "cuda:0:0", "cuda\0", 0, b"cpu"])
def test_an_unknown_back_end_is_refused_before_any_file(name):
    for call in (
        lambda: sw.load("missing", backend=name),
        lambda: sw.load_tiles("missing", ["cpu", name]),
        lambda: sw.corpus.generate([0], recipe="missing.toml", backend=name),
        lambda: sw.corpus.verify("missing", backend=name),
        lambda: sw.probe(name),
        lambda: sw.probe(name, via="torch"),
    ):
        with refused("INVALID_BACKEND"):
            call()


@isolated
def test_an_absent_device_is_refused_with_its_code_before_any_file(tmp_path):
    calls = (
        lambda name: sw.load("missing", backend=name),
        lambda name: sw.load_tiles("missing", ["cpu", name]),
        lambda name: sw.corpus.generate([0], recipe="missing.toml", backend=name),
        lambda name: sw.corpus.Stream(batch_size=1, backend=name),
        lambda name: sw.corpus.build(tmp_path / "shard", backend=name),
        lambda name: sw.corpus.verify("missing", backend=name),
        sw.probe,
    )
    for name, code in CODES.items():
        for call in calls:
            with refused(f"{code}: ", kind=sw.BackendUnavailable) as caught:
                call(f"{name}:99")
            assert pickle.loads(pickle.dumps(caught.value)).code == code
    assert not list(tmp_path.iterdir())


def test_options_that_mean_the_host_cannot_go_with_a_device(folder):
    with refused("mmap", "opencl"):
        sw.load(folder, backend="opencl", mmap=True)
    with refused("out is on cpu", "opencl"):
        sw.load(folder, backend="opencl", out=np.zeros_like(DATA))


@isolated
def test_a_device_array_holds_what_numpy_would(folder, tmp_path):
    array = sw.load(folder, backend=" OpenCL:0 ")
    assert (array.shape, array.dtype, array.ndim, array.nbytes) == ((20, 3), "f4", 2, 240)
    assert (array.backend, array.actual_device) == ("opencl", "opencl")
    assert array.device_name == sw.probe("opencl").device_name
    assert_same(array.numpy(), DATA)
    assert sw.digest(array) == sw.save(tmp_path / "copy", array).digest == sw.digest(DATA)
    assert_same(sw.load(tmp_path / "copy"), DATA)
    some = sw.load(folder, backend="opencl", rows=[9, 2], dtype="float16")
    assert_same(some.numpy(), DATA[[9, 2]].astype("f2"))
    with refused("opencl", "CUDA or ROCm"):
        sw.load(folder, out=array)

    for shape, dtype in [((), "f8"), ((0, 3), "f4"), ((5,), "i2,S3"), ((3_000_001,), "S3")]:
        np.save(tmp_path / "x.npy", expected := random_array(shape, dtype))
        assert_same(sw.load(tmp_path / "x.npy", backend="opencl").numpy(), expected)


def test_a_device_array_is_never_copied_implicitly(folder):
    [(_, array)] = sw.load_tiles(folder, ["cpu"])
    for use in (np.asarray, np.sum, pickle.dumps, lambda array: DATA + array):
        with refused(".numpy()", kind=TypeError):
            use(array)


@isolated
def test_each_device_takes_its_tile_of_the_rows(folder):
    names = ["opencl", "cpu", "opencl"]
    tiles = sw.load_tiles(folder, names, rows=slice(2, None), dtype="float64")
    assert [first for first, _ in tiles] == [0, 6, 12]
    assert [tile.actual_device for _, tile in tiles] == names
    assert_same(np.concatenate([tile.numpy() for _, tile in tiles]), DATA[2:].astype("f8"))
    assert sorted(len(tile) for _, tile in sw.load_tiles(folder, names, rows=[4])) == [0, 0, 1]


def test_tiles_need_rows_and_a_list_of_devices(folder, tmp_path):
    with refused("must be a list", kind=TypeError):
        sw.load_tiles(folder, "cpu")
    with refused("empty"):
        sw.load_tiles(folder, [])
    np.save(tmp_path / "x.npy", 1.0)
    with refused("0-d"):
        sw.load_tiles(tmp_path / "x.npy", ["cpu"])


@isolated
def test_gp_rows_have_the_same_bits_on_a_device():
    settings = {"family": "gp", "length": 128, "seed": 3}
    expected = sw.corpus.generate(range(4), **settings)
    assert_same(sw.corpus.generate(range(4), backend="opencl", **settings), expected)
    stream = sw.corpus.Stream(batch_size=4, backend="opencl", **settings)
    assert_same(stream[0]["window"], expected)
    recipe = pickle.loads(pickle.dumps(sw.corpus.Recipe(backend="opencl", **settings)))
    assert (recipe.backend, recipe.actual_device) == ("opencl", "opencl")
    assert_same(recipe[:4], expected)


@isolated
def test_reports_name_the_device_that_did_the_work(tmp_path):
    recipe = sw.corpus.Recipe(length=128, series=6, backend="opencl")
    for given, name in [(None, "opencl"), ("cpu", "cpu")]:
        built = sw.corpus.build(tmp_path / name, recipe=recipe, backend=given)
        checked = sw.corpus.verify(tmp_path / name, rows="all", exact=True, backend=name)
        assert checked.passed
        expected = (name, name, sw.probe(name).device_name)
        for report in (built, checked):
            assert (report.backend, report.actual_device, report.device_name) == expected
    assert sw.digest(tmp_path / "opencl") == sw.digest(tmp_path / "cpu")


@isolated
def test_devices_and_probe_give_what_the_command_does(command):
    listed = sw.devices()
    assert [backend.to_dict() for backend in listed] == command.json("devices")["backends"]
    assert listed[0].devices[0].is_cpu is listed[0]["devices"][0]["is_cpu"] is True

    for name, result in [("cpu", "333328333350000"), ("opencl", "68719476736.0")]:
        report, theirs = sw.probe(name), command.json("probe", "--backend", name)
        seconds = report.transfer_inclusive_seconds
        theirs["transfer_inclusive_seconds"] = seconds
        assert report.to_dict() == dict(report) == {key: theirs[key] for key in report}
        assert str(report) == (
            f"backend={name} actual_device={name} parity=PASS\n"
            f"transfer_inclusive_seconds={seconds:.6f} result={result}"
            f"\ndevice_name={report.device_name}"
        )


@on_fake_gpus
def test_a_probe_whose_copy_is_lost_raises():
    os.environ["FAKE_GPU_DROP_COPY"] = "2"
    with pytest.raises(sw.Error, match=r"^CPU_PARITY_FAILED"):
        sw.probe("cuda")


def load_much(backend):
    """Over 1/64 of a fake device."""
    with tempfile.TemporaryDirectory() as folder:
        sparse_npy(f"{folder}/x.npy", (20, 10**6))
        return sw.load(folder, backend=backend)


def use_torch(hip=None, device=0, capturing=lambda: False):
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        current_device=lambda: device,
        is_current_stream_capturing=capturing,
    )
    sys.modules["torch"] = fake_torch(DenseTensor, hip, cuda=cuda)


def index_of(array):
    return array.__dlpack_device__()[1]


@on_fake_gpus
def test_a_bare_name_is_the_runtimes_current_device(folder):
    assert index_of(sw.load(folder, backend="rocm")) == 0
    hip = ctypes.CDLL("libamdhip64.so.7")
    assert hip.hipSetDevice(1) == 0
    assert index_of(sw.load(folder, backend="rocm")) == 1
    assert index_of(sw.load(folder, backend="rocm:0")) == 0
    assert hip.hipSetDevice(0) == 0


@pytest.mark.parametrize(("hip", "expected"), [(None, [1, 0, 0]), ("6.2", [0, 0, 1])])
@on_fake_gpus
def test_a_bare_name_is_pytorchs_current_device(folder, hip, expected):
    use_torch(hip, device=1)
    found = [index_of(sw.load(folder, backend=name)) for name in ("cuda", "cuda:0", "rocm")]
    assert found == expected


@on_fake_gpus
def test_a_large_array_is_freed_when_it_is_dropped_and_a_small_one_later(folder):
    small = sw.load(folder, backend="cuda")
    free = free_on_cuda()
    del small
    assert free_on_cuda() == free
    load_much("cuda")
    assert free_on_cuda() > free


@pytest.mark.parametrize("library", ["torch", "cupy"])
@on_fake_gpus
def test_nothing_is_freed_while_a_graph_is_captured(folder, library):
    def capturing():
        return "FAKE_GPU_CAPTURING" in os.environ

    if library == "torch":
        use_torch(capturing=capturing)
    else:
        cuda = SimpleNamespace(
            runtime=SimpleNamespace(is_hip=False),
            get_current_stream=lambda: SimpleNamespace(is_capturing=capturing),
        )
        sys.modules["cupy"] = SimpleNamespace(cuda=cuda)
    array = load_much("cuda")
    free = free_on_cuda()
    os.environ["FAKE_GPU_CAPTURING"] = "1"
    del array
    del os.environ["FAKE_GPU_CAPTURING"]
    assert free_on_cuda() == free
    sw.load(folder, backend="cuda")
    assert free_on_cuda() > free


@on_fake_gpus
def test_another_thread_frees_nothing_since_it_cannot_see_a_capture():
    held = [load_much("cuda")]
    os.environ["FAKE_GPU_CAPTURING"] = "1"
    dropping = threading.Thread(target=held.clear)
    dropping.start()
    dropping.join()
    del os.environ["FAKE_GPU_CAPTURING"]
    assert not held


@on_fake_gpus
def test_an_interrupt_is_not_lost_while_an_array_is_dropped():
    use_torch(capturing=lambda: signal.raise_signal(signal.SIGINT))

    def drop_and_go_on():
        load_much("cuda")
        for _ in range(1000):
            os.getpid()

    with pytest.raises(KeyboardInterrupt):
        drop_and_go_on()


@on_fake_gpus
def test_dropping_an_array_keeps_the_exception_that_is_on_its_way():
    with pytest.raises(ZeroDivisionError):
        print(load_much("cuda"), 1 / 0)


@on_fake_gpus
def test_other_threads_run_while_a_devices_memory_is_freed():
    array = load_much("cuda")
    held = [array, array.__dlpack__(), load_much("rocm")]
    del array
    device, host = socket.socketpair()
    os.environ["FAKE_GPU_FREE_SOCKET"] = str(device.fileno())
    answering = threading.Thread(target=lambda: [host.send(host.recv(1)) for _ in range(2)])
    answering.start()
    signal.alarm(30)  # With the GIL held, the answer would never come.
    while held:
        del held[0]
    answering.join()


@isolated
def test_a_forked_child_is_refused_the_device_and_keeps_the_cpu(folder):
    array = sw.load(folder, backend="opencl")
    settings = {"family": "gp", "length": 64}
    recipe = sw.corpus.Recipe(backend="opencl", **settings)
    stream = sw.corpus.Stream(batch_size=1, backend="opencl", **settings)
    if (child := os.fork()) != 0:
        assert os.waitpid(child, 0)[1] == 0
        assert_same(array.numpy(), DATA)
        return
    signal.alarm(30)
    for use in (
        array.numpy,
        array.__dlpack__,
        lambda: recipe[0],
        lambda: stream[0],
        lambda: sw.load(folder, backend="opencl"),
    ):
        with refused("OPENCL_UNAVAILABLE", "fork", kind=sw.BackendUnavailable):
            use()
    del array, use
    assert_same(sw.load(folder), DATA)
    assert sw.corpus.generate([0], recipe=recipe, backend="cpu").shape == (1, 64)
    os._exit(0)


@isolated
def test_ctrl_c_still_works_after_opencl(folder):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    endless = np.broadcast_to(np.zeros(1 << 20, np.uint8), (1 << 30, 1 << 20))
    for _ in range(2):
        sw.probe("opencl")
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            sw.digest(endless)
    assert_same(sw.load(folder, backend="opencl").numpy(), DATA)
