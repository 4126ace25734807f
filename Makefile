# Needs only Python 3.11+ and make. All but `surreal` is installed inside this folder, at the versions in uv.lock.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
CLIENTS := 2.0.35 2.1.50 2.1.358
OTHER_CLIENTS := codex-0.177.4 pi-0.73.1 pi-1.11.0 gemini-0.72.0 node22 sdk
SURREAL_BUILD ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/riffd-surreal
SURREAL ?= $(or $(shell command -v surreal),$(SURREAL_BUILD)/debug/surreal)
# One more than there are cores, since tests wait for real processes.
WORKERS ?= $(shell expr $$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN) + 1)
RELEASED := 021a846
UML := .tools/uml/usr/bin/linux.uml

.PHONY: run test test-slow test-clients test-server test-systemd surreal clients sshd lint benchmark generated setup

run: setup
	$(BIN)/riffd run $(ARGS)

test: setup
	$(BIN)/pytest -n $(WORKERS) -m 'not slow and not client' $(ARGS)

# The browser tests need `chromium`.
test-slow: setup
	$(BIN)/pytest -n auto -m slow $(ARGS)

# Real clients, in a network namespace that has only loopback. Needs Linux, Node.js, micromamba, iproute2 and ssh.
# SAMPLE=1 runs only what CI does.
test-clients: setup clients sshd
	$(BIN)/python -m tests.resume_kit.isolate $(BIN)/pytest -n auto -m 'client$(if $(SAMPLE), and not exhaustive)' $(ARGS)

clients: $(CLIENTS:%=.clients/%/installed) $(OTHER_CLIENTS:%=.clients/%/installed)

PACKAGES = @anthropic-ai/claude-code@$*
.clients/codex-%: PACKAGES = @openai/codex@$(*:codex-%=%)
.clients/gemini-%: PACKAGES = @google/gemini-cli@$(*:gemini-%=%)
.clients/pi-0.%: PACKAGES = @mariozechner/pi-coding-agent@$(*:pi-%=%)
.clients/pi-1.%: PACKAGES = @earendil-works/pi-coding-agent@$(*:pi-%=%)
# SurrealDB's JavaScript SDK, for `riffd serve`. Node.js 20 has no WebSocket of its own.
.clients/sdk/installed: PACKAGES = surrealdb@2.2.2 ws@8.23.4

# The date pins the clients' own dependencies, which a new release could otherwise break. Move it when you add a client.
.clients/%/installed:
	npm install --prefix $(@D) --ignore-scripts --save-exact --before 2026-12-27 $(PACKAGES)
	touch $@

# pi 1 needs it. To use a Node.js 22 of your own, link it to .clients/node22/bin/node and touch this file.
.clients/node22/installed:
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --override-channels --channel conda-forge nodejs=22
	touch $@

# The sshd of the sync tests. It is unpacked, not installed, so no service starts. Without apt, those tests are skipped.
sshd: $(if $(shell command -v apt-get),.sshd/installed)

.sshd/installed:
	mkdir -p $(@D)
	cd $(@D) && apt-get download -qq openssh-server libwrap0 && for each in *.deb; do dpkg -x $$each .; done && rm *.deb
	touch $@

# The store's tests on a real server: the `surreal` on PATH, or else one that is built outside this folder.
test-server: setup surreal
	TEST_SURREAL=$(SURREAL) $(BIN)/pytest $(or $(ARGS),tests/surreal tests/features/tables tests/features/sync/test_commands.py)

surreal: $(SURREAL)

# Needs Rust and a C compiler. Cargo.lock holds the crate's siblings to its version, and it builds with no other.
$(SURREAL_BUILD)/debug/surreal:
	RUSTFLAGS='--cfg tokio_unstable' cargo build --locked --manifest-path tests/surreal/server_build/Cargo.toml \
		--target-dir $(SURREAL_BUILD)

# The unit under a real systemd, in a throwaway virtual machine. Needs root, and Debian on x86-64 with the packages
# systemd, dbus and libpam-systemd.
test-systemd: setup $(UML) .tools/wheels/$(RELEASED)
	$(UV) build --quiet --wheel --out-dir .tools/wheels/new
	tests/systemd/boot.sh $(UML) $(CURDIR) "$$($(BIN)/python -c 'import sys; print(sys.base_prefix)')" -- \
		env RELEASED=$(RELEASED) $(BIN)/pytest -v --noconftest -p no:cacheprovider tests/systemd/inside.py $(ARGS)

$(UML): | $(UV)
	cd .tools && apt-get download user-mode-linux && dpkg -x user-mode-linux_*.deb uml && rm user-mode-linux_*.deb

.tools/wheels/$(RELEASED): | $(UV)
	git archive --prefix riffd/ --output .tools/released.tar.gz $(RELEASED)
	cd .tools && tar xf released.tar.gz && bin/uv build --quiet --wheel --out-dir wheels/$(RELEASED) riffd
	rm -r .tools/riffd .tools/released.tar.gz

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The rules' snapshots, and their table in docs/reference/rules.md.
generated: setup
	$(BIN)/python -m tests.rule_fixtures

benchmark: setup .tools/agentsview
	$(BIN)/python -m benchmarks $(ARGS)

.tools/agentsview: | $(UV)
	$(UV) venv --quiet --python $(PYTHON) $@
	$(UV) pip install --quiet --python $@ agentsview==0.46.1

setup: .venv/installed

.venv/installed: pyproject.toml uv.lock | $(UV)
	$(UV) sync --locked --python $(PYTHON)
	touch $@

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet 'uv>=0.9,<1'
