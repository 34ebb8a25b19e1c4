"""Gathers build/gpu-kit/ from what has been built. `make gpu-kit` builds that first.

The kit has the layout of a checkout, so the benchmarks run in it unchanged.
"""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
KIT = BUILD / "gpu-kit"
MOST_BYTES = 48 * 2**20

# The extension uses Python's stable interface. nanobind's own part cannot, and pip has it built for
# each of these versions.
PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
BINARIES = {
    BUILD / "bin" / "shardwise": "build/bin",
    BUILD / "bin" / "shardwise_tests": "build/bin",
    BUILD / "abi3" / "_native.abi3.so": "python/shardwise",
}
C_LIBRARY = re.compile(r"(libc|libm|libdl|librt|libpthread)\.so|ld-linux")
USUALLY_INSTALLED = re.compile(r"(libstdc\+\+|libgcc_s|libz)\.so")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT).stdout


def copy_sources() -> None:
    built = shutil.ignore_patterns("__pycache__", "*.so")
    shutil.copytree(ROOT / "tests" / "gpu_kit", KIT, ignore=built)
    for folder in "bench", "python/shardwise":
        shutil.copytree(ROOT / folder, KIT / folder, ignore=built)
    for name in "LICENSE", "NOTICE":
        shutil.copy(ROOT / name, KIT)


def copy_binaries() -> None:
    for binary, folder in BINARIES.items():
        (KIT / folder).mkdir(parents=True, exist_ok=True)
        output_of("strip", "--strip-debug", binary, "-o", KIT / folder / binary.name)
        for name, path in re.findall(r"(\S+) => (/.*) \(", output_of("ldd", binary)):
            if not C_LIBRARY.match(name):
                libraries = KIT / ("lib/system" if USUALLY_INSTALLED.match(name) else "lib")
                libraries.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, libraries / name)


def copy_nanobind() -> None:
    wheels = BUILD / "abi3" / "wheels"
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    for version in PYTHONS:
        pattern = f"*-cp{version.replace('.', '')}-*.whl"
        if not any(wheels.glob(pattern)):
            options = ["--no-deps", "--only-binary=:all:", "--python-version", version]
            output_of(*pip, *options, "--dest", wheels, "nanobind-backend>=1,<2")
        with zipfile.ZipFile(max(wheels.glob(pattern))) as wheel:
            names = [name for name in wheel.namelist() if name.startswith("nanobind_backend/")]
            wheel.extractall(KIT / "python", names)


def main() -> None:
    shutil.rmtree(KIT, ignore_errors=True)
    copy_sources()
    copy_binaries()
    copy_nanobind()
    version = output_of(BUILD / "bin" / "shardwise", "--version").split()[-1]
    if (ROOT / ".git").exists():
        version += f" ({output_of('git', 'describe', '--always', '--dirty').strip()})"
    (KIT / "VERSION").write_text(f"{version}\n")
    size = sum(file.stat().st_size for file in KIT.rglob("*") if file.is_file())
    if size > MOST_BYTES:
        sys.exit(f"error: {KIT} has {size / 2**20:.0f} MiB, and the limit is {MOST_BYTES >> 20}.")
    print(f"{KIT} has {size / 2**20:.0f} MiB. On the GPU's machine, run its `check cuda`.")


if __name__ == "__main__":
    main()
