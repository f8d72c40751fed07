# Each target sets up what it needs in .venv. Only Python 3.14 or later and make are required.
# The version in .python-version comes first, because optbinning and DuckDB 1.5 have no build for a later one.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
INSTALL := $(PIP) --constraint constraints.txt --editable

# pip is told to compile nothing, which saves minutes, so Python must keep what it compiles on first import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench engines

demo: .venv/has-core
	$(BIN)/creditsql demo warehouse

test: .venv/has-test .venv/old-duckdb
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadgroup $(ARGS)

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

# PySpark, psycopg and dbt. Without them, `make test` skips their tests and says so.
engines: .venv/has-engines

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@

# The tests open the warehouse with the release that analysts' tools still use.
.venv/old-duckdb: | $(BIN)/python
	$(PIP) --no-warn-conflicts --target $@ 'duckdb==1.5.6; python_version < "3.15"'
