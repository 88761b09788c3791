# Every target installs what it needs first. `make help` lists them.

PYTHON ?= python3
PYTHON312 ?= $(or $(wildcard $(shell pyenv prefix 3.12 2>/dev/null)/bin/python3.12),python3.12)
VENV ?= .venv
BUILD ?= build
PEERS ?= $(BUILD)/peers
TIERS ?= ../shared/reference/conformance.tsv

BIN := $(abspath $(VENV))/bin
RELEASE := $(BUILD)/release
SANITIZE := $(BUILD)/sanitize
JOBS = $(shell nproc)
SITE_PACKAGES = $(shell $(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
C_FOLDERS := $(wildcard include base compiler cache runtime jit cli python-bindings tests examples)
C_FILES = $(shell find $(C_FOLDERS) benchmarks -name '*.[ch]' -o -name '*.cu')
CONFIGURE := cmake -S . -G Ninja -DCMAKE_INSTALL_MESSAGE=LAZY
CTEST = ctest --output-on-failure --no-tests=error --parallel $(JOBS) --test-dir

# Runs a command on an empty kernel cache, which is removed afterwards.
ON_SCRATCH_CACHE := cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && EMBERJIT_CACHE_DIR=$$cache

.PHONY: build demo bench gpu-check conformance test test-c test-sanitize test-python lint clang-format \
        clang-tidy ruff mypy format install-check clean help
# Ninja, ctest and clang-tidy use every core themselves, and several targets share a build folder.
.NOTPARALLEL:

ifeq ($(filter conformance,$(MAKECMDGOALS))$(GSTAICHI),conformance)
$(error make conformance needs GSTAICHI=<a checkout of gstaichi v4.6.0>)
endif

build: $(RELEASE)/build.ninja ## Build, and install the package and the CLI into .venv
	cmake --build $(RELEASE)
	cmake --install $(RELEASE) --component python --prefix $(SITE_PACKAGES)
	$(BIN)/python -m compileall -q $(SITE_PACKAGES)/emberjit
	ln -sfr $(SITE_PACKAGES)/emberjit/emberjit $(BIN)/emberjit

demo: build ## Collide two galaxies, from an empty cache and then from a warm one
	$(BIN)/python examples/demo.py --output $(BUILD)/galaxies.png $(ARGS)

bench: build $(PEERS)/bin/python $(PEERS)312/bin/python ## Compare with the peers (see ARGS=--help)
	$(BIN)/python -m benchmarks --peers $(PEERS) $(PEERS)312 $(ARGS)

gpu-check: $(VENV)/build.stamp ## Pack the tests and the benchmark for a GPU machine (PYTHON312=...)
	scripts/gpu-pack.sh $(PYTHON312) $(BUILD)

conformance: build $(PEERS)/conformance.stamp ## Run the tests of a checkout, GSTAICHI=<v4.6.0>
	$(BIN)/python -m tests.conformance --checkout "$(GSTAICHI)" --python $(PEERS)/bin/python \
	    --tiers $(TIERS) --output $(BUILD)/conformance --jobs $(JOBS) $(ARGS)

test: test-c test-sanitize test-python lint ## Run every test and linter

test-c: $(RELEASE)/CTestTestfile.cmake ## Run the C tests
	cmake --build $(RELEASE)
	$(ON_SCRATCH_CACHE) $(CTEST) $(RELEASE)

test-sanitize: $(SANITIZE)/build.ninja ## Run the C tests under ASan and UBSan
	cmake --build $(SANITIZE)
	$(ON_SCRATCH_CACHE) $(CTEST) $(SANITIZE)

test-python: build $(VENV)/test.stamp ## Run the Python tests (ARGS go to pytest)
	$(ON_SCRATCH_CACHE) PATH="$(BIN):$$PATH" $(BIN)/pytest $(ARGS)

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

mypy: $(VENV)/test.stamp
	$(BIN)/mypy

format: $(VENV)/test.stamp ## Format the C and Python sources in place
	@clang-format-22 -i $(C_FILES)
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

install-check: $(BIN)/python ## Try `pip install .` in a scratch virtual environment
	$(ON_SCRATCH_CACHE) scripts/install-check.sh $(BIN)/python

clean: ## Remove the build folder and .venv
	rm -rf $(BUILD) $(VENV)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-15s%s\n", $$1, $$2 }' Makefile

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

$(RELEASE)/build.ninja: | $(VENV)/build.stamp
	$(CONFIGURE) -B $(RELEASE) -DEMBERJIT_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python

$(RELEASE)/CTestTestfile.cmake: | $(RELEASE)/build.ninja $(VENV)/test.stamp
	$(CONFIGURE) -B $(RELEASE) -DEMBERJIT_TESTS=ON

$(SANITIZE)/build.ninja: | $(VENV)/test.stamp
	$(CONFIGURE) -B $(SANITIZE) -DEMBERJIT_SANITIZE=ON -DEMBERJIT_TESTS=ON
