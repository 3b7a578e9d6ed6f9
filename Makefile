# Needs Python 3.11 or newer. Everything else is installed into .venv and Sweepstone's cache.
PYTHON ?= python3
BIN := .venv/bin
# uv is several times faster than pip, but does not read pip's index setting by itself.
PIP_INDEX = $(or $(PIP_INDEX_URL),$(shell $(BIN)/python -m pip config get global.index-url 2>/dev/null))
INSTALL = $(if $(UV_DEFAULT_INDEX),,$(if $(PIP_INDEX),UV_DEFAULT_INDEX='$(PIP_INDEX)')) \
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(TARGET)/python
TARGET = $(BIN)
QUICK_TESTS := -m 'not slow' --numprocesses 2 --dist loadfile

.PHONY: quickstart install lint docs test test-all test-lowest test-gpu locks

quickstart: install
	$(BIN)/sweepstone run quickstart

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "Python 3.11 or newer is needed: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	@$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	@$(INSTALL) --editable '.[dev]'
	@touch $@

lint: .venv/installed-dev docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual, as a site in build/site. A broken link fails it.
docs: .venv/installed-dev
	$(BIN)/mkdocs build

test: .venv/installed-dev
	$(BIN)/pytest $(QUICK_TESTS)

test-all: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# With the lowest version of each dependency that pyproject.toml allows.
test-lowest: private TARGET = build/lowest/bin
test-lowest: .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/lowest
	@$(INSTALL) --editable '.[dev]'
	@$(INSTALL) --editable . --upgrade --resolution lowest-direct
	$(TARGET)/pytest $(QUICK_TESTS)

# It installs nothing, so that it also works on a host with no network. DEVICE=cpu rehearses it.
test-gpu:
	$(if $(wildcard $(BIN)/pytest),$(BIN)/python,$(PYTHON)) scripts/test_gpu.py --python $(PYTHON) \
		$(if $(MINUTES),--minutes $(MINUTES)) $(if $(DEVICE),--device $(DEVICE))

locks: install
	$(BIN)/python scripts/lock.py
