PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
IMAGE ?= quotatree:0.3.0
ENGINE ?= docker
# Each worker has a control plane of its own. Tests wait about half of the time, so two cores run four.
WORKERS ?= -n 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-fast lint simulate oracle mutate test-1.30 image test-cluster bench docs pins

demo: $(VENV)/.demo  ## Show quotatree at work on a throwaway control plane
	$(BIN)/quotatree demo $(ARGS)

test: lint  ## Every check and test, cluster tests included
	$(BIN)/pytest $(WORKERS) $(ARGS)

test-fast: $(VENV)/.dev  ## Only the tests that need no control plane
	$(BIN)/pytest -n 2 -m 'not control_plane' $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint Dockerfile

simulate: $(VENV)/.dev  ## Try the engine under fresh seeded faults; ARGS="--minutes 20" or "--seed N"
	PYTHONHASHSEED=0 $(BIN)/python -m tests.simulator $(ARGS)

oracle: $(VENV)/.dev  ## Compare check with real applies of fresh releases; ARGS="--count 300" or "--seed N"
	$(BIN)/python -m tests.oracle $(ARGS)

mutate: $(VENV)/.dev $(VENV)/.mutate  ## Find changes that no test notices; ARGS="--sample 50 core/ledger"
	$(BIN)/python -m tests.mutation $(ARGS)

test-1.30: $(VENV)/.dev  ## The tests, on the oldest Kubernetes that we support
	$(BIN)/pytest $(WORKERS) --kubernetes=1.30.3 $(ARGS)

image:  ## Build the image with ENGINE: docker, podman or buildah
	$(ENGINE) build --tag $(IMAGE) .

test-cluster: $(VENV)/.dev  ## Build the image, and install the chart on two real nodes. Needs root
	$(BIN)/pytest tests/nodes -o 'python_files=check_*.py' $(ARGS)

bench: $(VENV)/.dev  ## Measure against a native ResourceQuota; ARGS=--quick for small sizes
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(VENV)/.dev  ## Write the generated reference pages
	$(BIN)/python -m tests.support.references

pins: $(VENV)/.dev  ## Pin dependencies again after changing pyproject.toml
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		--extra dev pyproject.toml -o requirements-dev.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		-c requirements-dev.txt pyproject.toml -o requirements.txt

$(VENV)/.demo $(VENV)/.dev $(VENV)/.mutate: $(VENV)/.%: pyproject.toml requirements-dev.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable '.[$*]'
	touch $@
