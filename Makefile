# `make` lists the targets. Python tools are installed on first use, pinned, under .venv/.

# The Salt release to run against: one of requirements/salt-*.txt.
SALT ?= 3008
PYTHON ?= python3
# Outside the checkout, so that a second clone does not compile the AWS SDK again.
CARGO_TARGET_DIR ?= $(HOME)/.cache/saltgate/target
export SALT CARGO_TARGET_DIR
export SAM_CLI_TELEMETRY := 0
export AWS_EC2_METADATA_DISABLED := true

UV := .venv/uv
RIG := .venv/rig
SAM := .venv/sam
VENVS := $(RIG)/.installed $(SAM)/.installed .venv/salt-$(SALT)/.installed

# $(call need,PROGRAM,where to get it)
need = command -v $(1) >/dev/null || { echo "$(1) is missing: $(2)." >&2; exit 1; }

.DEFAULT_GOAL := help
.PHONY: help demo build test lint venvs tools

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-6s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: build $(VENVS) ## Admit and revoke a real minion on a real master, all on this machine
	@exec $(RIG)/bin/python -m rig.demo

build: tools ## Build saltgate
	@test -x "$(CARGO_TARGET_DIR)/debug/saltgate" || echo "The first build compiles the AWS SDK: allow 10 minutes on 2 cores."
	cargo build --locked

test: build $(VENVS) ## Run the Rust tests, then the scenarios against a real master
	cargo test --locked
	$(RIG)/bin/pytest

lint: tools $(RIG)/.installed $(SAM)/.installed ## Check formatting, lints and types
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	$(SAM)/bin/cfn-lint template.yaml
	$(RIG)/bin/ruff check
	$(RIG)/bin/ruff format --check
	$(RIG)/bin/mypy
	$(RIG)/bin/shellcheck .ci/run deploy/*.sh

venvs: $(VENVS) ## Install the pinned Python tools, and nothing else

# Checked before the long build, so that it does not end in a missing program.
tools:
	@$(call need,cargo,install Rust with rustup)
	@$(call need,cc,install a C compiler such as build-essential)
	@$(call need,curl,install your system's curl package)
	@$(call need,$(PYTHON),install Python 3.11 or later)
	@# Cargo goes by file times, so it would take another checkout's newer build for this one's.
	@mkdir -p "$(CARGO_TARGET_DIR)"
	@test "$$(cat "$(CARGO_TARGET_DIR)/checkout" 2>/dev/null)" = "$(CURDIR)" || \
		{ touch src/main.rs; echo "$(CURDIR)" >"$(CARGO_TARGET_DIR)/checkout"; }

$(UV)/.installed: requirements/uv.txt
	@$(call need,$(PYTHON),install Python 3.11 or later)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "$(PYTHON) is older than 3.11: name a newer one, as in PYTHON=python3.11." >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || \
		{ echo "Python's venv module is missing: install python3-venv." >&2; exit 1; }
	@echo "Installing uv into $(UV)"
	@$(PYTHON) -m venv --clear $(UV)
	@$(UV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

# Salt, the SAM CLI and moto pin the same libraries differently, so each has a venv of its own.
.venv/%/.installed: requirements/%.txt | $(UV)/.installed
	@echo "Installing $< into $(@D)"
	@$(UV)/bin/uv venv --quiet --allow-existing --python $(UV)/bin/python $(@D)
	@$(UV)/bin/uv pip sync --quiet --python $(@D)/bin/python $<
	@touch $@
