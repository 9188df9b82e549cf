# Each target sets up what it needs in .venv, starting from python3, make and git.

PYTHON ?= python3
CURRENT := 0.36.0
VERSIONS ?= 0.20.2 0.27.1 0.33.0 $(CURRENT)

BIN := .venv/bin
FOLDERS := cli grammar logits parsing protocol server
SIDE_BY_SIDE := --numprocesses 2 --dist loadgroup
# The environment that holds a version of vLLM.
environment = $(if $(filter $(CURRENT),$(1)),.venv,.matrix/$(1))
ALL_ENVIRONMENTS := $(foreach version,$(VERSIONS),$(call environment,$(version))/.installed)

# vLLM takes several times as long to start with no bytecode cache.
unexport PYTHONDONTWRITEBYTECODE

.NOTPARALLEL:
.PHONY: help setup demo test test-long test-matrix test-versions test-install test-agents test-alerts lint soak
.PHONY: bench bench-paced bench-real bench-parts bench-accuracy bench-drafts bench-exactness bench-traffic
.PHONY: bench-gpu bench-offline bench-wide-drafts

help:
	@echo "make demo         a small real model calls tools on a real vLLM, with the mask off and on"
	@echo "make test         the five-minute suite, on vLLM $(CURRENT)"
	@echo "make test-long    the tests that start more servers, or run vLLM's real model runner"
	@echo "make test-matrix  the live tests on each of vLLM $(VERSIONS)"
	@echo "make test-versions    the install and the live scenarios on each minor version of vLLM; ARGS='0.30.0' picks"
	@echo "make test-agents  five real agents and three libraries: a job, and calls that must not run"
	@echo "make test-install the README's install command, with uv and pip, beside each vLLM"
	@echo "make test-alerts  the Prometheus rules in deploy/, with promtool"
	@echo "make lint         ruff, mypy --strict, the import rules and the limit on complexity"
	@echo "make bench        bench-paced, bench-real and bench-parts; results go to build/bench/"
	@echo "make bench-gpu        checks and tokens/s on a CUDA card, with random weights"
	@echo "make bench-accuracy   right, loudly failed and wrong calls at each level; ARGS=URL measures a server"
	@echo "make bench-drafts     tokens for each forward pass with drafts from the tools"
	@echo "make bench-exactness  what the mask and the parser keep and block, beside stock vLLM"
	@echo "make bench-traffic    ARGS=FILE replays your conversations: calls, masks and runaway reasoning"
	@echo "make bench-offline    the CPU time of offline.chat beside LLM.chat"
	@echo "make bench-wide-drafts  an engine step's CPU time for masks at 3, 7 and 15 drafts, beside stock vLLM"
	@echo "make soak         2,000 mixed requests on each of vLLM $(VERSIONS)"
	@echo "ARGS='...' is passed to the command behind a target."

setup: .venv/.installed

demo: setup
	$(BIN)/hermes-xml demo $(ARGS)

test: setup
	$(BIN)/python -m pytest $(SIDE_BY_SIDE) -m "not long" $(ARGS)

test-long: setup build/ray
	$(BIN)/python -m pytest $(SIDE_BY_SIDE) -m long $(ARGS)

test-matrix: $(ALL_ENVIRONMENTS)
	$(call on_each_version,-m pytest tests/live tests/runner $(ARGS))

test-versions: setup
	$(BIN)/python -m tests.versions $(ARGS)

test-agents: setup
	$(BIN)/python -m tests.agents $(ARGS)

test-install: setup
	$(BIN)/python -m pytest tests/install/install.py $(ARGS)

# Debian's package `prometheus` has promtool.
test-alerts:
	promtool check rules deploy/prometheus/alerts.yaml
	promtool test rules tests/cli/alert_cases.yaml

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p hermes_xml -p benchmarks
	$(BIN)/lint-imports --no-cache
	@echo "Functions past a cyclomatic complexity of 20:"
	@! $(BIN)/radon cc --min D $(FOLDERS) benchmarks | grep .

bench: bench-paced bench-real bench-parts

bench-paced bench-real bench-parts bench-traffic bench-gpu bench-offline: bench-%: setup
	$(BIN)/python -m benchmarks.$* $(ARGS)

bench-wide-drafts: setup
	$(BIN)/python -m benchmarks.wide_drafts $(ARGS)

bench-accuracy bench-drafts bench-exactness: bench-%: setup build/bfcl
	$(BIN)/python -m benchmarks.$* $(ARGS)

# The Gorilla team's cases. Only the package's data is read, so its many dependencies stay out.
build/bfcl: | $(BIN)/uv
	$(BIN)/uv pip install --python $(BIN)/python --no-deps --target $@.part bfcl-eval==2026.3.23
	mv $@.part $@

# Ray Data, for one example's test. It stays out of the environment, so that no other test can lean on it.
build/ray: | $(BIN)/uv
	$(BIN)/uv pip install --python $(BIN)/python --no-deps --target $@.part ray==2.61.0 msgpack==1.2.4 pandas==3.1.2 pyarrow==27.0.0
	mv $@.part $@

soak: $(ALL_ENVIRONMENTS)
	$(call on_each_version,-m benchmarks.soak $(ARGS))

define on_each_version
@failed=; $(foreach version,$(VERSIONS),echo "== vLLM $(version)"; \
	$(call environment,$(version))/bin/python $(1) || failed="$$failed $(version)";) \
	test -z "$$failed" || { echo "Failed on vLLM$$failed" >&2; exit 1; }
endef

# uv, not pip: pip can pick a CPU build of torch that breaks vLLM's torchvision.
$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "vLLM $(CURRENT) needs Python 3.11 or newer, and $(PYTHON) is $$($(PYTHON) --version 2>&1)." >&2; \
		echo "Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.installed: pyproject.toml constraints/vllm-$(CURRENT).txt | $(BIN)/uv
	$(BIN)/uv pip install --python $(BIN)/python -c constraints/vllm-$(CURRENT).txt -e '.[vllm,dev]'
	@touch $@

.matrix/%/.installed: pyproject.toml constraints/vllm-%.txt | $(BIN)/uv
	test -x $(@D)/bin/python || $(BIN)/uv venv --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --python $(@D)/bin/python -c constraints/vllm-$*.txt -e '.[vllm,test]'
	@touch $@
