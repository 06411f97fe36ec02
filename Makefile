PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint stub bench gpu-check

demo: .venv/installed
	$(BIN)/python -m experiments.run --dataset=demo

test: .venv/installed
	$(BIN)/python -m pytest -n 2

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	git ls-files 'ops/*.cc' 'ops/*.cu' 'ops/*.cuh' 'ops/*.h' 'ops/*.inc' | xargs $(BIN)/clang-format --dry-run --Werror

stub: .venv/installed
	$(BIN)/python -m tools.stub

bench: .venv/installed .venv-peers/installed .tools/onednn
	$(BIN)/python -m benchmarks $(SECTIONS)

gpu-check:
	$(PYTHON) benchmarks/gpu_check.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'setuptools>=70' tensorflow
	$(BIN)/pip install --quiet --no-build-isolation --editable '.[dev]'
	touch $@

.venv-peers/installed: benchmarks/requirements-peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	.venv-peers/bin/pip install --quiet --no-deps deepctr-torch==0.3.0
	touch $@

.tools/onednn:
	micromamba create -y -q -p $(CURDIR)/$@ -c conda-forge onednn
