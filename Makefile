PYTHON ?= python3
VENV ?= .venv
MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0
PORT ?= 8080

BIN := $(VENV)/bin
PLUGINS := $(patsubst %/pyproject.toml,%,$(wildcard plugins/*/pyproject.toml))
PROJECTS := pyproject.toml $(PLUGINS:%=%/pyproject.toml)
# llama.cpp needs a GPU flag at build time to use one: CMAKE_ARGS=-DGGML_CUDA=ON make run
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: run test lint install

run: install
	@$(BIN)/booster show "$(MODEL)" >/dev/null 2>&1 || $(BIN)/booster pull "$(MODEL)"
	@echo "For a larger model: make run MODEL=bartowski/Qwen2.5-7B-Instruct-GGUF:Q4_K_M"
	@echo "or pull it only:    $(BIN)/booster pull bartowski/Qwen2.5-7B-Instruct-GGUF:Q4_K_M"
	@$(BIN)/booster serve --model "$(MODEL)" --port $(PORT) $(ARGS)

test: lint
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/tools-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p booster_core $(PLUGINS:plugins/%=-p booster_%)

install: $(VENV)/installed

$(VENV)/installed: $(PROJECTS)
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Booster needs Python 3.11 or newer; name one with: make PYTHON=python3.12")'
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv $(VENV)
	@echo "Installing Booster into $(VENV). The first time, llama.cpp compiles for some minutes."
	@$(INSTALL) -e . $(PLUGINS:%=-e %)
	@touch $@

$(VENV)/tools-installed: $(VENV)/installed tests/requirements.txt
	$(INSTALL) -r tests/requirements.txt
	@touch $@
