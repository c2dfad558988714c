# Each target installs what it needs first: see tools/setup.

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/floodmark
TOOLS := $(CACHE)/job/bin
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 60
PREFIX ?= /usr/local

C_FOLDERS := $(wildcard include src python tests tools bench examples)
C_FILES = $(shell find $(C_FOLDERS) -name '*.[ch]' -o -name '*.cpp')
DEVELOP := -G Ninja -DFM_DEVELOP=ON -DPython_EXECUTABLE=$(TOOLS)/python

.PHONY: all demo install develop lint format test-c test-python test test-gpu soak fuzz bench dist clean
.NOTPARALLEL:

all:
	@tools/setup build
	@cmake -S . -B build/release -G Ninja --log-level=WARNING
	@cmake --build build/release -j $(JOBS)

demo: all
	build/release/bin/floodmark run -o build/demo -- python3 examples/leak.py

install: all
	cmake --install build/release --prefix $(PREFIX)

develop:
	@tools/setup test
	cmake -S . -B build/dev $(DEVELOP) --log-level=WARNING
	cmake --build build/dev -j $(JOBS)

lint: develop
	@$(TOOLS)/clang-format --dry-run --Werror $(C_FILES)
	$(TOOLS)/ruff format --check .
	$(TOOLS)/ruff check .
	$(TOOLS)/mypy
	@echo clang-tidy
	@echo $(filter-out %.h,$(C_FILES)) | xargs -P $(JOBS) -n 4 $(TOOLS)/clang-tidy --quiet -p build/dev

format: develop
	@$(TOOLS)/clang-format -i $(C_FILES)
	$(TOOLS)/ruff format .

test-c: develop
	ctest --test-dir build/dev -j $(JOBS) --output-on-failure
	cmake -S . -B build/asan $(DEVELOP) -DFM_SANITIZE=ON --log-level=WARNING
	cmake --build build/asan -j $(JOBS)
	ctest --test-dir build/asan -j $(JOBS) --output-on-failure

test-python: develop
	@tools/setup peers
	$(TOOLS)/pytest -n $(JOBS) --dist loadscope

test: lint test-c test-python

test-gpu: develop
	$(TOOLS)/pytest -m gpu

soak: develop
	@tools/setup peers
	@tools/setup soak
	$(TOOLS)/pytest -m soak

fuzz:
	@tools/setup fuzz
	cmake -S . -B build/fuzz $(DEVELOP) -DCMAKE_C_COMPILER=clang -DFM_SANITIZE=ON -DFM_FUZZ=ON
	cmake --build build/fuzz -j $(JOBS) --target fuzzers
	tools/fuzz $(FUZZ_SECONDS)

bench: develop
	@tools/setup peers
	$(TOOLS)/python bench/run.py

dist:
	@tools/setup test
	rm -rf dist build/dist
	$(TOOLS)/python -m build --no-isolation --outdir build/dist .
	PATH=$(TOOLS):$$PATH auditwheel repair --wheel-dir dist build/dist/*.whl
	cp build/dist/*.tar.gz dist

clean:
	rm -rf build dist python/floodmark/*.so
