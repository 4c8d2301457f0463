PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

# Modules are compiled as they are first imported. Were that not kept, every process would do it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench demo test lint install

demo: $(INSTALLED)
	$(BIN)/flowcert demo

# These run a dozen real daemons side by side, so they get the machine to themselves.
DAEMONS := tests/sensor/daemon/test_service.py

test: export OMP_NUM_THREADS = 1
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore $(DAEMONS)
	$(BIN)/pytest $(DAEMONS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Labelled captures to time certification on.
BENCH_DATA ?= $(if $(FLOWCERT_CORPUS),$(FLOWCERT_CORPUS)/captures,lab/captures)

bench: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.certification $(BENCH_DATA)
	$(BIN)/python -m benchmarks.commands $(BENCH_DATA)
	$(BIN)/python -m benchmarks.extraction
	$(BIN)/python -m benchmarks.ingest
	$(BIN)/python -m benchmarks.store

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev,study]'
	touch $@
