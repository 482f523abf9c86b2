PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-real lint wheel-check

demo: .venv/required
	$(BIN)/python train_seqco.py
	$(BIN)/python train_copynet.py

test: .venv/development
	$(BIN)/python -m pytest -q

# Downloads bart-base and bart-large-cnn (2 GB). Tests on real data also need SEQCO_DATA: see docs/data.md.
test-real: .venv/development
	$(BIN)/python -m pytest -q -m real

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel-check:
	PYTHON=$(PYTHON) bash .ci/check-wheel

.venv/required: requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -r requirements.txt
	touch $@

.venv/development: requirements-dev.txt .venv/required
	$(BIN)/python -m pip install -q -r requirements-dev.txt
	touch $@
