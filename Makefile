PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of processes, which should not each compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: report reports needs libraries test lint wheel-test lowest-test docs benchmarks mutation

report: .venv/installed
	$(BIN)/pqverify report --out pqverify-report

# The copy that is kept in the repository, with the measurements that `make needs` saved.
reports: .venv/installed
	$(BIN)/pqverify report --out pqverify-report --formats json
	rm -rf reports/report.md reports/figures
	$(BIN)/pqverify report pqverify-report/report.json reports/*-rows.json --out reports --formats markdown

needs: .venv/installed
	$(BIN)/python -m benchmarks.needs --out reports --jobs 2

# The field report on what libraries promise.
libraries: .venv/installed-libraries
	$(BIN)/python -m benchmarks.libraries --out reports/libraries/README.md

# Each core has a process of its own, and more threads would only wait for each other.
test lowest-test: export OMP_NUM_THREADS = 1
test: .venv/installed-test
	$(BIN)/pytest -n auto --dist worksteal -q

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-test: | $(BIN)/pip
	rm -rf dist
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .
	.ci/try-install $$PWD/dist/*.whl $(PYTHON)

lowest-test:
	.ci/lowest $(PYTHON)

docs: .venv/installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs site

benchmarks: .venv/installed-test .venv/installed-benchmarks .venv/installed-libraries
	$(BIN)/python -m benchmarks

mutation: .venv/installed-test .venv/installed-benchmarks
	$(BIN)/python -m benchmarks.mutation --edits 200 --simulate

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
