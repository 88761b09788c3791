# Every target installs what it needs first. `make help` lists them.

PYTHON ?= python3
FIND_PYTHON = $(or $(wildcard $(shell pyenv prefix $(1) 2>/dev/null)/bin/python$(1)),python$(1))
PYTHON312 ?= $(call FIND_PYTHON,3.12)
PYTHONS ?= $(call FIND_PYTHON,3.11) $(PYTHON312) $(call FIND_PYTHON,3.13)
VENV ?= .venv
BUILD ?= build
PEERS ?= $(BUILD)/peers
PREFIX ?= /usr/local
CAPABILITY ?= 75
PTXAS_LEVEL ?= 0

BIN := $(abspath $(VENV))/bin
RELEASE := $(BUILD)/release
SANITIZE := $(BUILD)/sanitize
THREADS := $(BUILD)/threads
FUZZ := $(BUILD)/fuzz
JOBS = $(shell nproc)
SITE_PACKAGES = $(shell $(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
C_FOLDERS := $(wildcard include base compiler cache runtime jit bundle cli python-bindings tests examples)
C_FILES = $(shell find $(C_FOLDERS) benchmarks -name '*.[ch]' -o -name '*.cu')
CONFIGURE = cmake -S . -G Ninja -DCMAKE_INSTALL_MESSAGE=LAZY -DCMAKE_PREFIX_PATH=$(SITE_PACKAGES)
PYTEST = $(BIN)/pytest --numprocesses $(JOBS)
CTEST = ctest --output-on-failure --no-tests=error --parallel $(JOBS) --test-dir
CONFORMANCE = $(BIN)/python -m tests.conformance --peer $(1) --checkout "$(2)" \
              --python $(PEERS)/bin/python --output $(BUILD)/conformance/$(1) --jobs $(JOBS) $(ARGS)
GENESIS_RUN = $(BIN)/python -m tests.genesis --release $(1) --output $(BUILD)/genesis-$(1) \
              --python $(BUILD)/genesis-$(1)/venv/bin/python $(ARGS)

# Runs a command on an empty kernel cache, which is removed afterwards.
ON_SCRATCH_CACHE := cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && EMBERJIT_CACHE_DIR=$$cache

.PHONY: build wheel install demo bench gpu-check conformance genesis genesis-0.3.14 \
        test test-c test-sanitize test-python \
        test-cuda test-peers test-threads test-faults test-edits test-programs test-tapes test-recordings \
        fuzz lint clang-format clang-tidy ruff mypy reference format install-check clean help
# Ninja, ctest and clang-tidy use every core themselves, and several targets share a build folder.
.NOTPARALLEL:

ifeq ($(filter conformance,$(MAKECMDGOALS))$(GSTAICHI)$(QUADRANTS),conformance)
$(error make conformance needs GSTAICHI=<a checkout of v4.6.0>, QUADRANTS=<one of v1.3.0>, or both)
endif

build: $(RELEASE)/build.ninja ## Build, and install the package and the CLI into .venv
	cmake --build $(RELEASE)
	cmake --install $(RELEASE) --component python --prefix $(SITE_PACKAGES)
	$(BIN)/python -m compileall -q $(SITE_PACKAGES)/emberjit
	ln -sfr $(SITE_PACKAGES)/emberjit/emberjit $(BIN)/emberjit

wheel: ## Make a self-contained wheel in dist, for PYTHON
	PYTHON=$(PYTHON) scripts/system-packages.sh build
	scripts/wheel.sh $(PYTHON) $(BUILD) dist

install: build ## Install the C library and the CLI under PREFIX
	cmake --install $(RELEASE) --component library --prefix $(PREFIX)

demo: build ## Collide two galaxies, from an empty cache and then from a warm one
	$(BIN)/python examples/demo.py --output $(BUILD)/galaxies.png $(ARGS)

bench: build $(PEERS)/bin/python $(PEERS)312/bin/python ## Compare with the peers (see ARGS=--help)
	$(BIN)/python -m benchmarks --peers $(PEERS) $(PEERS)312 $(ARGS)

gpu-check: $(VENV)/build.stamp ## Pack the tests and the benchmark for a GPU machine (PYTHON312=...)
	scripts/gpu-pack.sh $(PYTHON312) $(BUILD)

conformance: build $(PEERS)/conformance.stamp ## Run a peer's tests: GSTAICHI=<v4.6.0> or QUADRANTS=<v1.3.0>
	$(if $(GSTAICHI),$(call CONFORMANCE,gstaichi,$(GSTAICHI)))
	$(if $(QUADRANTS),$(call CONFORMANCE,quadrants,$(QUADRANTS)))

genesis: build $(BUILD)/genesis-1.4.5/venv/genesis.stamp ## Compare Genesis on emberjit and Quadrants (see ARGS=--help)
	$(call GENESIS_RUN,1.4.5)

genesis-0.3.14: $(RELEASE)/CTestTestfile.cmake build $(BUILD)/genesis-0.3.14/venv/genesis.stamp ## Check the older Genesis, and its tests with GENESIS=<v0.3.14>
	$(call GENESIS_RUN,0.3.14) --double $(RELEASE)/cuda-double $(if $(GENESIS),--checkout "$(GENESIS)")

test: test-c test-sanitize test-threads test-python test-cuda lint ## Run every test and linter

test-c: $(RELEASE)/CTestTestfile.cmake ## Run the C tests
	cmake --build $(RELEASE)
	$(ON_SCRATCH_CACHE) $(CTEST) $(RELEASE)

test-sanitize: $(SANITIZE)/build.ninja ## Run the C tests under ASan and UBSan
	cmake --build $(SANITIZE)
	$(ON_SCRATCH_CACHE) $(CTEST) $(SANITIZE)

test-threads: $(THREADS)/build.ninja ## Run the C tests under ThreadSanitizer
	cmake --build $(THREADS) --target thread_tests
	$(ON_SCRATCH_CACHE) $(THREADS)/lib/thread_tests

test-python: build $(VENV)/test.stamp ## Run the Python tests (ARGS go to pytest)
	$(ON_SCRATCH_CACHE) PATH="$(BIN):$$PATH" $(PYTEST) $(ARGS)

test-cuda: $(RELEASE)/CTestTestfile.cmake build ## Run them for CUDA on a double of the driver, and ptxas
	rm -rf $(BUILD)/ptx && mkdir $(BUILD)/ptx
	$(ON_SCRATCH_CACHE) PATH="$(BIN):$$PATH" CUDA_DOUBLE_PTX_DIR=$(abspath $(BUILD))/ptx \
	    CUDA_DOUBLE_COMPUTE_CAPABILITY=$(CAPABILITY) \
	    $(PYTEST) --arch=cuda --double=$(RELEASE)/cuda-double/libcuda.so.1 $(ARGS)
	$(BIN)/python tests/cuda/assemble.py $(BUILD)/ptx --only $(CAPABILITY) --level $(PTXAS_LEVEL) \
	    --ptxas $(SITE_PACKAGES)/nvidia/cuda_nvcc/bin/ptxas

test-peers: build $(PEERS)/conformance.stamp ## Run the tests that need Numba
	mkdir -p $(BUILD)/package && ln -sfn $(SITE_PACKAGES)/emberjit $(BUILD)/package/emberjit
	$(ON_SCRATCH_CACHE) PYTHONPATH=$(abspath $(BUILD))/package $(PEERS)/bin/python -m pytest \
	    tests/python/test_concurrency.py $(ARGS)

test-tapes: build $(VENV)/test.stamp ## Compare 20,000 random tapes with finite differences
	$(ON_SCRATCH_CACHE) EMBERJIT_RANDOM_TAPES=20000 $(BIN)/pytest tests/python/test_random_tapes.py

test-edits: build ## Compare cached with uncached results over 10,000 random edits
	$(BIN)/python tests/python/random_edits.py $(ARGS)

test-programs: build $(VENV)/test.stamp ## Compare 20,000 random programs with plain Python (see ARGS=--help)
	$(ON_SCRATCH_CACHE) $(BIN)/python tests/python/random_programs.py $(ARGS)

test-recordings: build $(VENV)/test.stamp ## Compare 2,000 random recordings with their programs, or ARGS="FIRST END"
	$(ON_SCRATCH_CACHE) $(BIN)/python tests/python/random_recordings.py $(or $(ARGS),0 2000)

test-faults: $(RELEASE)/CTestTestfile.cmake ## Crowd, kill, fill and damage the cache, at full length
	cmake --build $(RELEASE)
	EMBERJIT_ALL_FAULTS=1 $(RELEASE)/lib/emberjit_tests --filter 'faults/*' --verbose -j1

fuzz: build $(FUZZ)/build.ninja ## Fuzz kernel text, plans, and the readers of caches and bundles (see ARGS=--help)
	cmake --build $(FUZZ) --target fuzzers
	$(BIN)/python -m tests.fuzz --build $(FUZZ) $(ARGS)

lint: clang-format ruff mypy clang-tidy ## Run the four linters, each also a target

clang-format: $(VENV)/test.stamp
	@echo clang-format-22 --dry-run --Werror
	@clang-format-22 --dry-run --Werror $(C_FILES)

# The pattern leaves out generated files, which are in the build folder.
clang-tidy: $(RELEASE)/CTestTestfile.cmake
	cmake --build $(RELEASE)
	run-clang-tidy-22 -quiet -hide-progress -j $(JOBS) -p $(RELEASE) '^(?!.*/build_id\.c$$)'

ruff: $(VENV)/test.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check

mypy: build $(VENV)/test.stamp
	$(BIN)/mypy

reference: build ## Write docs/reference.md again, from the op table
	$(BIN)/python python-bindings/stubs/generate.py $(SITE_PACKAGES)/emberjit/_native.*.so docs/reference.md

format: $(VENV)/test.stamp ## Format the C and Python sources in place
	@clang-format-22 -i $(C_FILES)
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

install-check: $(VENV)/test.stamp ## Install the wheel, the sdist and the last commit, for each of PYTHONS
	PYTHON=$(BIN)/python scripts/system-packages.sh install-check
	PYTHONS="$(PYTHONS)" BUILD=$(BUILD) $(BIN)/pytest --verbose tests/install $(ARGS)

clean: ## Remove the build folder, dist and .venv
	rm -rf $(BUILD) dist $(VENV)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9.-]+:.*## / { printf "%-17s%s\n", $$1, $$2 }' Makefile

# Set-up. A stamp records that a group's system packages and Python packages are installed.

# Dependency groups need pip 25.1. A failure removes the target, so that it is made again.
NEW_VENV = $(PYTHON) -m venv $(1) && $(1)/bin/python -m pip install -q 'pip>=25.1' $(2) \
           || { rm -f $(1)/bin/python; false; }

$(BIN)/python:
	PYTHON=$(PYTHON) scripts/system-packages.sh build
	$(call NEW_VENV,$(VENV))

$(VENV)/build.stamp $(VENV)/test.stamp: $(VENV)/%.stamp: pyproject.toml \
                                        scripts/system-packages.sh | $(BIN)/python
	PYTHON=$(BIN)/python scripts/system-packages.sh $*
	$(BIN)/python -m pip install -q --group $*
	touch $@

$(PEERS)/bin/python:
	$(call NEW_VENV,$(PEERS),&& $(PEERS)/bin/python -m pip install -q --group peers)

# Current Quadrants needs Python 3.12. Without that, the benchmark reports it as missing.
$(PEERS)312/bin/python:
	$(PYTHON312) -m venv $(PEERS)312 && $@ -m pip install -q quadrants || rm -f $@

$(PEERS)/conformance.stamp: pyproject.toml | $(PEERS)/bin/python
	$(PEERS)/bin/python -m pip install -q --group conformance
	touch $@

$(BUILD)/genesis-0.3.14/venv/genesis.stamp: AS_OF = --uploaded-prior-to 2026-02-11T00:00:00Z
$(BUILD)/genesis-%/venv/genesis.stamp: tests/genesis/requirements-%.txt
	PYTHON=$(PYTHON) scripts/system-packages.sh genesis
	$(call NEW_VENV,$(@D),'pip>=26')
	$(@D)/bin/python -m pip install -q $(AS_OF) -r $<
	touch $@

$(RELEASE)/build.ninja: | $(VENV)/build.stamp
	$(CONFIGURE) -B $(RELEASE) -DEMBERJIT_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python

$(RELEASE)/CTestTestfile.cmake: | $(RELEASE)/build.ninja $(VENV)/test.stamp
	$(CONFIGURE) -B $(RELEASE) -DEMBERJIT_TESTS=ON

$(SANITIZE)/build.ninja: | $(VENV)/test.stamp
	$(CONFIGURE) -B $(SANITIZE) -DEMBERJIT_SANITIZE=ON -DEMBERJIT_TESTS=ON

$(THREADS)/build.ninja: | $(VENV)/test.stamp
	$(CONFIGURE) -B $(THREADS) -DEMBERJIT_TESTS=ON -DEMBERJIT_THREAD_TESTS=ON \
	    -DCMAKE_C_FLAGS='-g -fsanitize=thread' -DCMAKE_CXX_FLAGS=-fsanitize=thread

$(FUZZ)/build.ninja: | $(VENV)/test.stamp
	PYTHON=$(BIN)/python scripts/system-packages.sh fuzz
	CC=clang-22 CXX=clang++-22 $(CONFIGURE) -B $(FUZZ) -DEMBERJIT_TESTS=ON -DEMBERJIT_FUZZ=ON \
	    -DEMBERJIT_SANITIZE=ON -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link \
	    -DEMBERJIT_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python
