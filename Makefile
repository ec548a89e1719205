PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint test-programs

run: .venv/.runtime
	$(BIN)/ebm-workbench

test: .venv/.dev test-programs
	$(BIN)/pytest -n auto --dist loadgroup

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-programs:
	@sh tests/install_programs.sh

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || \
		{ echo "Python 3.15 or newer is needed. Install it, then run: make PYTHON=python3.15 $(MAKECMDGOALS)"; exit 1; }
	@$(PYTHON) -m venv .venv || \
		{ rm -rf .venv; echo "Python's venv module is needed. On Debian and Ubuntu: sudo apt install python3-venv"; exit 1; }

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/.runtime
