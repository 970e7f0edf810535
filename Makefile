# Each target first installs what it needs into the virtual environment; scripts/setup.sh does that.

export PYTHON ?= python3
export VENV ?= .venv
BIN := $(VENV)/bin
SETUP := sh scripts/setup.sh
PARALLEL := --numprocesses auto --maxprocesses 8 --dist worksteal
PYTEST := $(BIN)/pytest $(PARALLEL)
# conda-forge's software driver. `make test-all DRIVER=` uses this machine's GPU instead.
DRIVER ?= VK_ICD_FILENAMES=$$(echo $(abspath $(VENV))/lavapipe/share/vulkan/icd.d/lvp_icd.*.json)
# The tests' time goes in compiling kernels, which Mesa's software drivers do a third faster for short vectors.
NARROW := LP_NATIVE_VECTOR_WIDTH=128
# Faster still, but it hides the faults of the driver's optimiser, so the published models run without it.
UNOPTIMISED := GALLIVM_PERF=nopt
FULL_EXTRAS := test,ray,real-models,package-tests,trace-tests,viewer-tests
# These need nothing more than the quick tests, but would take them past ten minutes on two cores.
SLOW_TESTS := portable_ctx or manual or test_decoder or test_large_values
# The kernels that differ most under Dawn, by their matrix units and subgroups. DAWN_TESTS=tests/kernels takes all.
DAWN_KERNELS := attention float32_units lanes matmul packed reduce split_attention
DAWN_TESTS ?= $(DAWN_KERNELS:%=tests/kernels/test_%.py) \
	tests/gpu tests/compiler/test_plans.py tests/compiler/test_overlap.py tests/runtime/test_limits.py tests/toolkit/test_user_kernel.py \
	tests/runtime/test_self_test.py::test_a_driver_that_fails_to_pin_memory_runs_without_it
WINDOWS_TESTS ?= @tests/windows/slice.txt -m "not full" -k "not portable_ctx"

.PHONY: help demo test test-full test-models test-dawn test-windows test-all fuzz replay lint page
.NOTPARALLEL:

help:
	@echo "make demo         classify ten handwritten digits"
	@echo "make test         the quick tests"
	@echo "make test-full    the tests that need torch, llama.cpp, a browser, an emulator, Ray or a package index,"
	@echo "                  and slow ones, such as the kernels again within WebGPU's default limits"
	@echo "make test-models  published models and packages, against ONNX Runtime"
	@echo "make test-dawn    the main kernels again, under Dawn and with matrix units"
	@echo "make test-windows a slice of the tests under Wine, on Direct3D 12"
	@echo "make test-all     all five"
	@echo "make fuzz         compare 1,000 random graphs with ONNX Runtime; SEED= and GRAPHS= choose others"
	@echo "make replay       diff the plans and WGSL of a set of models against the last commit, or against BASE="
	@echo "make lint         ruff, mypy and the import rules"
	@echo "make page         rebuild openapi.yaml and the viewer's page from their sources"

demo:
	@$(SETUP) packages
	@$(SETUP) adapter || echo "Going on without an adapter." >&2
	$(BIN)/tinyinfer demo

test:
	@$(SETUP) packages test
	@$(SETUP) adapter
	$(NARROW) $(UNOPTIMISED) $(PYTEST) -m "not full" -k "not ($(SLOW_TESTS))"

test-full:
	@$(SETUP) packages $(FULL_EXTRAS) & packages=$$!; $(SETUP) tools; tools=$$?; wait $$packages && exit $$tools
	@$(SETUP) adapter
	@$(SETUP) llama
	PATH="$$PATH:$(abspath $(VENV))/llama/bin" $(NARROW) $(UNOPTIMISED) $(PYTEST) -m full --ignore tests/real_models
	$(NARROW) $(UNOPTIMISED) $(PYTEST) -m "not full" -k "$(SLOW_TESTS)"

# Debian's software driver runs these five times slower. Two processes at most, since each holds a model twice.
# ResNet-50 alone would take three minutes on the software driver's matrix units.
test-models:
	@$(SETUP) packages $(FULL_EXTRAS)
	@$(SETUP) packages test,dawn
	@$(SETUP) optimum
	@$(SETUP) lavapipe
	TINYINFER_BACKEND=wgpu $(NARROW) $(DRIVER) $(PYTEST) --maxprocesses 2 tests/real_models
	TINYINFER_BACKEND=dawn $(DRIVER) $(PYTEST) --maxprocesses 2 tests/real_models -k "half_precision and not resnet"

# Dawn finds no adapter on Debian's software driver, and no matrix units with short vectors.
test-dawn:
	@$(SETUP) packages test,dawn
	@$(SETUP) lavapipe
	TINYINFER_BACKEND=dawn $(UNOPTIMISED) $(DRIVER) $(PYTEST) $(DAWN_TESTS) -m "not full" -k "not portable_ctx"

test-windows:
	@$(SETUP) windows
	$(NARROW) $(UNOPTIMISED) scripts/wine.sh -m pytest -p tests.windows.collecting $(PARALLEL) $(WINDOWS_TESTS)

# Wine runs Windows' x86 programs, so other machines go without.
test-all: test test-full test-models test-dawn $(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),test-windows)

SEED ?= 1000
GRAPHS ?= 1000
fuzz:
	@$(SETUP) packages test
	@$(SETUP) adapter
	$(BIN)/python -m tests.fuzz.compare $(SEED) $(GRAPHS)

BASE ?= HEAD
replay:
	@$(SETUP) packages test
	$(BIN)/python -m tests.replay $(BASE)

lint:
	@$(SETUP) packages lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

page:
	@$(SETUP) packages test
	@$(SETUP) web
	$(BIN)/python scripts/write_openapi.py
	cd web && npm run generate-api && npm run build
