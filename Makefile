PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test quick lint

demo: $(VENV)/.runtime
	$(BIN)/bayeslatent compare

test: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

quick: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile -m "not slow" tests

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.runtime
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
