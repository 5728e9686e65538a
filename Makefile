PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test bench docs

demo: $(VENV)/.base
	$(BIN)/tfaudio demo

# Tests on real speech run when TFAUDIO_CORPORA names the folder of corpora.
test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

bench: $(VENV)/.bench .venv-peers/.done
	$(BIN)/python -m benchmarks --corpora="$(TFAUDIO_CORPORA)" $(FLAGS)

docs: $(VENV)/.base
	$(BIN)/python tools/settings_page.py > docs/settings.md
	$(BIN)/python tools/api_page.py > docs/api.md

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

# pip takes torch's CUDA build unless a CPU build is on offer. Either runs on the CPU here.
.venv-peers/.done:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet torch==2.13.0 lhotse h5py orjson psutil scipy soxr threadpoolctl urllib3
	touch $@
