PYTHON ?= python3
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

# RUN is a finished ResNet-50 run on Flowers102.
RUN ?= exports/flowers102-resnet50-default
bench: .venv/.installed
	$(BIN)/python benchmarks/training_speed.py $(RUN)
	$(BIN)/python benchmarks/answer_speed.py $(RUN)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[dev]"
	touch $@ .venv/.installed
