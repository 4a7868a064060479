VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv
NOTEBOOKS ?= notebooks/*.ipynb
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo test studies quick lint docs notebooks bench

demo: $(VENV)/.runtime
	$(BIN)/bayeslatent compare

test: $(VENV)/.test
	$(PYTEST) -m "not study"

# They run long enough to repay some optimisation of their compiled code.
studies: $(VENV)/.test
	XLA_FLAGS=--xla_backend_optimization_level=1 $(PYTEST) -m study

quick: $(VENV)/.test
	$(PYTEST) -m "not study and not slow" tests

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

$(BIN)/python$(VERSION):
	@test ! -e $(BIN)/python || { echo "$(VENV) has another Python than $(VERSION): delete it, and run make again." >&2; exit 1; }
	@$(PYTHON) -V 2>/dev/null | grep -qF "Python $(VERSION)." || { echo "Python $(VERSION) was not found as $(PYTHON): get it with 'uv python install $(VERSION)' or from python.org, or set PYTHON=/its/path." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python$(VERSION)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: $(VENV)/.runtime
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
