PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test types pytest install

demo: install
	$(BIN)/dqbench demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(MAKE) -j2 types pytest

types: install
	$(BIN)/mypy

pytest: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

install: .venv/installed

# torch goes first and pinned: it is the release that the measured figures come from.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
