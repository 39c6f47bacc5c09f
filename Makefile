PYTHON ?= python3
BIN := .venv/bin
# Most tests use one core, so two run at once. Their idle threads would spin against each other.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

.PHONY: demo docs test test-promises test-gpu test-full lint

demo: .venv/.runs
	$(BIN)/priorlab train --data demo --out runs/demo --overwrite
	$(BIN)/priorlab evaluate runs/demo

docs: .venv/.tests
	$(BIN)/python -m scripts.reference > docs/reference.md
	$(BIN)/mkdocs build --quiet

test: lint
	$(PYTEST)

test-promises: .venv/.tests
	$(PYTEST) -m promise

test-gpu: .venv-gpu/.tests
	.venv-gpu/bin/python -c 'import faiss, torch; assert torch.cuda.is_available() and faiss.get_num_gpus(), "no GPU"'
	.venv-gpu/bin/pytest tests/gpu

test-full: lint
	$(PYTEST) -m ''

lint: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.runs: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q $(PIP_FLAGS) -c constraints.txt -e '.[faiss-cpu]'
	touch $@

.venv/.tests: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q $(PIP_FLAGS) -c constraints.txt -e '.[dev]'
	touch $@ .venv/.runs

# An environment of its own, since faiss-gpu replaces faiss-cpu and needs a torch for CUDA 12.
.venv-gpu/.tests: pyproject.toml
	$(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/pip install -q $(PIP_FLAGS) -e '.[faiss-gpu]' hypothesis pytest
	touch $@
