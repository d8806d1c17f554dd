PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint format install

demo: $(INSTALLED)
	$(BIN)/kshot demo

test: $(INSTALLED) $(BIN)/weed
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pytest

lint: $(INSTALLED) build/typed/kshot
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p kshot

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

install: $(INSTALLED)

$(INSTALLED): requirements.txt setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt --editable '.[dev,onnx]'
	touch $@

# SeaweedFS is the tests' S3 server. Without micromamba to install it, those tests are skipped.
$(BIN)/weed: | $(INSTALLED)
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(abspath .venv/seaweedfs) \
			--override-channels --channel conda-forge seaweedfs=4.18 \
		&& ln -sf ../seaweedfs/bin/weed $@; \
	fi

# mypy and editors cannot follow setup.py's mapping, so they read links shaped like the package.
.PHONY: build/typed/kshot
build/typed/kshot:
	rm -rf $@ && mkdir -p $@
	ln -s $(abspath $(wildcard kshot/*) configs data_pipeline trainer cluster) $@
