#!/usr/bin/env bash
# Usage: gpu-check.sh cuda|rocm|xpu|opencl
# Builds, tests and times one back end, on a machine that may have no network and no root. It
# installs nothing.
#
#   CMAKE_PREFIX_PATH   folders of unpacked dependencies, such as DIR/usr after `dpkg -x X.deb DIR`
#   PKG_CONFIG_PATH     more .pc files
#   PYTHON              an interpreter with NumPy and nanobind, for the fuller benchmarks
#   QUICK=1             tiny benchmarks, to try the script out
set -euo pipefail
cd "$(dirname "$0")/.."

backend=${1:-}
if [[ $# != 1 || ! $backend =~ ^(cuda|rocm|xpu|opencl)$ ]]; then
  echo "usage: $0 cuda|rocm|xpu|opencl" >&2
  exit 2
fi

step() { printf '\n== %s\n' "$*"; }
has_program() { command -v "$1" >/dev/null; }

# An empty entry would stand for the working directory.
prepend() {
  if [[ -d $2 ]]; then export "$1=$2${!1:+:${!1}}"; fi
}

# The .pc files of an unpacked package still say /usr, so the tools are told directly.
use_prefixes() {
  local prefixes prefix folder
  IFS=: read -ra prefixes <<<"${CMAKE_PREFIX_PATH:-}"
  for prefix in "${prefixes[@]}"; do
    [[ -n $prefix && $prefix != /usr ]] || continue
    prefix=$(realpath "$prefix")
    prepend PATH "$prefix/bin"
    prepend CPLUS_INCLUDE_PATH "$prefix/include"
    prepend PKG_CONFIG_PATH "$prefix/share/pkgconfig"
    for folder in "$prefix"/lib{,64,/*-linux-gnu{,/openblas-pthread}}; do
      prepend LIBRARY_PATH "$folder"
      prepend LD_LIBRARY_PATH "$folder"
      prepend PKG_CONFIG_PATH "$folder/pkgconfig"
    done
  done
}

has_header() {
  local flags=() module
  for module in libhwy libisal libxxhash fmt gtest; do
    read -ra flags <<<"${flags[*]} $(pkg-config --cflags-only-I "$module" 2>/dev/null)"
  done
  "${CXX:-c++}" "${flags[@]}" -x c++ -E - &>/dev/null \
    <<<$'#if !__has_include(<'"$1"$'>)\n#error\n#endif'
}

# Libraries are left out: they are opened at run time, and name themselves if they are missing.
require_dependencies() {
  local group package probe name missing=()
  while read -r group package probe; do
    [[ $group == build || $group == test ]] || continue
    name=${probe#*:}
    case $probe in
      program:c++) has_program "${CXX:-c++}" ;;
      program:ninja) has_program ninja || has_program make ;;
      program:*) has_program "$name" ;;
      header:*) has_header "$name" ;;
    esac || missing+=("$package (${probe/:/ })")
  done <scripts/system-packages.txt
  ((${#missing[@]})) || return 0
  echo "error: these are missing:" >&2
  printf '       %s\n' "${missing[@]}" >&2
  echo "       Elsewhere, fetch each with what it depends on (apt-get download), unpack them into one" >&2
  echo "       folder (dpkg -x FILE.deb DIR), bring that here, and set CMAKE_PREFIX_PATH=DIR/usr." >&2
  exit 1
}

# Prints the first interpreter that the extension can be built for, and why not of the others.
find_python() {
  local candidate problem
  for candidate in ${PYTHON:+"$PYTHON"} "$PWD/.venv/bin/python" python3; do
    has_program "$candidate" || continue
    if problem=$("$candidate" -c 'import numpy, nanobind, sysconfig
open(sysconfig.get_path("include") + "/Python.h")' 2>&1); then
      command -v "$candidate"
      return
    fi
    echo "$candidate cannot be used: ${problem##*$'\n'}" >&2
  done
}

build() {
  local options=(-DSHARDWISE_TESTS=ON -DSHARDWISE_PYTHON=OFF)
  if [[ -n $python ]]; then
    options=(-DSHARDWISE_TESTS=ON -DSHARDWISE_PYTHON=ON "-DPython_EXECUTABLE=$python")
  fi
  if [[ ! -f build/CMakeCache.txt ]] && has_program ninja; then options+=(-G Ninja); fi
  cmake -S . -B build --log-level=WARNING "${options[@]}"
  cmake --build build --parallel "$(nproc)"
}

# Both kinds of work, on the CPU and then on the device. A first run warms each up.
time_the_command() {
  local rows=4000000 series=16384 device
  if [[ -n ${QUICK:-} ]]; then rows=10000 series=16; fi
  "$shardwise" write --shard-dir "$scratch/shards" --shape "$rows,128" || return
  for device in cpu "$backend"; do
    step "Loading onto $device, then generating rows there"
    "$shardwise" read "$scratch/shards" --backend "$device" --no-verify >/dev/null || return
    "$shardwise" read "$scratch/shards" --backend "$device" || return
    "$shardwise" corpus build --backend "$device" --max-series "$series" --out "$scratch/$device" ||
      return
  done
}

# Time on a GPU is scarce, so one failure does not stop what follows.
failed=()
attempt() {
  step "$1"
  "${@:2}" || failed+=("$1")
}

use_prefixes
require_dependencies
python=$(find_python)
step "Building"
build

shardwise=build/bin/shardwise
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export SHARDWISE_REQUIRE_BACKENDS=$backend
export PYTHONPATH=$PWD/python${PYTHONPATH:+:$PYTHONPATH}

attempt "Devices" "$shardwise" devices
attempt "Probe" "$shardwise" probe --backend "$backend"
attempt "Conformance" build/bin/shardwise_tests "--gtest_filter=Backend/*/$backend"
attempt "Headers and compilers" build/bin/shardwise_gpu_tests '--gtest_filter=-*Sharing*' --gtest_brief=1
if [[ -n $python ]] && "$python" -c 'import pytest, hypothesis' 2>/dev/null; then
  attempt "Python tests" "$python" -m pytest tests/python/test_*{device,dlpack}*.py
else
  step "Python tests: not run, since they need NumPy, nanobind, pytest and hypothesis"
fi
if [[ -n $python ]]; then
  attempt "Benchmarks" "$python" -m bench devices ${QUICK:+--quick}
else
  attempt "Timings of the command" time_the_command
fi

if ((${#failed[@]})); then
  step "FAILED on $backend"
  printf '   %s\n' "${failed[@]}"
  exit 1
fi
step "Passed on $backend"
