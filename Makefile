PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check --no-warn-conflicts
LOCK := uv pip compile --quiet --generate-hashes --no-header --no-annotate --universal --python-version 3.11
LAYER = $(LOCK) pyproject.toml -c requirements/dev.txt
WITHOUT_CDK := --excludes requirements/cdk-names.txt
WITHOUT_HUB := --excludes requirements/hub-names.txt
WITHOUT_TORCH := --excludes requirements/torch.txt
EXTRAS := --extra train --extra parquet
# Two workers on any machine, because each keeps gigabytes of emulators and engines running.
PYTEST := $(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

export PATH := $(CURDIR)/$(BIN):$(CURDIR)/node_modules/.bin:$(PATH)
export JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION := 20
# Many containers set this. Each of the tests' processes would then compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup lora demo engine test test-all test-aws bench lint lock reference
# Several targets install into the same .venv.
.NOTPARALLEL:

setup: .venv/.has-setup node_modules/.has-cdk

# For `.venv-lora/bin/decisions train --method lora`.
lora: .venv-lora/.installed

demo: .venv/.has-demo
	@$(BIN)/python -m tools.demo $(if $(MODEL),--model "$(MODEL)")

# The first test that needs the engine would compile it too. CI starts this beside `make test`.
engine: .venv/.has-test
	@$(BIN)/python -c 'from decision_lab.local.engine import recent_engine; print(recent_engine())'

# The files in tests/quick.txt, which need no compiler, PyTorch, browser or root.
test: .venv/.has-test node_modules/.has-cdk .venv-emulator/.installed
	$(PYTEST) --suite=quick $(ARGS)

test-all: .venv/.has-dev node_modules/.has-all .venv-emulator/.installed .venv-oldest-cdk/.installed \
		.venv-frameworks/.installed .venv-lora/.installed
	@tools/system_packages.sh
	$(PYTEST) $(ARGS)

# Deploys to your AWS account, and costs money. It says how much, and asks first.
test-aws: setup
	@$(BIN)/python -m tools.live_check $(ARGS)

bench: .venv/.has-bench
	@$(BIN)/python -m tools.bench $(ARGS)

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

# Rewrites docs/reference/ from the code.
reference: .venv/.has-setup
	@$(BIN)/python -m tools.reference

# Needs uv. Add UPGRADE=1 to move every pin forward.
lock: LOCK += $(if $(UPGRADE),--upgrade)
lock:
	$(LOCK) --group runtime $(WITHOUT_HUB) -o runtime/decision_runtime/requirements.txt
	$(LOCK) pyproject.toml $(EXTRAS) --group dev -c runtime/decision_runtime/requirements.txt -o requirements/dev.txt
	$(LAYER) --extra local --group editable $(WITHOUT_CDK) -o requirements/demo.txt
	$(LAYER) $(EXTRAS) --group bench $(WITHOUT_CDK) -o requirements/bench.txt
	$(LAYER) $(EXTRAS) --group editable -o requirements/setup.txt
	$(LAYER) $(EXTRAS) --group test -o requirements/test.txt
	$(LOCK) client/pyproject.toml --extra runtime -c requirements/dev.txt $(WITHOUT_HUB) -o requirements/container.txt
	$(LOCK) pyproject.toml --extra lora --group lora $(WITHOUT_CDK) $(WITHOUT_TORCH) -o requirements/lora.txt
	$(LOCK) --group training-image $(WITHOUT_HUB) -c requirements/lora.txt -o lab/decision_lab/training/job/requirements.txt
	$(LOCK) --group engine -o core/decision_core/provisioning/engine_recipe/tools.txt
	$(LOCK) --group emulator -o requirements/emulator.txt
	$(LOCK) --group frameworks -o requirements/frameworks.txt
	$(LOCK) --group oldest-cdk -o requirements/oldest-cdk.txt

# The tests import a small part of what they install, so Python compiles that when it is first used.
.venv/.has-test .venv/.has-dev .venv-%/.installed: PIP_INSTALL += --no-compile

# .venv grows by what each target needs. These locks are all parts of dev.txt, so any order works.
.venv/.has-%: requirements/%.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP_INSTALL) --require-hashes -r $<
	$(BIN)/python $(PIP_INSTALL) --no-deps --no-build-isolation --editable .
	@touch $@

# These locks disagree with dev.txt on purpose, so each has an environment of its own.
.venv-%/.installed: requirements/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP_INSTALL) --require-hashes -r $<
	@touch $@

# transformers needs older packages than dev.txt has.
.venv-lora/.installed: requirements/lora.txt requirements/torch.txt pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP_INSTALL) --no-deps --require-hashes -r $<
	$(@D)/bin/python $(PIP_INSTALL) -r requirements/torch.txt
	$(@D)/bin/python $(PIP_INSTALL) --no-deps --no-build-isolation --editable .
	@touch $@

node_modules/.has-cdk: package-lock.json
	npm ci --no-audit --no-fund --omit=dev
	@touch $@

node_modules/.has-all: package-lock.json
	npm ci --no-audit --no-fund
	@touch $@ node_modules/.has-cdk
