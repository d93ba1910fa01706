#!/usr/bin/env bash
# Usage: ./run_code_style.sh install|fmt|lint|mypy
# ruff covers the source, the tests and the notebooks, and import-linter the layers in pyproject.toml.
# The tools come from .venv if it exists, else from PATH.
set -euo pipefail
cd "$(dirname "$0")"
PATH=${LOADERBENCH_ENV:-$PWD/.venv}/bin:$PATH

case ${1:-} in
install) ./install.sh dev ;;
fmt) ruff check --fix-only --quiet . && ruff format . ;;
lint) ruff check . && ruff format --check . && lint-imports --no-logo ;;
mypy) mypy ;;
*) echo "Usage: $0 install|fmt|lint|mypy" >&2 && exit 2 ;;
esac
