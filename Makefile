# Every target makes .venv and installs what it needs. PYTHON names the interpreter to start from.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(JOBS)

PIP := "$(VENV)/bin/python" -m pip install --quiet
BUILD := build/dev
CXX_FILES := $(shell find csrc tests benchmarks -name '*.cpp' -o -name '*.h')
CMAKE_FILES := CMakeLists.txt $(shell find cmake csrc tests benchmarks -name '*.cmake' -o -name CMakeLists.txt) $(wildcard csrc/rules/*.txt)
EDITABLE := $(PIP) --no-build-isolation --config-settings=build-dir=$(BUILD)

.PHONY: demo test lint lint-standalone format test-cpp test-python test-slow test-sanitizers
.PHONY: docs test-triton test-stacks test-vllm benchmark-vllm
.PHONY: test-versions test-aarch64 benchmark schema coverage-page develop clean

demo: .venv/built
	foothill run -- python examples/train.py

test: test-cpp test-python

lint: develop docs
	ruff check .
	ruff format --check .
	mypy
	lint-imports
	python tools/check_layers.py
	clang-format --dry-run --Werror $(CXX_FILES)
	run-clang-tidy.py -quiet -j $(JOBS) -p $(BUILD) '^(?!.*/_deps/)'

docs: .venv/docs-tools
	NO_MKDOCS_2_WARNING=1 mkdocs build

# The build compiles each folder as one unit, which hides a missing include.
lint-standalone: develop
	cmake --build $(BUILD) --target standalone

format: .venv/dev-tools
	ruff check --fix .
	ruff format .
	clang-format -i $(CXX_FILES)

test-cpp: develop
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error

test-python: develop
	OMP_NUM_THREADS=1 pytest -n $(JOBS)

test-slow: develop
	OMP_NUM_THREADS=1 pytest -n $(JOBS) -m slow

# Apart from .venv, where PyTorch would import Triton in each process that compiles.
TRITON ?= 3.6.0
test-triton: develop
	test -d build/triton/$(TRITON) || \
	  $(PIP) --no-deps --target build/triton/$(TRITON) triton==$(TRITON) ml_dtypes
	PYTHONPATH=build/triton/$(TRITON) OMP_NUM_THREADS=1 pytest tests/kernels

# In an environment of its own, and without the device that tests/conftest.py turns on.
test-vllm: develop
	tools/vllm-env
	OMP_NUM_THREADS=1 build/vllm/bin/python -m pytest --confcutdir tests/serving tests/serving
	tools/vllm-env vllm-stable
	OMP_NUM_THREADS=1 build/vllm-stable/bin/python -m pytest --confcutdir tests/serving \
	  tests/serving/test_generation.py -k 'smollm2 or qwen3-float16'

test-stacks: develop
	tools/stacks-env
	for env in general llama_factory swift_and_verl; do \
	  build/stacks/$$env/bin/python -m pytest --confcutdir tests/stacks tests/stacks/test_$$env.py \
	    || exit; \
	done

test-sanitizers: develop
	tools/test-sanitizers

# TORCH=2.10 picks one version. TESTS=all runs every Python test, and not the short selection.
test-versions:
	tools/test-versions $(TORCH)

test-aarch64: .venv/build-tools
	tools/test-aarch64

benchmark: develop
	$(PIP) --group benchmark
	python benchmarks/device.py
	python benchmarks/half_precision.py
	python benchmarks/checks.py
	python benchmarks/graphs.py
	python benchmarks/fused.py
	python benchmarks/suite.py
	python benchmarks/distributed.py
	python benchmarks/scaling.py
	python benchmarks/dry_run.py
	OMP_NUM_THREADS=1 foothill run -- python benchmarks/checkpointing.py

benchmark-vllm: develop
	tools/vllm-env
	PYTHONPATH=tools build/vllm/bin/python benchmarks/serving.py

schema: develop
	foothill run -- python tools/api_schema.py

coverage-page: develop
	foothill run -- python tools/coverage_page.py

develop: .venv/built-for-tests

clean:
	rm -rf build dist .venv

.venv/build-tools: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	$(PIP) --group build
	touch $@

.venv/dev-tools: .venv/build-tools
	$(PIP) --group dev
	touch $@

.venv/docs-tools: .venv/build-tools
	$(PIP) --group docs
	touch $@

.venv/built: .venv/build-tools $(CMAKE_FILES) $(filter csrc/%,$(CXX_FILES))
	@echo "Building Foothill. The first build takes a few minutes."
	$(EDITABLE) --editable .
	touch $@

.venv/built-for-tests: .venv/dev-tools $(CMAKE_FILES) $(CXX_FILES)
	@echo "Building Foothill and its tests. The first build takes a few minutes."
	tests/cpp/provide-googletest
	$(EDITABLE) --config-settings=cmake.define.FOOTHILL_DEVELOP=ON --editable '.[examples,suite]'
	touch $@ .venv/built
