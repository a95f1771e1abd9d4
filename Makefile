# `make build` and `make bench` only build. `make demo` and `make test` first install whatever is missing.
.PHONY: build demo test bench clean configure dependencies
.NOTPARALLEL:

build: configure
	cmake --build build --target tpcheck

demo: dependencies build
	build/tpcheck check corpus

# Verbose, because ctest otherwise hides the warning of a test that skipped.
test: MORE_PACKAGES = chromium libxml2-utils
test: dependencies configure
	cmake --build build --target tpcheck tests
	ctest --test-dir build --parallel 2 --verbose --no-tests=error

bench: configure
	cmake --build build --target tpcheck_bench
	build/tpcheck_bench

clean:
	rm -rf build

configure:
	nvcc=$$(scripts/find-nvcc) && cmake -S . -B build -G Ninja --log-level=WARNING \
	  -DTPCHECK_NVCC="$$nvcc" -DCMAKE_CXX_COMPILER_LAUNCHER="$$(command -v ccache)"

dependencies:
	scripts/install-dependencies $(MORE_PACKAGES)
