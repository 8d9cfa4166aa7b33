PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
# The linters load Django's settings, which would otherwise make a real data directory.
SCRATCH_HOME := CYBERNETICS_HOME=$(CURDIR)/.venv/scratch-home
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 6 --dist worksteal
# Or each of the tests' processes compiles the source anew.
unexport PYTHONDONTWRITEBYTECODE
# Large, and the same for every checkout.
export TEST_TOOLS ?= $(HOME)/.cache/cybernetics-tests
CATALOGUE := cybernetics/locale/zh_Hans/LC_MESSAGES/django

.DELETE_ON_ERROR:
.PHONY: run demo test test-processes test-browser test-forge test-production test-package test-agents test-runners lint messages chaos bench replay eval constraints

run: .venv/.installed
	@exec $(BIN)/cybernetics serve $(ARGS)

demo: .venv/.installed
	@$(BIN)/cybernetics demo

test: .venv/.installed-test
	$(PYTEST) -m "not processes and not forge" $(ARGS)

test-processes: .venv/.installed-test
	$(PYTEST) -m "processes and not forge" $(ARGS)

test-browser: .venv/.installed-test
	$(BIN)/pytest -m browser $(ARGS)

test-forge: .venv/.installed-test $(TEST_TOOLS)/gitea/bin/gitea $(TEST_TOOLS)/github
	$(PYTEST) -m forge $(ARGS)

test-production: .venv/.installed-test
	$(BIN)/python -m tests.support.services $(PYTEST) -m "database and not once and not forge" $(ARGS)

test-package: .venv/.installed-test
	$(BIN)/python -m tests.package

# Codex, Claude Code and OpenCode: 1.2 GB from npm, under licences of their own.
test-agents: .venv/.installed-test
	mkdir -p .venv/agents && cp tests/agents/package.json .venv/agents/
	npm install --prefix .venv/agents --no-audit --no-fund
	PATH="$(CURDIR)/.venv/agents/node_modules/.bin:$$PATH" $(BIN)/pytest tests/agents/real.py $(ARGS)

# Needs the Debian packages that .ci/run names.
test-runners: .venv/.installed-test $(TEST_TOOLS)/runners/package.json
	$(PYTEST) tests/runners/real.py $(ARGS)

lint: .venv/.installed-test .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(SCRATCH_HOME) $(BIN)/mypy
	$(BIN)/lint-imports
	$(SCRATCH_HOME) $(BIN)/cybernetics makemigrations --check --dry-run

# Needs GNU gettext. The compiled catalogue is committed, so that users do not.
messages: .venv/.installed
	$(SCRATCH_HOME) $(BIN)/cybernetics makemessages --all --no-location --no-obsolete --no-wrap \
		--ignore tests --ignore prompts
	sed -i.bak -e '/^"POT-Creation-Date:/d' -e '/^"Report-Msgid-Bugs-To:/d' $(CATALOGUE).po && rm $(CATALOGUE).po.bak
	msgfmt --check-format --statistics --output-file $(CATALOGUE).mo $(CATALOGUE).po

chaos: .venv/.installed-test
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/.installed-test .venv/.installed-bench
	$(BIN)/python -m tests.bench $(ARGS)

replay: .venv/.installed-test
	$(BIN)/python -m tests.replay $(ARGS)

eval: .venv/.installed-test
	$(BIN)/python -m tests.eval $(ARGS)

constraints: .venv/.installed-test
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file constraints.txt

$(TEST_TOOLS)/gitea/bin/gitea:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or put Gitea's program at $@."; exit 1; }
	micromamba create --yes --quiet --prefix $(TEST_TOOLS)/gitea --channel conda-forge --no-deps gitea=1.25

# GitHub's published description of its API. Needs npm.
$(TEST_TOOLS)/github:
	mkdir -p $@.part
	cd $@.part && tar -xzf "$$(npm pack --silent @octokit/openapi@24.0.0)" --strip-components 2 \
		package/generated/api.github.com.json package/generated/ghes-3.17.json && rm *.tgz
	mv $@.part $@

$(TEST_TOOLS)/runners/package.json: tests/runners/package.json | $(BIN)/python
	mkdir -p $(@D) && cp $< $(@D)
	npm install --prefix $(@D) --no-audit --no-fund --silent
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $(@D)/python pytest-rerunfailures==16.7

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or newer is needed. Name it, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv. The first time takes a minute or two."
	@$(INSTALL) .
	@touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing the $* tools into .venv."
	@$(INSTALL) '.[$*]'
	@touch $@ .venv/.installed
