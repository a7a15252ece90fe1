# Every target sets up what it needs. Only Python 3.11+ and Rust must be installed.
PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
# cargo would take these for an offer of make's job slots.
unexport MAKEFLAGS MFLAGS

.PHONY: develop demo test rust-test docs upstream lint format inlining race-wheel race race-survey race-cluster race-scaling race-judging bart-quality bench bench-baseline

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(UV) pip install --quiet --python .venv --compile-bytecode -r pyproject.toml --group dev
	touch $@

develop: .venv/ready
	VIRTUAL_ENV=$(CURDIR)/.venv PATH="$(CURDIR)/$(BIN):$$PATH" maturin develop --release --uv

demo: develop
	$(BIN)/python examples/demo.py

# The checks that leave a core idle run beside those that do not.
test: develop
	$(MAKE) -j2 rust-test upstream lint docs
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest --numprocesses auto

rust-test:
	cargo test

docs: develop
	$(BIN)/sphinx-build --quiet --fail-on-warning docs target/site
	RUSTDOCFLAGS="-D warnings" cargo doc --no-deps

upstream: develop
	$(BIN)/python tests/upstream/run.py

lint: develop
	cargo fmt --all --check
	PYO3_PYTHON=$(CURDIR)/$(BIN)/python cargo clippy --workspace --all-targets --all-features -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml weald._core

format: .venv/ready
	cargo fmt --all
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# Fails if a vector operation is a call, as in a closure that was left out of line.
inlining: develop
	objdump -dC python/weald/_core*.so > target/core.s
	! grep 'call.*__fearless_simd_kernel' target/core.s

# The peers' newest releases need Python 3.12: make race RACE_PYTHON=python3.12
RACE_PYTHON ?= $(PYTHON)

.venv-race/ready: .venv/ready
	test -d .venv-race || $(UV) venv --quiet --python $(RACE_PYTHON) .venv-race
	$(UV) pip install --quiet --python .venv-race --compile-bytecode -r pyproject.toml --group race
	touch $@

race-wheel: .venv-race/ready
	rm -rf target/race
	$(BIN)/maturin build --quiet --release --interpreter $(BIN)/python --out target/race
	$(UV) pip install --quiet --python .venv-race --no-deps --reinstall target/race/*.whl

# make race MODEL="boosting forest" WORKLOAD="flights diamonds"
race: race-wheel
	cd benches && ../.venv-race/bin/python -m race $(MODEL:%=--model %) $(WORKLOAD:%=--workload %)

# make race-survey CELL="boosting/loss-* forest/*" PEER="lightgbm intelex"
race-survey: race-wheel
	cd benches && ../.venv-race/bin/python -m race.survey $(CELL:%=--cell '%') $(PEER:%=--peer %)

# make race-cluster TABLE=flights
race-cluster: race-wheel
	cd benches && ../.venv-race/bin/python -m race.cluster $(TABLE:%=--table %)

# make race-scaling MODEL="boosting forest"
race-scaling: race-wheel
	cd benches && ../.venv-race/bin/python -m race.scaling $(MODEL:%=--model %)

race-judging: race-wheel
	.venv-race/bin/python -m benches.race.shap boosting
	.venv-race/bin/python -m benches.race.metrics

bart-quality: race-wheel
	cd benches && ../.venv-race/bin/python -m race.bart_quality

bench-baseline:
	cargo bench -- --save-baseline saved

bench:
	cargo bench -- --baseline-lenient saved
