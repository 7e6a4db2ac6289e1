PYTHON ?= python3
BIN := .venv/bin

# The package is installed editable, and would otherwise be compiled anew by every command that a test runs.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench demo tutorial cluster-demo cluster-shell chaos test test-all test-quick lint generate

# ENGINE=vllm, sglang or ollama runs it on that engine, in place of llama-server. ENGINE=quantization measures
# the distance of three quantizations, and ENGINE=culprit or fastest searches llama-server's flags.
demo: .venv/.demo
	@$(BIN)/python -m testbed.demo $(ENGINE)

# Installs what docs/tutorial.md needs.
tutorial: .venv/.demo models/model.gguf

models/model.gguf: | .venv/.demo
	model=$$($(BIN)/python -m testbed.model) && mkdir -p models && ln -sf "$$model" $@

# A shell in a throwaway cluster that has the chart, MinIO, llama-server's image and that model.
cluster-shell: .venv/.dev models/model.gguf
	$(BIN)/python -m testbed.cluster_shell

# DEVICES=plugin or DEVICES=dra runs it on a test accelerator, amid other tenants.
cluster-demo: .venv/.dev
	$(BIN)/python -m testbed.cluster_demo $(DEVICES)

# ARGS pick faults: make chaos ARGS='node-lost minio-down'
chaos: .venv/.dev
	$(BIN)/python -m tests.chaos $(ARGS)

# ARGS pick benchmarks: make bench ARGS='clients sealing'
bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# ARGS go to pytest: make test ARGS='-k resume'
test: .venv/.dev
	$(BIN)/python -m testbed.suite $(ARGS)

# Also the slow variants, such as those with the mark `thorough`.
test-all: .venv/.dev
	$(BIN)/python -m testbed.suite --thorough $(ARGS)

# Needs no root and downloads nothing. tests/conftest.py lists what it leaves out.
test-quick: .venv/.dev
	$(BIN)/python -m pytest --quiet -m quick --numprocesses=4 --dist=worksteal $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	helm=$$($(BIN)/python -m testbed.tools helm) && "$$helm/helm" lint --strict charts/fleet-parity

generate: .venv/.dev
	helm=$$($(BIN)/python -m testbed.tools helm) && PATH="$$helm:$$PATH" $(BIN)/python -m generate

# The stamp's name is the extra to install.
.venv/.%: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; set PYTHON=...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable '.[$*]'
	@touch $@
