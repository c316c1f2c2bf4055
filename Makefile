PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs screenshot test lint check accuracy benchmark

demo: .venv/installed
	@$(BIN)/envprobe check --host examples/host.json --model-dir examples/model -f examples/serve.sh; [ $$? -eq 2 ]

docs: .venv/installed
	$(BIN)/python scripts/write_rules_page.py
	$(BIN)/python scripts/write_names_page.py

screenshot: .venv/installed
	$(BIN)/python scripts/screenshot.py docs/screenshot.svg

test: .venv/installed
	$(BIN)/pytest -n auto

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint test

accuracy: .venv/installed
	$(BIN)/python -m tests.regression.figures

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

# Downloads vLLM with its CUDA build of torch: several gigabytes. It and env-doctor pin different releases of mcp, which
# neither uses here, so they are installed one after the other.
BENCHMARK_VENV ?= .venv-benchmark
benchmark: .venv/installed
	test -d $(BENCHMARK_VENV) || $(PYTHON) -m venv $(BENCHMARK_VENV)
	$(BENCHMARK_VENV)/bin/python -m pip install --quiet env-doctor==0.3.5
	$(BENCHMARK_VENV)/bin/python -m pip install --quiet vllm==0.35.0 .
	$(BIN)/python -m benchmarks --venv $(BENCHMARK_VENV)
