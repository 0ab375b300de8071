# Each target does its own set-up. It needs only Python 3.15 or newer, git and make.

VENV ?= .venv
BIN := $(VENV)/bin

# `python3` is often an old system Python with a newer one beside it.
PYTHON ?= $(shell for name in python3 python3.15; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null \
	&& echo $$name && break; done)
INSTALL = $(or $(PYTHON),$(error Python 3.15 or newer was not found. Install it, \
	or name it: make PYTHON=/path/to/python)) scripts/install.py $(VENV)

# With no header and no index address, a lock file works with whichever registry pip is set to use.
COMPILE = $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.15 \
	--generate-hashes --no-header --no-annotate

.PHONY: run test lint format bench soak lock
.NOTPARALLEL:

run: $(VENV)/run.installed
	@$(BIN)/coterie $(ARGS)

test: $(VENV)/dev.installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 $(ARGS)

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/dev.installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(VENV)/dev.installed
	$(BIN)/python -m bench $(ARGS)

soak: $(VENV)/dev.installed
	$(BIN)/python -m bench.soak $(ARGS)

# Keeps the versions already locked; `make lock ARGS=--upgrade` moves them.
lock:
	@test -x $(BIN)/uv || $(INSTALL) requirements/dev.txt
	$(COMPILE) --all-extras --group dev --output-file requirements/dev.txt $(ARGS)
	$(COMPILE) --group build --constraints requirements/dev.txt --output-file requirements/run.txt

$(VENV)/%.installed: requirements/%.txt pyproject.toml
	@$(INSTALL) $<
	@touch $@
