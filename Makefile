# `make` lists the targets. Python tools are installed on first use, pinned, under .venv/.

# The Salt release to run against, as in `make test SALT=3006`.
SALT ?= 3008
SALT_RELEASES := $(patsubst requirements/salt-%.txt,%,$(sort $(wildcard requirements/salt-*.txt)))
ifeq ($(wildcard requirements/salt-$(SALT).txt),)
$(error SALT is '$(SALT)', but must be one of $(SALT_RELEASES))
endif
# With `extension`, `make test` runs every scenario that applies through the extension's endpoint, and `make faults` every seed.
# With `wheel`, `make test` runs them through the extension's wheel functions on stock salt-api.
BACKEND ?=
# The processor that `package` and `dist` build for, as in `make dist ARCH=arm64`.
ARCH ?= x86_64
PYTHON ?= python3
# Outside the checkout, so that a second clone does not compile the AWS SDK again.
CARGO_TARGET_DIR ?= $(HOME)/.cache/saltgate/target
export SALT CARGO_TARGET_DIR
export SAM_CLI_TELEMETRY := 0
export AWS_EC2_METADATA_DISABLED := true

UV := .venv/uv
RIG := .venv/rig
SAM := .venv/sam
NGINX := .venv/nginx/nginx
PWSH := .venv/powershell/pwsh
ACTIONLINT := .venv/actionlint/actionlint
CARGO_DENY := .venv/cargo-deny/cargo-deny
TOFU := .venv/opentofu/bin/tofu
ARM64 := $(CURDIR)/.venv/arm64
VENVS := $(RIG)/.installed $(SAM)/.installed .venv/awscli/.installed .venv/salt-$(SALT)/.installed
# SAM builds the two functions once, into a folder named after the first.
BOOTSTRAP := .aws-sam/build/GateFunction-Shared/bootstrap
# The glibc of the provided.al2023 runtime.
LAMBDA_GLIBC := 2.34

# $(call need,PROGRAM,where to get it)
need = command -v $(1) >/dev/null || { echo "$(1) is missing: $(2)." >&2; exit 1; }

.DEFAULT_GOAL := help
.PHONY: help fuzz demo local tutorial tutorial-image build package dist test test-minions faults install-check arm64-check bench reference lint venvs tools docker

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
	@echo "SALT chooses the Salt release: one of $(SALT_RELEASES). It is now $(SALT)."
	@echo "BACKEND=extension runs test, test-minions or faults through the Salt extension throughout. Without it, they take a sample."
	@echo "ARCH chooses the processor for package and dist: x86_64 or arm64. It is now $(ARCH)."

demo: build $(VENVS) ## Admit and revoke a real minion on a real master, and give a role its secret, all on this machine
	@exec $(RIG)/bin/python -m rig.demo

local: docker package $(VENVS) ## The same through `sam local invoke`, with the function that SAM would deploy
	@exec $(RIG)/bin/python -m rig.local

tutorial: docker dist $(VENVS) ## Follow docs/install.md from a stock master and dist/ to a real minion
	@exec $(RIG)/bin/python -m rig.tutorial

tutorial-image: docker $(RIG)/.installed ## Build the image of the tutorial's machines, which needs root once
	@exec $(RIG)/bin/python -m rig.tutorial.image

build: tools ## Build saltgate
	@test -x "$(CARGO_TARGET_DIR)/debug/saltgate" || echo "The first build compiles the AWS SDK: allow 10 minutes on 2 cores."
	cargo build --locked

# cargo-lambda and zig, its linker, are in SAM's venv. The linker's path depends on where cargo-lambda is, and with
# another linker Cargo compiles everything again. So every checkout runs one copy, in the build folder.
package: export PATH := $(abspath $(CARGO_TARGET_DIR))/bin:$(CURDIR)/$(SAM)/bin:$(PATH)
package: tools $(SAM)/.installed ## Validate the template, and build the function into .aws-sam/
	@case "$(ARCH)" in x86_64|arm64) ;; *) echo "ARCH is '$(ARCH)', but must be x86_64 or arm64." >&2; exit 1;; esac
	@$(call need,readelf,install binutils)
	@install -C -D $(SAM)/bin/cargo-lambda "$(CARGO_TARGET_DIR)/bin/cargo-lambda"
	@# SAM insists on a region, although linting calls no AWS service.
	$(SAM)/bin/sam validate --lint --region us-east-1
	@test -d "$(CARGO_TARGET_DIR)/lambda" || echo "The first release build compiles the AWS SDK: allow 30 minutes on 2 cores."
	@# SAM's cache would hash the whole checkout, .venv included. Cargo has a cache of its own.
	$(SAM)/bin/sam build --no-cached --parameter-overrides Architecture=$(ARCH)
	@needed=$$(readelf --version-info $(BOOTSTRAP) | sed -n 's/.*Name: GLIBC_\([0-9.]*\) .*/\1/p' | sort -V | tail -n 1); \
		echo "bootstrap needs glibc $${needed:?readelf named no glibc version}, and Lambda has $(LAMBDA_GLIBC)."; \
		printf '%s\n' "$$needed" $(LAMBDA_GLIBC) | sort -V -C

dist: package ## Build a release into dist/, which deploys with the SAM CLI alone
	@$(PYTHON) -m rig.dist $(BOOTSTRAP) dist --architecture $(ARCH)

# Each has a master of its own. The scenarios spend much of their time waiting, so four suit two cores.
WORKERS ?= 4
test: $(PWSH) $(TOFU) build $(VENVS) $(NGINX) ## Run the Rust tests, then the scenarios against a real master
	cargo test --locked
	$(RIG)/bin/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder $(BACKEND:%=--backend=%)

test-minions: build $(VENVS) ## Run only the scenarios that admit, hold and revoke real minions
	$(RIG)/bin/pytest $(BACKEND:%=--backend=%) tests/test_real_minions.py tests/test_extension_minions.py tests/test_hooks_minions.py

SEEDS ?= 20
faults: build $(VENVS) ## Kill, delay and throttle saltgate on SEEDS seeds, or on one SEED, and judge two masters' keys
	@exec $(RIG)/bin/python -m rig.faults $(if $(SEED),--seed $(SEED),--seeds $(SEEDS)) $(BACKEND:%=--backend=%)

# Cargo ignores .cargo/config.toml when it installs from git, and without this would compile the AWS SDK again.
install-check: export AWS_LC_SYS_NO_JITTER_ENTROPY := 1
install-check: tools $(VENVS) ## Install from the last commit and from the crate, and admit a minion with each
	@$(call need,git,install your system's git package)
	@# The installs replace this checkout's binary. Without the stamp, the next build makes it again.
	@rm "$(CARGO_TARGET_DIR)/checkout"
	@$(RIG)/bin/python -m rig.install_check; status=$$?; $(MAKE) --no-print-directory build && exit $$status

# Debian's compiler, since its library for arm64 is a package too. RUSTUP keeps cargo-lambda from fetching rustup's.
arm64-check: $(ARM64)/.installed $(VENVS) ## Build the release for arm64, and admit and revoke a real minion with it under qemu
	LD_LIBRARY_PATH="$(ARM64)/usr/lib/x86_64-linux-gnu" RUSTC="$(ARM64)/usr/bin/rustc" RUSTUP=true $(MAKE) dist ARCH=arm64
	@exec $(RIG)/bin/python -m rig.arm64_check dist "$(ARM64)"

FUZZ_TARGETS ?= payload template receipt console
FUZZ_SECONDS ?= 150
FUZZ_DIR := $(CARGO_TARGET_DIR)/fuzz
# What cargo-fuzz passes, less the sanitizer, which needs nightly Rust. Naming a --target keeps it off build scripts.
FUZZ_FLAGS := -Cpasses=sancov-module \
	$(addprefix -Cllvm-args=-sanitizer-coverage-,level=4 inline-8bit-counters pc-table trace-compares)

fuzz: HOST = $(shell rustc --print host-tuple)
fuzz: tools ## Fuzz the parsers of payloads, templates, receipts and consoles, each for FUZZ_SECONDS
	@$(call need,c++,install a C++ compiler such as build-essential)
	RUSTFLAGS="$(FUZZ_FLAGS)" cargo build --locked --manifest-path fuzz/Cargo.toml --examples --target $(HOST) --target-dir "$(FUZZ_DIR)"
	@set -e; for name in $(FUZZ_TARGETS); do \
		corpus="$(FUZZ_DIR)/corpus/$$name"; mkdir -p "$$corpus"; \
		"$(FUZZ_DIR)/$(HOST)/debug/examples/$$name" -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_final_stats=1 \
			-dict=fuzz/dictionaries/$$name.dict -artifact_prefix="$(FUZZ_DIR)/$$name-" \
			"$$corpus" fuzz/seeds/$$name $$(test $$name != payload || echo events); \
	done

# As in `make bench ROWS="burst idle" PLOT=docs/contributing/performance.svg`, or `make bench AGAINST=../old/bootstrap NO_REACTORS=1`.
bench: package $(VENVS) $(if $(NO_REACTORS),,.venv/bench/.installed) ## Measure the release build beside a Salt reactor and a Python function
	@exec $(RIG)/bin/python -m rig.bench $(BOOTSTRAP) $(ROWS) $(if $(PLOT),--plot $(PLOT)) \
		$(if $(AGAINST),--against "$(AGAINST)") $(if $(NO_REACTORS),--no-reactors)

reference: build $(RIG)/.installed ## Write the generated parts of docs/reference/ from the code
	$(RIG)/bin/python -m rig.reference

lint: tools $(RIG)/.installed $(SAM)/.installed $(ACTIONLINT) $(CARGO_DENY) $(TOFU) ## Check formatting, lints, types and dependencies
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo clippy --locked --manifest-path fuzz/Cargo.toml --examples --target-dir "$(FUZZ_DIR)" -- -D warnings
	@# Advisories change with no change here, and need GitHub, so the workflow checks those.
	$(CARGO_DENY) --locked check licenses bans sources
	$(SAM)/bin/cfn-lint template.yaml deploy/member.yaml
	$(TOFU) fmt -check -diff -recursive deploy/terraform
	$(RIG)/bin/ruff check
	$(RIG)/bin/ruff format --check
	$(RIG)/bin/mypy
	$(RIG)/bin/shellcheck .ci/run deploy/*.sh rig/*.sh rig/tutorial/image/*.sh
	@# actionlint checks a workflow's scripts only if it finds shellcheck.
	PATH="$(CURDIR)/$(RIG)/bin:$$PATH" $(ACTIONLINT) .github/workflows/*.yml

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
		{ touch src/main.rs fuzz/src/lib.rs; echo "$(CURDIR)" >"$(CARGO_TARGET_DIR)/checkout"; }

docker:
	@$(call need,docker,install Docker Engine)
	@docker info >/dev/null || { echo "Docker does not answer: start it, or join the docker group." >&2; exit 1; }

$(NGINX):
	@mkdir -p $(@D)
	@set -e; program=$$(PATH="$$PATH:/usr/sbin"; command -v nginx) || { \
		$(call need,apt-get,the tests need nginx. Install your system's nginx package); \
		echo "Unpacking Debian's nginx into $(@D)"; \
		rig/unpack-debian.sh $(@D)/package download nginx; program="$(CURDIR)/$(@D)/package/usr/sbin/nginx"; }; \
		"$$program" -v || { echo "This nginx does not run: install your system's nginx package." >&2; exit 1; }; \
		ln -sf "$$program" $@

# For the compiler, apt also fetches what this machine lacks of its libraries.
$(ARM64)/.installed:
	@$(call need,apt-get,make arm64-check runs on Debian 12 for x86_64)
	@echo "Unpacking Debian's Rust compiler, its library for arm64 and qemu into .venv/arm64"
	@rig/unpack-debian.sh "$(@D)" install --download-only --reinstall --no-install-recommends rustc-web libstd-rust-web-dev qemu-user
	@FOREIGN=arm64 rig/unpack-debian.sh "$(@D)" download libstd-rust-web-dev:arm64 libc6-arm64-cross libgcc-s1-arm64-cross
	@touch "$@"

# For the tests of the Windows boot script.
$(PWSH):
	@mkdir -p $(@D)
	@set -e; program=$$(command -v pwsh) || { \
		$(call need,micromamba,the tests need PowerShell. Install pwsh or let micromamba fetch it); \
		echo "Installing conda-forge's PowerShell into .venv/pwsh"; \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/pwsh" --override-channels --channel conda-forge powershell; \
		program="$(CURDIR)/.venv/pwsh/bin/pwsh"; }; \
		ln -sf "$$program" $@

$(ACTIONLINT) $(CARGO_DENY):
	@mkdir -p $(@D)
	@set -e; program=$$(command -v $(@F)) || { \
		$(call need,micromamba,make lint needs $(@F). Install it or let micromamba fetch it); \
		echo "Installing conda-forge's $(@F) into $(@D)"; \
		micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)/package" --override-channels --channel conda-forge $(@F); \
		program="$(CURDIR)/$(@D)/package/bin/$(@F)"; }; \
		ln -sf "$$program" $@

# With the AWS provider. conda-forge files that under Terraform's registry, and OpenTofu looks under its own.
$(TOFU):
	@$(call need,micromamba,it fetches OpenTofu for the tests of the Terraform module)
	@echo "Installing conda-forge's OpenTofu and AWS provider into .venv/opentofu"
	@micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/opentofu" --override-channels --channel conda-forge opentofu terraform-provider-aws=6
	@cd .venv/opentofu/plugins && cp -Rl registry.terraform.io registry.opentofu.org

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
