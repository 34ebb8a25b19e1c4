"""Usage: sharing.py torch|cupy BACKEND

DLPack and out= with a real consumer. Neither library can use OpenCL's memory, so on such a back end
PyTorch's checks that need no stream run on the CPU.
"""

import contextlib
import importlib
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np

import shardwise as sw

SKIPPED = 77
DATA = np.arange(60, dtype=np.float32).reshape(20, 3)
BUSY_CYCLES = 10**9  # About half a second.


class Torch:
    types = ("bool", "int16", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64")

    def __init__(self, torch, backend):
        self.module, self.on_gpu = torch, backend in ("cuda", "rocm")
        self.backend, self.device = (backend, "cuda") if self.on_gpu else ("cpu", "cpu")
        self.is_usable = not self.on_gpu or (
            torch.cuda.is_available() and (torch.version.hip is None) == (backend == "cuda")
        )

    def zeros(self, *shape):
        return self.module.zeros(shape, device=self.device)

    def address(self, tensor):
        return tensor.data_ptr()

    def to_host(self, tensor):
        return tensor.cpu()

    def cast_on_host(self, array, name):
        return self.module.from_numpy(array).to(getattr(self.module, name))

    def side_stream(self):
        cuda = self.module.cuda
        return cuda.stream(cuda.Stream()) if self.on_gpu else contextlib.nullcontext()

    def keep_busy(self):
        if self.on_gpu:
            self.module.cuda._sleep(BUSY_CYCLES)

    def is_busy(self):
        return not self.module.cuda.current_stream().query()

    def memory(self):
        return self.module.cuda.mem_get_info()

    def count_devices(self):
        return self.module.cuda.device_count()

    def using(self, index):
        return self.module.cuda.device(index)

    def replay_capture_of(self, work):
        graph = self.module.cuda.CUDAGraph()
        with self.module.cuda.graph(graph):
            work()
        graph.replay()


class CuPy:
    types = ("bool", "int16", "float16", "complex64")
    SPIN = """extern "C" __global__ void spin(long long cycles) {
      const long long start = clock64();
      while (clock64() - start < cycles) {}
    }"""

    def __init__(self, cupy, backend):
        self.module, self.backend, self.on_gpu = cupy, backend, True
        self.is_usable = (
            backend == ("rocm" if cupy.cuda.runtime.is_hip else "cuda") and cupy.cuda.is_available()
        )

    def zeros(self, *shape):
        return self.module.zeros(shape, np.float32)

    def address(self, array):
        return array.data.ptr

    def to_host(self, array):
        return array.get()

    def cast_on_host(self, array, name):
        return array.astype(name)

    def side_stream(self):
        return self.module.cuda.Stream(non_blocking=True)

    def keep_busy(self):
        self.module.RawKernel(self.SPIN, "spin")((1,), (1,), (np.int64(BUSY_CYCLES),))

    def is_busy(self):
        return not self.module.cuda.get_current_stream().done

    def memory(self):
        return self.module.cuda.runtime.memGetInfo()

    def count_devices(self):
        return self.module.cuda.runtime.getDeviceCount()

    def using(self, index):
        return self.module.cuda.Device(index)

    def replay_capture_of(self, work):
        with self.side_stream() as stream:
            stream.begin_capture()
            work()
            stream.end_capture().launch(stream)
            stream.synchronize()


def load(library, source, **options):
    [(_, array)] = sw.load_tiles(source, [library.backend], **options)
    return array


def load_much(library):
    """More than shardwise keeps without freeing it."""
    shape = (library.memory()[1] // 32 // 2**20, 2**20)
    with tempfile.TemporaryDirectory() as folder:
        np.lib.format.open_memmap(f"{folder}/zeros.npy", "w+", np.uint8, shape)  # It is sparse.
        return load(library, folder)


def assert_holds(library, tensor, expected):
    np.testing.assert_array_equal(np.asarray(library.to_host(tensor)), expected)


def dlpack_shares_memory_that_outlives_the_array(library, folder):
    for name in library.types:
        array = load(library, folder, dtype=name)
        tensor, again = library.module.from_dlpack(array), library.module.from_dlpack(array)
        assert library.address(tensor) == library.address(again)
        del array, again
        load(library, folder, rows=slice(None, None, -1))  # It would reuse freed memory.
        assert sw.digest(library.to_host(tensor)) == sw.digest(library.cast_on_host(DATA, name))


def a_copy_to_the_host_waits_for_a_side_stream(library, folder):
    with library.side_stream():
        array = load(library, folder)
        tensor = library.module.from_dlpack(array)
        tensor += 1  # Its kernel is loaded now, which may wait for the device.
        library.keep_busy()
        tensor += 1
        np.testing.assert_array_equal(array.numpy(), DATA + 2)


def out_waits_for_a_side_stream_and_fills_only_its_part(library, folder):
    with library.side_stream():
        whole = library.zeros(4, 3)
        whole += 1
        library.keep_busy()
        whole += 1
        sw.load(folder, rows=[9, 8], out=whole[1:3])
        assert_holds(library, whole, [[2, 2, 2], DATA[9], DATA[8], [2, 2, 2]])


def an_unfit_out_is_refused(library, folder):
    cases = [(library.zeros(3, 20).T, None, "C order"), (library.zeros(19, 3), None, "shape")]
    if library.on_gpu:
        cases.append((library.zeros(20, 3), "cpu", f"out is on {library.backend}:"))
    for out, backend, message in cases:
        with np.testing.assert_raises_regex(sw.Error, message):
            sw.load(folder, out=out, backend=backend)


def a_set_loads_as_tensors_and_into_a_model(library, _folder):
    torch = library.module
    state = {"weight": DATA, "bias": DATA[:, 0]}
    loaded = sw.load_set(state, framework="torch", backend=library.backend)
    assert_holds(library, loaded["weight"], DATA)
    for device, options in (library.device, {}), ("meta", {"backend": library.backend}):
        with library.side_stream():
            library.keep_busy()
            model = torch.nn.Linear(3, 20, device=device, dtype=torch.float16)
            sw.load_into(model, state, **options)
            assert model.weight.device.type == library.device
            assert_holds(library, model.weight.detach(), DATA)
    with tempfile.TemporaryDirectory() as out:
        assert sw.save(out, loaded).digest == sw.digest(state)


def autograd_sees_that_out_has_changed(library, folder):
    data, weight = library.zeros(20, 3), library.zeros(20, 3).requires_grad_()
    loss = (data * weight).sum()
    sw.load(folder, out=data)
    with np.testing.assert_raises_regex(RuntimeError, "modified by an inplace operation"):
        loss.backward()


def dropping_an_array_neither_waits_for_its_reader_nor_harms_it(library, folder):
    load_much(library)  # Freeing that frees all that was kept.
    with library.side_stream():
        tensor, total = library.module.from_dlpack(load(library, folder)), library.zeros(20, 3)
        total += tensor
        library.keep_busy()
        total += tensor
        del tensor
        # A sanitizer waits after every launch.
        assert library.is_busy() or "sanitizer" in Path("/proc/self/maps").read_text()
        load(library, folder, rows=slice(None, None, -1))
        assert_holds(library, total, 2 * DATA)


def a_large_array_is_freed_when_it_is_dropped(library, _folder):
    tensor = library.module.from_dlpack(load_much(library))
    size, free = tensor.nbytes, library.memory()[0]
    del tensor
    assert library.memory()[0] >= free + size * 0.9


def an_array_may_be_dropped_while_a_graph_is_captured(library, _folder):
    held = [library.module.from_dlpack(load_much(library))]
    counter = library.zeros(1)

    def count_and_drop():
        counter.__iadd__(1)
        held.clear()

    counter += 1
    assert_holds(library, counter, [1])
    library.replay_capture_of(count_and_drop)
    assert_holds(library, counter, [2])


def a_bare_name_is_the_current_device(library, folder):
    for index in reversed(range(min(2, library.count_devices()))):
        with library.using(index):
            assert load(library, folder).__dlpack_device__()[1] == index


def the_probe_agrees_with_pytorchs(library, _folder):
    ours, theirs = sw.probe(library.backend), sw.probe(library.backend, via="torch")
    assert (ours.actual_device, ours.result) == (theirs.actual_device, theirs.result)


NEED_A_GPU = (
    a_bare_name_is_the_current_device,
    dropping_an_array_neither_waits_for_its_reader_nor_harms_it,
    a_large_array_is_freed_when_it_is_dropped,
    an_array_may_be_dropped_while_a_graph_is_captured,
)


def checks_for(library):
    yield dlpack_shares_memory_that_outlives_the_array
    yield a_copy_to_the_host_waits_for_a_side_stream
    yield out_waits_for_a_side_stream_and_fills_only_its_part
    yield an_unfit_out_is_refused
    if isinstance(library, Torch):
        yield a_set_loads_as_tensors_and_into_a_model
        yield autograd_sees_that_out_has_changed
        yield the_probe_agrees_with_pytorchs
    if library.on_gpu:
        yield from NEED_A_GPU


def main(name, backend):
    try:
        library = {"torch": Torch, "cupy": CuPy}[name](importlib.import_module(name), backend)
    except ImportError as error:
        print(error)
        return SKIPPED
    if not library.is_usable:
        print(f"this {name} cannot use {backend}")
        return SKIPPED
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        sw.save(folder, DATA, num_shards=3)
        for check in checks_for(library):
            print(f"{check.__name__} on {library.backend}")
            try:
                check(library, folder)
            except Exception:
                traceback.print_exc()
                failed.append(check.__name__)
    print(f"failed: {', '.join(failed)}" if failed else f"with tensors on {library.backend}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
