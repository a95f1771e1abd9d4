# `make build` and `make bench` only build. `make demo`, `make test` and `make wheel` first install whatever is missing.
.PHONY: build demo test test-address test-thread fuzz-parsers wheel bench clean configure dependencies
.NOTPARALLEL:

build: configure
	cmake --build build --target tpcheck tpcheck_api

demo:
	scripts/install-dependencies
	$(MAKE) build
	build/tpcheck check corpus

# PyTorch downloads while the C++ builds. Verbose, because ctest otherwise hides the warning of a test that skipped.
test: MORE_PACKAGES = chromium libxml2-utils git
test: dependencies configure
	bash -ec 'source scripts/packages.sh; wheel_tools; test_packages' & downloads=$$!; \
	  cmake --build build --target tpcheck tpcheck_api tests; built=$$?; wait $$downloads && exit $$built
	ctest --test-dir build --parallel 2 --verbose --no-tests=error

test-address test-thread:
	scripts/sanitize $(@:test-%=%)

fuzz-parsers:
	scripts/sanitize parsers

wheel: dependencies
	scripts/build-wheel

# The peers, and the Python calls, are timed if this Python has them.
bench: PYTHON = python3
bench: configure
	cmake --build build --target tpcheck tpcheck_bench
	$(PYTHON) bench/all.py $(SECTIONS)

clean:
	rm -rf build build-* dist

configure:
	cmake -S . -B build -G Ninja --log-level=WARNING

dependencies:
	scripts/install-dependencies python3-dev python3-pip python3-venv $(MORE_PACKAGES)
