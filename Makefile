PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint notebooks bench

demo: .venv/.installed
	$(BIN)/flowers train demo --preset demo --overwrite

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: .venv/.installed-dev
	$(BIN)/python notebooks/execute.py

DATA_DIR ?= data
bench: .venv/.installed
	$(BIN)/python benchmarks/own_photos.py --data-dir $(DATA_DIR) $(PEERS)
	$(BIN)/python benchmarks/peers/compare.py --data-dir $(DATA_DIR)
	$(BIN)/python benchmarks/peers/answers.py exports/bench/run

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[dev]"
	touch $@ .venv/.installed
