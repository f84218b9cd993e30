# Each target first installs what it needs and the machine lacks. docs/development.md lists them.

PYTHON = .venv/bin/python
CTEST = ctest --output-on-failure --no-tests=error --parallel $(shell getconf _NPROCESSORS_ONLN)
# The sanitizers of clang 14 fail to start under the wider address randomization of recent kernels.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

.PHONY: all demo bench bench-python scoreboard fuzz lint clean test test-programs test-native \
  test-python test-asan test-tsan test-aarch64

all: build/build.ninja
	cmake --build build --target dunnock_cli

demo: all install-demo
	$(PYTHON) examples/fashion/demo.py

bench: all install-bench
	$(PYTHON) bench/compare.py $(ARGS)

bench-python: test-programs
	PYTHONPATH=build/python $(PYTHON) bench/from_python.py

scoreboard: test-programs install-scoreboard
	$(PYTHON) bench/scoreboard.py $(ARGS)

test: test-native test-python test-asan test-tsan
# An Arm machine has run the NEON kernels already.
ifeq ($(filter aarch64 arm64,$(shell uname -m)),)
test: test-aarch64
lint: install-aarch64
endif

test-programs: build/build.ninja install-test
	cmake -B build -DDUNNOCK_TESTS=ON -DDUNNOCK_PYTHON=ON \
	  -DPython_EXECUTABLE=$(CURDIR)/$(PYTHON) --log-level=WARNING
	cmake --build build

test-native: test-programs
	$(CTEST) --test-dir build

test-python: test-programs
	$(PYTHON) -m pytest --quiet

test-asan: build-asan/build.ninja
	cmake --build build-asan --target test_programs
	$(FIXED_ADDRESSES) $(CTEST) --test-dir build-asan

test-tsan: build-tsan/build.ninja
	cmake --build build-tsan --target cpu_test
	$(FIXED_ADDRESSES) build-tsan/tests/cpu_test --gtest_brief=1 --gtest_filter='*Thread*'

test-aarch64: build-aarch64/build.ninja
	cmake --build build-aarch64 --target cpu_test
	$(CTEST) --test-dir build-aarch64 --tests-regex '^cpu$$'

fuzz: build-fuzz/build.ninja test-programs
	cmake --build build-fuzz --target fuzzer
	$(FIXED_ADDRESSES) scripts/fuzz $(ARGS)

lint: test-programs install-lint
	scripts/lint

clean:
	rm -rf build build-asan build-tsan build-aarch64 build-fuzz

build/build.ninja: | install-build
	cmake --preset release --log-level=WARNING

build-aarch64/build.ninja: | install-aarch64
build-%/build.ninja: | install-build install-test
	cmake --preset $* --log-level=WARNING

install-build install-demo install-bench install-scoreboard install-test install-aarch64 \
  install-lint: install-%:
	@scripts/install $*
