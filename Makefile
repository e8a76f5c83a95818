PYTHON ?= python$(file < .python-version)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-fast lint bench

demo: $(VENV)/.has-report
	$(BIN)/recsim demo --db demo.db

test: $(VENV)/.has-test
	$(BIN)/pytest

test-fast: $(VENV)/.has-test
	$(BIN)/pytest -q -m "not slow and not server"

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.has-test $(VENV)/.has-peers
	$(BIN)/python -m benchmarks $(ONLY)

# One stamp an extra, so that a target installs only what it needs, and only once.
$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and \
		"recsim needs Python 3.14 or newer. Name one: make PYTHON=python3.14 ...")'
	$(PYTHON) -m venv $(VENV)
