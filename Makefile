# Each target works alone on a fresh machine: it makes .venv and builds what is stale.
PYTHON ?= python3
BIN := .venv/bin
CYTHON := $(shell find src -name '*.pyx' -o -name '*.pxd')
HEADERS := $(shell find src -name '*.h')

# Prints, a line each, what the project needs and what one extra adds. `build` is the build's own.
REQUIREMENTS = $(BIN)/python -c "import sys, tomllib; \
	file = tomllib.load(open('pyproject.toml', 'rb')); project = file['project']; \
	extras = {'build': file['build-system']['requires'], **project['optional-dependencies']}; \
	print(*project['dependencies'], *extras[sys.argv[1]], sep='\n')"

.NOTPARALLEL:  # two runs of pip must not share .venv. The compiler uses every core anyway.
.PHONY: demo test test-peers test-nvrtc test-gpu test-install interface lint bench bench-jobs sanitize sanitize-threads build clean FORCE

demo: build
	$(BIN)/python examples/demo.py

# The workers keep every core busy, and then a threaded BLAS waits a time slice for each call.
test: lint
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -p no:benchmark -n auto --maxprocesses 4 --dist loadfile

test-peers: build .venv/dev.txt .venv/peers.txt
	$(BIN)/pytest -q tests/peers

# Every kernel that the conformance suite makes on CUDA, through NVIDIA's compiler. It needs no GPU.
test-nvrtc: build .venv/dev.txt .venv/peers.txt
	PYTHONPATH=tests $(BIN)/python -m peers.nvrtc_check

# For a machine with a GPU and no network, so it installs nothing and uses $(PYTHON) as it is.
test-gpu:
	PYTHONPATH=tests $(PYTHON) -m gpu_machine $(OPTIONS)

# From git, an sdist and a wheel, on each Python, by GCC and by Clang. It takes half an hour.
test-install: | $(BIN)/pip
	$(BIN)/python tests/packaging/installs.py

# After adding a built-in or a public name: rewrites the type stubs and the pinned interface.
interface: build .venv/dev.txt
	PYTHONPATH=tests $(BIN)/python -m interface

lint: build .venv/dev.txt
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@echo $(CYTHON) | PATH="$(CURDIR)/$(BIN):$$PATH" xargs -n 32 -P 4 cython-lint
	$(BIN)/mypy

# The tests on a second build, under AddressSanitizer and UndefinedBehaviorSanitizer. It needs GCC.
# Without freelists and Python's allocator, every object is a block that the sanitizer can watch.
# Python itself frees too little at exit for a leak check: tests/robustness counts leaks.
sanitize: .venv/dev.txt
	CFLAGS="-fsanitize=address,undefined -O0 -g1 -fno-wrapv -DCYTHON_USE_FREELISTS=0" \
		$(BIN)/python setup.py -q build --build-base build/sanitize --build-lib build/sanitize/lib
	PYTHONPATH="$(CURDIR)/build/sanitize/lib" PYTHONMALLOC=malloc \
		LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
		$(BIN)/python -m pytest -q --capture=sys $(TESTS)

# The tests of the pool and of all that it runs, under ThreadSanitizer, which needs fixed addresses.
sanitize-threads: .venv/dev.txt
	CFLAGS="-fsanitize=thread -O0 -g1" \
		$(BIN)/python setup.py -q build --build-base build/threads --build-lib build/threads/lib
	PYTHONPATH="$(CURDIR)/build/threads/lib" OPENBLAS_NUM_THREADS=1 \
		TSAN_OPTIONS=halt_on_error=1 setarch -R \
		env LD_PRELOAD="$$($(CC) -print-file-name=libtsan.so)" $(BIN)/python -m pytest -q \
		--capture=sys tests/core/threads tests/core/jit/test_fusion.py \
		tests/core/cpu/test_mask_indexing.py $(TESTS)

bench: build .venv/dev.txt
	$(BIN)/pytest -q benchmarks

# Whole jobs, beside JAX and PyTorch. It takes seven minutes, on a machine that does nothing else.
bench-jobs: build .venv/dev.txt .venv/peers.txt
	$(BIN)/python -m benchmarks.jobs $(OPTIONS)

# With PYTHONDONTWRITEBYTECODE set, every import would otherwise compile the Python files anew.
build: build/stamp
	$(BIN)/python -m compileall -q src

clean:
	rm -rf build src/*.egg-info
	find src -name '*.so' -delete

$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11))" || \
		{ echo "tdispatch needs Python 3.11 or later: make PYTHON=python3.11 ..."; exit 1; }
	$(PYTHON) -m venv .venv

.PRECIOUS: .venv/%.txt
.venv/%.txt: pyproject.toml | $(BIN)/pip
	$(REQUIREMENTS) $* > $@.new
	$(BIN)/pip install -q --disable-pip-version-check -r $@.new
	$(BIN)/python -c "import site; print(r'$(CURDIR)/src', file=open(site.getsitepackages()[0] + '/tdispatch.pth', 'w'))"
	mv $@.new $@

# Rewritten only when a file is added or removed, which no file's own date would show.
build/sources.txt: FORCE
	@mkdir -p build
	@echo $(sort $(CYTHON) $(HEADERS)) > $@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

build/stamp: .venv/build.txt build/sources.txt setup.py $(CYTHON) $(HEADERS)
	$(BIN)/python setup.py -q build_ext --inplace
	touch $@
