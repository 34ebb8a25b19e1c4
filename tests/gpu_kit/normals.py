"""Usage: normals.py BACKEND

The model of CUDA PyTorch's normals, from which the tinycast recipe draws, against torch.randn.
"""

import importlib
import sys

import numpy as np

from shardwise import _native

SKIPPED = 77
# Less than a block, part of a launch, and many rounds of a whole one. Each call begins where the
# one before it ended.
COUNTS = [5, 4096, 1_000_003, 32 * 4096, 1]


def check(torch):
    gpu = torch.cuda.get_device_properties(0)
    geometry = gpu.multi_processor_count, gpu.max_threads_per_multi_processor
    for seed in 0, 724, 2**40 + 7:
        generator = torch.Generator(device="cuda:0").manual_seed(seed)
        for count, ours in zip(COUNTS, _native.cuda_normals(*geometry, seed, COUNTS), strict=True):
            real = torch.randn(count, generator=generator, dtype=torch.float64, device="cuda:0")
            # The device's own log and sincospi differ from the host's in the last bits.
            np.testing.assert_allclose(
                ours, real.cpu().numpy(), rtol=1e-14, err_msg=f"seed {seed}, {count} values"
            )
    print(f"equal on {geometry[0]} multiprocessors of {geometry[1]} threads")


def main(backend):
    if backend != "cuda":
        print("it is a model of CUDA")
        return SKIPPED
    try:
        torch = importlib.import_module("torch")
    except ImportError as error:
        print(error)
        return SKIPPED
    if torch.version.cuda is None:
        print("this torch cannot use cuda")
        return SKIPPED
    check(torch)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
