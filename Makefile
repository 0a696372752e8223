PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
LOCK := uv pip compile --quiet --generate-hashes --no-header --no-annotate --universal --python-version 3.11

export PATH := $(CURDIR)/$(BIN):$(CURDIR)/node_modules/.bin:$(PATH)
export JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION := 20

.PHONY: setup demo test test-aws bench lint lock

setup: .venv/.installed node_modules/.installed

demo: .venv/.installed
	@$(BIN)/python -m tools.demo $(if $(MODEL),--model "$(MODEL)")

test: setup .venv-emulator/.installed
	@tools/system_packages.sh
	$(BIN)/pytest $(ARGS)

# Deploys to your AWS account, and costs money. It says how much, and asks first.
test-aws: setup
	@$(BIN)/python -m tools.live_check $(ARGS)

bench: .venv/.installed
	@$(BIN)/python -m tools.bench $(ARGS)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs uv. Add UPGRADE=1 to move every pin forward.
lock: LOCK += $(if $(UPGRADE),--upgrade)
lock:
	$(LOCK) --group runtime -o runtime/decision_runtime/requirements.txt
	$(LOCK) pyproject.toml --all-extras --group dev -c runtime/decision_runtime/requirements.txt -o requirements/dev.txt
	$(LOCK) --group engine -o core/decision_core/provisioning/engine_recipe/tools.txt
	$(LOCK) --group emulator -o requirements/emulator.txt

.venv/.installed: requirements/dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP_INSTALL) --require-hashes -r requirements/dev.txt
	$(BIN)/python $(PIP_INSTALL) --no-deps --no-build-isolation --editable .
	@touch $@

.venv-emulator/.installed: requirements/emulator.txt
	$(PYTHON) -m venv .venv-emulator
	.venv-emulator/bin/python $(PIP_INSTALL) --require-hashes -r requirements/emulator.txt
	@touch $@

node_modules/.installed: package-lock.json
	npm ci --no-audit --no-fund
	@touch $@
