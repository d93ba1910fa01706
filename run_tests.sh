#!/usr/bin/env bash
# Usage: ./run_tests.sh [PYTEST OPTIONS]   Sets everything up, then calls pytest.
cd "$(dirname "$0")" && exec ./install.sh dev python -m pytest "$@"
