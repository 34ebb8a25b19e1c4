# Every target installs what it is missing. The lists are scripts/system-packages.txt and
# scripts/requirements/.
#
#   make lint FILES="a.cpp b.py"   check (or format) only these
#   make test PYTEST="-k mmap"     arguments for pytest
#   make fuzz FUZZ="--seconds 600" a long run instead of the short, seeded one
#   make bench BENCH=...           arguments for the benchmarks
#   make SHARDWISE_WERROR=ON ...   treat compiler warnings as errors
#   make PYTHON=python3.12 ...     the interpreter that a new .venv is made from

PYTHON ?= python3
export PYTHON

VENV_PYTHON := .venv/bin/python
CONFIGURE := cmake -S . -G Ninja --log-level=WARNING \
	$(if $(SHARDWISE_WERROR),-DSHARDWISE_WERROR=$(SHARDWISE_WERROR))
CTEST := ctest --parallel $(shell nproc) --output-on-failure --no-tests=error
PARALLEL_PYTEST := $(VENV_PYTHON) -m pytest --numprocesses $(shell nproc)
WITH_PYTHON := -DSHARDWISE_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/$(VENV_PYTHON)"
WITH_TESTS := -DSHARDWISE_TESTS=ON
WITH_CLANG := $(WITH_TESTS) -DCMAKE_CXX_COMPILER=clang++-16 -DCMAKE_BUILD_TYPE=Sanitize
# The tests under ASan and the fuzzers share one build.
WITH_ASAN := $(WITH_CLANG) -DSHARDWISE_SANITIZE=address,undefined,fuzzer-no-link \
	-DCMAKE_CXX_FLAGS_SANITIZE="-O1 -g1"
# Races do not depend on the instruction set, so one is enough.
WITH_TSAN := $(WITH_CLANG) -DSHARDWISE_SANITIZE=thread \
	-DCMAKE_CXX_FLAGS_SANITIZE="-O1 -g1 -DHWY_COMPILE_ONLY_STATIC"
# These run on one thread, or have smaller cases beside them.
SLOW_UNDER_TSAN := Faults/*:Cast.*:Frozen.*:SweepSimulation.*:MlpExecutor.*ForEveryListedCase
# Clang 16's sanitizers cannot start under the widest address randomisation.
FIXED_ADDRESSES := setarch -R
# Its leak checker misjudges where a loaded library's thread-locals lie, and now and then crashes.
LEAK_OPTIONS := intercept_tls_get_addr=0:suppressions=$(CURDIR)/tests/cpp/leaks.supp

# The targets share build/, and Ninja already uses every core.
.NOTPARALLEL:
.PHONY: build demo python test mpi hip test-all sanitize tsan fuzz lint format bench wheel gpu-kit clean

# An option stays on once a target has turned it on, since Ninja forgets what it has compiled for
# targets that go away. The exception is an extension whose .venv has been deleted.
build:
	@scripts/install-system.sh build
	@$(CONFIGURE) -B build $(if $(wildcard $(VENV_PYTHON)),,-DSHARDWISE_PYTHON=OFF) >/dev/null
	@cmake --build build --target bin/shardwise

demo: build
	build/bin/shardwise demo --plot build/corpus.svg --overwrite

python:
	@scripts/install-system.sh build python
	@scripts/install-python.sh test
	@$(CONFIGURE) -B build $(WITH_PYTHON) >/dev/null
	@cmake --build build --target bin/shardwise shardwise_python

test:
	@scripts/install-system.sh build python test mpi
	@scripts/install-python.sh test
	@$(CONFIGURE) -B build $(WITH_PYTHON) $(WITH_TESTS) >/dev/null
	@cmake --build build
	$(CTEST) --test-dir build
	$(PARALLEL_PYTEST) -m "not large" $(PYTEST)

# --mpi needs a plug-in, which is built wherever MPI is installed.
mpi:
	@scripts/install-system.sh mpi
	@$(MAKE) --no-print-directory python

# HIP's headers and compiler are large. The tests that use them are skipped without them.
hip:
	@scripts/install-system.sh hip

test-all: hip test gpu-kit
	@scripts/install-system.sh large
	@scripts/install-python.sh large legate wheel
	@scripts/install-rclone.sh
	$(PARALLEL_PYTEST) --dist loadgroup -m large $(PYTEST)

sanitize:
	@scripts/install-system.sh build test clang
	@$(CONFIGURE) -B build/asan $(WITH_ASAN) >/dev/null
	@cmake --build build/asan --target shardwise_tests
	UBSAN_OPTIONS=print_stacktrace=1 LSAN_OPTIONS=$(LEAK_OPTIONS) \
		$(FIXED_ADDRESSES) $(CTEST) --test-dir build/asan --tests-regex library

fuzz: python
	@scripts/install-system.sh test clang
	@$(CONFIGURE) -B build/asan $(WITH_ASAN) >/dev/null
	@cmake --build build/asan --target fuzzers
	$(FIXED_ADDRESSES) $(VENV_PYTHON) tests/fuzz/run.py $(FUZZ)

tsan: python
	@scripts/install-system.sh test clang
	@$(CONFIGURE) -B build/tsan $(WITH_TSAN) >/dev/null
	@cmake --build build/tsan --target shardwise_tests bin/shardwise
	GTEST_FILTER='-$(SLOW_UNDER_TSAN)' \
		$(FIXED_ADDRESSES) $(CTEST) --test-dir build/tsan --tests-regex library
	$(FIXED_ADDRESSES) $(PARALLEL_PYTEST) tests/python/base/test_threads.py \
		--command=build/tsan/bin/shardwise

lint:
	@scripts/install-system.sh build python test mpi lint
	@scripts/install-python.sh test lint
	@$(CONFIGURE) -B build $(WITH_PYTHON) $(WITH_TESTS) >/dev/null
	@$(VENV_PYTHON) scripts/lint.py $(FILES)

format:
	@scripts/install-system.sh python lint
	@scripts/install-python.sh lint
	@$(VENV_PYTHON) scripts/lint.py --format $(FILES)

# An inherited choice of OpenBLAS kernel would slow NumPy, and so flatter the ratios.
bench: mpi
	@scripts/install-system.sh large
	@scripts/install-python.sh large legate bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(VENV_PYTHON) -m bench $(BENCH)

wheel:
	@scripts/install-system.sh build python mpi
	@scripts/install-python.sh wheel
	$(VENV_PYTHON) scripts/build_wheel.py

gpu-kit:
	@scripts/install-system.sh build python test
	@scripts/install-python.sh test
	@$(CONFIGURE) -B build $(WITH_PYTHON) $(WITH_TESTS) >/dev/null
	@cmake --build build --target bin/shardwise shardwise_tests shardwise_python_abi3
	$(VENV_PYTHON) scripts/build_gpu_kit.py

clean:
	rm -rf build dist python/shardwise/*.so .hypothesis .mypy_cache .pytest_cache .ruff_cache
