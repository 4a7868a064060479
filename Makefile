PYTHON ?= python3
VENV ?= .venv
NOTEBOOKS ?= notebooks/*.ipynb
BIN := $(VENV)/bin

.PHONY: demo test quick lint docs notebooks bench

demo: $(VENV)/.runtime
	$(BIN)/bayeslatent compare

test: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

quick: $(VENV)/.test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m "not slow" tests

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

# The saved outputs are left as they are.
notebooks: $(VENV)/.docs
	$(BIN)/jupyter-execute $(NOTEBOOKS)

# WORK="A G" reruns only those rows of docs/performance.md, and WORK=--small is a trial run.
bench: $(VENV)/.runtime
	$(BIN)/python -m benchmarks.peers $(WORK)

$(VENV)/.runtime: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: $(VENV)/.runtime
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
