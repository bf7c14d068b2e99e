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
PIP := $(BIN)/python -m pip --disable-pip-version-check
INSTALL := $(PIP) install --quiet
TEST_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/booster-tests
# Packages are installed uncompiled, so that only what is used gets compiled.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test check pytest quick-tests test-assets lint install cuda mac dist bundle check-installs lint-platforms reference gpu-check

run: $(VENV)/backend-installed
	@$(BIN)/booster show "$(MODEL)" >/dev/null 2>&1 || $(BIN)/booster pull "$(MODEL)"
	@echo "For a larger model: make run MODEL=bartowski/Qwen2.5-7B-Instruct-GGUF:Q4_K_M"
	@echo "or pull it only:    $(BIN)/booster pull bartowski/Qwen2.5-7B-Instruct-GGUF:Q4_K_M"
	@$(BIN)/booster serve --model "$(MODEL)" --port $(PORT) $(ARGS)

# With two jobs, everything else is fetched while llama.cpp compiles, and lint runs beside pytest.
test:
	@$(MAKE) --no-print-directory -j2 lint pytest

check: $(VENV)/installed
	@$(MAKE) --no-print-directory -j2 lint quick-tests

pytest: $(VENV)/installed test-assets
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

quick-tests: $(VENV)/installed
	$(BIN)/python -m pytest -q @tests/quick.txt

test-assets: $(VENV)/tools-installed
	@PYTHONPATH=tests $(BIN)/python -m support.prepare

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy $(PACKAGES:%=-p %)

reference: $(VENV)/installed
	$(BIN)/python scripts/reference.py > docs/reference.md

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

# It checks what is installed and installs nothing, so it has no prerequisites.
gpu-check:
	@$(or $(wildcard $(BIN)/python),$(PYTHON)) scripts/gpu_check \
	  $(if $(LLAMA_SERVER),--llama-server "$(LLAMA_SERVER)") $(ARGS)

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

# The tests take packages from pip's own index alone.
$(VENV)/tools-installed: $(VENV)/core-installed tests/requirements.txt
	@echo "Installing the tests' tools and the other plugins"
	@$(INSTALL) --no-compile -r tests/requirements.txt
	@$(INSTALL) --no-compile --no-build-isolation -e . \
	  $(patsubst %,-e %,$(filter-out plugins/backend_llamacpp,$(PLUGINS)))
	@touch $@

# This build is tuned to compile quickly, so it stays out of the cache that other installs use.
$(VENV)/llamacpp-built: plugins/backend_llamacpp/pyproject.toml | $(VENV)/core-installed
	@echo "Getting llama.cpp. The first time, it compiles for some minutes."
	@mkdir -p $(VENV)/test-wheels
	@$(PIP) freeze | grep -qi '^llama.cpp.python' || \
	  MAKEFLAGS= CMAKE_ARGS="'-DCMAKE_PROJECT_llama.cpp_INCLUDE=$(CURDIR)/tests/llama.cmake' $$CMAKE_ARGS" \
	  $(PIP) wheel --quiet --no-deps --cache-dir "$(TEST_CACHE)/pip" -w $(VENV)/test-wheels \
	  $$(grep -o 'llama-cpp-python==[0-9.]*' $<)
	@touch $@

$(VENV)/installed: $(VENV)/llamacpp-built $(VENV)/tools-installed
	@$(INSTALL) --no-compile --no-build-isolation --find-links $(VENV)/test-wheels \
	  -e plugins/backend_llamacpp
	@touch $@
