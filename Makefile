PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-real test-notebooks lint wheel-check

demo: .venv/required
	$(BIN)/python train_seqco.py
	$(BIN)/python train_copynet.py

test: .venv/development
	$(BIN)/python -m pytest -q

# Downloads bart-base, bart-large-cnn and t5-small (2.4 GB). Tests on real data also need SEQCO_DATA: see docs/data.md.
test-real: .venv/development
	$(BIN)/python -m pytest -q -m real

test-notebooks: .venv/development
	$(BIN)/python -m pytest -q -m notebook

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
