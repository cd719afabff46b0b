# Each target works alone on a fresh machine: it makes .venv and builds what is stale.
PYTHON ?= python3
BIN := .venv/bin
CYTHON := $(shell find src -name '*.pyx' -o -name '*.pxd')
HEADERS := $(shell find src -name '*.h')

# Prints the requirements of the project and of one extra, a line each.
REQUIREMENTS = $(BIN)/python -c "import sys, tomllib; \
	project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
	print(*project['dependencies'], *project['optional-dependencies'][sys.argv[1]], sep='\n')"

.PHONY: demo test test-peers lint bench build clean

demo: build
	$(BIN)/python examples/demo.py

test: lint
	$(BIN)/pytest -q

test-peers: build .venv/peers.txt
	$(BIN)/pytest -q tests/peers

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint $(CYTHON)
	$(BIN)/mypy

bench: build
	$(BIN)/pytest -q benchmarks

build: build/stamp

clean:
	rm -rf build src/*.egg-info
	find src -name '*.so' -delete

$(BIN)/python:
	$(PYTHON) -m venv .venv

.PRECIOUS: .venv/%.txt
.venv/%.txt: pyproject.toml | $(BIN)/python
	$(REQUIREMENTS) $* > $@.new
	$(BIN)/pip install -q --disable-pip-version-check -r $@.new
	$(BIN)/python -c "import site; print(r'$(CURDIR)/src', file=open(site.getsitepackages()[0] + '/tdispatch.pth', 'w'))"
	mv $@.new $@

build/stamp: .venv/dev.txt setup.py $(CYTHON) $(HEADERS)
	$(BIN)/python setup.py -q build_ext --inplace
	touch $@
