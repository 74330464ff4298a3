# Each target sets up what it needs under .work/ and target/. They take Rust, Python 3.11 or later, and a C compiler.
PYTHON ?= python3
VENV := .work/venv
BIN := $(VENV)/bin

.PHONY: release demo test test-cross lint bench

release:
	cargo build --locked --release

demo: release $(VENV)/demo.installed
	$(BIN)/python examples/demo.py target/release/sotto

test: $(VENV)/dev.installed
	cargo test --locked --workspace
	$(BIN)/pytest

# NEON under qemu, and the mathematics for wasm. Needs qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
test-cross:
	SOTTO_KERNEL=neon infra/cross-cargo aarch64-unknown-linux-gnu test --locked --package sotto-kernels --lib
	infra/cross-cargo wasm32-unknown-unknown check --locked --package sotto-pir

lint: $(VENV)/dev.installed
	cargo fmt --all --check
	rustfmt --edition 2024 --check benches/peer/src/main.rs
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

# `make bench ONLY="wide peer"` runs some of them.
bench: $(VENV)/dev.installed
	cargo build --locked --release --package sotto-cli --package sotto-benches
	cargo build --locked --release --manifest-path benches/peer/Cargo.toml
	$(BIN)/python benches/run.py $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "pip>=25.1"

$(VENV)/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group $*
	touch $@
