PYTHON ?= python3
VENV ?= .venv
MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0
PORT ?= 8080

BIN := $(VENV)/bin
PLUGINS := $(patsubst %/pyproject.toml,%,$(wildcard plugins/*/pyproject.toml))
PACKAGES := booster_core $(notdir $(wildcard plugins/*/booster_*))
PROJECTS := pyproject.toml $(PLUGINS:%=%/pyproject.toml)
# The HTTP APIs, the web page and the converter, which bring no large dependency.
SERVING := api_anthropic api_jobs api_ollama api_openai import_safetensors ui_web
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: run test pytest lint install cuda mac dist bundle check-installs lint-platforms

run: $(VENV)/backend-installed
	@$(BIN)/booster show "$(MODEL)" >/dev/null 2>&1 || $(BIN)/booster pull "$(MODEL)"
	@echo "For a larger model: make run MODEL=bartowski/Qwen2.5-7B-Instruct-GGUF:Q4_K_M"
	@echo "or pull it only:    $(BIN)/booster pull bartowski/Qwen2.5-7B-Instruct-GGUF:Q4_K_M"
	@$(BIN)/booster serve --model "$(MODEL)" --port $(PORT) $(ARGS)

test: lint pytest

pytest: $(VENV)/installed
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy $(PACKAGES:%=-p %)

# Apart from lint, as each platform takes mypy as long again.
lint-platforms: $(VENV)/installed
	for platform in win32 darwin; do \
	  $(BIN)/mypy --platform $$platform --cache-dir .mypy_cache/$$platform \
	    $(PACKAGES:%=-p %) || exit; \
	done

dist: $(VENV)/core-installed
	@$(BIN)/python scripts/wheels.py

bundle: $(VENV)/core-installed
	@$(BIN)/python scripts/bundle.py $(ARGS)

check-installs: $(VENV)/core-installed
	@$(BIN)/python scripts/check_installs.py $(ARGS)

install: $(VENV)/core-installed
	@$(BIN)/booster install all $(ARGS)

cuda: $(VENV)/core-installed
	@$(BIN)/booster install llamacpp --accelerator cuda $(ARGS)

mac: $(VENV)/core-installed
	@$(BIN)/booster install llamacpp --accelerator metal $(ARGS)

$(VENV)/core-installed: $(PROJECTS)
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Booster needs Python 3.11 or newer; name one with: make PYTHON=python3.12")'
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv $(VENV)
	@echo "Installing Booster into $(VENV)"
	@$(INSTALL) --no-compile hatchling editables
	@$(INSTALL) --no-compile --no-build-isolation -e . $(SERVING:%=-e plugins/%)
	@touch $@

$(VENV)/backend-installed: $(VENV)/core-installed
	@$(BIN)/booster install backend
	@touch $@

# For the tests, which take packages from pip's own index alone.
# llama.cpp has its own target, so that CI can install everything else while llama.cpp compiles.
$(VENV)/tools-installed: $(VENV)/core-installed tests/requirements.txt
	@echo "Installing the tests' tools and the other plugins"
	@$(INSTALL) --no-compile -r tests/requirements.txt
	@$(INSTALL) --no-compile --no-build-isolation -e . \
	  $(patsubst %,-e %,$(filter-out plugins/backend_llamacpp,$(PLUGINS)))
	@touch $@

$(VENV)/installed: $(VENV)/tools-installed
	@echo "Installing llama.cpp. The first time, it compiles for some minutes."
	@CMAKE_ARGS="'-DCMAKE_PROJECT_llama.cpp_INCLUDE=$(CURDIR)/plugins/cmd_setup/booster_cmd_setup/amx.cmake' $$CMAKE_ARGS" \
	  $(INSTALL) --no-compile $$(grep -o 'llama-cpp-python==[0-9.]*' plugins/backend_llamacpp/pyproject.toml)
	@$(INSTALL) --no-compile --no-build-isolation -e plugins/backend_llamacpp
	@touch $@
