export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)
PYTHON ?= python3

.PHONY: demo shop test test-versions lint bench soak schemas docker shop-image rabbitmq-image tools environment

demo: environment docker
	@if docker version >/dev/null 2>&1; then \
		tests/e2e/run-scenario.sh compose-nginx; \
	else \
		echo "No Docker engine answers, so this runs a scenario that needs none."; \
		tests/e2e/run-scenario.sh local-quotes; \
	fi

shop: environment shop-image
	.venv/bin/harness run --repo-root examples/shop shop $(ARGS)

test: environment docker shop-image tools
	.venv/bin/pytest -n 3 $(ARGS)

test-versions: environment docker tools
	bash scripts/test-versions.sh lowest
	bash scripts/test-versions.sh newest

lint: environment tools
	.venv/bin/ruff check .
	.venv/bin/ruff format --check --quiet .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo
	find .ci/run scripts harness tests bench -type f \( -name '*.sh' -o -name run \) -not -path '*/results/*' -print0 \
		| xargs -0 .venv/bin/shellcheck --external-sources --exclude=SC1091
	.venv/bin/harness validate
	.venv/bin/harness workflows --check
	.tools/bin/actionlint
	.venv/bin/zizmor --offline --quiet .

bench: environment docker shop-image
	@bash scripts/setup-bench.sh
	.venv/bin/python -m bench $(ARGS)

soak: environment docker shop-image rabbitmq-image
	.venv/bin/pytest -s tests/soak

schemas: environment
	.venv/bin/python -m harness.load.schemas schemas

# Compiled as installing a wheel would, which matters where Python is told to write no bytecode.
environment: .venv/installed
	@.venv/bin/python -m compileall -q -x workflows/templates harness

docker:
	@bash scripts/setup-docker.sh

shop-image rabbitmq-image: docker
	@bash scripts/setup-image.sh $(@:-image=)

tools:
	@bash scripts/setup-tools.sh

# Even an editable install copies the pytest plugin.
.venv/installed: pyproject.toml constraints.txt harness/pytest_plugin.py harness/pytest_shared.py
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@
