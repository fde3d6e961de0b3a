PYTHON ?= python3
VENV ?= .venv
DEMO_VENV ?= .venv-demo
# Each worker starts its own servers, a JVM among them.
PYTEST_ARGS ?= --numprocesses 3 --dist worksteal

# Any other value leaves docs/performance.md alone. See `make bench BENCH_ARGS=--help`.
BENCH_ARGS ?= --write

PACKAGE_FILES := $(shell find src profiles -type f ! -name '*.pyc')

.PHONY: demo test lint bench servers

demo: $(DEMO_VENV)/installed
	$(DEMO_VENV)/bin/mailgw demo

test: servers
	$(VENV)/bin/pytest -ra $(PYTEST_ARGS)

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

bench: $(VENV)/installed
	@sh tests/rig/install-system-packages.sh bench
	$(VENV)/bin/python -m tests.bench $(BENCH_ARGS)

servers: $(VENV)/installed
	@sh tests/rig/install-system-packages.sh servers
	$(VENV)/bin/python -m tests.rig

# Profiles are copied in even by an editable install.
$(VENV)/installed: pyproject.toml $(wildcard profiles/*) | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

$(DEMO_VENV)/installed: pyproject.toml $(PACKAGE_FILES) | $(DEMO_VENV)/bin/pip
	$(DEMO_VENV)/bin/pip install --quiet --disable-pip-version-check '.[demo]'
	@touch $@

$(VENV)/bin/pip $(DEMO_VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'mailgw needs Python 3.11 or later. Name one: make PYTHON=python3.12'; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh tests/rig/install-system-packages.sh venv
	$(PYTHON) -m venv $(@:/bin/pip=)
