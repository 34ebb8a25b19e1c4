"""Writes the sdist to dist/, and a wheel built from it that carries its libraries.

`make wheel` sets up what it needs. The compiler's work is kept in build/wheel.
"""

import argparse
import filecmp
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KEPT = ROOT / "build" / "wheel"

# All whose code is in the wheel, as a library or compiled in, with the Debian package it came from.
THIRD_PARTIES = {
    "CLI11": "libcli11-dev",
    "fmt": "libfmt-dev",
    "highway": "libhwy-dev",
    "isa-l": "libisal-dev",
    "nlohmann-json": "nlohmann-json3-dev",
    "pugixml": "libpugixml-dev",
    "rapidjson": "rapidjson-dev",
    "tomlplusplus": "libtomlplusplus-dev",
    "utfcpp": "libutfcpp-dev",
    "xxhash": "libxxhash-dev",
}


def run(module: str, *arguments: str | Path) -> None:
    # auditwheel looks for patchelf on the PATH.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", module, *map(str, arguments)]
    if subprocess.run(command, env={**os.environ, "PATH": path}).returncode != 0:
        sys.exit(f"error: {module} failed.")


def only_entry(folder: Path, pattern: str = "*") -> Path:
    (entry,) = folder.glob(pattern)
    return entry


def third_party_licences() -> dict[str, str]:
    texts = {}
    for name, package in THIRD_PARTIES.items():
        file = Path("/usr/share/doc", package, "copyright")
        if not file.exists():
            sys.exit(
                f"error: {file} is missing, and the wheel must carry the licence of {name}.\n"
                "       Build it on Debian or Ubuntu, or use `pip wheel .`, which bundles nothing."
            )
        texts[name] = file.read_text(encoding="utf-8")
    for file_in_nanobind in importlib.metadata.files("nanobind") or []:
        if file_in_nanobind.name == "LICENSE":
            texts["nanobind"] = file_in_nanobind.read_text()
        if file_in_nanobind.name == "robin_map.h":  # Its licence is its opening comment.
            texts["robin-map"] = file_in_nanobind.read_text().partition("*/")[0]
    return texts


def mirror(source: Path, copy: Path) -> None:
    """Leaves equal files alone, since Ninja goes by their times and an sdist's are all the same."""
    for old in sorted(copy.rglob("*"), reverse=True):
        if not (source / old.relative_to(copy)).exists():
            (old.rmdir if old.is_dir() else old.unlink)()

    def copy_if_changed(new: str, old: str) -> None:
        if not (os.path.exists(old) and filecmp.cmp(new, old, shallow=False)):
            shutil.copy(new, old)

    shutil.copytree(source, copy, copy_function=copy_if_changed, dirs_exist_ok=True)


def build_sdist(scratch: Path) -> Path:
    run("build", "--sdist", "--no-isolation", "--outdir", scratch / "sdist", ROOT)
    return only_entry(scratch / "sdist")


def build_wheel(sdist: Path, scratch: Path) -> Path:
    shutil.unpack_archive(sdist, scratch / "source")
    mirror(only_entry(scratch / "source"), KEPT / "source")
    # Isolation would move nanobind's headers each time, and so compile the extension afresh.
    options = ["--no-isolation", f"-Cbuild-dir={KEPT}/{{wheel_tag}}"]
    run("build", "--wheel", *options, "--outdir", scratch / "plain", KEPT / "source")
    return only_entry(scratch / "plain")


def bundle_libraries(wheel: Path, scratch: Path) -> Path:
    # The plug-in must use the MPI of the launcher and of mpi4py, which is the system's.
    run("auditwheel", "repair", "--exclude=libmpi*", "--wheel-dir", scratch / "bundled", wheel)
    return only_entry(scratch / "bundled")


def add_licences(wheel: Path, licences: dict[str, str], scratch: Path, output: Path) -> None:
    run("wheel", "unpack", "--dest", scratch / "unpacked", wheel)
    unpacked = only_entry(scratch / "unpacked")
    folder = only_entry(unpacked, "*.dist-info") / "licenses" / "third-party"
    folder.mkdir()
    for name, text in licences.items():
        (folder / f"{name}.txt").write_text(text, encoding="utf-8")
    run("wheel", "pack", "--dest-dir", output, unpacked)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "dist", help="in place of dist/")
    output = parser.parse_args().output
    licences = third_party_licences()
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="shardwise-wheel-") as folder:
        scratch = Path(folder)
        sdist = build_sdist(scratch)
        wheel = bundle_libraries(build_wheel(sdist, scratch), scratch)
        add_licences(wheel, licences, scratch, output)
        shutil.copy(sdist, output)


if __name__ == "__main__":
    main()
