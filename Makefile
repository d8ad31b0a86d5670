PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test install lint bench chaos

demo: install
	@exec $(BIN)/nace-review serve --demo $(if $(PORT),--port $(PORT))

test: install
	$(BIN)/python -m pytest -n 2 --dist loadgroup $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

chaos: install
	$(BIN)/python -m tests.chaos.storm $(ARGS)

install: .venv/installed

# uv does in seconds what takes pip minutes. It does not read pip's configuration, so an index
# that is set there is handed on. Nor does it compile bytecode, which Python then does on first use,
# or else, under PYTHONDONTWRITEBYTECODE, at every start.
.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed. Name one: make PYTHON=python3.13")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	@index=$${PIP_INDEX_URL:-$$($(BIN)/python -m pip config get global.index-url 2>/dev/null)}; \
	$(BIN)/uv pip install --quiet --python $(BIN)/python $${index:+--default-index "$$index"} -c constraints.txt -e '.[dev]' \
	|| $(BIN)/python -m pip install --disable-pip-version-check -c constraints.txt -e '.[dev]'
	$(if $(PYTHONDONTWRITEBYTECODE),-@$(BIN)/python -m compileall -qq -j0 .venv/lib gate nace_review)
	@touch $@
