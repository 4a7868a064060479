PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test quick lint bench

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

# WORK="A G" reruns only those rows of docs/performance.md, and WORK=--small is a trial run.
bench: $(VENV)/.runtime
	$(BIN)/python -m benchmarks.peers $(WORK)

$(VENV)/.runtime: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.runtime
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
