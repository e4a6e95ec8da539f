PYTHON ?= python3
BIN := .venv/bin
# Two processes of one thread. A file's tests stay together, as they share a trained policy.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder -rfEs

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

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev,atari]'
	touch $@

$(NODE)/node_modules: $(NODE)/package-lock.json
	cd $(NODE) && npm ci --ignore-scripts --no-audit --no-fund
	touch $@
