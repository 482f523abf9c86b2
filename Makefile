PYTHON ?= python3
BIN := .venv/bin
ANOTHER := name another Python, as in: make $(MAKECMDGOALS) PYTHON=python3.12
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q
HALF := $(addprefix tests/test_,pretend_gpu.py editing.py training.py formats.py provenance.py leaks.py devices.py)
TORCH := $(BIN)/python -m pip install -q --no-deps -c requirements.txt torch

.PHONY: demo test test-slow test-real test-notebooks test-gpu lint wheel-check

demo: .venv/required
	$(BIN)/python train_seqco.py
	$(BIN)/python train_copynet.py

# In two halves at once, on one thread each.
test: .venv/development
	@$(PYTEST) $(HALF) > .venv/tests.log 2>&1 & \
	$(PYTEST) $(HALF:%=--ignore=%); status=$$?; \
	wait $$! || status=1; cat .venv/tests.log; exit $$status

# Real processes that are split, killed and resumed.
test-slow: .venv/development
	$(PYTEST) -m slow

# Downloads bart-base, bart-large-cnn and t5-small (2.4 GB). Tests on real data also need SEQCO_DATA: see docs/data.md.
test-real: .venv/development
	$(BIN)/python -m pytest -q -m real

test-notebooks: .venv/development
	$(BIN)/python -m pytest -q -m notebook

# Checks a machine with GPUs. ARGS=--cpu runs the same steps on a CPU, at tiny sizes.
test-gpu: .venv/development
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel-check:
	PYTHON=$(PYTHON) bash .ci/check-wheel

.venv/required: requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null \
		|| { echo "error: $(PYTHON) is not Python 3.11 or later; $(ANOTHER)" >&2; exit 1; }
	@# An environment that is made here and gets no torch is removed, or it would keep its Python at the next try.
	@test -d .venv || { $(PYTHON) -m venv .venv && $(TORCH) 2> .venv/pip.log; } || { \
		if grep -qs "No matching distribution" .venv/pip.log && ! grep -q Retrying .venv/pip.log; \
		then echo "error: pip has no torch for $(PYTHON) on this machine (an Intel Mac has none); $(ANOTHER)"; \
		else tail -n 1 .venv/pip.log; fi >&2; rm -rf .venv; exit 1; }
	$(BIN)/python -m pip install -q -r requirements.txt -e .
	touch $@

.venv/development: requirements-dev.txt .venv/required
	$(BIN)/python -m pip install -q -r requirements-dev.txt
	touch $@
