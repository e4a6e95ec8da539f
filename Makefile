PYTHON ?= python3
BIN := .venv/bin
# Two processes of one thread. A file's tests stay together, as they share a trained policy.
# The tests start many processes, so bytecode is kept even where it is turned off.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
	$(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder -rfEs

NODE := tests/export/node

.PHONY: run test quick check install

run: install
	$(BIN)/cwcf sweep $(ARGS)

# Without npm, the tests that need Node are skipped.
test: install $(if $(shell command -v npm),$(NODE)/node_modules)
	$(PYTEST) $(ARGS)

quick: install
	$(PYTEST) -m "not ray and not browser and not node" $(ARGS)

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# pip would compile on one core, and the libraries' own tests too. A few of their files can't compile.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt -e '.[dev,atari]'
	$(BIN)/python -W ignore -m compileall -qq -j 0 -x /tests/ .venv/lib || true
	touch $@

$(NODE)/node_modules: $(NODE)/package-lock.json
	cd $(NODE) && npm ci --ignore-scripts --no-audit --no-fund
	touch $@
