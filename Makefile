# Needs only Python 3.11+ and make. Everything is installed inside this folder, at the versions in uv.lock.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
CLIENTS := 2.0.35 2.1.50 2.1.358

.PHONY: run test test-clients clients lint benchmark generated setup

run: setup
	$(BIN)/riffd run $(ARGS)

test: setup
	$(BIN)/pytest -n auto $(ARGS)

# Real clients, in a network namespace that has only loopback. Needs Linux, Node.js and iproute2.
test-clients: setup clients
	$(BIN)/python -m tests.resume_kit.isolate $(BIN)/pytest -n auto -m client $(ARGS)

clients: $(CLIENTS:%=.clients/%/installed)

.clients/%/installed:
	npm install --prefix $(@D) --ignore-scripts @anthropic-ai/claude-code@$*
	touch $@

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The rules' snapshots, and their table in docs/rules.md.
generated: setup
	$(BIN)/python -m tests.rule_fixtures

benchmark: setup
	$(BIN)/python -m benchmarks $(ARGS)

setup: .venv/installed

.venv/installed: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --python $(PYTHON)
	touch $@

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet 'uv>=0.9,<1'
