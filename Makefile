# Each target makes the environment that it needs.
PYTHON ?= python3
LIGHT := .venv
HEAVY := .venv-all
LOWEST := .venv-lowest
DOCS := .venv-docs
# Edited kernels would be compiled on first use anyway. This takes them all at once, in parallel.
COMPILE := bin/python -P transforms/kernels/toolchain/build.py

.PHONY: demo test test-all test-lowest lint docs clean

demo: $(LIGHT)/ready
	@$(LIGHT)/bin/pixelmill demo $(if $(DATA),"$(DATA)")

test: $(LIGHT)/ready
	$(LIGHT)/$(COMPILE)
	$(LIGHT)/bin/pytest -n 2 -m "not heavy and not slow"

test-all: $(HEAVY)/ready $(if $(shell command -v npm),examples/web/node_modules)
	$(HEAVY)/$(COMPILE)
	$(HEAVY)/bin/pytest -n 2

test-lowest: $(LOWEST)/ready
	$(LOWEST)/$(COMPILE)
	$(LOWEST)/bin/pytest -n 2 -m "not heavy"

# import-linter and mypy do not follow the folders' mapping to packages, so they check a copy that
# is laid out so.
lint: $(HEAVY)/ready
	$(HEAVY)/bin/ruff check .
	$(HEAVY)/bin/ruff format --check .
	$(HEAVY)/bin/pytest -q tests/test_structure.py
	rm -rf build/typed && mkdir -p build/typed
	cp -R app build/typed/pixelmill
	cp -R dataset serialization transforms build/typed/pixelmill
	cd build/typed && ../../$(HEAVY)/bin/lint-imports --no-cache ../../pyproject.toml
	cd build/typed && ../../$(HEAVY)/bin/mypy --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache -p pixelmill

docs: $(DOCS)/ready
	$(DOCS)/bin/mkdocs build --strict
	@echo "To read it: $(PYTHON) -m http.server --bind 127.0.0.1 --directory build/site"

$(DOCS)/ready: EXTRAS := docs
$(LIGHT)/ready: EXTRAS := test
$(HEAVY)/ready: EXTRAS := test,references,lint
$(LOWEST)/ready: EXTRAS := test
$(LOWEST)/ready: PINS = $(shell sed -n '/^dependencies/,/^]/s/"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml)
%/ready: pyproject.toml setup.py
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --editable ".[$(EXTRAS)]" $(PINS)
	touch $@

examples/web/node_modules: examples/web/package.json
	cd examples/web && npm install --ignore-scripts --no-package-lock --no-audit && touch node_modules

clean:
	rm -rf $(LIGHT) $(HEAVY) $(LOWEST) $(DOCS) build *.egg-info
